//! [`Pool`]: the engine as users hold it.

use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Block, start};
use crate::error::{Result, ensure};
use crate::place::{Place, Stream};
use crate::pool::{self, Account, Ordering, Policy, Refill, Request};
use crate::stats::Stats;
use crate::system::SystemAllocator;
use crate::units::{GIB, MAX_SIZE, MIB};

/// What the CUDA driver aligns to, and so what kernels may assume.
const DEVICE_UNIT: usize = 256;
const HOST_UNIT: usize = 64;
/// Blocks up to this size are kept apart from larger ones on a device, so that they pin none.
const SMALL_ON_DEVICE: usize = MIB;
/// Where regions go back only whole, one that was made for more than this serves nothing smaller.
const HUGE_ON_DEVICE: usize = 256 * MIB;

/// How a [`Pool`] grows and fails.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PoolOptions {
    /// The most bytes to reserve.
    pub limit: Option<usize>,
    /// The least to grow by. By default `max_chunk_size` for [`Pool::buddy`], and else nothing.
    pub refill: Option<Refill>,
    /// The least to grow by when the pool has nothing. By default `refill`.
    pub first_refill: Option<Refill>,
    /// How long an allocation that would fail waits for other threads to free.
    pub retry_time: Duration,
    /// Asks the driver about the stream in every call, for callers that cannot say when they
    /// destroy or capture one. A block must still be freed before its streams are destroyed.
    pub check_streams: bool,
}

/// A pool over one [`SystemAllocator`]. Clones share it, and it lasts until they and its blocks
/// are gone. It takes nothing from the system before the first allocation.
///
/// ```
/// use tensormem::{Place, Pool, SystemAllocator};
///
/// let system = SystemAllocator::new(Place::Cpu(None), &Default::default())?;
/// let pool = Pool::buddy(system, 256, 1 << 20, &Default::default())?;
/// let block = pool.alloc(1000)?;
/// assert_eq!(pool.stats().in_use, 1024);
/// drop(block);
/// assert_eq!(pool.release()?, 1 << 20);
/// # Ok::<(), tensormem::Error>(())
/// ```
#[derive(Clone)]
pub struct Pool(Arc<Handle>);

struct Handle {
    engine: &'static pool::Pool,
    policy: Policy,
    host_accessible: bool,
    name: Option<CString>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.engine.abandon();
    }
}

impl Pool {
    /// A pool that grows on demand, as the facade's do. On a device it keeps stream order, and a
    /// pinned block waits for its stream.
    pub fn new(system: SystemAllocator, options: &PoolOptions) -> Result<Self> {
        let policy = on_demand(&system);
        Self::with_policy(system, policy, options)
    }

    /// Paddle's `BuddyAllocator`. Sizes are rounded up to a multiple of `min_chunk_size`, which is
    /// from 1 byte to 1 GiB; requests above `max_chunk_size` go straight to the system. It knows no
    /// streams: a freed block may be handed out again at once.
    pub fn buddy(
        system: SystemAllocator,
        min_chunk_size: usize,
        max_chunk_size: usize,
        options: &PoolOptions,
    ) -> Result<Self> {
        Self::with_policy(system, chunked(min_chunk_size, max_chunk_size)?, options)
    }

    pub(super) fn with_policy(
        system: SystemAllocator,
        policy: Policy,
        options: &PoolOptions,
    ) -> Result<Self> {
        let nature = system.0.nature();
        let refill = options.refill.unwrap_or(policy.refill);
        let first_refill = options.first_refill.unwrap_or(refill);
        for refill in [refill, first_refill] {
            refill.validate()?;
            refill.bytes(|| system.0.free_bytes())?;
        }
        let policy = Policy {
            refill,
            first_refill,
            // Keeping small blocks apart would cost a second refill.
            small_up_to: if first_refill == Refill::Bytes(0) { policy.small_up_to } else { 0 },
            huge_above: if first_refill == Refill::Bytes(0) {
                policy.huge_above
            } else {
                usize::MAX
            },
            checks_streams: options.check_streams && policy.ordering != Ordering::None,
            patience: options.retry_time,
            listed: nature.place.is_some(),
            ..policy
        };
        start::prepare();
        let engine =
            pool::Pool::new(system.0.into(), policy, Arc::new(Account::new(options.limit)));
        Ok(Self(Arc::new(Handle {
            engine,
            policy,
            host_accessible: nature.host_accessible,
            name: None,
        })))
    }

    pub(super) fn named(mut self, name: &str) -> Self {
        Arc::get_mut(&mut self.0).expect("a new pool").name = CString::new(name).ok();
        self
    }

    /// What TensorFlow calls it, if a [`GpuProcessState`](crate::GpuProcessState) made it.
    pub fn name(&self) -> Option<&str> {
        self.c_name()?.to_str().ok()
    }

    pub(crate) fn c_name(&self) -> Option<&CStr> {
        self.0.name.as_deref()
    }

    /// Whether every block is aligned to this power of two.
    #[inline(always)]
    pub(crate) fn aligns_to(&self, alignment: usize) -> bool {
        alignment <= self.0.policy.alignment()
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &'static pool::Pool {
        self.0.engine
    }

    /// Allocates. Even a size of 0 gets an address of its own.
    #[inline]
    pub fn alloc(&self, request: impl Into<Request>) -> Result<Block> {
        let request = request.into();
        let address = self.alloc_address(&request)?;
        let pool = (!self.0.policy.listed).then(|| self.clone());
        Ok(Block::new(address, request.size, self.0.host_accessible, pool))
    }

    #[inline(always)]
    pub(crate) fn alloc_address(&self, request: &Request) -> Result<usize> {
        let quick = match self.0.policy.ordering {
            _ if !request.is_plain() => None,
            Ordering::None => self.engine().alloc_quickly(request.size),
            Ordering::ByStream => self.engine().alloc_quickly_on(request.size, request.stream()),
            Ordering::UntilDone => None,
        };
        quick.map_or_else(|| self.engine().alloc(request), Ok)
    }

    /// The shortest way through [`Self::alloc_address`] on a device.
    #[inline(always)]
    pub(super) fn alloc_as_favourite(&self, request: &Request) -> Option<usize> {
        if request.is_plain() && self.0.policy.ordering == Ordering::ByStream {
            self.engine().alloc_as_favourite_on(request.size, request.stream())
        } else {
            None
        }
    }

    /// Gives idle memory back, after waiting for the streams that last used it. Returns the bytes.
    pub fn release(&self) -> Result<usize> {
        self.engine().release()
    }

    /// Sets the most bytes to reserve. What is reserved beyond it goes back as the pool next grows.
    pub fn set_limit(&self, limit: Option<usize>) {
        self.engine().account().set_limit(limit);
    }

    /// What it holds and has done.
    pub fn stats(&self) -> Stats {
        self.engine().stats()
    }

    /// Zeroes the counts of calls, and lowers the peaks to the present.
    pub fn reset_stats(&self) {
        self.engine().reset_stats();
    }

    /// With its index. `None` for custom and dry memory.
    pub fn place(&self) -> Option<Place> {
        self.engine().nature().place
    }

    /// What every block's size is a multiple of.
    pub fn min_chunk_size(&self) -> usize {
        self.0.policy.unit
    }

    /// The largest request that is pooled.
    pub fn max_chunk_size(&self) -> usize {
        self.0.policy.direct_above
    }

    /// Lets the CUDA device `peer` use all of the pool's memory, now and later.
    pub fn enable_peer_access(&self, peer: u32) -> Result<()> {
        self.engine().grant_access(peer)
    }

    /// Makes a stream on the pool's device, for programs that have no CUDA binding of their own.
    /// It is never destroyed.
    pub fn create_stream(&self) -> Result<Stream> {
        self.engine().create_stream()
    }
}

pub(super) fn on_demand(system: &SystemAllocator) -> Policy {
    let (nature, source) = (system.0.nature(), &system.0);
    match (source.streams(), nature.host_accessible) {
        (None, _) => Policy::on_demand(HOST_UNIT),
        (Some(_), true) => Policy {
            thrifty: true,
            ordering: Ordering::UntilDone,
            ..Policy::on_demand(DEVICE_UNIT)
        },
        (Some(_), false) => Policy {
            small_up_to: SMALL_ON_DEVICE,
            huge_above: if source.ranges().is_some() { usize::MAX } else { HUGE_ON_DEVICE },
            direct_above: if nature.stream_ordered { 0 } else { usize::MAX },
            ordering: Ordering::ByStream,
            ..Policy::on_demand(DEVICE_UNIT)
        },
    }
}

pub(super) fn chunked(min: usize, max: usize) -> Result<Policy> {
    ensure!(
        (1..=GIB).contains(&min),
        InvalidArgument,
        "min_chunk_size is {min}: it must be from 1 byte to 1 GiB"
    );
    ensure!(min <= max, InvalidArgument, "max_chunk_size {max} is below min_chunk_size {min}");
    ensure!(max as u64 <= MAX_SIZE, InvalidArgument, "max_chunk_size {max} is 2^63 or more");
    Ok(Policy {
        direct_above: max,
        refill: Refill::Bytes(max),
        region_step: min,
        ..Policy::on_demand(min)
    })
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("place", &self.place()).finish_non_exhaustive()
    }
}
