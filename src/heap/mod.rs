//! Splits and merges address ranges in constant time. It never sees the memory.
//!
//! A region is a chain of spans in address order. Each free span is in a lane, and merges only
//! with neighbours of that lane; what a lane means is the caller's business.
//!
//! ```text
//!  region   | live | free, lane 1 | free, lane 2 | held | live |   free, lane 1   |
//!               ^          ^              ^                  ^             ^
//!  index  ------+----------|--------------|------------------+             |
//!  free in lane 1 ---------+--------------|--------------------------------+
//!  free in lane 2 ------------------------+
//! ```

mod bins;
mod free;
mod index;
mod nodes;
mod span;
#[cfg(test)]
mod tests;

use std::ops::{Index, IndexMut, Range};

use free::FreeSpans;
use index::LiveIndex;
use nodes::Nodes;
pub(crate) use nodes::SpanId;
pub(crate) use span::{Lane, Span, Status};

use crate::error::{Result, ensure};

#[derive(Default)]
pub(crate) struct Heap {
    spans: Nodes,
    lanes: Vec<FreeSpans>,
    live: LiveIndex,
}

/// A heap, open for changes in one lane.
struct Edit<'a> {
    spans: &'a mut Nodes,
    free: &'a mut FreeSpans,
}

impl Heap {
    #[inline(always)]
    fn edit(&mut self, lane: Lane) -> Edit<'_> {
        let lane = lane.0 as usize;
        // After a loop, unlike after an `if`, the index needs no second check.
        while lane >= self.lanes.len() {
            self.add_lanes(lane + 1);
        }
        Edit { spans: &mut self.spans, free: &mut self.lanes[lane] }
    }

    #[cold]
    fn add_lanes(&mut self, count: usize) {
        self.lanes.resize_with(count, FreeSpans::default);
    }

    fn lane(&self, lane: Lane) -> Option<&FreeSpans> {
        self.lanes.get(lane.0 as usize)
    }

    /// Makes sure of nodes for so many splits and new regions, which then cannot fail.
    pub(crate) fn prepare(&mut self, splits: usize) -> Result<()> {
        if !self.is_prepared(splits) {
            let (more, nodes) = (splits.max(64), self.spans.len());
            let room = self.live.fit(&mut self.spans, nodes + more) && self.spans.grow(more);
            ensure!(room, OutOfMemory, "no host memory to keep track of more than {nodes} blocks");
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn is_prepared(&self, splits: usize) -> bool {
        self.spans.vacant() >= splits
    }

    /// Adds a region, as one held span. It counts as one split.
    pub(crate) fn add_region(&mut self, region: Range<usize>, lane: Lane) -> SpanId {
        self.spans.occupy(Span::held(region, lane))
    }

    /// Removes a region that is one held span.
    pub(crate) fn remove_region(&mut self, id: SpanId) {
        debug_assert!(self[id].is_whole_region() && self[id].status == Status::Held);
        self.spans.vacate(self.spans.check(id));
    }

    /// Holds `size` bytes from the front of a free span that fits them well. At most one split.
    #[inline(always)]
    pub(crate) fn take(&mut self, lane: Lane, size: usize) -> Option<SpanId> {
        let mut edit = Edit { spans: &mut self.spans, free: self.lanes.get_mut(lane.0 as usize)? };
        let id = edit.free.good_fit(edit.spans, size)?;
        Some(edit.take_front(id, size))
    }

    /// Holds just `wanted`, which one free span of `lane` covers. At most two splits.
    #[inline(always)]
    pub(crate) fn take_within(&mut self, id: SpanId, lane: Lane, wanted: Range<usize>) -> SpanId {
        debug_assert!(self[id].is_free_in(lane));
        debug_assert!(self[id].start <= wanted.start && wanted.end <= self[id].end());
        let Span { start, size, cold_from, .. } = self[id];
        let mut edit = self.edit(lane);
        if start == wanted.start {
            return edit.take_front(id, wanted.end - wanted.start);
        }
        if start + size == wanted.end {
            let taken = split_off(edit.spans, id, wanted.start - start);
            edit.spans[id].cold_from = cold_from.min(wanted.start);
            edit.free.update(edit.spans, id);
            return taken;
        }
        let gap = edit.split_front(id, wanted.start - start);
        let taken = edit.split_front(id, wanted.end - wanted.start);
        edit.free.update(edit.spans, id);
        (edit.spans[gap].status, edit.spans[gap].cold_from) =
            (Status::Free, cold_from.min(wanted.start));
        edit.free.insert(edit.spans, gap);
        taken
    }

    /// Holds just `wanted`, which free spans from `first` on cover. At most two splits.
    pub(crate) fn take_range(&mut self, first: SpanId, wanted: Range<usize>) -> SpanId {
        let (lane, end) = (self[first].lane, self[first].end());
        let id = self.take_within(first, lane, wanted.start..wanted.end.min(end));
        self.extend(id, wanted.end);
        id
    }

    /// Grows a span that is not free over the free ones after it, which reach `end`. No split.
    pub(crate) fn extend(&mut self, id: SpanId, end: usize) {
        while self[id].end() < end {
            let next = self[id].after;
            let Span { start, size, lane, status, .. } = self[next];
            assert_eq!(status, Status::Free);
            let (mut edit, taken) = (self.edit(lane), size.min(end - start));
            edit.spans[id].size += taken;
            if taken == size {
                edit.free.remove(edit.spans, next);
                edit.unlink(next);
            } else {
                edit.spans[next].drop_front(taken);
                edit.free.update(edit.spans, next);
            }
        }
    }

    /// Cuts a span that is not free down to `size`, and holds the rest. One split.
    pub(crate) fn cut(&mut self, id: SpanId, size: usize) -> SpanId {
        self.spans.check(id);
        split_off(&mut self.spans, id, size)
    }

    /// Holds a whole free span.
    pub(crate) fn hold(&mut self, id: SpanId) {
        self.take_range(id, self[id].range());
    }

    /// Frees a held span into `lane`, and returns the span that it has become part of.
    #[inline(always)]
    pub(crate) fn give(&mut self, id: SpanId, lane: Lane) -> SpanId {
        debug_assert_eq!(self[id].status, Status::Held);
        let Span { start, size, before, after, .. } = self[id];
        let mut edit = self.edit(lane);
        let (below, above) = (&edit.spans[before], &edit.spans[after]);
        let (kept, merged, cold_from) = match (below.is_free_in(lane), above.is_free_in(lane)) {
            (false, false) => {
                let span = &mut edit.spans[id];
                (span.status, span.lane, span.cold_from) = (Status::Free, lane, start + size);
                edit.free.insert(edit.spans, id);
                return id;
            }
            (true, false) => (before, below.start..start + size, start + size),
            (false, true) => (after, start..above.end(), above.cold_from),
            (true, true) => {
                let merged = (after, below.start..above.end(), above.cold_from);
                edit.free.remove(edit.spans, before);
                edit.unlink(before);
                merged
            }
        };
        let span = &mut edit.spans[kept];
        (span.start, span.size, span.cold_from) =
            (merged.start, merged.end - merged.start, cold_from);
        edit.free.update(edit.spans, kept);
        edit.unlink(id);
        kept
    }

    /// As [`Self::give`], but it stays apart from its neighbours. It keeps its id and `requested`
    /// while bytes are taken from its front.
    pub(crate) fn give_unmerged(&mut self, id: SpanId, lane: Lane) {
        let span = &mut self[id];
        (span.status, span.lane, span.cold_from) = (Status::Free, lane, span.end());
        let edit = self.edit(lane);
        edit.free.insert(edit.spans, id);
    }

    /// Sets the lane of a span that is not free, as a note for the caller.
    #[inline(always)]
    pub(crate) fn assign(&mut self, id: SpanId, lane: Lane) {
        debug_assert_ne!(self[id].status, Status::Free);
        self[id].lane = lane;
    }

    /// Turns a held span into a live one.
    #[inline(always)]
    pub(crate) fn publish(&mut self, id: SpanId) {
        self[id].status = Status::Live;
        self.live.insert(&mut self.spans, id);
    }

    /// Turns the live span at `start` into a held one, if the caller agrees.
    #[inline(always)]
    pub(crate) fn withdraw_if(
        &mut self,
        start: usize,
        agrees: impl Fn(&Span) -> bool,
    ) -> Option<SpanId> {
        let id = self.live.remove_if(&mut self.spans, start, agrees)?;
        self.spans[id].status = Status::Held;
        Some(id)
    }

    pub(crate) fn live_at(&self, start: usize) -> Option<SpanId> {
        self.live.find(&self.spans, start)
    }

    /// The span around an address. Unless that starts a live span, it takes linear time.
    pub(crate) fn around(&self, address: usize) -> Option<SpanId> {
        let scan = || self.iter().find(|(_, span)| span.range().contains(&address));
        self.live_at(address).or_else(|| Some(scan()?.0))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (SpanId, &Span)> {
        let all = self.spans.ids().map(|id| (id, &self.spans[id]));
        all.filter(|(_, span)| span.status != Status::Vacant)
    }

    /// A lane's free spans of at least `size`, roughly from the smallest up.
    pub(crate) fn free_spans(&self, lane: Lane, size: usize) -> impl Iterator<Item = SpanId> {
        self.lane(lane).into_iter().flat_map(move |free| free.at_least(&self.spans, size))
    }

    pub(crate) fn has_free(&self, lane: Lane) -> bool {
        self.lane(lane).is_some_and(|free| !free.is_empty())
    }

    pub(crate) fn largest_free(&self, lane: Lane) -> usize {
        self.lane(lane).and_then(|free| free.largest(&self.spans)).unwrap_or(0)
    }

    /// Starts to watch which parts of a free span stay untaken: see [`Span::cold`].
    pub(crate) fn mark_cold(&mut self, id: SpanId) {
        self[id].cold_from = self[id].start;
    }
}

impl Edit<'_> {
    /// Holds the first `size` bytes of a free span. What is left over keeps the id.
    #[inline(always)]
    fn take_front(&mut self, id: SpanId, size: usize) -> SpanId {
        let span = &mut self.spans[id];
        if span.size == size {
            (span.status, span.marks, span.holds, span.tag) = (Status::Held, 0, 0, 0);
            self.free.remove(self.spans, id);
            return id;
        }
        let front = self.split_front(id, size);
        self.free.update(self.spans, id);
        front
    }

    /// As [`Self::take_front`] for a part of the span, whose rest the caller then files again.
    #[inline(always)]
    fn split_front(&mut self, id: SpanId, size: usize) -> SpanId {
        let Span { start, before, lane, .. } = self.spans[id];
        self.spans[id].drop_front(size);
        let front =
            self.spans.occupy(Span { before, after: id, ..Span::held(start..start + size, lane) });
        (self.spans[id].before, self.spans[before].after) = (front, front);
        front
    }

    /// Removes a span whose addresses a neighbour has taken over.
    #[inline(always)]
    fn unlink(&mut self, id: SpanId) {
        let Span { before, after, .. } = self.spans[id];
        self.spans.vacate(id);
        (self.spans[before].after, self.spans[after].before) = (after, before);
    }
}

/// Cuts a span down to `size`, and holds the rest.
#[inline(always)]
fn split_off(spans: &mut Nodes, id: SpanId, size: usize) -> SpanId {
    let Span { start, after, lane, .. } = spans[id];
    let rest = Span { before: id, after, ..Span::held(start + size..spans[id].end(), lane) };
    let rest = spans.occupy(rest);
    (spans[id].size, spans[id].after, spans[after].before) = (size, rest, rest);
    rest
}

impl Index<SpanId> for Heap {
    type Output = Span;

    #[inline(always)]
    fn index(&self, id: SpanId) -> &Span {
        &self.spans[self.spans.check(id)]
    }
}

impl IndexMut<SpanId> for Heap {
    #[inline(always)]
    fn index_mut(&mut self, id: SpanId) -> &mut Span {
        self.spans.check(id);
        &mut self.spans[id]
    }
}
