//! Has loom try every interleaving, and every value that a weak load may see, of the library's own
//! locks, thread caches and directory.
//!
//! Their source files are compiled here as they are. This crate stands in for `std`, with loom's
//! atomics in place of the real ones, and for the few modules of the library that they name.

#![allow(unsafe_code, dead_code)]

extern crate self as std;
extern crate std as real;

mod atomic;
mod cross_thread;
mod locking;

pub(crate) use real::*;

mod sync {
    pub(crate) mod atomic {
        pub(crate) use loom::sync::atomic::Ordering;

        pub(crate) use crate::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicUsize, fence};
    }
}

#[path = "../../src/sys"]
mod sys {
    pub(crate) mod biased;
    pub(crate) mod lock;

    /// What the real halves promise, and a favour that two calls earn.
    mod barrier {
        pub(super) use self::heavy as light;

        pub(super) const BREAK_EVEN: u32 = 2;
        pub(super) const PAUSE: real::time::Duration = real::time::Duration::ZERO;

        pub(super) fn is_available() -> bool {
            true
        }

        pub(super) fn heavy() {
            crate::atomic::fence(crate::sync::atomic::Ordering::SeqCst);
        }
    }

    mod process {
        pub(super) fn coarse_time() -> real::time::Duration {
            real::time::Duration::ZERO
        }
    }

    mod thread {
        pub(super) fn pointer() -> usize {
            loom::thread_local!(static BLOCK: Box<u8> = Box::new(0));
            BLOCK.with(|block| (&raw const **block).addr())
        }

        pub(super) fn back_off(_: u64) {
            loom::thread::yield_now();
        }
    }

    mod futex {
        pub(super) use crate::atomic::{wait, wake};
    }

    pub(crate) mod memory {
        use crate::atomic::AtomicU32;

        pub(crate) fn sparse_table(len: usize) -> crate::error::Result<&'static [AtomicU32]> {
            Ok((0..len).map(|_| AtomicU32::new(0)).collect::<Vec<_>>().leak())
        }
    }

    mod sanitizer {
        pub(super) fn locked<T>(_: &T) {}
        pub(super) fn unlocking<T>(_: &T) {}
    }
}

mod error {
    pub(crate) type Result<T> = real::result::Result<T, ()>;
}

struct Pool(u8);

#[path = "../../src/pool/small/cache.rs"]
mod cache;
#[path = "../../src/pool/small/classes.rs"]
mod classes;
#[path = "../../src/pool/directory.rs"]
mod directory;
#[path = "../../src/pool/small/table.rs"]
mod table;
