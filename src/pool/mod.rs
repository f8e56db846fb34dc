//! The one pool engine: a heap over a system allocator.
//!
//! Locks are taken in this order: a pool's turn, the table of pools, a pool's state, and then any
//! one of the rest. No user's code runs under any but the turn. A fork takes some turns after the
//! table: those under which no user's code runs, and so nothing that needs the table.

mod account;
mod alloc;
mod directory;
mod exhaustion;
mod free;
mod gaps;
mod grow;
mod guards;
mod lanes;
mod learn;
mod life;
mod policy;
mod quick;
mod ranges;
pub(crate) mod recorder;
mod redzone;
mod runs;
mod shed;
pub(crate) mod small;
mod stamps;
mod state;
mod streams;
mod tally;
mod turn;
pub(crate) mod watch;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use account::Account;
pub(crate) use directory::find;
pub use exhaustion::Shortage;
pub(crate) use exhaustion::{Pressure, persist, set_handler};
pub(crate) use life::{after_fork_in_child, all, fork_locks, refresh_all};
pub(crate) use policy::{Ordering, Policy, Shedding};
pub use policy::{Refill, Request};
pub(crate) use quick::{Contended, free_as_favourite};
pub use stamps::SharedCounter;
use state::State;
pub(crate) use streams::{begin_capture, end_capture, release_graph_pool, retire_stream};
use turn::{Turn, Turnstile};

use crate::error::{Result, error};
use crate::heap::{Span, Status};
use crate::place::{Place, Stream};
use crate::stats::Stats;
use crate::sys::biased::{BiasedGuard, BiasedMutex};
use crate::sys::lock::Signal;
use crate::system::Nature;

/// A pool's memory is never freed, only used for a later pool. So a stale pointer to one, as a
/// racing or repeated free may find, leads to a clean error.
#[repr(align(128))]
pub(crate) struct Pool {
    state: BiasedMutex<State>,
    turnstile: Turnstile,
    /// Raised by each free while threads wait for one.
    freed: Signal,
}

/// A live block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockInfo {
    /// Where it starts.
    pub address: usize,
    /// The size that it was asked for with.
    pub requested: usize,
    /// How many bytes may be used.
    pub size: usize,
    /// With its index. `None` for custom and dry memory.
    pub place: Option<Place>,
}

impl Pool {
    #[inline(always)]
    fn lock(&self) -> BiasedGuard<'_, State> {
        self.state.lock()
    }

    /// The live block around an address.
    pub(crate) fn block_info(&self, address: usize) -> Result<BlockInfo> {
        let state = self.lock();
        Ok(state.describe(&state.heap[state.block_around(address)?]))
    }

    pub(crate) fn live_blocks(&self) -> Vec<BlockInfo> {
        let state = self.lock();
        let live = state.heap.iter().filter(|(_, span)| span.status() == Status::Live);
        live.map(|(_, span)| state.describe(span)).collect()
    }

    /// Whether a live block starts at an address.
    pub(crate) fn has_block(&self, address: usize) -> bool {
        self.lock().heap.live_at(address).is_some()
    }

    pub(crate) fn nature(&self) -> Nature {
        self.lock().nature
    }

    pub(crate) fn account(&self) -> Arc<Account> {
        self.lock().account.clone()
    }

    /// Statistics with nothing about the system, for pools that share an account.
    pub(crate) fn block_stats(&self) -> Stats {
        self.lock().block_stats()
    }

    pub(crate) fn stats(&self) -> Stats {
        let state = self.lock();
        let mut stats = state.account.stats();
        stats.add_blocks(&state.block_stats());
        stats
    }

    pub(crate) fn reset_stats(&self) {
        let mut state = self.lock();
        state.tally.reset();
        state.account.reset_stats();
    }

    /// Bytes in use, less those that came straight from the system.
    pub(crate) fn used(&self) -> usize {
        let state = self.lock();
        state.tally.in_use - state.tally.direct
    }

    pub(crate) fn allocations(&self) -> u64 {
        self.lock().tally.allocations
    }

    pub(crate) fn create_stream(&self) -> Result<Stream> {
        let source = self.lock().source()?;
        source
            .streams()
            .ok_or_else(|| error!(InvalidArgument, "the pool's memory has no streams"))?
            .create()
    }

    /// Runs `work` while the pool neither takes memory from the system nor gives any back.
    pub(crate) fn with_turn(&'static self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _turn = Turn::take(self)?;
        work()
    }

    /// Lets another device use all of the pool's memory, now and later.
    pub(crate) fn grant_access(&'static self, peer: u32) -> Result<()> {
        let turn = Turn::take(self)?;
        let pieces: Vec<Range<usize>> =
            turn.lock().pieces.iter().map(|(&start, &end)| start..end).collect();
        turn.source.grant_access(peer, &pieces)
    }
}

impl State {
    fn describe(&self, block: &Span) -> BlockInfo {
        let (size, place) = (self.usable_size(block), self.nature.place);
        BlockInfo { address: block.start(), requested: block.requested, size, place }
    }
}
