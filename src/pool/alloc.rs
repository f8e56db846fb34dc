//! Allocation in full: each step is dearer than the last, and is tried only if that one failed.

use std::ops::Range;

use super::exhaustion::persist;
use super::lanes::{Owner, Zone};
use super::learn::Spot;
use super::policy::{Ordering, Request, Shedding};
use super::state::{State, mark};
use super::streams::Claim;
use super::turn::Turn;
use super::{Pool, watch};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::heap::SpanId;
use crate::place::Stream;

/// How often an exhausted pool waits for streams, while other threads take what that sets free.
const ROUNDS_OF_WAITING: usize = 16;

/// A request, in the terms of one pool.
#[derive(Clone, Copy, Debug)]
pub(super) struct Want {
    pub(super) requested: usize,
    pub(super) size: usize,
    /// The end of `size` that is a gap after the block.
    pub(super) redzone: usize,
    /// 1 unless the pool's own alignment is too little.
    pub(super) align: usize,
    pub(super) zone: Zone,
    /// The stream that it is for, in a pool that knows streams.
    pub(super) claim: Option<Claim>,
    /// What the plan says, if the request is to be recorded.
    pub(super) spot: Option<Spot>,
    /// The highest stamp that it accepts.
    pub(super) freed_before: u64,
    /// How much of `size` lies before a guarded block; 0 for any other.
    pub(super) front: usize,
}

impl Want {
    pub(super) fn stream(&self) -> Option<Stream> {
        self.claim.map(|claim| claim.key.queue.stream)
    }

    pub(super) fn is_captured(&self) -> bool {
        self.claim.is_some_and(|claim| claim.graph.is_some())
    }
}

/// A new block.
pub(super) struct Grant {
    pub(super) address: usize,
    /// An end of it that has just come from the system, and is untouched.
    pub(super) fresh_from: usize,
}

impl Pool {
    /// Allocates at least one unit. Exhaustion is reported as [`persist`] does.
    pub(crate) fn alloc(&'static self, request: &Request) -> Result<usize> {
        persist(request, &self, || self.try_alloc(request))
    }

    /// Allocates from idle memory, if the pool has a fit.
    pub(crate) fn alloc_idle(&'static self, request: &Request) -> Result<Option<usize>> {
        let mut state = self.lock();
        let want = state.want(request)?;
        let grant = state.grant_idle(&want)?;
        drop(state);
        grant.map(|grant| self.finish(request, &want, grant)).transpose()
    }

    /// Does all that this pool can do alone. An out-of-memory error has only the cause.
    pub(crate) fn try_alloc(&'static self, request: &Request) -> Result<usize> {
        let mut state = self.lock();
        let want = state.want(request)?;
        let mut grant = state.grant_idle(&want)?;
        if grant.is_none() && state.collect_finished(&want) {
            grant = state.grant_idle(&want)?;
        }
        drop(state);
        let grant = grant.map_or_else(|| self.grow_or_wait(&want), Ok)?;
        self.finish(request, &want, grant)
    }

    #[cold]
    fn grow_or_wait(&'static self, want: &Want) -> Result<Grant> {
        let mut rounds = 0..ROUNDS_OF_WAITING;
        let cause = loop {
            let progress = self.lock().order.progress();
            match Turn::take(self)?.grow(want) {
                Err(cause) if cause.kind() == ErrorKind::OutOfMemory => {
                    if rounds.next().is_none() || !self.wait_for_room(want, progress)? {
                        break cause;
                    }
                }
                outcome => return outcome,
            }
        };
        // Somewhere else it may share more granules with its neighbours.
        if let Some(spot) = want.spot.and_then(Spot::without_address) {
            return self.grow_or_wait(&Want { spot: Some(spot), ..*want });
        }
        if let Some(grant) = self.lock().grant_from_any_zone(want)? {
            return Ok(grant);
        }
        // Whoever else needs the device should not go short for what we could not use.
        if !want.is_captured() && self.lock().policy.shedding == Shedding::ForAnybody {
            Turn::take(self)?.shed_all()?;
        }
        Err(cause)
    }

    fn finish(&'static self, request: &Request, want: &Want, grant: Grant) -> Result<usize> {
        if want.front != 0 {
            let block = grant.address..grant.address + want.requested;
            self.arm_guards(block).inspect_err(|_| _ = self.free(grant.address))?;
        }
        if request.zeroed {
            let end = (grant.address + want.requested).min(grant.fresh_from);
            self.zero(grant.address..end, want).inspect_err(|_| _ = self.free(grant.address))?;
        }
        Ok(grant.address)
    }

    fn zero(&self, bytes: Range<usize>, want: &Want) -> Result<()> {
        let source = self.lock().source()?;
        if bytes.is_empty() { Ok(()) } else { source.zero(bytes, want.stream()) }
    }

    /// Changes a block's size without moving it, if the memory after it is idle.
    pub(crate) fn resize_in_place(&self, address: usize, requested: usize) -> Result<bool> {
        let mut state = self.lock();
        let id = state.heap.live_at(address).ok_or_else(|| state.bad_pointer(address))?;
        state.heap.prepare(1)?;
        let (old, size) = (state.heap[id], requested.next_multiple_of(state.policy.unit));
        let is_watched = watch::any() || state.learner.is_some();
        if old.marks != 0 || state.policy.ordering != Ordering::None || is_watched {
            return Ok(false);
        }
        if size < old.size() {
            let rest = state.heap.cut(id, size);
            state.heap.give(rest, old.lane());
        } else if size > old.size() {
            let after = old.after().map(|after| state.heap[after]);
            if !after
                .is_some_and(|after| after.is_free_in(old.lane()) && after.end() - address >= size)
            {
                return Ok(false);
            }
            state.heap.extend(id, address + size);
        }
        state.heap[id].requested = requested;
        state.tally.remove(old.requested, old.size());
        state.tally.add(requested, size);
        Ok(true)
    }
}

impl State {
    fn want(&mut self, request: &Request) -> Result<Want> {
        request.validate()?;
        self.check_not_inherited()?;
        // A recording that fails cannot tell the pools, since it is under one's lock.
        self.refresh();
        let policy = self.policy;
        let size = request.size.max(1).checked_next_multiple_of(policy.unit);
        let size = size.filter(|&size| size < usize::MAX / 4);
        let claim = match policy.ordering {
            Ordering::None => None,
            _ => Some(self.claim(request.stream())?),
        };
        let mut want = Want {
            requested: request.size,
            size: size.ok_or_else(|| error!(OutOfMemory, "no machine has that many addresses"))?,
            align: if request.alignment > policy.alignment() { request.alignment } else { 1 },
            zone: policy.zone(request),
            claim,
            spot: None,
            freed_before: if request.freed_before == 0 { u64::MAX } else { request.freed_before },
            front: 0,
            redzone: 0,
        };
        self.add_redzone(&mut want);
        self.consult_plan(&mut want);
        let zeroes_in_capture =
            request.zeroed && want.is_captured() && !self.nature.host_accessible;
        ensure!(
            !zeroes_in_capture,
            InvalidState,
            "device memory cannot be zeroed during a capture"
        );
        if policy.guarded { want.guarded(policy.unit) } else { Ok(want) }
    }

    pub(super) fn check_not_inherited(&self) -> Result<()> {
        if self.inherited { Err(crate::sys::cuda::used_before_fork()) } else { Ok(()) }
    }

    /// Whose free spans a block may come from, and will go back to.
    pub(super) fn owner_for(&mut self, want: &Want) -> Owner {
        match want.claim {
            Some(claim) if self.policy.ordering == Ordering::ByStream => self.owner(claim),
            _ => Owner::READY,
        }
    }

    /// A block from memory that is backed and safe to use.
    pub(super) fn grant_idle(&mut self, want: &Want) -> Result<Option<Grant>> {
        if want.zone == Zone::Direct {
            return Ok(None);
        }
        // One is for a guard.
        self.heap.prepare(3)?;
        if let Some(id) = self.take_stamped(want, 2 * want.size) {
            return Ok(Some(self.grant(id, want, usize::MAX)));
        }
        let owner = self.owner_for(want);
        self.claim_arena(want, owner);
        let id = match self.planned_run(want, owner) {
            Some(run) => (run.missing == 0).then(|| self.heap.take_range(run.first, run.wanted)),
            None => {
                self.take_idle(want, owner).or_else(|| self.take_idle(&self.overflow(want)?, owner))
            }
        };
        Ok(id.map(|id| self.grant(id, want, usize::MAX)))
    }

    fn take_idle(&mut self, want: &Want, owner: Owner) -> Option<SpanId> {
        let quick = if want.align == 1 { self.take(owner, want.zone, want.size) } else { None };
        let id = quick.or_else(|| {
            let run = self.cheapest_run(want, owner, false)?;
            Some(self.heap.take_range(run.first, run.wanted))
        });
        id.or_else(|| self.take_stamped(want, usize::MAX)).or_else(|| self.take_across_stamps(want))
    }

    fn grant_from_any_zone(&mut self, want: &Want) -> Result<Option<Grant>> {
        for zone in Zone::POOLED.into_iter().filter(|_| want.zone != Zone::Direct) {
            if let Some(grant) = self.grant_idle(&Want { zone, ..*want })? {
                return Ok(Some(grant));
            }
        }
        Ok(None)
    }

    /// Makes the wanted block of a held span.
    pub(super) fn grant(&mut self, id: SpanId, want: &Want, fresh_from: usize) -> Grant {
        let owner = self.owner_for(want);
        self.heap.assign(id, owner.lane(Zone::of(self.heap[id].lane())));
        self.note_alloc(id, want, owner);
        if want.zone == Zone::Direct {
            self.heap[id].marks |= mark::DIRECT;
            self.tally.direct += want.size;
        }
        let id = if want.front == 0 { id } else { self.cut_front(id, want.front) };
        self.mark_allocated(id, want);
        let address = self.hand_out(id, want.requested);
        if let Some(claim) = want.claim.filter(|_| self.policy.ordering == Ordering::UntilDone) {
            self.note_use(id, claim);
        }
        watch::allocated(&self.nature, &self.heap[id], want.stream());
        let fresh_from = if self.nature.starts_zeroed { fresh_from } else { usize::MAX };
        Grant { address, fresh_from }
    }
}
