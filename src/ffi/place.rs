//! Places, and the other plain values that many calls take.

use std::ffi::c_void;

use crate::error::{Error, Result, error};
use crate::{Place, Stream};

/// Ordinary host memory. The index is a NUMA node.
pub const TM_PLACE_CPU: i32 = 0;
/// Page-locked host memory. The index is a NUMA node.
pub const TM_PLACE_PINNED: i32 = 1;
/// The memory of a CUDA device. The index is the device.
pub const TM_PLACE_CUDA: i32 = 2;
/// Reported for the memory of callbacks. It cannot be asked for.
pub const TM_PLACE_OTHER: i32 = -1;
/// As an index: the calling thread's node or current device; all of them where a call says so.
pub const TM_ANY: i32 = -1;

/// Where memory lives.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TmPlace {
    /// One of TM_PLACE_*.
    pub kind: i32,
    /// A node, a device, or TM_ANY.
    pub index: i32,
}

impl TmPlace {
    #[inline(always)]
    pub(super) fn get(self) -> Result<Place> {
        let Self { kind, index } = self;
        let index = u32::try_from(index).ok();
        match kind {
            _ if self.index < TM_ANY => Err(self.fault()),
            TM_PLACE_CUDA => Ok(Place::Cuda(index)),
            TM_PLACE_PINNED => Ok(Place::Pinned(index)),
            TM_PLACE_CPU => Ok(Place::Cpu(index)),
            _ => Err(self.fault()),
        }
    }

    #[cold]
    fn fault(self) -> Error {
        match self.index {
            index @ ..TM_ANY => error!(InvalidArgument, "a place's index cannot be {index}"),
            _ => error!(NotFound, "there is no place of kind {}", self.kind),
        }
    }
}

impl From<Option<Place>> for TmPlace {
    fn from(place: Option<Place>) -> Self {
        let kind = match place {
            Some(Place::Cpu(_)) => TM_PLACE_CPU,
            Some(Place::Pinned(_)) => TM_PLACE_PINNED,
            Some(Place::Cuda(_)) => TM_PLACE_CUDA,
            None => TM_PLACE_OTHER,
        };
        Self { kind, index: place.and_then(Place::index).map_or(TM_ANY, |index| index as i32) }
    }
}

/// The handle is null, or a stream that is retired before it is destroyed.
#[inline(always)]
pub(super) unsafe fn stream(handle: *mut c_void) -> Stream {
    // SAFETY: the caller's contract.
    unsafe { Stream::from_raw(handle) }
}
