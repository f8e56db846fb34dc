//! What the heap knows about a run of addresses.

use std::ops::Range;

use super::nodes::SpanId;

/// A set of free spans that may merge with each other, and with no others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lane(pub(crate) u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Status {
    /// The node is unused.
    #[default]
    Vacant,
    /// Among the free spans of its lane.
    Free,
    /// Found by its start address.
    Live,
    /// Neither: the caller keeps its id.
    Held,
}

/// A run of addresses. It fills one cache line, in an order that a few wide stores can set.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct Span {
    pub(super) start: usize,
    pub(super) size: usize,
    /// While free: nothing from here to the end has been taken since `Heap::mark_cold`.
    pub(super) cold_from: usize,
    /// The neighbours by address, within one region.
    pub(super) before: SpanId,
    pub(super) after: SpanId,
    /// The neighbours in a bin. `next` also chains the live index, and the vacant nodes.
    pub(super) prev: SpanId,
    pub(super) next: SpanId,
    // These three are the caller's, while the span is not free.
    pub(crate) requested: usize,
    pub(crate) holds: u32,
    pub(crate) tag: u32,
    pub(super) status: Status,
    /// The caller's too.
    pub(crate) marks: u8,
    pub(super) bin: u16,
    pub(super) lane: Lane,
}

impl Span {
    #[inline(always)]
    pub(super) fn held(range: Range<usize>, lane: Lane) -> Self {
        let (start, size) = (range.start, range.end - range.start);
        Self { start, size, lane, status: Status::Held, ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn drop_front(&mut self, size: usize) {
        (self.start, self.size) = (self.start + size, self.size - size);
        self.cold_from = self.cold_from.max(self.start);
    }

    #[inline(always)]
    pub(crate) fn start(&self) -> usize {
        self.start
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub(crate) fn end(&self) -> usize {
        self.start + self.size
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.start..self.end()
    }

    /// The part of a free span that has not been taken since `Heap::mark_cold`.
    pub(crate) fn cold(&self) -> Range<usize> {
        self.cold_from.clamp(self.start, self.end())..self.end()
    }

    #[inline(always)]
    pub(crate) fn lane(&self) -> Lane {
        self.lane
    }

    #[inline(always)]
    pub(crate) fn status(&self) -> Status {
        self.status
    }

    #[inline(always)]
    pub(crate) fn before(&self) -> Option<SpanId> {
        self.before.get()
    }

    #[inline(always)]
    pub(crate) fn after(&self) -> Option<SpanId> {
        self.after.get()
    }

    pub(crate) fn is_whole_region(&self) -> bool {
        self.before().is_none() && self.after().is_none()
    }

    #[inline(always)]
    pub(crate) fn is_free_in(&self, lane: Lane) -> bool {
        self.status == Status::Free && self.lane == lane
    }
}
