//! The calls that need nothing but the heap. Each changes nothing when it declines.

use super::lanes::{Owner, Zone};
use super::policy::Ordering;
use super::state::State;
use super::{Pool, directory, streams, watch};
use crate::error::Result;
use crate::heap::SpanId;
use crate::place::Stream;

/// Another thread was in the pool.
pub(crate) struct Contended;

impl Pool {
    /// For a pool that knows no streams. After `None`, call [`Self::alloc`].
    #[inline(always)]
    pub(crate) fn alloc_quickly(&self, size: usize) -> Option<usize> {
        self.lock().alloc_quickly(size)
    }

    /// For a pool with `Ordering::ByStream`. After `None`, call [`Self::alloc`].
    #[inline(always)]
    pub(crate) fn alloc_quickly_on(&self, size: usize, stream: Stream) -> Option<usize> {
        self.lock().alloc_quickly_on(size, stream)
    }

    /// As [`Self::alloc_quickly`], but gives up if another thread is in the pool.
    #[inline(always)]
    pub(crate) fn alloc_unhindered(&self, size: usize) -> Result<Option<usize>, Contended> {
        Ok(self.state.try_lock().ok_or(Contended)?.alloc_quickly(size))
    }

    /// As [`Self::alloc_quickly`], if this thread is the lock's favourite. With the block comes a
    /// count of these calls.
    #[inline(always)]
    pub(crate) fn alloc_as_favourite(&self, size: usize) -> Option<(usize, u64)> {
        let mut state = self.state.enter()?;
        let address = state.alloc_quickly(size)?;
        state.favoured_calls += 1;
        Some((address, state.favoured_calls))
    }

    /// As [`Self::alloc_quickly_on`], if this thread is the lock's favourite.
    #[inline(always)]
    pub(crate) fn alloc_as_favourite_on(&self, size: usize, stream: Stream) -> Option<usize> {
        self.state.enter()?.alloc_quickly_on(size, stream)
    }

    #[inline(never)]
    pub(crate) fn free(&'static self, address: usize) -> Result<()> {
        let mut state = self.lock();
        if state.free_quickly(address) {
            return Ok(());
        }
        let id = state.take_back(address).ok_or_else(|| state.bad_pointer(address))?;
        self.free_carefully(state, id)
    }
}

/// Frees a block of any listed pool, if the directory's guess is right and this thread is the
/// favourite of that pool's lock. So a wrong guess disturbs nobody.
#[inline(always)]
pub(crate) fn free_as_favourite(address: usize) -> bool {
    let state = directory::guess(address).and_then(|pool| pool.state.enter());
    state.is_some_and(|mut state| state.policy.listed && state.free_quickly(address))
}

impl State {
    /// Opens or closes the quick paths. Call it whenever something that it reads has changed.
    pub(super) fn refresh(&mut self) {
        let policy = &self.policy;
        let ordinary_streams = match policy.ordering {
            Ordering::None => self.stamps.is_none() && !policy.guarded,
            Ordering::ByStream => !policy.checks_streams && !streams::any_capture(),
            Ordering::UntilDone => false,
        };
        let undisturbed = self.waiters == 0 && !self.abandoned && !self.inherited && !watch::any();
        let is_quick = ordinary_streams && undisturbed && policy.unit.is_power_of_two();
        self.quick_up_to = if is_quick { policy.direct_above.min(usize::MAX / 4) } else { 0 };
    }

    #[inline(never)]
    pub(super) fn alloc_quickly(&mut self, requested: usize) -> Option<usize> {
        let size = self.quick_size(requested)?;
        if self.learner.is_some() {
            return self.alloc_as_planned(requested, size, Owner::READY);
        }
        let id = self.heap.take(Owner::READY.lane(self.policy.zone_by_size(requested)), size)?;
        Some(self.hand_out(id, requested))
    }

    #[inline(never)]
    fn alloc_quickly_on(&mut self, requested: usize, stream: Stream) -> Option<usize> {
        let size = self.quick_size(requested)?;
        let owner = self.order.known_owner(stream)?;
        if self.learner.is_some() {
            return self.alloc_as_planned(requested, size, owner);
        }
        let id = self.take(owner, self.policy.zone_by_size(requested), size)?;
        Some(self.hand_out(id, requested))
    }

    #[inline(always)]
    fn quick_size(&self, requested: usize) -> Option<usize> {
        let is_quick = requested.wrapping_sub(1) < self.quick_up_to && self.heap.is_prepared(2);
        is_quick.then(|| ((requested - 1) | (self.policy.unit - 1)) + 1)
    }

    /// Holds a good fit from the owner's memory, or else from anybody's.
    #[inline(always)]
    pub(super) fn take(&mut self, owner: Owner, zone: Zone, size: usize) -> Option<SpanId> {
        self.heap.take(owner.lane(zone), size).or_else(|| self.take_ready(owner, zone, size))
    }

    #[cold]
    #[inline(never)]
    fn take_ready(&mut self, owner: Owner, zone: Zone, size: usize) -> Option<SpanId> {
        let id = self.heap.take(Owner::READY.lane(zone), size)?;
        self.heap.assign(id, owner.lane(zone));
        Some(id)
    }

    #[inline(never)]
    fn free_quickly(&mut self, address: usize) -> bool {
        let is_open = self.quick_up_to != 0;
        let found =
            self.take_back_if(address, |span| is_open && span.marks == 0 && span.holds == 0);
        let Some(id) = found else { return false };
        let span = &self.heap[id];
        let tag = span.tag;
        self.heap.give(id, span.lane());
        if let Some(learner) = &mut self.learner {
            learner.note_free(tag, false);
        }
        true
    }
}
