//! Taking memory from the system, and making room for it.

use std::ops::Range;

use super::alloc::{Grant, Want};
use super::directory;
use super::lanes::{Owner, Zone};
use super::policy::{Refill, Shedding};
use super::state::{Region, State};
use super::turn::Turn;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::heap::{Lane, SpanId};
use crate::place::{Place, Stream};
use crate::sys::biased::BiasedGuard;
use crate::sys::limits;
use crate::units::{ByteSize, MIB};

/// Where small blocks are kept apart, those up to half this size share separate regions.
const SHARED_REGION: usize = 20 * MIB;
/// A thrifty pool keeps what it has while that is less than this.
const TRIFLE: usize = 64 * MIB;

impl Turn {
    /// Grows until the block fits, giving idle memory back where that makes the room.
    pub(super) fn grow(&self, want: &Want) -> Result<Grant> {
        // Another thread may have had the turn before us.
        if let Some(grant) = self.lock().grant_idle(want)? {
            return Ok(grant);
        }
        self.refuse_the_impossible(want.size)?;
        self.sweep(Some(want))?;
        let Some(ranges) = self.source.ranges().filter(|_| want.zone != Zone::Direct) else {
            return self.grow_by_region(want);
        };
        self.grow_in_place(ranges, want).or_else(|cause| {
            // A limit need not be a whole number of granules.
            let (granule, in_use) = (ranges.grain().granule, self.lock().tally.in_use);
            let limit = self.account.limit().filter(|limit| !limit.is_multiple_of(granule));
            let last_bytes = limit.is_some_and(|limit| in_use + want.size <= limit);
            let can_help = cause.kind() == ErrorKind::OutOfMemory && !self.lock().confined;
            if last_bytes && can_help { self.grow_by_region(want) } else { Err(cause) }
        })
    }

    fn refuse_the_impossible(&self, size: usize) -> Result<()> {
        let within = |what: &str, most: Option<usize>| match most.filter(|&most| most < size) {
            Some(most) => Err(error!(OutOfMemory, "{what} is only {}", ByteSize::of(most))),
            None => Ok(()),
        };
        within("the limit", self.account.limit())?;
        within("the device", self.source.nature().total)
    }

    /// The least to grow by, as the policy would have it and the limit allows.
    pub(super) fn refill(&self) -> Result<usize> {
        let is_empty = self.account.reserved() <= self.lock().tally.direct;
        let refill = if is_empty { self.policy.first_refill } else { self.policy.refill };
        let headroom = self.account.headroom().min(usize::MAX / 4);
        Ok(refill.bytes(|| Ok(self.source.free_bytes()?.min(headroom)))?.min(headroom))
    }

    fn grow_by_region(&self, want: &Want) -> Result<Grant> {
        let generous = match want.zone {
            Zone::Direct => want.size,
            zone => {
                let shares = self.policy.small_up_to > 0 && zone != Zone::Small;
                let least = if shares && want.size < SHARED_REGION / 2 { SHARED_REGION } else { 0 };
                let least = if self.policy.doubles { want.size.next_power_of_two() } else { least };
                let size = want.size.max(least).max(self.refill()?);
                size.next_multiple_of(self.policy.region_step).min(self.account.headroom())
            }
        };
        let align = want.align.max(self.policy.alignment());
        // Any stream may use a pooled region. And what a graph will use must not be allocated, and
        // so freed, by that graph.
        let stream = want.stream().filter(|_| want.zone == Zone::Direct && !want.is_captured());
        let is_ample = self.policy.doubles && want.size <= self.refill()?;
        let region = back_off(generous, want.size, self.policy.unit, |size| {
            self.take_region(size, align, stream, !want.is_captured())
        })?;
        let (mut state, id) = self.install_region(region.clone(), want.zone, stream)?;
        if self.policy.doubles {
            state.policy.refill = Refill::Bytes(region.len() << u8::from(is_ample));
        }
        let id = state.heap.take_range(id, region.start..region.start + want.size);
        Ok(state.grant(id, want, region.start))
    }

    pub(super) fn take_region(
        &self,
        size: usize,
        align: usize,
        stream: Option<Stream>,
        may_shed: bool,
    ) -> Result<Range<usize>> {
        let start = self.obtain(size, may_shed, || self.source.allocate(size, align, stream))?;
        Ok(start..start + size)
    }

    /// Makes a ready span of what `take_region` gave, or else gives that back.
    pub(super) fn install_region(
        &self,
        region: Range<usize>,
        zone: Zone,
        stream: Option<Stream>,
    ) -> Result<(BiasedGuard<'static, State>, SpanId)> {
        let mut state = self.lock();
        let added = self.add_region(&mut state, region.clone(), false, Owner::READY.lane(zone));
        added.map(|id| (state, id)).or_else(|cause| {
            self.source.free(region.clone(), stream)?;
            self.credit(region.len());
            Err(cause)
        })
    }

    /// Adds a region as one free span, and leaves the heap prepared to take from it.
    pub(super) fn add_region(
        &self,
        state: &mut State,
        region: Range<usize>,
        is_range: bool,
        lane: Lane,
    ) -> Result<SpanId> {
        let below = state.regions.range(..region.end).next_back();
        let overlaps = below.is_some_and(|(_, other)| other.end > region.start);
        ensure!(
            !overlaps,
            System,
            "the system gave {region:#x?}, some of which it had given before"
        );
        state.heap.prepare(3)?;
        state.regions.insert(region.start, Region { end: region.end, is_range });
        if self.policy.listed {
            directory::insert(region.clone(), self.pool);
        }
        let id = state.heap.add_region(region, lane);
        Ok(state.heap.give(id, lane))
    }

    /// Has `take` get `size` bytes from the system, giving idle memory back for as long as the limit
    /// or the system refuses. A capture must not shed, since that may wait for the device.
    pub(super) fn obtain<T>(
        &self,
        size: usize,
        may_shed: bool,
        take: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let may_shed = may_shed && self.policy.shedding != Shedding::OnRequest;
        let shed = |bytes| if may_shed { self.shed(bytes) } else { Ok(0) };
        if may_shed {
            self.shed_gaps(size);
        }
        let excess = self.excess(size);
        if excess > 0 && may_shed {
            let left = excess.saturating_sub(self.shed(excess)?);
            // A plan's budget is worth waiting for.
            if left > 0 && self.lock().planned_limit().is_some() && self.pool.wait_for_streams()? {
                self.shed(left)?;
            }
        }
        loop {
            let (lacking, cause) = match self.account.claim(size) {
                Err(lacking) => (lacking, error!(OutOfMemory, "the limit is reached")),
                Ok(()) => match take().inspect_err(|_| self.account.cancel(size)) {
                    Err(cause) if cause.kind() == ErrorKind::OutOfMemory => {
                        let free = self.source.free_bytes().unwrap_or(0);
                        (size.saturating_sub(free).max(1), cause)
                    }
                    taken => return taken.inspect(|_| self.confirm(size)),
                },
            };
            if shed(lacking)? == 0 {
                return Err(cause);
            }
        }
    }

    /// How far growth would pass the soft limits, for which the pool gives idle memory back but
    /// does not fail.
    fn excess(&self, growth: usize) -> usize {
        // The kernel does not refuse memory that it lacks: it kills the process later.
        let is_host = matches!(self.source.nature().place, Some(Place::Cpu(_) | Place::Pinned(_)));
        let host = is_host
            .then(|| (self.account.reserved() + growth).saturating_sub(limits::safe_budget()));
        let state = self.lock();
        let thrift = self.policy.thrifty.then(|| (2 * state.tally.most_in_use()).max(TRIFLE));
        let own = thrift
            .into_iter()
            .chain(state.planned_limit())
            .map(|limit| (state.tally.reserved + growth).saturating_sub(limit));
        own.chain(host).max().unwrap_or(0)
    }

    fn confirm(&self, size: usize) {
        self.account.confirm();
        self.lock().tally.took(size);
    }

    pub(super) fn credit(&self, size: usize) {
        self.account.credit(size);
        self.lock().tally.gave_back(size);
    }
}

/// Tries `most`, and after each refusal a quarter less, in multiples of `step`, down to `least`.
pub(super) fn back_off<T>(
    most: usize,
    least: usize,
    step: usize,
    mut attempt: impl FnMut(usize) -> Result<T>,
) -> Result<T> {
    let mut size = most;
    loop {
        size = (size / step * step).max(least);
        match attempt(size) {
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory && size > least => {
                size -= size.div_ceil(4);
            }
            outcome => return outcome,
        }
    }
}
