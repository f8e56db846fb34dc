//! Free spans, segregated by size, with two levels of bitmaps over the lists.

use std::hint::select_unpredictable;
use std::iter;

use super::nodes::{Nodes, SpanId};

/// Sixteen bins for each power of two, so the spans in a bin differ by at most a sixteenth.
const STEP_BITS: u32 = 4;
const BINS: usize = 64 << STEP_BITS;
/// How many spans of a bin are compared for the tightest fit. It bounds the time of a search.
const CANDIDATES: usize = 8;

/// A float's exponent and leading digits are just the two levels that we need.
#[inline(always)]
fn bin_of(size: usize) -> usize {
    let digits = (size as i64 as f64).to_bits() >> (f64::MANTISSA_DIGITS - 1 - STEP_BITS);
    (digits as usize + (1 << STEP_BITS)) % BINS
}

pub(super) struct Bins {
    /// Which `words` are not zero.
    summary: u64,
    /// Which `heads` are not `NONE`.
    words: [u64; BINS / 64],
    heads: [SpanId; BINS],
}

impl Bins {
    #[cold]
    pub(super) fn new() -> Box<Self> {
        Box::new(Self { summary: 0, words: [0; BINS / 64], heads: [SpanId::NONE; BINS] })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.summary == 0
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, spans: &mut Nodes, id: SpanId) {
        let span = &mut spans[id];
        let bin = bin_of(span.size);
        let head = std::mem::replace(&mut self.heads[bin], id);
        (span.bin, span.prev, span.next) = (bin as u16, SpanId::NONE, head);
        spans[head].prev = id;
        self.words[bin / 64] |= 1 << (bin % 64);
        self.summary |= 1 << (bin / 64);
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, spans: &mut Nodes, id: SpanId) {
        let span = &spans[id];
        let (bin, prev, next) = (span.bin as usize % BINS, span.prev, span.next);
        (spans[next].prev, spans[prev].next) = (prev, next);
        let head = select_unpredictable(prev == SpanId::NONE, next, self.heads[bin]);
        self.heads[bin] = head;
        let word = &mut self.words[bin / 64];
        *word &= !(u64::from(head == SpanId::NONE) << (bin % 64));
        self.summary &= !(u64::from(*word == 0) << (bin / 64));
    }

    /// The first bin from `bin` on that has a span.
    #[inline(always)]
    fn first_from(&self, bin: usize) -> Option<usize> {
        let (own, bits) = (bin / 64, self.words.get(bin / 64)? & (!0 << (bin % 64)));
        let later = (self.summary & (!1 << own)).trailing_zeros() as usize;
        let in_later = self.words[later % self.words.len()];
        let (word, bits) = select_unpredictable(bits != 0, (own, bits), (later, in_later));
        if word >= self.words.len() {
            return None;
        }
        Some((word * 64 + bits.trailing_zeros() as usize) % BINS)
    }

    /// Nearly the smallest span of at least `size`. It may overlook one that is barely large enough,
    /// and those above `most`.
    #[inline(always)]
    pub(super) fn good_fit(&self, spans: &Nodes, size: usize, most: usize) -> Option<SpanId> {
        let bin = self.first_from(bin_of(size)).filter(|&bin| bin <= bin_of(most))?;
        // Only the size's own bin can have spans that are too small.
        match self.tightest(spans, bin, size) {
            None => self.tightest(spans, self.first_from(bin + 1)?, size),
            fit => fit,
        }
    }

    #[inline(always)]
    fn tightest(&self, spans: &Nodes, bin: usize, size: usize) -> Option<SpanId> {
        let (mut id, mut best, mut least) = (self.heads[bin], SpanId::NONE, 1u128 << 127);
        for _ in 0..CANDIDATES {
            let span = &spans[id];
            // One that is too small wraps around to above all that fit.
            let order = (span.size.wrapping_sub(size) as u128) << 64 | span.start as u128;
            (best, least) = select_unpredictable(order < least, (id, order), (best, least));
            id = span.next;
            if id == SpanId::NONE {
                break;
            }
        }
        best.get()
    }

    /// Every span of at least `size`, roughly from the smallest up.
    pub(super) fn at_least<'a>(
        &'a self,
        spans: &'a Nodes,
        size: usize,
    ) -> impl Iterator<Item = SpanId> + 'a {
        iter::successors(self.first_from(bin_of(size.max(1))), |bin| self.first_from(bin + 1))
            .flat_map(|bin| self.list(spans, bin))
            .filter(move |&id| spans[id].size >= size)
    }

    pub(super) fn largest(&self, spans: &Nodes) -> Option<usize> {
        let word = self.summary.checked_ilog2()? as usize;
        let bin = word * 64 + self.words[word].ilog2() as usize;
        self.list(spans, bin).map(|id| spans[id].size).max()
    }

    fn list<'a>(&self, spans: &'a Nodes, bin: usize) -> impl Iterator<Item = SpanId> + use<'a> {
        iter::successors(self.heads[bin].get(), |&id| spans[id].next.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_size_never_has_a_lower_bin() {
        let edges =
            (0..63).flat_map(|bit| [1 << bit, (1 << bit) + (1 << bit >> 1), (2 << bit) - 1]);
        assert!(edges.map(bin_of).is_sorted());
        assert_eq!([bin_of(1), bin_of(4096), bin_of(4096 + 255), bin_of(4352)], [0, 192, 192, 193]);
    }
}
