//! `alloc_cpu`: the process's allocator of host memory.

mod idle;
mod local;
mod node;
mod process;

use local::{LOCAL, Local, Quick};
use node::Node;
use process::Cpu;
pub use process::configure_cpu;
pub(super) use process::{fork_locks, refresh};

use super::Block;
use crate::error::{ErrorKind, Result};
use crate::pool::small::{self, Nursery};
use crate::pool::{self, Contended, Pool, Pressure, Request, watch};
use crate::stats::Stats;
use crate::sys::memory;

/// The allocations between two looks at the clock, for [`idle`].
const SMALL_PER_TICK: u64 = 1024;
const LARGE_PER_TICK: u64 = 64;

/// Allocates host memory, aligned to 64 bytes, on the calling thread's NUMA node.
///
/// ```
/// let mut tensor = tensormem::alloc_cpu(tensormem::Request::new(1 << 20).zeroed())?;
/// assert_eq!(tensor.as_ptr() as usize % 64, 0);
/// # Ok::<(), tensormem::Error>(())
/// ```
#[inline]
pub fn alloc_cpu(request: impl Into<Request>) -> Result<Block> {
    let request = request.into();
    Ok(Block::new(alloc_address(None, &request)?, request.size, true, None))
}

/// As [`alloc`], by the quick paths where they apply.
#[inline(always)]
pub(crate) fn alloc_address(on: Option<u32>, request: &Request) -> Result<usize> {
    let is_home = |id| LOCAL.with(|local| local.home.get().is_some_and(|home| home.node.id == id));
    if request.is_plain() && on.is_none_or(is_home) {
        alloc_plain(request.size)
    } else {
        alloc(on, request)
    }
}

#[inline(always)]
fn alloc_plain(size: usize) -> Result<usize> {
    if size.wrapping_sub(1) >= small::LARGEST {
        return alloc_large(size);
    }
    match Quick::get().and_then(|quick| quick.cache.alloc(size)) {
        Some(block) => Ok(ticking(block, SMALL_PER_TICK)),
        None => alloc_after_miss(size),
    }
}

#[inline(never)]
fn alloc_after_miss(size: usize) -> Result<usize> {
    let (cache, home) = LOCAL.with(|local| (local.cache.get(), local.open_home()));
    match home.and_then(|home| home.node.nursery.as_ref()?.alloc_idle(cache, size)) {
        Some(block) => Ok(ticking(block, SMALL_PER_TICK)),
        None => alloc(None, &Request::new(size)),
    }
}

#[inline(never)]
fn alloc_large(size: usize) -> Result<usize> {
    let quick = Quick::get().filter(|quick| size < quick.large_below);
    match quick.and_then(|quick| quick.pool.alloc_as_favourite(size)) {
        Some(block) => Ok(ticking(block, LARGE_PER_TICK)),
        None => alloc_large_among_others(size),
    }
}

#[inline(never)]
fn alloc_large_among_others(size: usize) -> Result<usize> {
    let (home, count) = LOCAL.with(|local| (local.open_home(), local.count_large()));
    if let Some(home) = home.filter(|home| size < home.aligned_from) {
        match home.shard.pool.alloc_unhindered(size) {
            Ok(Some(address)) => return Ok(ticking((address, count), LARGE_PER_TICK)),
            Ok(None) => {}
            Err(Contended) => LOCAL.with(Local::was_hindered),
        }
    }
    alloc(None, &Request::new(size))
}

/// Returns a new block's address, after a look at the clock if its count has come round.
#[inline(always)]
fn ticking((address, count): (usize, u64), per_tick: u64) -> usize {
    #[cold]
    #[inline(never)]
    fn after_tick(address: usize) -> usize {
        idle::tick();
        address
    }
    if count % per_tick == 0 { after_tick(address) } else { address }
}

/// Allocates on a node, or on the calling thread's. The address is 0 for a size of 0.
#[inline(never)]
pub(crate) fn alloc(on: Option<u32>, request: &Request) -> Result<usize> {
    request.validate()?;
    let cpu = Cpu::get()?;
    cpu.refresh_if_stale();
    let node = cpu.node(on)?;
    if request.size == 0 {
        return Ok(0);
    }
    let mut request = *request;
    let fill = cpu.fill.word().filter(|_| !request.zeroed);
    request.zeroed |= fill == Some(0);
    if cpu.layout.page_aligned {
        request.alignment = request.alignment.max(memory::page_size());
    }
    if request.size >= cpu.aligned_from() {
        request.alignment = request.alignment.max(memory::huge_page_size());
    }
    let address = LOCAL.with(|local| {
        if local.count_large() % LARGE_PER_TICK == 0 {
            idle::tick();
        }
        if on.is_none() || local.home.get().is_none() {
            local.settle(cpu, node);
        }
        local.attend();
        pool::persist(&request, cpu, || match try_alloc(local, node, &request) {
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory => {
                release()?;
                try_alloc(local, node, &request)
            }
            outcome => outcome,
        })
    })?;
    if let Some(word) = fill.filter(|&word| word != 0) {
        fill_new(address, request.size, word);
    }
    Ok(address)
}

fn try_alloc(local: &Local, node: &'static Node, request: &Request) -> Result<usize> {
    let is_small = request.size <= small::LARGEST && request.alignment <= small::UNIT;
    if let Some(nursery) = node.nursery.as_ref().filter(|_| is_small && !watch::any()) {
        match local.with_cache(node, nursery, |cache| nursery.alloc(cache, request.size)) {
            // The nursery's range may be full, or a shard may have idle memory within the limit.
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory => {}
            Ok(address) if request.zeroed => return Ok(fill_new(address, request.size, 0)),
            outcome => return outcome,
        }
    }
    let shard = local.shard(node);
    if let Some(address) = shard.pool.alloc_idle(request)? {
        return Ok(address);
    }
    if let Some((address, lender)) = node.borrow(shard, request)? {
        local.move_to(node, lender);
        return Ok(address);
    }
    shard.pool.try_alloc(request)
}

#[allow(unsafe_code)]
fn fill_new(address: usize, size: usize, word: u32) -> usize {
    // SAFETY: the block has just been allocated, and nobody else has its address yet.
    unsafe { memory::fill(address..address + size, word) };
    address
}

/// Frees a small block into the calling thread's cache, if that is all that it takes.
#[inline(always)]
pub(super) fn free_quickly(address: usize) -> bool {
    Quick::get().is_some_and(|quick| quick.cache.free(address))
}

/// As [`free_quickly`], also for a thread that has no shortcut.
pub(super) fn free_into_cache(address: usize) -> bool {
    let cache = LOCAL.with(|local| local.cache.get());
    cache.is_open() && cache.free(address)
}

/// # Safety
/// This is the only thread of a forked child.
#[allow(unsafe_code)]
pub(super) unsafe fn after_fork_in_child() {
    // SAFETY: the caller's contract. A new thread must not find a cache that was left in mid-call.
    unsafe { local::QUICK.clear_all() };
    LOCAL.with(Local::publish);
    idle::after_fork_in_child();
}

/// Where a block is that the directory does not list.
pub(super) enum Unlisted {
    Small(&'static Nursery),
    /// Perhaps: it is where all blocks are when pooling is off.
    Malloc(&'static Pool),
}

pub(super) fn find_unlisted(address: usize) -> Option<Unlisted> {
    let cpu = Cpu::in_use()?;
    let small = cpu.nurseries().find(|nursery| nursery.contains(address)).map(Unlisted::Small);
    let malloc = cpu.nodes().next().filter(|_| !cpu.layout.pool);
    small.or(malloc.map(|node| Unlisted::Malloc(node.first_shard().pool)))
}

/// Whether a pool is one of `alloc_cpu`'s, not a user's own.
pub(super) fn has_pool(pool: &Pool) -> bool {
    pools().any(|own| std::ptr::eq(own, pool))
}

pub(super) fn free_small(nursery: &'static Nursery, address: usize) -> Result<()> {
    let cpu = Cpu::get()?;
    let is_its = |node: &&Node| node.nursery.as_ref().is_some_and(|own| std::ptr::eq(own, nursery));
    let node = cpu.nodes().find(is_its).expect("a nursery has a node");
    LOCAL.with(|local| {
        if local.home.get().is_none() {
            local.settle(cpu, node);
        }
        local.attend();
        local.with_cache(node, nursery, |cache| nursery.free(cache, address))
    })
}

/// Has small blocks go back to their pools: those of other threads at their next call.
pub(super) fn recall_small_blocks() {
    Cpu::in_use().into_iter().flat_map(Cpu::nurseries).for_each(Nursery::recall);
    LOCAL.with(Local::attend);
}

fn release() -> Result<usize> {
    recall_small_blocks();
    pools().map(Pool::release).sum()
}

fn pools() -> impl Iterator<Item = &'static Pool> {
    Cpu::in_use().into_iter().flat_map(Cpu::nodes).flat_map(Node::pools)
}

/// The pool that the threads of the calling thread's node share until they hinder each other.
pub(super) fn main_pool() -> Result<&'static Pool> {
    Ok(Cpu::get()?.node(None)?.first_shard().pool)
}

pub(super) fn large_pools() -> Vec<&'static Pool> {
    let nodes = Cpu::in_use().into_iter().flat_map(Cpu::nodes);
    nodes.flat_map(Node::shards).map(|shard| shard.pool).collect()
}

pub(super) fn stats() -> Stats {
    Cpu::in_use().map_or_else(Stats::default, Cpu::stats)
}

pub(super) fn reset_stats() {
    Cpu::in_use().inspect(|cpu| cpu.reset_stats());
}

pub(super) fn account() -> Result<std::sync::Arc<pool::Account>> {
    Ok(Cpu::get()?.account.clone())
}

/// Whether new blocks get contents, so that growing one in place would not do.
pub(super) fn fills() -> bool {
    Cpu::in_use().is_some_and(|cpu| cpu.fill.word().is_some())
}
