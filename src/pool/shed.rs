//! Giving idle memory back to the system.

use std::ops::Range;

use super::alloc::Want;
use super::lanes::{Owner, Zone};
use super::policy::Ordering;
use super::state::State;
use super::turn::Turn;
use super::{Pool, directory, streams};
use crate::error::Result;
use crate::heap::{Span, SpanId};
use crate::place::Stream;
use crate::system::Grain;

/// Which part of an idle span may go.
type Part<'a> = &'a dyn Fn(&Span) -> Range<usize>;

impl Pool {
    /// Waits for the streams that idle memory waits for, gives it back, and returns the bytes.
    pub(crate) fn release(&'static self) -> Result<usize> {
        self.lock().check_not_inherited()?;
        self.wait_for_streams()?;
        // A deleted pool may have ended since the caller found it in the table.
        let released = Turn::take_unless_ended(self)?.map_or(Ok(0), |turn| turn.shed_all())?;
        self.end_if_abandoned();
        Ok(released)
    }

    /// Gives back what has been idle since the last call, and returns the bytes.
    pub(crate) fn release_cold(&'static self) -> Result<usize> {
        let turn = Turn::take(self)?;
        let released = turn.shed_parts(&Zone::POOLED, usize::MAX, &Span::cold);
        let mut state = turn.lock();
        state.idle_spans(&Zone::POOLED, 0).into_iter().for_each(|id| state.heap.mark_cold(id));
        released
    }
}

impl Turn {
    /// Gives back at least `bytes` if so much is idle, and returns how many it did.
    pub(super) fn shed(&self, bytes: usize) -> Result<usize> {
        self.shed_parts(&Zone::ALL, bytes, &Span::range)
    }

    /// Gives back all idle memory, and the ranges that this empties.
    pub(super) fn shed_all(&self) -> Result<usize> {
        if self.is_held_up_by_capture() {
            return Ok(0);
        }
        let released = self.shed(usize::MAX)? + self.source.trim()?;
        self.shed_empty_ranges().map(|()| released)
    }

    pub(super) fn shed_empty_ranges(&self) -> Result<()> {
        let Some(ranges) = self.source.ranges() else { return Ok(()) };
        let empty = self.lock().hold_empty_ranges();
        self.for_each_held(&empty, |id| self.remove_region(id, |range| ranges.unreserve(range)))
    }

    /// Gives back the direct blocks that had to wait when they were freed.
    pub(super) fn sweep(&self, want: Option<&Want>) -> Result<()> {
        if !want.is_some_and(Want::is_captured) {
            self.shed_parts(&[Zone::Direct], usize::MAX, &Span::range)?;
        }
        Ok(())
    }

    pub(super) fn shed_parts(&self, zones: &[Zone], bytes: usize, part: Part) -> Result<usize> {
        if self.is_held_up_by_capture() {
            return Ok(0);
        }
        let grain = self.source.ranges().map(|ranges| ranges.grain());
        let held = self.lock().hold_idle(zones, bytes, part, grain);
        // A pool that knows no streams cannot tell what queued work still uses its idle memory.
        let mut unordered =
            self.source.streams().filter(|_| self.policy.ordering == Ordering::None);
        let mut released = 0;
        self.for_each_held(&held, |id| {
            unordered.take().map_or(Ok(()), |device| device.wait_for_device())?;
            released += self.return_span(id, None)?;
            Ok(())
        })?;
        Ok(released)
    }

    /// Giving memory back may wait for the device, which would invalidate a capture.
    fn is_held_up_by_capture(&self) -> bool {
        self.source.streams().is_some() && streams::any_capture()
    }

    /// Runs `dispose` on each held span. After a failure, that span and the rest are free again.
    fn for_each_held(
        &self,
        held: &[SpanId],
        mut dispose: impl FnMut(SpanId) -> Result<()>,
    ) -> Result<()> {
        held.iter().enumerate().try_for_each(|(index, &id)| {
            dispose(id).inspect_err(|_| {
                let mut state = self.lock();
                held[index..].iter().for_each(|&id| _ = state.give_back(id));
            })
        })
    }

    /// Gives back a held region, piece or run of granules. After a failure it is still held.
    pub(super) fn return_span(&self, id: SpanId, stream: Option<Stream>) -> Result<usize> {
        let state = self.lock();
        let span = state.heap[id];
        let in_range = state.region_around(span.start()).is_some_and(|region| region.is_range);
        drop(state);
        match self.source.ranges().filter(|_| in_range) {
            None => self.remove_region(id, |region| self.source.free(region, stream))?,
            Some(ranges) => {
                ranges.unback(span.range())?;
                let mut state = self.lock();
                state.pieces.remove(&span.start());
                let zone = Zone::of(state.heap[id].lane());
                state.heap.give(id, Owner::HOLE.lane(zone));
            }
        }
        self.credit(span.size());
        Ok(span.size())
    }

    fn remove_region(
        &self,
        id: SpanId,
        free: impl FnOnce(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let region = self.lock().heap[id].range();
        // First, since another pool may be given these addresses as soon as the system has them.
        if self.policy.listed {
            directory::remove(region.start);
        }
        let outcome = free(region.clone());
        let mut state = self.lock();
        if outcome.is_ok() {
            state.regions.remove(&region.start);
            state.heap.remove_region(id);
        } else if self.policy.listed {
            directory::insert(region, self.pool);
        }
        outcome
    }
}

impl State {
    /// From the smallest up: a small span is the least likely to be missed.
    fn idle_spans(&self, zones: &[Zone], least: usize) -> Vec<SpanId> {
        let lanes = zones.iter().map(|&zone| Owner::READY.lane(zone));
        let mut idle: Vec<_> = lanes.flat_map(|lane| self.heap.free_spans(lane, least)).collect();
        idle.sort_by_key(|&id| (self.heap[id].size(), self.heap[id].start()));
        idle
    }

    /// Holds idle spans that can go back just as they are, until they add up to `bytes`.
    fn hold_idle(
        &mut self,
        zones: &[Zone],
        bytes: usize,
        part: Part,
        grain: Option<Grain>,
    ) -> Vec<SpanId> {
        let (mut held, mut lacking) = (Vec::new(), bytes);
        // Slivers between long-lived blocks can be many, and only whole granules of a range go back.
        let has_only_ranges = self.regions.values().all(|region| region.is_range);
        let least = grain.filter(|_| has_only_ranges).map_or(0, |grain| grain.granule);
        for id in self.idle_spans(zones, least) {
            // Taking from the top leaves the rest of the span in one piece, just before the cut.
            let (mut id, mut rest) = (Some(id), part(&self.heap[id]));
            while let Some(from) = id.filter(|_| lacking > 0 && self.heap.prepare(2).is_ok()) {
                let Some(cut) = self.top_cut(from, rest.clone(), lacking, grain) else { break };
                let is_last = cut.start == self.heap[from].start();
                (lacking, rest.end) = (lacking.saturating_sub(cut.len()), cut.start);
                let cut = self.heap.take_range(from, cut);
                id = self.heap[cut].before().filter(|_| !is_last);
                held.push(cut);
            }
        }
        held.extend(self.hold_stamped_regions(zones, lacking));
        held
    }

    /// The highest part of `within`, in the span `id`, that one call can give back.
    fn top_cut(
        &self,
        id: SpanId,
        within: Range<usize>,
        lacking: usize,
        grain: Option<Grain>,
    ) -> Option<Range<usize>> {
        let span = &self.heap[id];
        let cut = match grain.filter(|grain| within.len() >= grain.granule) {
            _ if span.is_whole_region() && !self.region_around(span.start())?.is_range => {
                span.range()
            }
            Some(_) if !self.region_around(span.start())?.is_range => return None,
            Some(Grain { granule, divisible: true, .. }) => {
                let end = within.end - within.end % granule;
                let start = end.saturating_sub(lacking) / granule * granule;
                start.max(within.start.next_multiple_of(granule))..end
            }
            Some(_) => {
                let pieces = self.pieces.range(within.clone()).map(|(&start, &end)| start..end);
                pieces.rev().find(|piece| piece.end <= within.end)?
            }
            None => return None,
        };
        (within.start <= cut.start && !cut.is_empty() && cut.end <= within.end).then_some(cut)
    }

    fn hold_empty_ranges(&mut self) -> Vec<SpanId> {
        // The arena's addresses are what the plans refer to.
        let holes = Zone::POOLED
            .into_iter()
            .filter(|&zone| zone != Zone::Arena)
            .flat_map(|zone| self.heap.free_spans(Owner::HOLE.lane(zone), 0));
        let empty = holes.filter(|&id| self.heap[id].is_whole_region() && !self.confined);
        let empty: Vec<_> = empty.collect();
        empty.iter().for_each(|&id| self.heap.hold(id));
        empty
    }
}
