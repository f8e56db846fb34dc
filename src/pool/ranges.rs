//! Growing in place: reserving addresses, and backing the holes that a block needs.

use std::ops::Range;

use super::Pool;
use super::alloc::{Grant, Want};
use super::grow::back_off;
use super::lanes::{Owner, Zone};
use super::runs::Run;
use super::state::State;
use super::turn::Turn;
use crate::error::{Result, ensure, error};
use crate::heap::SpanId;
use crate::sys::biased::BiasedGuard;
use crate::system::{Grain, Ranges};
use crate::units::MIB;

/// Below this, a pool grows by granules, not strides: one stride would be a large share of it.
const LARGE_POOL: usize = 64 * MIB;
/// A piece goes back only when all of it is idle, but each costs several driver calls.
const LARGEST_PIECE: usize = 12 * MIB;
/// A vast block is made of larger pieces, so that it has no more than this many.
const MOST_PIECES: usize = 1 << 16;

/// A run that has just been backed. Nobody else can take it while the lock is held.
pub(super) struct Backed {
    state: BiasedGuard<'static, State>,
    first: SpanId,
    /// From here to its end, it has just come from the system.
    fresh_from: usize,
}

impl Pool {
    /// Reserves the only addresses that the pool will have: `most` bytes if it can.
    pub(crate) fn confine(&'static self, most: usize) -> Result<Range<usize>> {
        let turn = Turn::take(self)?;
        let ranges =
            turn.source.ranges().ok_or_else(|| error!(Internal, "a pool has no ranges"))?;
        let range = turn.add_range(ranges, Zone::Main, most.min(ranges.grain().range), 1)?;
        turn.lock().confined = true;
        Ok(range)
    }
}

impl Turn {
    /// Reserves a range of `size` bytes if it can, and of at least `least`.
    pub(super) fn add_range(
        &self,
        ranges: &dyn Ranges,
        zone: Zone,
        size: usize,
        least: usize,
    ) -> Result<Range<usize>> {
        ensure!(!self.lock().confined, OutOfMemory, "the pool's addresses are used up");
        let granule = ranges.grain().granule;
        let least = least.next_multiple_of(granule);
        let reserve = |size| ranges.reserve(size).map(|start| start..start + size);
        let range = back_off(size, least, granule, reserve)?;
        let added = self.add_region(&mut self.lock(), range.clone(), true, Owner::HOLE.lane(zone));
        added.map(|_| range.clone()).inspect_err(|_| _ = ranges.unreserve(range))
    }

    pub(super) fn grow_in_place(&self, ranges: &dyn Ranges, want: &Want) -> Result<Grant> {
        let grain = ranges.grain();
        back_off(self.refill()?, 0, grain.granule, |refill| {
            loop {
                let mut state = self.lock();
                let owner = state.owner_for(want);
                let want = &state.overflow(want).unwrap_or(*want);
                let run = state.planned_run(want, owner);
                if let Some(run) = run.or_else(|| state.cheapest_run(want, owner, true)) {
                    // A plan knows how much it needs.
                    let refill = if state.planned_limit().is_some() { 0 } else { refill };
                    let held = state.hold_run(&run, grain, refill)?;
                    drop(state);
                    let Backed { mut state, first, fresh_from } =
                        self.back_held(ranges, &held, !want.is_captured())?;
                    state.heap.prepare(2)?;
                    let id = state.heap.take_range(first, run.wanted);
                    return Ok(state.grant(id, want, fresh_from));
                }
                drop(state);
                let least = want.size + (want.align - 1);
                let add = || self.add_range(ranges, want.zone, grain.range.max(refill), least);
                // Idle ranges may be what has used up the addresses.
                add().or_else(|cause| match want.is_captured() {
                    true => Err(cause),
                    false => self.shed_all().and_then(|_| add()),
                })?;
            }
        })
    }

    /// Backs the holes among the spans that `hold_run` held, and frees them all again. After a
    /// failure, what has been backed is idle.
    pub(super) fn back_held(
        &self,
        ranges: &dyn Ranges,
        held: &[SpanId],
        may_shed: bool,
    ) -> Result<Backed> {
        let (divisible, mut fresh_from) = (ranges.grain().divisible, usize::MAX);
        let outcome: Result<()> = held.iter().try_for_each(|&id| {
            let span = self.lock().heap[id];
            if Owner::of(span.lane()) != Owner::HOLE {
                fresh_from = usize::MAX;
                return Ok(());
            }
            self.obtain(span.size(), may_shed, || ranges.back(span.range()))?;
            fresh_from = fresh_from.min(span.start());
            let mut state = self.lock();
            state.disown(id);
            if !divisible {
                state.pieces.insert(span.start(), span.end());
            }
            Ok(())
        });
        let mut state = self.lock();
        // From the top down, so that the last to merge is the span that the run starts in.
        let first = held.iter().rev().fold(SpanId::NONE, |_, &id| state.give_back(id));
        outcome.map(|()| Backed { state, first, fresh_from })
    }
}

impl State {
    /// Holds a run, so that no other thread takes it while it is backed: its holes in whole
    /// granules and cut into pieces, and the last of them to at least `refill` bytes.
    pub(super) fn hold_run(
        &mut self,
        run: &Run,
        grain: Grain,
        refill: usize,
    ) -> Result<Vec<SpanId>> {
        let (mut cuts, mut next) = (Vec::new(), Some(run.first));
        let largest = self.largest_piece(grain, run.missing.max(refill));
        while let Some(span) = next.map(|id| self.heap[id]).filter(|s| s.start() < run.wanted.end) {
            let mut part = span.start().max(run.wanted.start)..span.end().min(run.wanted.end);
            if Owner::of(span.lane()) == Owner::HOLE {
                part.start -= part.start % grain.granule;
                part.end = self.ample_end(&part, run.missing, grain, refill).min(span.end());
                let pieces = part.clone().step_by(largest);
                cuts.extend(pieces.map(|start| start..part.end.min(start + largest)));
            } else {
                cuts.push(part);
            }
            next = span.after();
        }
        self.heap.prepare(cuts.len() + 1)?;
        let mut from = run.first;
        let hold = |cut| {
            let id = self.heap.take_range(from, cut);
            from = self.heap[id].after().unwrap_or(SpanId::NONE);
            id
        };
        Ok(cuts.into_iter().map(hold).collect())
    }

    fn ample_end(&self, part: &Range<usize>, missing: usize, grain: Grain, refill: usize) -> usize {
        let growth = missing.max(refill);
        let has_room = self.account.headroom() >= growth + grain.stride;
        let strides = has_room && self.account.reserved() + growth >= LARGE_POOL;
        let step = if strides { grain.stride.max(grain.granule) } else { grain.granule };
        part.end.max(part.start + refill).next_multiple_of(step)
    }

    fn largest_piece(&self, grain: Grain, growth: usize) -> usize {
        if grain.divisible {
            return usize::MAX / 4;
        }
        // Idle memory will have to move into an arena, from between the blocks that live long.
        let largest = if self.learner.is_some() { grain.granule } else { LARGEST_PIECE };
        largest.max(growth / MOST_PIECES).next_multiple_of(grain.granule)
    }
}
