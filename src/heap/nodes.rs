//! Where the spans are kept. Links are followed unchecked, which spares a call a tenth of its
//! instructions.
//!
//! Only [`Nodes::grow`] and [`Nodes::ids`] make ids, and nodes are never dropped. So a link of a
//! heap names one of its nodes, as long as the heap [checks](Nodes::check) what callers pass in,
//! and nobody overwrites a span with one of another heap.

#![allow(unsafe_code)]

use std::ops::{Index, IndexMut};

use super::span::{Span, Status};

/// An id counts in units that an addressing mode can scale.
const SCALE: usize = 8;
const STEP: usize = size_of::<Span>() / SCALE;

/// Names a span until it is merged into another or removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SpanId(u32);

impl SpanId {
    /// Ends every list. It names a real, vacant span, so that writing through it needs no branch.
    pub(crate) const NONE: Self = Self(0);

    #[inline(always)]
    pub(super) fn get(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }
}

pub(super) struct Nodes {
    /// Never empty.
    spans: Vec<Span>,
    /// The unused ones are chained through `Span::next`.
    first_vacant: SpanId,
    vacant: usize,
}

impl Default for Nodes {
    fn default() -> Self {
        Self { spans: vec![Span::default()], first_vacant: SpanId::NONE, vacant: 0 }
    }
}

impl Nodes {
    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn ids(
        &self,
    ) -> impl DoubleEndedIterator<Item = SpanId> + ExactSizeIterator + use<> {
        (0..self.len()).map(|index| SpanId((index * STEP) as u32))
    }

    /// Panics for an id that could only be another heap's.
    #[inline(always)]
    pub(super) fn check(&self, id: SpanId) -> SpanId {
        assert!((id.0 as usize) < self.len() * STEP, "a span of another heap");
        id
    }

    #[inline(always)]
    pub(super) fn vacant(&self) -> usize {
        self.vacant
    }

    /// Adds vacant nodes. False if there is no memory, or no id left.
    pub(super) fn grow(&mut self, count: usize) -> bool {
        let (old, new) = (self.len(), self.len() + count);
        if new > u32::MAX as usize / STEP || self.spans.try_reserve(count).is_err() {
            return false;
        }
        self.spans.resize(new, Span::default());
        self.ids().skip(old).rev().for_each(|id| self.vacate(id));
        true
    }

    /// The caller has made sure of a vacancy.
    #[inline(always)]
    pub(super) fn occupy(&mut self, span: Span) -> SpanId {
        let id = self.first_vacant.get().expect("a vacant node");
        self.first_vacant = std::mem::replace(&mut self[id], span).next;
        self.vacant -= 1;
        id
    }

    #[inline(always)]
    pub(super) fn vacate(&mut self, id: SpanId) {
        let next = std::mem::replace(&mut self.first_vacant, id);
        let span = &mut self[id];
        (span.status, span.next) = (Status::Vacant, next);
        self.vacant += 1;
    }
}

impl Index<SpanId> for Nodes {
    type Output = Span;

    #[inline(always)]
    fn index(&self, id: SpanId) -> &Span {
        debug_assert_eq!(self.check(id), id);
        // SAFETY: the id names one of these nodes; see the module.
        unsafe { &*self.spans.as_ptr().byte_add(id.0 as usize * SCALE) }
    }
}

impl IndexMut<SpanId> for Nodes {
    #[inline(always)]
    fn index_mut(&mut self, id: SpanId) -> &mut Span {
        debug_assert_eq!(self.check(id), id);
        // SAFETY: the id names one of these nodes; see the module.
        unsafe { &mut *self.spans.as_mut_ptr().byte_add(id.0 as usize * SCALE) }
    }
}
