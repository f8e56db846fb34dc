//! Sleeping on a word, and waking those who do.

use std::ptr;
use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

/// Sleeps while the word is `expected`; may wake early. False if the deadline had passed.
pub(super) fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) -> bool {
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    if left == Some(Duration::ZERO) {
        return false;
    }
    let timeout = left.map(|left| libc::timespec {
        tv_sec: left.as_secs() as _,
        tv_nsec: left.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only reads the word and the timeout, which outlive the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout) };
    true
}

/// Unlike the C library's sleep, it is no cancellation point, and it cannot fail.
pub(super) fn sleep(time: Duration) {
    let (word, deadline) = (AtomicU32::new(0), Instant::now() + time);
    while wait(&word, 0, Some(deadline)) {}
}

#[cold]
pub(super) fn wake(word: &AtomicU32, waiters: i32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, waiters) };
}
