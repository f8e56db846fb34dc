//! Every call to the operating system and to the CUDA driver.

pub(crate) mod barrier;
pub(crate) mod biased;
pub(crate) mod cuda;
mod futex;
pub(crate) mod limits;
pub(crate) mod lock;
pub(crate) mod memory;
pub(crate) mod numa;
pub(crate) mod process;
pub(crate) mod sanitizer;
pub(crate) mod shortcut;
pub(crate) mod thread;

use std::io;

use crate::error::{Error, Result, error};

/// The calling thread's `errno`, as the failure of `call`.
#[cold]
fn last_error(call: &str) -> Error {
    let cause = io::Error::last_os_error();
    match (call, cause.raw_os_error()) {
        // mmap says EAGAIN under `mlockall`, and EINVAL for a size that Valgrind cannot place.
        (_, Some(libc::ENOMEM)) | ("mmap", Some(libc::EAGAIN | libc::EINVAL)) => {
            error!(OutOfMemory, "{call}: {cause}")
        }
        _ => error!(System, "{call}: {cause}"),
    }
}

fn check(call: &str, returned: impl Into<i64>) -> Result<()> {
    if returned.into() == 0 { Ok(()) } else { Err(last_error(call)) }
}
