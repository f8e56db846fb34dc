//! Finds a live span by its start address: a hash table chained through the spans themselves.

use super::nodes::{Nodes, SpanId};
use super::span::{Span, Status};

#[derive(Default)]
pub(super) struct LiveIndex {
    buckets: Vec<SpanId>,
    shift: u32,
}

impl LiveIndex {
    #[inline(always)]
    fn bucket(&self, start: usize) -> usize {
        start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift
    }

    /// Keeps the table at most half full for so many nodes. False if there is no memory.
    pub(super) fn fit(&mut self, spans: &mut Nodes, nodes: usize) -> bool {
        let len = (2 * nodes).next_power_of_two().max(1024);
        if len <= self.buckets.len() {
            return true;
        }
        let mut buckets = Vec::new();
        if buckets.try_reserve_exact(len).is_err() {
            return false;
        }
        buckets.resize(len, SpanId::NONE);
        *self = Self { buckets, shift: usize::BITS - len.ilog2() };
        for id in spans.ids() {
            if spans[id].status == Status::Live {
                self.insert(spans, id);
            }
        }
        true
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, spans: &mut Nodes, id: SpanId) {
        let span = &mut spans[id];
        let bucket = self.bucket(span.start);
        span.next = std::mem::replace(&mut self.buckets[bucket], id);
    }

    pub(super) fn find(&self, spans: &Nodes, start: usize) -> Option<SpanId> {
        let first = self.buckets.get(self.bucket(start))?.get();
        std::iter::successors(first, |&id| spans[id].next.get())
            .find(|&id| spans[id].start == start)
    }

    #[inline(always)]
    pub(super) fn remove_if(
        &mut self,
        spans: &mut Nodes,
        start: usize,
        agrees: impl Fn(&Span) -> bool,
    ) -> Option<SpanId> {
        let bucket = self.bucket(start);
        let head = self.buckets.get_mut(bucket)?;
        let mut prev = head.get()?;
        if spans[prev].start == start {
            return agrees(&spans[prev]).then(|| std::mem::replace(head, spans[prev].next));
        }
        loop {
            let id = spans[prev].next.get()?;
            if spans[id].start == start {
                agrees(&spans[id]).then(|| spans[prev].next = spans[id].next)?;
                return Some(id);
            }
            prev = id;
        }
    }
}
