//! One lane's free spans: the few that changed last in a small table, and the rest in bins.
//!
//! Most calls split or merge a span that a call just before has touched. In the table, that is one
//! store; between bins, it is a long chain of dependent loads. The fit is the same either way.

use std::iter;

use super::bins::Bins;
use super::nodes::{Nodes, SpanId};
use super::span::Span;

const RECENT: usize = 16;
const SLOT_BITS: u32 = RECENT.ilog2();
/// A key has room for sizes below 1 TiB, and for enough of the address to break nearly all ties.
const SIZE_SHIFT: u32 = 24;
const LARGEST_KEYED: usize = (1 << (64 - SIZE_SHIFT)) - 1;

/// In `Span::bin`, with the slot below it: the span is in the table.
const IS_RECENT: u16 = 1 << 15;

/// Orders spans by size, then by address, and ends in the slot.
#[inline(always)]
fn key(span: &Span, slot: usize) -> u64 {
    let address = (span.start >> 16 << SLOT_BITS) % (1 << SIZE_SHIFT);
    (span.size.min(LARGEST_KEYED) << SIZE_SHIFT | address | slot) as u64
}

#[derive(Default)]
#[repr(align(64))]
pub(super) struct FreeSpans {
    /// 0 where the slot is empty.
    keys: [u64; RECENT],
    ids: [SpanId; RECENT],
    /// A bit for each slot that is not empty.
    taken: u16,
    next_to_go: u8,
    bins: Option<Box<Bins>>,
}

impl FreeSpans {
    pub(super) fn is_empty(&self) -> bool {
        self.taken == 0 && self.bins.as_ref().is_none_or(|bins| bins.is_empty())
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, spans: &mut Nodes, id: SpanId) {
        let mut slot = self.taken.trailing_ones() as usize;
        if slot >= RECENT {
            slot = self.evict(spans) % RECENT;
        }
        let span = &mut spans[id];
        self.taken |= 1 << slot;
        (self.keys[slot], self.ids[slot], span.bin) =
            (key(span, slot), id, IS_RECENT | slot as u16);
    }

    #[inline(never)]
    fn evict(&mut self, spans: &mut Nodes) -> usize {
        let slot = usize::from(self.next_to_go) % RECENT;
        self.next_to_go = self.next_to_go.wrapping_add(1);
        self.bins.get_or_insert_with(Bins::new).insert(spans, self.ids[slot]);
        slot
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, spans: &mut Nodes, id: SpanId) {
        match slot_of(&spans[id]) {
            Some(slot) => (self.keys[slot], self.taken) = (0, self.taken & !(1 << slot)),
            None => self.remove_from_bins(spans, id),
        }
    }

    #[inline(never)]
    fn remove_from_bins(&mut self, spans: &mut Nodes, id: SpanId) {
        self.bins.as_mut().expect("a span that is not recent").remove(spans, id);
    }

    /// Files a span again after its start or size has changed.
    #[inline(always)]
    pub(super) fn update(&mut self, spans: &mut Nodes, id: SpanId) {
        match slot_of(&spans[id]) {
            Some(slot) => self.keys[slot] = key(&spans[id], slot),
            None => self.promote(spans, id),
        }
    }

    #[inline(never)]
    fn promote(&mut self, spans: &mut Nodes, id: SpanId) {
        self.remove_from_bins(spans, id);
        self.insert(spans, id);
    }

    /// Nearly the smallest span of at least `size`. It may overlook one that is barely large
    /// enough, and one for 1 TiB or more.
    #[inline(always)]
    pub(super) fn good_fit(&self, spans: &Nodes, size: usize) -> Option<SpanId> {
        let recent = self.tightest_recent(size);
        match self.bins.as_deref().filter(|bins| !bins.is_empty()) {
            None => recent,
            Some(bins) => tighter(spans, bins, size, recent),
        }
        .get()
    }

    #[inline(always)]
    fn tightest_recent(&self, size: usize) -> SpanId {
        if size >= LARGEST_KEYED {
            return SpanId::NONE;
        }
        let key = self.first_key_from((size << SIZE_SHIFT) as u64);
        key.map_or(SpanId::NONE, |key| self.ids[key as usize % RECENT])
    }

    /// `least` is not 0.
    #[inline(always)]
    fn first_key_from(&self, least: u64) -> Option<u64> {
        // Keys that are too small wrap around to above all that fit.
        let tightest_of = |from: usize| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|slot| self.keys[from + slot].wrapping_sub(least));
            a.min(b).min(c.min(d))
        };
        // Slots fill from the first, and most lanes need only a few.
        let later = (4..RECENT).step_by(4).take_while(|&from| self.taken >> from != 0);
        let tightest = later.map(tightest_of).fold(tightest_of(0), u64::min);
        tightest.checked_add(least)
    }

    /// Every span of at least `size`, roughly from the smallest up.
    pub(super) fn at_least<'a>(
        &'a self,
        spans: &'a Nodes,
        size: usize,
    ) -> impl Iterator<Item = SpanId> + 'a {
        let mut least = Some((size.clamp(1, LARGEST_KEYED) << SIZE_SHIFT) as u64);
        let recent = iter::from_fn(move || {
            let key = self.first_key_from(least?)?;
            least = key.checked_add(1);
            Some(self.ids[key as usize % RECENT])
        });
        let mut recent = recent.filter(move |&id| spans[id].size >= size).peekable();
        let mut binned =
            self.bins.iter().flat_map(move |bins| bins.at_least(spans, size)).peekable();
        iter::from_fn(move || {
            let comes_first = |&id: &SpanId| {
                binned.peek().is_none_or(|&other| spans[id].size <= spans[other].size)
            };
            recent.next_if(comes_first).or_else(|| binned.next())
        })
    }

    pub(super) fn largest(&self, spans: &Nodes) -> Option<usize> {
        let recent =
            (0..RECENT).filter(|&slot| self.keys[slot] != 0).map(|slot| spans[self.ids[slot]].size);
        recent.chain(self.bins.as_ref().and_then(|bins| bins.largest(spans))).max()
    }
}

#[inline(always)]
fn slot_of(span: &Span) -> Option<usize> {
    (span.bin & IS_RECENT != 0).then_some(usize::from(span.bin) % RECENT)
}

/// Ties go to the lowest address, which keeps the top of a range free.
#[inline(never)]
fn tighter(spans: &Nodes, bins: &Bins, size: usize, recent: SpanId) -> SpanId {
    let order = |id: SpanId| (spans[id].size, spans[id].start);
    let (most, _) = recent.get().map_or((usize::MAX / 2, 0), order);
    let binned = bins.good_fit(spans, size, most);
    binned
        .filter(|&binned| recent == SpanId::NONE || order(binned) < order(recent))
        .unwrap_or(recent)
}
