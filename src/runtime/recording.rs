//! Recording a trace of the whole process.

use std::path::Path;

use super::{cpu, start};
use crate::error::Result;
use crate::place::Place;
use crate::pool::{self, recorder};

/// Writes every allocation and free from now on to a trace, which `tensormem replay` and `report`
/// read: those at one place, or with `None` those of every pool.
///
/// If another process is recording to the file, and in a forked child, the process id is put before
/// the file's extension. A write that fails ends the recording, and [`stop_recording`] tells why.
pub fn start_recording(path: impl AsRef<Path>, place: Option<Place>) -> Result<()> {
    start::prepare();
    recorder::start(path.as_ref(), place).inspect(|()| refresh())
}

/// Ends the recording, which the end of the process does too. An error if it had failed.
pub fn stop_recording() -> Result<()> {
    start::prepare();
    let stopped = recorder::stop();
    refresh();
    stopped
}

fn refresh() {
    cpu::refresh();
    pool::refresh_all();
}
