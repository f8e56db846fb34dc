//! What the library does when it is loaded, first used, and left.

#![allow(unsafe_code)]

use super::{fork, leaks};
use crate::config;
use crate::error::Result;
use crate::pool::recorder;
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
        recorder::at_exit();
        leaks::report_if_asked();
    }
    at_exit
};

/// To be called before the first lock is taken, which may be in a constructor that runs before ours.
pub(crate) fn prepare() {
    static PREPARED: process::Once = process::Once::new();
    extern "C" fn once() {
        fork::register();
        record_if_asked().unwrap_or_else(recorder::fail);
    }
    PREPARED.call(once);
}

/// There is no pool yet that would have to be told.
fn record_if_asked() -> Result<()> {
    let Some((path, place)) = config::trace()? else { return Ok(()) };
    recorder::start(&recorder::own_path(path), place)
}
