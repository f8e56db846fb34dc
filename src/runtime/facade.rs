//! The process's allocators, by place: Paddle's `AllocatorFacade`.
//!
//! Each CUDA device, and each NUMA node's pinned memory, has a [`Pool`] that is made at first use.
//! CPU places are [`alloc_cpu`](crate::alloc_cpu)'s.
//!
//! A freed device block is reused at once on its own stream, and on another only when that is safe.
//! To keep that cheap the pools ask the driver nothing, so callers say when they [retire a
//! stream](retire_stream) and when a [capture](begin_capture) begins and ends.

use std::sync::OnceLock;

use super::handle::{self, Pool, PoolOptions};
use super::{Block, cpu, paddle, start};
use crate::config::{FacadeOptions, MemoryKind, Strategy};
use crate::error::{Result, ensure, error};
use crate::place::{Place, Stream};
use crate::pool::{self, Policy, Request};
use crate::stats::Stats;
use crate::sys::lock::{ForkLock, Mutex};
use crate::sys::{cuda, limits, numa};
use crate::system::{SystemAllocator, SystemOptions};

/// The most devices, and the most nodes.
const INDICES: usize = 128;

static DEVICES: [OnceLock<Pool>; INDICES] = [const { OnceLock::new() }; INDICES];
static PINNED: [OnceLock<Pool>; INDICES] = [const { OnceLock::new() }; INDICES];
/// Later entries win. It guards the `OnceLock`s too, so that no fork finds one half set.
static SETTINGS: Mutex<Vec<(Place, FacadeOptions)>> = Mutex::new(Vec::new());

pub(super) fn fork_locks() -> Vec<&'static dyn ForkLock> {
    SETTINGS.hold();
    vec![&SETTINGS]
}

fn slots(place: Place) -> &'static [OnceLock<Pool>] {
    match place {
        Place::Cpu(_) => &[],
        Place::Pinned(_) => &PINNED,
        Place::Cuda(_) => &DEVICES,
    }
}

/// The pool of a place with an index, if it is in use.
#[inline(always)]
fn pool_in_use(place: Place) -> Option<&'static Pool> {
    slots(place).get(place.index()? as usize)?.get()
}

/// The place with its index.
fn resolve(place: Place) -> Result<Place> {
    start::prepare();
    let place = match place {
        Place::Cpu(node) => Place::Cpu(Some(numa::resolve(node)?)),
        Place::Pinned(node) => Place::Pinned(Some(numa::resolve(node)?)),
        Place::Cuda(device) => Place::Cuda(Some(cuda::Device::get(device)?.index())),
    };
    ensure!(
        place.index() < Some(INDICES as u32),
        InvalidArgument,
        "{place} is past the limit of {INDICES} devices or nodes"
    );
    Ok(place)
}

/// Chooses the settings of a CUDA or pinned place; without an index, of all of that kind. It is an
/// error once such a place has been used.
pub fn configure(place: Place, options: &FacadeOptions) -> Result<()> {
    ensure!(
        !matches!(place, Place::Cpu(_)),
        InvalidArgument,
        "CPU memory has settings of its own: those of alloc_cpu"
    );
    let options = options.resolve(place)?;
    options.sizes.fraction.map_or(Ok(()), |share| pool::Refill::Fraction(share).validate())?;
    start::prepare();
    let mut settings = SETTINGS.lock();
    let mut in_use = slots(place).iter().filter_map(|slot| slot.get()?.place());
    if let Some(used) = in_use.find(|&used| place.covers(used)) {
        return Err(error!(
            InvalidState,
            "the settings of {used} are fixed, since it has been used"
        ));
    }
    settings.retain(|(other, _)| !place.covers(*other));
    settings.push((place, options));
    Ok(())
}

/// The pool of a CUDA or pinned place.
#[inline(always)]
pub fn pool(place: Place) -> Result<&'static Pool> {
    pool_in_use(place).map_or_else(|| find_or_make(place), Ok)
}

#[inline(never)]
fn find_or_make(place: Place) -> Result<&'static Pool> {
    let place = resolve(place)?;
    let slot = slots(place).get(place.index().unwrap_or(0) as usize);
    let slot = slot.ok_or_else(|| error!(InvalidArgument, "{place} has several pools, not one"))?;
    let chosen = |settings: &[(Place, FacadeOptions)]| {
        settings.iter().rfind(|entry| entry.0.covers(place)).map(|entry| entry.1)
    };
    loop {
        if let Some(pool) = slot.get() {
            return Ok(pool);
        }
        // Not under the lock, which the fork handler takes: the driver forks while it starts.
        let options = chosen(&SETTINGS.lock());
        let pool =
            make(place, options.map_or_else(|| FacadeOptions::default().resolve(place), Ok)?)?;
        let settings = SETTINGS.lock();
        if chosen(&settings) == options {
            slot.get_or_init(|| pool.clone());
        }
    }
}

fn make(place: Place, options: FacadeOptions) -> Result<Pool> {
    let strategy = options.strategy.unwrap_or(Strategy::OnDemand);
    let memory = options.memory.or((strategy == Strategy::Direct).then_some(MemoryKind::Plain));
    let system =
        SystemAllocator::new(place, &SystemOptions { memory, ..SystemOptions::default() })?;
    let on_demand = handle::on_demand(&system);
    // Pinned memory cannot be swapped, so the kernel has no way out when it takes all there is.
    let pinned_limit = matches!(place, Place::Pinned(_)).then(limits::safe_budget);
    let sized =
        PoolOptions { limit: options.sizes.limit.or(pinned_limit), ..PoolOptions::default() };
    let (policy, sized) = match strategy {
        Strategy::OnDemand => (on_demand, sized),
        Strategy::Direct => (Policy { direct_above: 0, ..on_demand }, sized),
        Strategy::Buddy => {
            let (policy, sized) = paddle::chunks(&system, &options.sizes)?;
            (Policy { ordering: on_demand.ordering, ..policy }, sized)
        }
    };
    let (retry_time, check_streams) =
        (options.retry_time.unwrap_or_default(), options.check_streams == Some(true));
    Pool::with_policy(system, policy, &PoolOptions { retry_time, check_streams, ..sized })
}

/// Allocates at a place. A size of 0 gives a block with a null pointer.
#[inline]
pub fn alloc(place: Place, request: impl Into<Request>) -> Result<Block> {
    let request = request.into();
    let host_accessible = !matches!(place, Place::Cuda(_));
    Ok(Block::new(alloc_address(place, &request)?, request.size, host_accessible, None))
}

#[inline(always)]
pub(crate) fn alloc_address(place: Place, request: &Request) -> Result<usize> {
    if let Place::Cuda(Some(_)) = place
        && let Some(pool) = pool_in_use(place)
        && let Some(address) = pool.alloc_as_favourite(request)
    {
        return Ok(address);
    }
    alloc_anywhere(place, *request)
}

#[inline(never)]
fn alloc_anywhere(place: Place, request: Request) -> Result<usize> {
    match place {
        Place::Cpu(node) => cpu::alloc_address(node, &request),
        _ if request.size == 0 => request.validate().map(|()| 0),
        _ => pool(place)?.alloc_address(&request),
    }
}

/// Gives back the idle memory of every pool at a place, the user's own among them; without an
/// index, at all places of that kind. It waits for the streams that last used that memory, and
/// returns the bytes. After an error in one pool, the others have still been released.
pub fn release(place: Place) -> Result<usize> {
    start::prepare();
    if matches!(place, Place::Cpu(_)) {
        cpu::recall_small_blocks();
    }
    let is_there = |pool: &&pool::Pool| pool.nature().place.is_some_and(|own| place.covers(own));
    let released: Vec<_> =
        pool::all().into_iter().filter(is_there).map(pool::Pool::release).collect();
    released.into_iter().sum()
}

/// A place's statistics, which are zero before its first use. All CPU places have the same, and
/// their peaks in use are upper bounds once several threads have allocated.
pub fn stats(place: Place) -> Result<Stats> {
    Ok(match resolve(place)? {
        Place::Cpu(_) => cpu::stats(),
        place => pool_in_use(place).map_or_else(Stats::default, Pool::stats),
    })
}

/// Zeroes a place's counts of calls, and lowers its peaks to the present.
pub fn reset_stats(place: Place) -> Result<()> {
    match resolve(place)? {
        Place::Cpu(_) => cpu::reset_stats(),
        place => _ = pool_in_use(place).inspect(|pool| pool.reset_stats()),
    }
    Ok(())
}

/// Sets the most bytes that a place may reserve. All CPU places share one limit.
pub fn set_limit(place: Place, limit: Option<usize>) -> Result<()> {
    match resolve(place)? {
        Place::Cpu(_) => cpu::account()?.set_limit(limit),
        place => pool(place)?.set_limit(limit),
    }
    Ok(())
}

/// Has every pool forget a stream. Call it before destroying the stream; it does not wait.
pub fn retire_stream(stream: Stream) -> Result<()> {
    start::prepare();
    pool::retire_stream(stream)
}

/// Call it before a capture begins on `stream`. Until [`end_capture`], blocks for that stream and
/// those that join its capture belong to `graph_pool`, a number from 1 to 2^63 - 1 that the caller
/// chooses. Graphs that never run at the same time may share a number, and so their memory.
pub fn begin_capture(stream: Stream, graph_pool: u64) -> Result<()> {
    start::prepare();
    pool::begin_capture(stream, graph_pool)
}

/// Call it after the capture has ended.
pub fn end_capture(stream: Stream) -> Result<()> {
    start::prepare();
    pool::end_capture(stream)
}

/// Frees a graph pool's memory for other uses, once its graphs will not be launched again. It waits
/// for the device. 0 stands for the captures that only `check_streams` has noticed.
pub fn release_graph_pool(graph_pool: u64) -> Result<()> {
    start::prepare();
    pool::release_graph_pool(graph_pool)
}
