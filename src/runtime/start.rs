//! What the library does when it is loaded, first used, and left.

#![allow(unsafe_code)]

use super::{fork, leaks, recording};
use crate::sys::{barrier, process};

/// Fork handlers that are registered after ours run outside our locks, and so may allocate and free.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        fork::register();
        barrier::register();
    }
    at_load
};

/// It runs after the destructors of the program's statics, which may still free.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        crate::pool::recorder::at_exit();
        leaks::report_if_asked();
    }
    at_exit
};

/// To be called before the first lock is taken, which may be in a constructor that runs before ours.
pub(crate) fn prepare() {
    static PREPARED: process::Once = process::Once::new();
    extern "C" fn once() {
        fork::register();
        recording::start_from_environment();
    }
    PREPARED.call(once);
}
