//! Setting memory aside for the plans, and giving it back to the rest of the pool.

use std::ops::Range;

use super::super::Pool;
use super::super::lanes::{Owner, Zone};
use super::super::runs::Run;
use super::super::state::State;
use super::super::turn::Turn;
use super::Learner;
use super::record::NEVER;
use super::shape::{Shape, UNPLANNED};
use crate::error::{ErrorKind, Result};
use crate::heap::{Span, Status};
use crate::system::Ranges;
use crate::units::GIB;

/// A plan may need so many parts more than the pool has ever had.
const TOLERANCE: usize = 100;
/// A range has room for its arena to grow to so many times its size, or to `LEAST_RANGE`.
const ROOM_TO_GROW: usize = 4;
const LEAST_RANGE: usize = GIB;
/// An arena that is one region starts at a multiple of this, as plans assume for aligned blocks.
const ALIGNMENT: usize = 4096;

impl Pool {
    /// Serves the next steps from `shape`, or from the present shapes, if that pays and there is room.
    pub(super) fn adopt(&'static self, shape: Option<Shape>) -> Result<()> {
        self.wait_for_streams()?;
        let turn = Turn::take(self)?;
        let mut state = turn.lock();
        let immovable = state.immovable_bytes(turn.source.ranges().is_some());
        let peak = state.tally.most_reserved;
        let Ok(learner) = state.learner() else { return Ok(()) };
        let followed = shape.as_ref().unwrap_or(&learner.shape);
        let outside = immovable.saturating_sub(followed.carried_bytes);
        let room = (peak + peak / TOLERANCE).saturating_sub(outside);
        if followed.size == 0 || followed.size > room {
            return Ok(());
        }
        let is_novel =
            learner.is_planned() && !followed.record.has_structure_of(&learner.shape.record);
        shape.into_iter().for_each(|shape| learner.add(shape));
        learner.others.retain(|other| other.size <= room);
        learner.schedule.stats.plans += 1;
        drop(state);
        turn.unless_moot(turn.move_into_arena())?;
        // A step that has been seen once is less likely to come next than the one that it replaced.
        if let Ok(learner) = turn.lock().learner()
            && let Some(former) = learner.others.len().checked_sub(1).filter(|_| is_novel)
        {
            learner.follow(former);
        }
        Ok(())
    }
}

impl Turn {
    /// The outcome of making an arena. For lack of memory the learner is just left without one.
    pub(super) fn unless_moot(&self, outcome: Result<()>) -> Result<()> {
        let Err(cause) = outcome else { return Ok(()) };
        self.lock().dissolve_arena();
        // Another thread may have stopped the learning meanwhile.
        let is_moot = cause.kind() == ErrorKind::OutOfMemory || !self.pool.is_learning();
        if is_moot { Ok(()) } else { Err(cause) }
    }

    /// Gives the learner addresses for all its shapes, and returns those that they need.
    pub(super) fn reserve_arena(&self) -> Result<Range<usize>> {
        let (old, size) = self.lock().review_arena()?;
        self.reserve_unless_kept(old, size)
    }

    fn reserve_unless_kept(&self, mut arena: Range<usize>, size: usize) -> Result<Range<usize>> {
        if arena.is_empty() {
            arena = match self.source.ranges() {
                Some(ranges) => {
                    let roomy = (ROOM_TO_GROW * size).max(LEAST_RANGE).min(ranges.grain().range);
                    self.add_range(ranges, Zone::Arena, roomy, size)?
                }
                None => self.add_arena_region(size)?,
            };
            self.lock().learner()?.arena = arena.clone();
        }
        Ok(arena.start..arena.start + size)
    }

    /// Gives back all idle memory that the plans do not need, and only then backs their arena.
    fn move_into_arena(&self) -> Result<()> {
        let (ranges, (old, size)) = (self.source.ranges(), self.lock().review_arena()?);
        let end = ranges.map_or(old.end, |_| old.start + size);
        let part = |span: &Span| match Zone::of(span.lane()) {
            Zone::Arena => span.start().max(end).min(span.end())..span.end(),
            _ => span.range(),
        };
        self.shed_parts(&Zone::POOLED, usize::MAX, &part)?;
        self.shed_empty_ranges()?;
        let arena = self.reserve_unless_kept(old, size)?;
        let stride = ranges.map_or(1, |ranges| ranges.grain().stride);
        self.lock().set_budget(arena.len().next_multiple_of(stride))?;
        ranges.map_or(Ok(()), |ranges| self.back_arena(ranges, arena))
    }

    fn add_arena_region(&self, size: usize) -> Result<Range<usize>> {
        let region = self.take_region(size, ALIGNMENT, None, true)?;
        self.install_region(region.clone(), Zone::Arena, None).map(|_| region)
    }

    /// Backs as much of the arena as the pool has had before. The rest is backed as it is used.
    fn back_arena(&self, ranges: &dyn Ranges, arena: Range<usize>) -> Result<()> {
        loop {
            let mut state = self.lock();
            let room = state
                .planned_limit()
                .unwrap_or(0)
                .min(state.tally.most_reserved)
                .saturating_sub(state.tally.reserved);
            let holes = state.heap.free_spans(Owner::HOLE.lane(Zone::Arena), 0);
            let Some(first) = holes.min_by_key(|&id| state.heap[id].start()) else { return Ok(()) };
            let (hole, grain) = (state.heap[first].range(), ranges.grain());
            let wanted = hole.start
                ..hole.end.min(arena.end).min(hole.start + room / grain.granule * grain.granule);
            if wanted.is_empty() {
                return Ok(());
            }
            let held = state.hold_run(&Run { first, missing: wanted.len(), wanted }, grain, 0)?;
            drop(state);
            // All that is left to shed is the arena itself.
            match self.back_held(ranges, &held, false).map(drop) {
                Err(cause) if cause.kind() == ErrorKind::OutOfMemory => return Ok(()),
                backed => backed?,
            }
        }
    }
}

impl Learner {
    pub(super) fn arena_size(&self) -> usize {
        self.others.iter().chain([&self.shape]).map(|shape| shape.size).max().unwrap_or(0)
    }
}

impl State {
    /// What would stay reserved if all idle memory and the arena went back.
    fn immovable_bytes(&self, has_ranges: bool) -> usize {
        if has_ranges {
            return self.tally.in_use;
        }
        let idle = self
            .heap
            .iter()
            .map(|(_, span)| span)
            .filter(|span| span.status() == Status::Free && span.is_whole_region());
        self.tally.reserved.saturating_sub(idle.map(Span::size).sum())
    }

    /// Dissolves an arena that will not do. Returns what is left, and the size that is needed.
    fn review_arena(&mut self) -> Result<(Range<usize>, usize)> {
        let size = self.learner()?.arena_size();
        if !self.arena_will_do(size) {
            self.dissolve_arena();
        }
        Ok((self.learner()?.arena.clone(), size))
    }

    fn set_budget(&mut self, arena: usize) -> Result<()> {
        let outside = |counts: fn(&Span) -> bool| -> usize {
            let spans = self.heap.iter().map(|(_, span)| span);
            spans
                .filter(|span| Zone::of(span.lane()) != Zone::Arena && counts(span))
                .map(Span::size)
                .sum()
        };
        let backed = outside(|span| Owner::of(span.lane()) != Owner::HOLE);
        let live = outside(|span| span.status() == Status::Live);
        let learner = self.learner()?;
        // Blocks that live on into the next step will have their like in the arena.
        learner.budget = backed - learner.shape.carried_bytes.min(live) + arena;
        Ok(())
    }

    /// Whether the arena is whole, is large enough, and has no blocks but those that the plan expects.
    fn arena_will_do(&self, size: usize) -> bool {
        let Some(learner) = self.learner.as_deref() else { return false };
        let (arena, shape) = (&learner.arena, &learner.shape);
        let is_expected = |span: &Span| {
            let position = span.tag.wrapping_sub(learner.first_tag_before) as usize;
            let slot = shape.slots.get(position).zip(shape.record.entries.get(position));
            slot.is_some_and(|(slot, entry)| slot.offset != UNPLANNED && entry.freed == NEVER)
        };
        let spans = || {
            self.heap
                .iter()
                .map(|(_, span)| span)
                .filter(|span| Zone::of(span.lane()) == Zone::Arena)
        };
        let is_whole = spans().map(Span::size).sum::<usize>() == arena.len()
            && spans().all(|span| arena.contains(&span.start()));
        is_whole
            && size <= arena.len()
            && spans().filter(|span| span.status() == Status::Live).all(is_expected)
    }

    /// Makes ordinary memory of the arena, with whatever lives there.
    pub(super) fn dissolve_arena(&mut self) {
        let spans = self.heap.iter().filter(|(_, span)| Zone::of(span.lane()) == Zone::Arena);
        for (id, span) in spans.map(|(id, span)| (id, *span)).collect::<Vec<_>>() {
            // Neighbours of one lane are merged already, so none of these merges with the next.
            if span.status() == Status::Free {
                self.heap.hold(id);
            }
            self.heap.assign(id, Owner::of(span.lane()).lane(Zone::Main));
            if span.status() == Status::Free {
                self.give_back(id);
            }
        }
        if let Some(learner) = self.learner.as_deref_mut() {
            learner.arena = 0..0;
        }
    }
}
