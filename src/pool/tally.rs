//! A pool's count of its blocks, and of its own share of an account.

use crate::stats::Stats;

#[derive(Default)]
pub(super) struct Tally {
    pub(super) requested: usize,
    pub(super) in_use: usize,
    pub(super) direct: usize,
    pub(super) stream_waits: u64,
    pub(super) reserved: usize,
    /// These five are never reset.
    pub(super) allocations: u64,
    frees: u64,
    pub(super) most_reserved: usize,
    pub(super) system_calls: u64,
    pub(super) gaps_shed: usize,
    allocations_at_reset: u64,
    peak_in_use: usize,
    peak_before_reset: usize,
    peak_requested: usize,
    largest: usize,
}

impl Tally {
    #[inline(always)]
    pub(super) fn add(&mut self, requested: usize, size: usize) {
        self.requested += requested;
        self.in_use += size;
        self.allocations += 1;
        raise(&mut self.peak_requested, self.requested);
        raise(&mut self.peak_in_use, self.in_use);
        raise(&mut self.largest, size);
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, requested: usize, size: usize) {
        self.requested -= requested;
        self.in_use -= size;
        self.frees += 1;
    }

    pub(super) fn live_blocks(&self) -> u64 {
        self.allocations - self.frees
    }

    pub(super) fn took(&mut self, size: usize) {
        self.reserved += size;
        self.most_reserved = self.most_reserved.max(self.reserved);
        self.system_calls += 1;
    }

    pub(super) fn gave_back(&mut self, size: usize) {
        self.reserved -= size;
        self.system_calls += 1;
    }

    /// The most that has ever been in use. Policy goes by this, so that a reset changes nothing.
    pub(super) fn most_in_use(&self) -> usize {
        self.peak_in_use.max(self.peak_before_reset)
    }

    /// Zeroes the counts of calls, and lowers the peaks to the present.
    pub(super) fn reset(&mut self) {
        self.peak_before_reset = self.most_in_use();
        (self.allocations_at_reset, self.stream_waits, self.largest) = (self.allocations, 0, 0);
        (self.peak_requested, self.peak_in_use) = (self.requested, self.in_use);
    }

    pub(super) fn stats(&self) -> Stats {
        Stats {
            requested: self.requested as u64,
            in_use: self.in_use as u64,
            peak_requested: self.peak_requested as u64,
            peak_in_use: self.peak_in_use as u64,
            direct: self.direct as u64,
            largest_allocation: self.largest as u64,
            live_blocks: self.live_blocks(),
            allocations: self.allocations - self.allocations_at_reset,
            stream_waits: self.stream_waits,
            ..Stats::default()
        }
    }
}

/// Peaks seldom move, so a branch costs less than a store.
#[inline(always)]
fn raise(peak: &mut usize, now: usize) {
    if now > *peak {
        *peak = now;
    }
}
