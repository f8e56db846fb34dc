//! Settings, and the one place that reads the environment.

mod cpu;
mod device;
mod env;
mod paddle;
mod tensorflow;

pub(crate) use cpu::{CpuLayout, CpuSettings};
pub use cpu::{CpuOptions, HugePages, JunkFill, Numa};

pub use device::{FacadeOptions, MemoryKind, Strategy};
pub use paddle::PaddleOptions;
pub use tensorflow::{GpuMode, GpuOptions};

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::place::Place;

/// Whether the default allocators keep memory, or pass every call to the system.
pub(crate) fn pooling() -> Result<Option<bool>> {
    env::switch("TENSORMEM_POOL")
}

/// The file to record a trace to, and the place to record.
pub(crate) fn trace() -> Result<Option<(PathBuf, Option<Place>)>> {
    let path = std::env::var_os("TENSORMEM_TRACE").filter(|path| !path.is_empty());
    path.map(|path| Ok((path.into(), env::parsed("TENSORMEM_TRACE_PLACE")?))).transpose()
}

/// The memory manager's planner. `P` is the planner's type, which belongs to a later layer.
pub(crate) fn planner<P: std::str::FromStr<Err = Error>>(given: Option<P>) -> Result<Option<P>> {
    let ours = env::or_else(given, || env::parsed("TENSORMEM_PLANNER"))?;
    env::or_else(ours, || env::parsed("CPU_MEMORY_PLANNER"))
}

/// Whether locks may call `membarrier`. A value that is not understood counts as no.
pub(crate) fn membarrier() -> bool {
    env::switch("TENSORMEM_MEMBARRIER").is_ok_and(|on| on != Some(false))
}

/// Whether to list the live blocks at exit.
pub(crate) fn leak_report() -> bool {
    is_asked_for("TENSORMEM_LEAK_REPORT")
}

/// Whether to say on standard error what was refused or worked around.
pub(crate) fn logging() -> bool {
    is_asked_for("TENSORMEM_LOG")
}

/// A value that is not understood must not hide the messages that it asks for.
fn is_asked_for(name: &str) -> bool {
    env::switch(name).map_or(true, |on| on == Some(true))
}
