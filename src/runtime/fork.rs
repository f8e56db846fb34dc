//! Keeps the library usable in the child of a fork: no lock is held across one by another thread.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;

use super::{cpu, facade};
use crate::pool;
use crate::sys::lock::{ForkLock, GATE};
use crate::sys::{cuda, process};

type Locks = Vec<&'static dyn ForkLock>;

thread_local! {
    /// Has no destructor, so that a thread can still fork from one of its own.
    static HELD: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

pub(super) extern "C" fn register() {
    static REGISTERED: process::Once = process::Once::new();
    extern "C" fn once() {
        // Our handlers use malloc, so those of one that starts lazily must be registered first.
        drop(std::hint::black_box(Box::new(0)));
        process::at_fork(before, after, after_in_child);
    }
    REGISTERED.call(once);
}

extern "C" fn before() {
    // A fork in the middle of `register` makes the child register the handlers a second time.
    let held = HELD.take().unwrap_or_else(|| {
        let mut locks = [facade::fork_locks(), cpu::fork_locks(), pool::fork_locks()].concat();
        GATE.hold();
        locks.push(&GATE);
        ManuallyDrop::new(locks)
    });
    HELD.set(Some(held));
}

extern "C" fn after() {
    for lock in HELD.take().map(ManuallyDrop::into_inner).unwrap_or_default() {
        // SAFETY: `before` took it, on this thread.
        unsafe { lock.let_go() };
    }
}

extern "C" fn after_in_child() {
    after();
    cuda::after_fork();
    // SAFETY: this is the child, and `after` has let go of the locks.
    unsafe {
        cpu::after_fork_in_child();
        pool::after_fork_in_child();
    }
}
