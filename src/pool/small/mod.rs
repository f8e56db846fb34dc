//! Small host blocks, served to each thread without a lock.
//!
//! They are ordinary blocks of a pool of their own, the nursery's, which is confined to one range.
//! A table beside that range describes each live block, so a free needs no header and no search,
//! and a double free or an interior pointer is still caught. Freed blocks go to the freeing thread's
//! cache; whole batches go on to a depot that all threads share, and from there to the pool.

mod cache;
mod classes;
mod table;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) use cache::Cache;
use cache::{Batch, CAREFUL, FLUSH, Shelves};
use classes::{CLASSES, Class};
pub(crate) use classes::{LARGEST, UNIT};
use table::{Live, Table};

use super::state::{freed_pointer, interior_pointer};
use super::{BlockInfo, Pool, Request};
use crate::error::{Error, Result};
use crate::stats::Stats;
use crate::sys::lock::{ForkLock, Mutex};
use crate::units::{GIB, KIB};

/// Small blocks beyond this are served as large ones are.
const RANGE: usize = 16 * GIB;
/// The most batches of one class that wait in the depot.
const DEPOT_BATCHES: usize = 16;
/// The least that the pool grows by between two sweeps of idle blocks.
const SWEEP_STEP: usize = 128 * KIB;

pub(crate) struct Nursery {
    pool: &'static Pool,
    range: Range<usize>,
    table: Table,
    depot: Mutex<[Vec<Batch>; CLASSES]>,
    caches: Mutex<Caches>,
    /// How much the pool must have handed out before idle blocks are swept back into it.
    next_sweep: AtomicUsize,
}

#[derive(Default)]
struct Caches {
    all: Vec<&'static Shelves>,
    unused: Vec<&'static Shelves>,
    careful: bool,
    allocations_at_reset: usize,
}

impl Nursery {
    /// `pool` is new, grows in place, and is not listed.
    pub(crate) fn new(pool: &'static Pool) -> Result<Self> {
        let range = pool.confine(RANGE)?;
        let (table, depot) = (Table::new(&range)?, Mutex::new([const { Vec::new() }; CLASSES]));
        Ok(Self { pool, range, table, depot, caches: Mutex::default(), next_sweep: 0.into() })
    }

    pub(crate) fn pool(&self) -> &'static Pool {
        self.pool
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        self.range.contains(&address)
    }

    /// A cache for the calling thread alone, until it calls `take_back`.
    pub(crate) fn lend(&self) -> Cache {
        let mut caches = self.caches.lock();
        let shelves = caches.unused.pop().unwrap_or_else(|| {
            let shelves = Box::leak(Box::new(Shelves::new()));
            shelves.make_room();
            shelves.attention.store(if caches.careful { CAREFUL } else { 0 }, Relaxed);
            caches.all.push(shelves);
            shelves
        });
        Cache { shelves, table: self.table }
    }

    pub(crate) fn take_back(&self, cache: Cache) {
        self.flush(cache);
        self.caches.lock().unused.push(cache.shelves);
    }

    /// Sends every thread down its careful path, or lets them off.
    pub(crate) fn set_careful(&self, careful: bool) {
        let mut caches = self.caches.lock();
        caches.careful = careful;
        for shelves in &caches.all {
            match careful {
                true => shelves.attention.fetch_or(CAREFUL, Relaxed),
                false => shelves.attention.fetch_and(!CAREFUL, Relaxed),
            };
        }
    }

    /// Empties the depot, and has each thread empty its cache at its next call.
    pub(crate) fn recall(&self) {
        self.caches
            .lock()
            .all
            .iter()
            .for_each(|shelves| _ = shelves.attention.fetch_or(FLUSH, Relaxed));
        self.empty_depot();
        self.next_sweep.store(0, Relaxed);
    }

    /// Does what `recall` has asked of the calling thread.
    pub(crate) fn attend(&self, cache: Cache) {
        if cache.shelves.attention.load(Relaxed) & FLUSH != 0 {
            cache.shelves.attention.fetch_and(!FLUSH, Relaxed);
            self.flush(cache);
        }
    }

    /// `size` is from 1 to `LARGEST`. An out-of-memory error has only the cause.
    pub(crate) fn alloc(&self, cache: Cache, size: usize) -> Result<usize> {
        loop {
            if let Some((address, _)) = self.alloc_idle(cache, size) {
                return Ok(address);
            }
            let class = Class::of(size);
            cache.shelves.exchange(class, self.grow(cache, class)?);
        }
    }

    /// As `alloc`, but only from what lies idle in the cache, the depot or the pool. With the block
    /// comes the cache's count of allocations.
    pub(crate) fn alloc_idle(&self, cache: Cache, size: usize) -> Option<(usize, u64)> {
        let (class, alloc) = (Class::of(size), || cache.alloc(size));
        alloc()
            .or_else(|| {
                cache.shelves.rotate(class);
                alloc()
            })
            .or_else(|| {
                let waiting = self.depot.lock()[usize::from(class.0)].pop();
                cache
                    .shelves
                    .exchange(class, waiting.unwrap_or_else(|| self.batch_from_pool(class)));
                alloc()
            })
    }

    fn batch_from_pool(&self, class: Class) -> Batch {
        let (mut state, size) = (self.pool.lock(), class.size());
        // A class may be wanted only once, so a batch from the pool is only a page or a block.
        let blocks =
            std::iter::from_fn(|| state.alloc_quickly(size)).take((4 * KIB).div_ceil(size));
        blocks.fold(Batch::EMPTY, |batch, address| self.extend(batch, address))
    }

    fn extend(&self, batch: Batch, address: usize) -> Batch {
        let first = self.table.slot(address).expect("the pool is confined to the table's range");
        self.table.make_idle(first, batch.first);
        Batch { first, len: batch.len + 1 }
    }

    fn grow(&self, cache: Cache, class: Class) -> Result<Batch> {
        // What other classes have lying idle comes before new pages. But that makes them miss in
        // turn, so between two such sweeps the pool must be let grow.
        let taken = self.pool.used();
        if taken >= self.next_sweep.load(Relaxed) {
            self.next_sweep.store(taken + SWEEP_STEP.max(taken / 8), Relaxed);
            self.flush(cache);
            self.empty_depot();
        }
        Ok(self.extend(Batch::EMPTY, self.pool.try_alloc(&Request::new(class.size()))?))
    }

    /// Frees a block of this nursery.
    pub(crate) fn free(&self, cache: Cache, address: usize) -> Result<()> {
        while !cache.free(address) {
            let class = self.live_at(address).ok_or_else(|| self.bad_pointer(address))?.class;
            cache.shelves.rotate(class);
            self.store(class, cache.shelves.exchange(class, Batch::EMPTY));
        }
        Ok(())
    }

    fn store(&self, class: Class, batch: Batch) {
        if batch.len == 0 {
            return;
        }
        let mut depot = self.depot.lock();
        let waiting = &mut depot[usize::from(class.0)];
        if waiting.len() < DEPOT_BATCHES {
            return waiting.push(batch);
        }
        drop(depot);
        self.return_to_pool([batch]);
    }

    fn flush(&self, cache: Cache) {
        let take = |class| {
            cache.shelves.rotate(class);
            cache.shelves.exchange(class, Batch::EMPTY)
        };
        self.return_to_pool(Class::all().chain(Class::all()).map(take));
    }

    fn empty_depot(&self) {
        self.return_to_pool(self.depot.lock().iter_mut().flat_map(|waiting| waiting.drain(..)));
    }

    fn return_to_pool(&self, batches: impl IntoIterator<Item = Batch>) {
        let mut state = self.pool.lock();
        for address in batches.into_iter().flat_map(|batch| self.table.list(batch.first)) {
            if let Some(id) = state.take_back(address) {
                state.give_back(id);
            }
        }
    }

    fn live_at(&self, address: usize) -> Option<Live> {
        self.table.live(self.table.slot(address)?)
    }

    pub(crate) fn has_block(&self, address: usize) -> bool {
        self.live_at(address).is_some()
    }

    /// The live block around an address of this nursery.
    pub(crate) fn block_info(&self, inside: usize) -> Result<BlockInfo> {
        let mut starts =
            (inside.saturating_sub(LARGEST)..=inside / UNIT * UNIT).rev().step_by(UNIT);
        let info = starts.find_map(|address| {
            let Live { class, requested } = self.live_at(address)?;
            Some(BlockInfo {
                address,
                requested,
                size: class.size(),
                place: self.pool.nature().place,
            })
        });
        info.filter(|info| inside < info.address + info.size).ok_or_else(|| freed_pointer(inside))
    }

    fn bad_pointer(&self, address: usize) -> Error {
        self.block_info(address)
            .map_or_else(|error| error, |info| interior_pointer(address, info.address))
    }

    /// The peaks count cached blocks as in use.
    pub(crate) fn block_stats(&self) -> Stats {
        let of_pool = self.pool.block_stats();
        let caches = self.caches.lock();
        let idle = |shelves: &Shelves, weight: fn(Class) -> usize| {
            Class::all().map(|class| shelves.idle(class) * weight(class)).sum()
        };
        // A sum may be read in the middle of a block's move between two threads.
        let sum = |count: &dyn Fn(&Shelves) -> usize| (caches.sum(count) as i64).max(0) as u64;
        Stats {
            requested: sum(&|shelves| shelves.requested.get()),
            in_use: sum(&|shelves| {
                shelves.stocked_bytes.get().wrapping_sub(idle(shelves, Class::size))
            }),
            live_blocks: sum(&|shelves| shelves.stocked.get().wrapping_sub(idle(shelves, |_| 1))),
            allocations: sum(&|shelves| shelves.allocations.get())
                - caches.allocations_at_reset as u64,
            ..of_pool
        }
    }

    pub(crate) fn reset_stats(&self) {
        self.pool.reset_stats();
        let mut caches = self.caches.lock();
        caches.allocations_at_reset = caches.sum(&|shelves| shelves.allocations.get());
    }

    /// They come before every lock of the pools.
    pub(crate) fn fork_locks(&'static self) -> [&'static dyn ForkLock; 2] {
        [&self.caches, &self.depot]
    }
}

impl Caches {
    fn sum(&self, count: &dyn Fn(&Shelves) -> usize) -> usize {
        self.all.iter().fold(0, |sum, shelves| sum.wrapping_add(count(shelves)))
    }
}
