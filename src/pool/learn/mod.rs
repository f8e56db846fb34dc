//! Learning a repeating step, and serving it from a plan.
//!
//! The pool records each step. When one was not served well, it plans that step's temporaries, and
//! moves its idle memory into an arena for them. In later steps each request is matched to a slot
//! of the plan.
//!
//! A slot only suggests an address. The block is taken from the heap like any other, and only if
//! that address is free for its stream. So no plan, however wrong, can make two blocks overlap.

mod arena;
mod control;
mod file;
mod follow;
mod record;
mod shape;
mod step;

use std::ops::Range;

use super::alloc::Want;
use super::lanes::{Owner, Zone};
use super::runs::Run;
use super::state::State;
use crate::heap::{SpanId, Status};
pub(super) use follow::Spot;
use record::{Entry, MAX_ALLOCATIONS, NEVER, Record, hash_of_free};
use shape::{Shape, UNPLANNED};
use step::Schedule;

#[derive(Default)]
pub(super) struct Learner {
    /// Of the step so far.
    record: Record,
    /// For telling which of its blocks this step frees.
    record_before: Record,
    /// Blocks are tagged with a running number. These are the first of this step and the last.
    first_tag: u32,
    first_tag_before: u32,
    /// The shape that is being followed. It is empty while there is no plan.
    shape: Shape,
    /// The slot that is expected next.
    cursor: usize,
    /// The other shapes, from the least recently followed on.
    others: Vec<Shape>,
    /// The addresses that are set aside for the plans.
    arena: Range<usize>,
    /// What the pool should need with its plan.
    budget: usize,
    /// The allocations of this step that no plan served, and their bytes.
    unserved: (u64, u64),
    /// The part of those bytes that a plan should have served.
    missed: u64,
    schedule: Schedule,
}

impl Learner {
    #[inline(always)]
    fn push(&mut self, size: usize, owner: Owner, align: usize) -> u32 {
        let tag = self.first_tag + self.record.now();
        let (stream, align_log2) = (owner.0 as u16, align.trailing_zeros() as u8);
        self.record.entries.push(Entry {
            size,
            freed: NEVER,
            stream,
            align_log2,
            is_shared: false,
        });
        tag
    }

    #[inline(always)]
    pub(super) fn note_free(&mut self, tag: u32, is_shared: bool) {
        let (record, position) = (&mut self.record, tag.wrapping_sub(self.first_tag));
        let now = record.now();
        if let Some(entry) = record.entries.get_mut(position as usize) {
            (entry.freed, entry.is_shared) = (now, is_shared);
            record.hash = record.hash.wrapping_add(hash_of_free(position, now));
        } else if (self.first_tag_before..self.first_tag).contains(&tag) && !is_shared {
            record.carried.push((tag - self.first_tag_before, now));
        }
    }

    fn is_planned(&self) -> bool {
        !self.arena.is_empty()
    }
}

impl State {
    /// The quick path for a step that has gone as planned so far.
    #[inline(never)]
    pub(super) fn alloc_as_planned(
        &mut self,
        requested: usize,
        size: usize,
        owner: Owner,
    ) -> Option<usize> {
        let (learner, heap) = (self.learner.as_deref_mut()?, &mut self.heap);
        let position = learner.record.entries.len();
        let slot = *learner.shape.slots.get(position)?;
        let fits = learner.shape.expects(&slot, size);
        if slot.hash != learner.record.hash || !fits || slot.offset == UNPLANNED {
            return None;
        }
        let start = learner.arena.start + slot.offset;
        let near = &heap[learner.shape.slots[slot.neighbour as usize].span];
        let id = if near.start() < start { near.after() } else { near.before() }?;
        let span = &heap[id];
        if !span.is_free_in(owner.lane(Zone::Arena))
            || start < span.start()
            || span.end() < start + size
        {
            return None;
        }
        let id = heap.take_within(id, owner.lane(Zone::Arena), start..start + size);
        learner.shape.slots[position].span = id;
        learner.cursor = position + 1;
        heap[id].tag = learner.push(size, owner, 1);
        Some(self.hand_out(id, requested))
    }

    /// Has a request recorded, and gives it its place in the plan if it has one.
    pub(super) fn consult_plan(&mut self, want: &mut Want) {
        let Some(learner) = self.learner.as_deref_mut() else { return };
        let is_ordinary =
            !want.is_captured() && !matches!(want.zone, Zone::Direct | Zone::Persistent);
        if is_ordinary && learner.record.entries.len() < MAX_ALLOCATIONS {
            want.spot = Some(learner.suggest(want.size, want.align));
        }
    }

    /// Gives a step's only stream all of the arena. Ready slivers between its blocks would merge
    /// with nothing, and keep it off the quick path.
    pub(super) fn claim_arena(&mut self, want: &Want, owner: Owner) {
        let is_planned =
            want.spot.is_some_and(|spot| spot.address.is_some()) && owner != Owner::READY;
        let is_alone = |learner: &Learner| learner.shape.has_one_stream && learner.missed == 0;
        if is_planned && self.learner.as_deref().is_some_and(is_alone) {
            for id in self.heap.free_spans(Owner::READY.lane(Zone::Arena), 0).collect::<Vec<_>>() {
                self.heap.hold(id);
                self.heap.give(id, owner.lane(Zone::Arena));
            }
        }
    }

    /// The free spans at a request's planned place, holes among them.
    pub(super) fn planned_run(&self, want: &Want, owner: Owner) -> Option<Run> {
        let (spot, heap) = (want.spot?, &self.heap);
        let start = spot.address?;
        let is_in_arena = |id: &SpanId| {
            heap[*id].status() != Status::Vacant && Zone::of(heap[*id].lane()) == Zone::Arena
        };
        let any_free = [owner, Owner::READY, Owner::HOLE]
            .into_iter()
            .flat_map(|of| heap.free_spans(of.lane(Zone::Arena), 0));
        let mut id = Some(spot.near).filter(is_in_arena).into_iter().chain(any_free).next()?;
        while start < heap[id].start() {
            id = heap[id].before()?;
        }
        while heap[id].end() <= start {
            id = heap[id].after()?;
        }
        self.run_over(id, start..start + want.size, |&id| self.is_usable(id, owner, true))
    }

    /// The request as one for the arena, once the step has so far left the plan that the arena does
    /// better as ordinary memory. Before that, each block there would displace more planned ones.
    pub(super) fn overflow(&self, want: &Want) -> Option<Want> {
        let (learner, limit) = (self.learner.as_deref()?, self.planned_limit()?);
        let is_temporary = want.spot.is_some_and(|spot| !spot.is_kept);
        let is_lost =
            learner.missed.saturating_add(want.size as u64) > learner.shape.size as u64 / 4;
        let is_full = self.tally.reserved + want.size > limit;
        (is_temporary && is_lost && is_full).then_some(Want { zone: Zone::Arena, ..*want })
    }

    /// Past this, a pool with a plan moves idle memory rather than take more.
    pub(super) fn planned_limit(&self) -> Option<usize> {
        let learner = self.learner.as_deref().filter(|learner| learner.is_planned())?;
        Some(learner.schedule.with_slack(learner.budget.max(self.tally.most_in_use())))
    }

    /// Records a block that the careful path hands out.
    pub(super) fn note_alloc(&mut self, id: SpanId, want: &Want, owner: Owner) {
        let (Some(learner), Some(spot)) = (self.learner.as_deref_mut(), want.spot) else { return };
        if spot.address != Some(self.heap[id].start()) {
            learner.unserved =
                (learner.unserved.0 + 1, learner.unserved.1.saturating_add(want.size as u64));
            learner.missed =
                learner.missed.saturating_add(if spot.is_kept { 0 } else { want.size as u64 });
        }
        learner.advance(&spot, id);
        self.heap[id].tag = learner.push(want.size, owner, want.align);
    }
}
