//! Learning a repeating step, and recording traces.

use std::ffi::c_char;

use super::args::{self, Versioned, VersionedOut};
use super::buddy::{self, TmBuddyAllocator};
use super::guard;
use super::place::TmPlace;
use super::status::TmStatus;
use crate::{Learning, Pool, Result};

/// How learning is going. The counts are of whole steps, and leave out the blocks of up to 16 KiB
/// that threads cache for alloc_cpu. Sizes are in bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TmLearningStats {
    /// Set it to sizeof(TmLearningStats).
    pub struct_size: usize,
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

// SAFETY: it starts with its size, and holds only integers of one width.
unsafe impl Versioned for TmLearningStats {}

fn at(place: TmPlace) -> Result<Learning<'static>> {
    Learning::at(place.get()?)
}

unsafe fn of<'a>(pool: *const TmBuddyAllocator) -> Result<Learning<'a>> {
    // SAFETY: the module's contract.
    unsafe { buddy::borrow(pool) }.map(Pool::learning)
}

unsafe fn report(learning: Learning, out: *mut TmLearningStats) -> Result<()> {
    let stats = learning.stats();
    // SAFETY: the module's contract.
    unsafe { VersionedOut::new(out, "out") }?.write(TmLearningStats {
        struct_size: 0,
        steps: stats.steps,
        plans: stats.plans,
        allocations: stats.allocations,
        planned_allocations: stats.planned_allocations,
        bytes: stats.bytes,
        planned_bytes: stats.planned_bytes,
        last_step_bytes: stats.last_step_bytes,
        last_step_planned_bytes: stats.last_step_planned_bytes,
        arena: stats.arena,
        saved_bytes: stats.saved_bytes,
    });
    Ok(())
}

/// Has the facade's pool of a device, or with any CPU place alloc_cpu, learn the program's
/// repeating step and serve it from a plan. Call tensormem_end_step after each step; nothing else
/// changes. A plan is only a hint: whatever the program does, two live blocks never overlap, and
/// stream order holds. Start before the first allocation if you can. Pinned places cannot learn.
#[unsafe(no_mangle)]
pub extern "C" fn tensormem_start_learning(place: TmPlace) -> TmStatus {
    guard::status(|| at(place)?.start())
}

/// Forgets a place's plans. Their memory is ordinary memory of the pool again.
#[unsafe(no_mangle)]
pub extern "C" fn tensormem_stop_learning(place: TmPlace) -> TmStatus {
    guard::status(|| at(place).map(Learning::stop))
}

/// Marks the end of a step, for learning and in a trace; without either it does nothing. After the
/// second step, and after one that was not served well, it makes a plan. That takes up to a second,
/// and waits for the pool's streams.
#[unsafe(no_mangle)]
pub extern "C" fn tensormem_end_step(place: TmPlace) -> TmStatus {
    guard::status(|| at(place)?.end_step())
}

/// How a place's learning is going. All is zero while it is not started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormem_learning_stats(
    place: TmPlace,
    out: *mut TmLearningStats,
) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| unsafe { report(at(place)?, out) })
}

/// Writes a place's plans to a file, whole or not at all. While there is no plan it is
/// TM_ERROR_INVALID_STATE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormem_save_plan(place: TmPlace, path: *const c_char) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| at(place)?.save_plan(unsafe { args::path(path) }?))
}

/// Starts learning with saved plans, so that the first step is planned already. Call it before the
/// first allocation. A damaged or foreign file is TM_ERROR_INVALID_DATA, and a missing one
/// TM_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormem_load_plan(place: TmPlace, path: *const c_char) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| at(place)?.load_plan(unsafe { args::path(path) }?))
}

/// As tensormem_start_learning. A pool whose memory is not virtual switches to a plan only when
/// its wholly idle chunks make room for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn BuddyAllocator_start_learning(pool: *mut TmBuddyAllocator) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| unsafe { of(pool) }?.start())
}

/// As tensormem_stop_learning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn BuddyAllocator_stop_learning(pool: *mut TmBuddyAllocator) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| unsafe { of(pool) }.map(Learning::stop))
}

/// As tensormem_end_step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn BuddyAllocator_end_step(pool: *mut TmBuddyAllocator) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| unsafe { of(pool) }?.end_step())
}

/// As tensormem_learning_stats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn BuddyAllocator_learning_stats(
    pool: *const TmBuddyAllocator,
    out: *mut TmLearningStats,
) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| unsafe { report(of(pool)?, out) })
}

/// As tensormem_save_plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn BuddyAllocator_save_plan(
    pool: *const TmBuddyAllocator,
    path: *const c_char,
) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| unsafe { of(pool)?.save_plan(args::path(path)?) })
}

/// As tensormem_load_plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn BuddyAllocator_load_plan(
    pool: *mut TmBuddyAllocator,
    path: *const c_char,
) -> TmStatus {
    // SAFETY: the module's contract.
    guard::status(|| unsafe { of(pool)?.load_plan(args::path(path)?) })
}

/// Writes every allocation and free from now on to a trace, as TENSORMEM_TRACE does: those at
/// `*place`, or with null those of every pool. If another process is recording to the file, and in
/// a forked child, the process id is put before the file's extension. A write that fails ends the
/// recording, not the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormem_start_recording(
    path: *const c_char,
    place: *const TmPlace,
) -> TmStatus {
    guard::status(|| {
        // SAFETY: the module's contract.
        let (path, place) = unsafe { (args::path(path)?, place.as_ref()) };
        crate::start_recording(path, place.map(|place| place.get()).transpose()?)
    })
}

/// Ends the recording, which the end of the process does too. If it had failed, this says why.
#[unsafe(no_mangle)]
pub extern "C" fn tensormem_stop_recording() -> TmStatus {
    guard::status(crate::stop_recording)
}
