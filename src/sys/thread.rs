//! Who the calling thread is, and hearing of its end.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::{check, futex};
use crate::error::{Result, ensure, error};

/// A thread. Unlike the kernel's numbers and pthread's handles, none is ever used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ThreadId(u64);

impl ThreadId {
    /// Works in thread-local destructors too, where `std::thread::current` may not.
    pub(crate) fn current() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static ID: Cell<u64> = const { Cell::new(0) });
        if ID.get() == 0 {
            // SAFETY: it has no arguments and changes nothing.
            let kernel_id = unsafe { libc::syscall(libc::SYS_gettid) } as u64;
            ID.set((COUNT.fetch_add(1, Relaxed) << Self::KERNEL_ID_BITS) | kernel_id);
        }
        Self(ID.get())
    }

    /// The kernel's `PID_MAX_LIMIT`.
    const KERNEL_ID_BITS: u32 = 22;

    /// Never 0.
    pub(crate) fn number(self) -> u64 {
        self.0
    }

    /// What `gettid` gave it.
    pub(crate) fn kernel_id(self) -> u64 {
        self.0 % (1 << Self::KERNEL_ID_BITS)
    }

    /// May say no for a thread whose kernel number has been taken by another.
    pub(crate) fn has_ended(self) -> bool {
        let kernel_id = self.kernel_id();
        // SAFETY: signal 0 is never delivered.
        let probe = unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), kernel_id, 0) };
        check("tgkill", probe).is_err()
    }
}

/// The calling thread's control block, for the price of one load. It is never 0, and no two live
/// threads share one, but a new thread may have that of one that has ended.
#[inline(always)]
pub(crate) fn pointer() -> usize {
    let pointer: usize;
    // SAFETY: it reads what the ABI for thread-local storage keeps there, the same in every call.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        (pointer = libc::pthread_self() as usize);
    }
    pointer
}

/// Waits before another look at a flag. It soon sleeps, so that a thread of lower priority can run.
pub(super) fn back_off(round: u64) {
    match round {
        ..100 => std::hint::spin_loop(),
        _ => futex::sleep(Duration::from_micros(round.min(1000))),
    }
}

/// Starts a thread that is never joined, and that none of the program's signals is delivered to.
pub(crate) fn spawn_in_background(name: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
    let (mut all, mut usual) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each call fills the set that the next one reads. A thread inherits its parent's mask.
    let spawned = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), usual.as_mut_ptr());
        let spawned = std::thread::Builder::new().name(name.into()).spawn(run);
        libc::pthread_sigmask(libc::SIG_SETMASK, usual.as_ptr(), ptr::null_mut());
        spawned
    };
    spawned.map(drop).map_err(|cause| error!(System, "cannot start a thread: {cause}"))
}

/// Runs a function at the end of each thread that asked for it.
///
/// A pthread key's destructor runs after those of C++ and Rust thread-locals, which may still free.
pub(crate) struct ExitHook(libc::pthread_key_t);

impl ExitHook {
    pub(crate) fn new(at_exit: extern "C" fn(*mut c_void)) -> Result<Self> {
        let mut key = 0;
        // SAFETY: it writes only to `key`; the library is never unloaded, so `at_exit` stays valid.
        let made = unsafe { libc::pthread_key_create(&mut key, Some(at_exit)) } == 0;
        ensure!(made, System, "the process has no thread-specific keys left");
        Ok(Self(key))
    }

    /// False if the calling thread's end will go unheard.
    pub(crate) fn arm(&self) -> bool {
        // SAFETY: the key is never deleted, and the value is never read.
        unsafe { libc::pthread_setspecific(self.0, ptr::dangling()) == 0 }
    }
}
