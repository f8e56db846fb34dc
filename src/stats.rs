//! What a pool holds and has done.

/// A pool's statistics. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The sizes that the live blocks were asked for with.
    pub requested: u64,
    /// The live blocks, rounded up to the pool's unit.
    pub in_use: u64,
    /// Taken from the system: in use, pending, held for graphs, or idle.
    pub reserved: u64,
    /// The highest `requested`.
    pub peak_requested: u64,
    /// The highest `in_use`.
    pub peak_in_use: u64,
    /// The highest `reserved`.
    pub peak_reserved: u64,
    /// The part of `in_use` that came straight from the system.
    pub direct: u64,
    /// Freed, but waiting for work on a stream.
    pub pending: u64,
    /// Freed, but kept for captured graphs.
    pub graph_held: u64,
    /// The largest idle block.
    pub largest_free_block: u64,
    /// The largest block handed out.
    pub largest_allocation: u64,
    /// The most that may be reserved, if there is a limit.
    pub limit: Option<u64>,
    /// Blocks that are live.
    pub live_blocks: u64,
    /// Blocks handed out.
    pub allocations: u64,
    /// Requests that failed for lack of memory.
    pub failures: u64,
    /// Regions and granules taken from the system.
    pub system_allocations: u64,
    /// Regions and granules given back to it.
    pub system_frees: u64,
    /// Times that a call had to wait for streams.
    pub stream_waits: u64,
    /// Times that the system refused a wish: NUMA placement, huge pages or page locking.
    pub refused_hints: u64,
}

impl Stats {
    /// Calls that took memory from the system or gave it back.
    pub fn system_calls(&self) -> u64 {
        self.system_allocations + self.system_frees
    }

    /// Adds the blocks of another pool. The peaks become upper bounds.
    pub(crate) fn add_blocks(&mut self, other: &Self) {
        self.requested += other.requested;
        self.in_use += other.in_use;
        self.peak_requested += other.peak_requested;
        self.peak_in_use += other.peak_in_use;
        self.direct += other.direct;
        self.pending += other.pending;
        self.graph_held += other.graph_held;
        self.largest_free_block = self.largest_free_block.max(other.largest_free_block);
        self.largest_allocation = self.largest_allocation.max(other.largest_allocation);
        self.live_blocks += other.live_blocks;
        self.allocations += other.allocations;
        self.stream_waits += other.stream_waits;
        self.refused_hints += other.refused_hints;
    }
}

/// How learning is going. The counts are of whole steps, and leave out the small blocks that
/// threads cache for `alloc_cpu`. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LearningStats {
    /// Steps that have ended.
    pub steps: u64,
    /// Times that a plan was made or renewed.
    pub plans: u64,
    /// Allocations in those steps.
    pub allocations: u64,
    /// The part of them that a plan placed.
    pub planned_allocations: u64,
    /// The sizes of those allocations.
    pub bytes: u64,
    /// The part of them that a plan placed.
    pub planned_bytes: u64,
    /// `bytes`, of the last step alone.
    pub last_step_bytes: u64,
    /// `planned_bytes`, of the last step alone.
    pub last_step_planned_bytes: u64,
    /// What the plan needs; 0 while there is none.
    pub arena: u64,
    /// How much less is reserved than at the peak before the first plan.
    pub saved_bytes: u64,
}

impl LearningStats {
    /// Adds those of another pool that sees the same steps.
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            steps: self.steps.max(other.steps),
            plans: self.plans + other.plans,
            allocations: self.allocations + other.allocations,
            planned_allocations: self.planned_allocations + other.planned_allocations,
            bytes: self.bytes.saturating_add(other.bytes),
            planned_bytes: self.planned_bytes.saturating_add(other.planned_bytes),
            last_step_bytes: self.last_step_bytes + other.last_step_bytes,
            last_step_planned_bytes: self.last_step_planned_bytes + other.last_step_planned_bytes,
            arena: self.arena + other.arena,
            saved_bytes: self.saved_bytes + other.saved_bytes,
        }
    }
}
