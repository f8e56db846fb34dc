//! `AllocatorFacade`: the process's allocators, by place and stream.

use std::ffi::c_void;

use super::args::{self, Versioned};
use super::buddy::{self, TmPaddleOptions};
use super::choice::{self, choice};
use super::guard;
use super::place::{self, TmPlace};
use super::stats::{self, TmStats};
use super::status::TmStatus;
use crate::error::ensure;
use crate::runtime::pointer;
use crate::{FacadeOptions, Place, Request, Result, facade};

/// The settings of a CUDA or pinned place. A field that is 0 comes from its variable, or has its
/// default.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TmFacadeOptions {
    /// Set it to sizeof(TmFacadeOptions).
    pub struct_size: usize,
    /// The limit (TENSORMEM_CUDA_LIMIT, TENSORMEM_PINNED_LIMIT), and the chunks of
    /// TM_STRATEGY_BUDDY; may be null. With its `read_variables`, Paddle's variables for the
    /// strategy and the retry time are read too.
    pub sizes: *const TmPaddleOptions,
    /// How long an allocation that would fail waits for other threads to free, or TM_UNLIMITED. By
    /// default not at all. TENSORMEM_RETRY_MS.
    pub retry_milliseconds: u64,
    /// One of TM_STRATEGY_*. TENSORMEM_CUDA_STRATEGY.
    pub strategy: i32,
    /// One of TM_MEMORY_*. By default virtual on a device that has it. TENSORMEM_CUDA_MEMORY.
    pub memory: i32,
    /// TM_ON asks the driver about the stream in every call, for callers that cannot say when they
    /// destroy or capture one. A block must still be freed before its streams are destroyed.
    /// TENSORMEM_CHECK_STREAMS.
    pub check_streams: i32,
    /// Leave it 0.
    pub unused: i32,
}

// SAFETY: it starts with its size, its fields may be zero, and it ends without padding.
unsafe impl Versioned for TmFacadeOptions {}

/// The block is filled with zeros. On a device the call waits for the stream. The memory of
/// callbacks is left as it is.
pub const TM_ALLOC_ZEROED: u32 = 1;
/// The block is expected to live long, as weights do, and is kept apart from temporaries.
pub const TM_ALLOC_PERSISTENT: u32 = 2;
/// The call fails without waiting for other threads to free, whatever the pool's retry time.
pub const TM_ALLOC_NO_RETRY: u32 = 4;

/// Chooses the settings of a CUDA or pinned place; with TM_ANY, of all of that kind. Once such a
/// place has been used, it is TM_ERROR_INVALID_STATE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_configure(
    place: TmPlace,
    options: *const TmFacadeOptions,
) -> TmStatus {
    guard::status(|| {
        // SAFETY: the module's contract.
        let options = unsafe { args::versioned(options, "options") }?;
        args::unused(options.unused)?;
        let options = FacadeOptions {
            strategy: choice(options.strategy, "strategy")?,
            memory: choice(options.memory, "memory")?,
            retry_time: choice::time(options.retry_milliseconds),
            check_streams: choice(options.check_streams, "check_streams")?,
            // SAFETY: the module's contract.
            sizes: unsafe { buddy::paddle_options(options.sizes) }?,
        };
        facade::configure(place.get()?, &options)
    })
}

/// Allocates at a place, for work on `stream`: a CUstream or cudaStream_t, where null is the legacy
/// default stream. Returns null for a size of 0, and on failure. CUDA and pinned blocks are aligned
/// to 256 bytes.
///
/// Once freed, a device block may be reused at once on that stream, and by anybody else only after
/// the stream's work so far. A pinned block is reused only after that work. CPU places ignore the
/// stream. Call AllocatorFacade_retire_stream before you destroy a stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_alloc(
    place: TmPlace,
    size: usize,
    stream: *mut c_void,
) -> *mut c_void {
    // SAFETY: the module's contract.
    let stream = unsafe { place::stream(stream) };
    guard::pointer(|| facade::alloc_address(place.get()?, &Request::new(size).on(stream)))
}

/// As AllocatorFacade_alloc. `alignment` is 0, or a power of two up to 1 GiB; `flags` is 0, or
/// TM_ALLOC_* joined with |.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_alloc_with(
    place: TmPlace,
    size: usize,
    stream: *mut c_void,
    alignment: usize,
    flags: u32,
) -> *mut c_void {
    // SAFETY: the module's contract.
    let request = Request::new(size).on(unsafe { place::stream(stream) }).aligned(alignment.max(1));
    guard::pointer(|| facade::alloc_address(place.get()?, &with_flags(request, flags)?))
}

#[inline(always)]
pub(super) fn with_flags(request: Request, flags: u32) -> Result<Request> {
    ensure!(
        flags & !(TM_ALLOC_ZEROED | TM_ALLOC_PERSISTENT | TM_ALLOC_NO_RETRY) == 0,
        InvalidArgument,
        "flags {flags:#x} has an unknown bit"
    );
    Ok(Request {
        zeroed: flags & TM_ALLOC_ZEROED != 0,
        persistent: flags & TM_ALLOC_PERSISTENT != 0,
        impatient: flags & TM_ALLOC_NO_RETRY != 0,
        ..request
    })
}

/// As tensormem_free. It does not wait for a stream, but the driver may wait for the device when it
/// takes back a block that was not pooled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_free(data: *mut c_void) -> TmStatus {
    guard::status(|| pointer::free_large(data.addr()))
}

/// Says that work on `stream` uses the block that `data` points into. Once it is freed, nobody gets
/// its memory before the work that was queued there by the time of the free has finished. Null and
/// CPU blocks are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_record_stream(
    data: *const c_void,
    stream: *mut c_void,
) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| crate::record_stream(data.cast(), unsafe { place::stream(stream) }))
}

/// Has every pool forget a stream. Call it after the stream's last work is queued, and before you
/// destroy it. It does not wait, and the stream's blocks may be freed later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_retire_stream(stream: *mut c_void) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| facade::retire_stream(unsafe { place::stream(stream) }))
}

/// Call it before a graph capture begins on `stream`. Until AllocatorFacade_end_capture, the blocks
/// of that stream, and of those that join its capture, belong to `graph_pool`: a number from 1 to
/// 2^63 - 1 that you choose. Graphs that never run at the same time may share a number, and so
/// their memory. No device memory goes back to the driver while a capture is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_begin_capture(
    stream: *mut c_void,
    graph_pool: u64,
) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| facade::begin_capture(unsafe { place::stream(stream) }, graph_pool))
}

/// Call it after the capture on `stream` has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_end_capture(stream: *mut c_void) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| facade::end_capture(unsafe { place::stream(stream) }))
}

/// Frees a graph pool's memory for other uses, once its graphs will not be launched again. It waits
/// for the device. 0 stands for all the captures that only `check_streams` has noticed.
#[unsafe(no_mangle)]
pub extern "C" fn AllocatorFacade_release_graph_pool(graph_pool: u64) -> TmStatus {
    guard::status(|| facade::release_graph_pool(graph_pool))
}

/// Sets the most bytes that a place may reserve; 0 or TM_UNLIMITED removes the limit. What is
/// reserved beyond it goes back as the pool next grows. All CPU places share one limit.
#[unsafe(no_mangle)]
pub extern "C" fn AllocatorFacade_set_limit(place: TmPlace, limit: u64) -> TmStatus {
    guard::status(|| facade::set_limit(place.get()?, choice::limit(limit)?))
}

/// A place's statistics, which are zero before its first use. Every CPU place reports all of
/// alloc_cpu; its peaks of bytes requested and in use are upper bounds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn AllocatorFacade_stats(place: TmPlace, out: *mut TmStats) -> TmStatus {
    // SAFETY: the module's contract.
    unsafe { stats::report(out, || facade::stats(place.get()?)) }
}

/// Zeroes a place's counts of calls, and lowers its peaks to the present.
#[unsafe(no_mangle)]
pub extern "C" fn AllocatorFacade_reset_stats(place: TmPlace) -> TmStatus {
    guard::status(|| facade::reset_stats(place.get()?))
}

/// Lets the CUDA device `peer` use all of the facade's memory on `device`, now and later. The
/// driver's own peer access does not cover virtual memory.
#[unsafe(no_mangle)]
pub extern "C" fn AllocatorFacade_enable_peer_access(device: i32, peer: i32) -> TmStatus {
    guard::status(|| {
        let pool = facade::pool(Place::Cuda(Some(args::index(device, "device")?)))?;
        pool.enable_peer_access(args::index(peer, "peer")?)
    })
}
