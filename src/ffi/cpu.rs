//! `alloc_cpu` and its kin.

use std::ffi::c_void;

use super::args::{self, Versioned};
use super::choice::{self, choice};
use super::guard;
use super::status::TmStatus;
use crate::error::error;
use crate::runtime::{cpu, pointer};
use crate::{CpuOptions, Request};

/// The settings of alloc_cpu. A field that is 0 comes from its variable, or has its default.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TmCpuOptions {
    /// Set it to sizeof(TmCpuOptions).
    pub struct_size: usize,
    /// The most bytes to reserve, or TM_UNLIMITED (the default). TENSORMEM_CPU_LIMIT.
    pub limit: u64,
    /// How long memory lies idle before later calls give it back: 10,000 by default, or
    /// TM_UNLIMITED. TENSORMEM_IDLE_SECONDS.
    pub idle_milliseconds: u64,
    /// TM_OFF passes every call to malloc. Fixed at first use. TENSORMEM_POOL.
    pub pool: i32,
    /// One of TM_HUGE_PAGES_*. Fixed at first use. TENSORMEM_HUGE_PAGES.
    pub huge_pages: i32,
    /// One of TM_NUMA_*. Fixed at first use. TENSORMEM_NUMA.
    pub numa: i32,
    /// TM_ON zeroes new blocks. TENSORMEM_ZERO_FILL.
    pub zero_fill: i32,
    /// One of TM_JUNK_*; with zero fill it is an error. TENSORMEM_JUNK_FILL.
    pub junk_fill: i32,
    /// TM_ON starts a thread that gives idle memory back while the process makes no calls.
    /// TENSORMEM_IDLE_THREAD.
    pub idle_thread: i32,
}

// SAFETY: it starts with its size, holds only integers, and is a multiple of 8 bytes without padding.
unsafe impl Versioned for TmCpuOptions {}

/// Replaces the settings of alloc_cpu. To change one that is fixed is TM_ERROR_INVALID_STATE.
/// A limit from AllocatorFacade_set_limit stays, unless the options have one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormem_configure_cpu(options: *const TmCpuOptions) -> TmStatus {
    guard::status(|| {
        // SAFETY: the module's contract.
        let options = unsafe { args::versioned(options, "options") }?;
        crate::configure_cpu(&CpuOptions {
            pool: choice(options.pool, "pool")?,
            huge_pages: choice(options.huge_pages, "huge_pages")?,
            numa: choice(options.numa, "numa")?,
            zero_fill: choice(options.zero_fill, "zero_fill")?,
            junk_fill: choice(options.junk_fill, "junk_fill")?,
            limit: choice::limit(options.limit)?,
            idle_time: choice::time(options.idle_milliseconds),
            idle_thread: choice(options.idle_thread, "idle_thread")?,
        })
    })
}

/// Allocates host memory, aligned to 64 bytes, on the calling thread's NUMA node. Returns null for
/// a size of 0, and on failure. Free the block with free_cpu.
#[unsafe(no_mangle)]
pub extern "C" fn alloc_cpu(nbytes: usize) -> *mut c_void {
    guard::pointer(|| cpu::alloc_address(None, &Request::new(nbytes)))
}

/// As tensormem_free, but a bad pointer goes to the error handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn free_cpu(data: *mut c_void) {
    guard::void(|| pointer::free_address(data.addr()));
}

/// As alloc_cpu, at a multiple of `alignment`, which is a power of two up to 1 GiB.
#[unsafe(no_mangle)]
pub extern "C" fn alloc_cpu_aligned(nbytes: usize, alignment: usize) -> *mut c_void {
    guard::pointer(|| cpu::alloc_address(None, &Request::new(nbytes).aligned(alignment)))
}

/// As alloc_cpu, for `count` elements of zeros. Pages that are new to the pool are not touched.
#[unsafe(no_mangle)]
pub extern "C" fn alloc_cpu_zeroed(count: usize, element_size: usize) -> *mut c_void {
    guard::pointer(|| {
        let overflow =
            || error!(InvalidArgument, "{count} elements of {element_size} bytes overflow a size");
        cpu::alloc(
            None,
            &Request::new(count.checked_mul(element_size).ok_or_else(overflow)?).zeroed(),
        )
    })
}

/// Resizes a block of CPU memory within its pool, in place if it can, and keeps its contents. A
/// null `data` allocates; a size of 0 frees, and returns null. After a failure the block is as it
/// was. A block that moves has only its pool's alignment: 64 bytes for alloc_cpu.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn realloc_cpu(data: *mut c_void, nbytes: usize) -> *mut c_void {
    // SAFETY: the block is the caller's.
    guard::pointer(|| unsafe { pointer::realloc_cpu(data.addr(), nbytes) })
}
