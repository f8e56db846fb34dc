//! Everything under a pool's lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::account::Account;
use super::lanes::{Owner, Zone};
use super::learn::Learner;
use super::policy::Policy;
use super::stamps::Stamps;
use super::streams::Order;
use super::tally::Tally;
use crate::error::{Error, Result, error};
use crate::heap::{Heap, Span, SpanId, Status};
use crate::stats::Stats;
use crate::system::{Nature, Source, Streams};

/// The bits of `Span::marks`. A block with any of them is freed by the careful path.
pub(super) mod mark {
    /// In `Zone::Direct`.
    pub(in crate::pool) const DIRECT: u8 = 1;
    /// Recorded on streams other than its own.
    pub(in crate::pool) const USED_ELSEWHERE: u8 = 2;
    /// Freed, and held until `Span::holds` is 0.
    pub(in crate::pool) const PARKED: u8 = 4;
    /// Has guard bytes, and a held span before it.
    pub(in crate::pool) const GUARDED: u8 = 128;
    /// The held span after it is its gap: see `redzone`.
    pub(in crate::pool) const REDZONE: u8 = 32;
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub(super) end: usize,
    /// Whether it is a reserved range, not something that goes back whole.
    pub(super) is_range: bool,
}

pub(super) struct State {
    /// Requests of 1 to so many bytes need nothing but the heap. 0 closes the quick paths.
    pub(super) quick_up_to: usize,
    /// Apart from the tally, which resizing advances too: see `Pool::alloc_as_favourite`.
    pub(super) favoured_calls: u64,
    pub(super) policy: Policy,
    pub(super) heap: Heap,
    pub(super) tally: Tally,
    pub(super) order: Order,
    pub(super) learner: Option<Box<Learner>>,
    /// Present once frees are stamped.
    pub(super) stamps: Option<Stamps>,
    /// By start address.
    pub(super) regions: BTreeMap<usize, Region>,
    /// The start and end of each backed piece, where pieces can only go back whole.
    pub(super) pieces: BTreeMap<usize, usize>,
    /// `None` while the pool waits to be used again.
    source: Option<Arc<dyn Source>>,
    pub(super) nature: Nature,
    pub(super) account: Arc<Account>,
    /// Threads that wait for a free.
    pub(super) waiters: usize,
    /// The handle is gone, and the pool ends with its last block.
    pub(super) abandoned: bool,
    /// A child of a fork cannot use the parent's CUDA memory.
    pub(super) inherited: bool,
    /// The only range that the pool may have.
    pub(super) confined: bool,
}

impl State {
    pub(super) fn vacant() -> Self {
        Self {
            quick_up_to: 0,
            favoured_calls: 0,
            policy: Policy::on_demand(1),
            heap: Heap::default(),
            tally: Tally::default(),
            order: Order::default(),
            learner: None,
            stamps: None,
            regions: BTreeMap::new(),
            pieces: BTreeMap::new(),
            source: None,
            nature: Nature::UNKNOWN,
            account: Arc::default(),
            waiters: 0,
            abandoned: false,
            inherited: false,
            confined: false,
        }
    }

    pub(super) fn new(source: Arc<dyn Source>, policy: Policy, account: Arc<Account>) -> Self {
        Self { nature: source.nature(), source: Some(source), policy, account, ..Self::vacant() }
    }

    pub(super) fn source(&self) -> Result<Arc<dyn Source>> {
        self.source.clone().ok_or_else(|| error!(InvalidState, "the pool has been deleted"))
    }

    /// Unlike a clone of the source, this can never be what runs the user's `destroy`.
    pub(super) fn source_is(&self, quality: impl FnOnce(&dyn Source) -> bool) -> bool {
        self.source.as_deref().is_some_and(quality)
    }

    pub(super) fn streams(&self) -> Result<&dyn Streams> {
        let streams = self.source.as_deref().and_then(|source| source.streams());
        streams.ok_or_else(|| error!(Internal, "a pool has no streams"))
    }

    /// A stream means nothing to ordinary host memory, but to ignore one for a device is unsafe.
    pub(super) fn refuse_streams(&self) -> Result<()> {
        let cause = "the block's pool does not order by stream: allocate it through the facade";
        self.streams().map_or(Ok(()), |_| Err(error!(InvalidArgument, "{cause}")))
    }

    /// Makes a block of a held span, which is in the lane that it will be freed to.
    #[inline(always)]
    pub(super) fn hand_out(&mut self, id: SpanId, requested: usize) -> usize {
        let span = &mut self.heap[id];
        span.requested = requested;
        let start = span.start();
        self.tally.add(requested, span.size());
        self.heap.publish(id);
        start
    }

    /// Takes a block back, as a held span.
    pub(super) fn take_back(&mut self, start: usize) -> Option<SpanId> {
        self.take_back_if(start, |_| true)
    }

    #[inline(always)]
    pub(super) fn take_back_if(
        &mut self,
        start: usize,
        agrees: impl Fn(&Span) -> bool,
    ) -> Option<SpanId> {
        let id = self.heap.withdraw_if(start, agrees)?;
        self.tally.remove(self.heap[id].requested, self.heap[id].size());
        Some(id)
    }

    /// The live block around an address.
    pub(super) fn block_around(&self, address: usize) -> Result<SpanId> {
        let around = self.region_around(address).and_then(|_| self.heap.around(address));
        around.filter(|&id| self.heap[id].status() == Status::Live).ok_or_else(|| {
            error!(InvalidPointer, "{address:#x} is in no live block: freed, or not from this pool")
        })
    }

    pub(super) fn region_around(&self, address: usize) -> Option<Region> {
        let (_, &region) = self.regions.range(..=address).next_back()?;
        (address < region.end).then_some(region)
    }

    /// Says why no block starts at an address.
    #[cold]
    pub(super) fn bad_pointer(&self, address: usize) -> Error {
        match self.block_around(address) {
            Ok(id) => interior_pointer(address, self.heap[id].start()),
            Err(_) if self.region_around(address).is_some() => freed_pointer(address),
            Err(_) => error!(InvalidPointer, "{address:#x} is not a block of this pool"),
        }
    }

    /// Statistics with nothing about the system yet.
    pub(super) fn block_stats(&self) -> Stats {
        let owners = self.order.owners().filter(|(_, claim)| claim.graph.is_none());
        let owners = owners.map(|(owner, _)| owner).chain([Owner::READY]);
        let lanes = owners.flat_map(|owner| Zone::POOLED.map(|zone| owner.lane(zone)));
        let largest = lanes.map(|lane| self.heap.largest_free(lane)).max().unwrap_or(0);
        let (pending, graph_held) = self.waiting_bytes();
        let stamped: usize = self.stamped_spans(&Zone::POOLED).map(|id| self.heap[id].size()).sum();
        Stats {
            largest_free_block: largest as u64,
            pending: (pending + stamped) as u64,
            graph_held: graph_held as u64,
            refused_hints: self.source.as_ref().map_or(0, |source| source.refused_hints()),
            ..self.tally.stats()
        }
    }
}

pub(super) fn interior_pointer(address: usize, start: usize) -> Error {
    let offset = address - start;
    error!(InvalidPointer, "{address:#x} points {offset} bytes into the block at {start:#x}")
}

pub(super) fn freed_pointer(address: usize) -> Error {
    error!(InvalidPointer, "{address:#x} is not a live block: it may have been freed already")
}
