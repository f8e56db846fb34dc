//! A memory barrier in two unequal halves: one that costs nothing, for a thread that passes it all
//! the time, and one that interrupts every running thread of the process, for use now and then.
//! A light half and a heavy one order their threads as two `SeqCst` fences would.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence, fence};
use std::time::Duration;

use super::process::log;
use super::{check, futex, sanitizer};
use crate::config;
use crate::error::Result;

/// About so many atomic instructions cost as much as one heavy half.
pub(super) const BREAK_EVEN: u32 = 256;
/// With so long between them, heavy halves take no share of the time that could be noticed.
pub(super) const PAUSE: Duration = Duration::from_millis(20);
/// Far longer than any processor keeps a store to itself, and two ticks of the slowest timer.
const SETTLING: Duration = Duration::from_millis(20);

static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Takes milliseconds once the process has a second thread, so it is done when the library loads.
pub(crate) fn register() {
    // A program's own TSan is told of ordinary locks only.
    let is_wanted = config::membarrier() && !sanitizer::watches_locks();
    let works = is_wanted && membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED).is_ok();
    IS_AVAILABLE.store(works, Relaxed);
}

/// Whether to begin to rely on [`light`].
pub(super) fn is_available() -> bool {
    IS_AVAILABLE.load(Relaxed)
}

#[inline(always)]
pub(super) fn light() {
    compiler_fence(SeqCst);
}

pub(super) fn heavy() {
    fence(SeqCst);
    // A seccomp filter may have come since `register`. Then only time can do the barrier's work.
    if let Err(cause) = membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        log(format_args!("going on with ordinary locks: {cause}"));
        IS_AVAILABLE.store(false, Relaxed);
        futex::sleep(SETTLING);
    }
    fence(SeqCst);
}

fn membarrier(command: libc::c_int) -> Result<()> {
    // SAFETY: it takes no pointer, and changes no memory.
    check("membarrier", unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) })
}
