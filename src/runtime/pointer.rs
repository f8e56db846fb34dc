//! What can be done with a pointer alone, whichever pool it is from.

#![allow(unsafe_code)]

use super::cpu::{self, Unlisted};
use crate::error::{Error, Result, ensure, error};
use crate::place::{Place, Stream};
use crate::pool::{self, BlockInfo, Request};
use crate::sys::memory;

/// Frees a block of any pool but a custom or dry one. Null is ignored, and a pointer that is not
/// the start of a live block is an error that changes nothing.
///
/// # Safety
/// If a live block starts there, it is the caller's to free: no [`Block`](crate::Block) owns it.
#[inline]
pub unsafe fn free(data: *mut u8) -> Result<()> {
    free_address(data.addr())
}

#[inline(always)]
pub(crate) fn free_address(address: usize) -> Result<()> {
    if cpu::free_quickly(address) { Ok(()) } else { free_large(address) }
}

/// As [`free_address`], for a block that is unlikely to be a small one of the host.
#[inline(never)]
pub(crate) fn free_large(address: usize) -> Result<()> {
    if pool::free_as_favourite(address) { Ok(()) } else { find_and_free(address) }
}

#[inline(never)]
fn find_and_free(address: usize) -> Result<()> {
    match pool::find(address) {
        Some(pool) => pool.free(address),
        None if cpu::free_into_cache(address) => Ok(()),
        None => free_unlisted(address),
    }
}

#[inline(never)]
fn free_unlisted(address: usize) -> Result<()> {
    match cpu::find_unlisted(address) {
        _ if address == 0 => Ok(()),
        Some(Unlisted::Small(nursery)) => cpu::free_small(nursery, address),
        Some(Unlisted::Malloc(pool)) => pool.free(address),
        None => Err(foreign(address)),
    }
}

#[cold]
fn foreign(address: usize) -> Error {
    error!(
        InvalidPointer,
        "{address:#x} is in no pool: it was freed already, or is not from tensormem"
    )
}

/// The live block that a pointer is in. For a pointer past a block's start, this takes time in
/// proportion to the number of blocks in its pool.
pub fn block_info(data: *const u8) -> Result<BlockInfo> {
    info_at(data.addr())
}

pub(super) fn info_at(address: usize) -> Result<BlockInfo> {
    match (pool::find(address), cpu::find_unlisted(address)) {
        (_, Some(Unlisted::Small(nursery))) => nursery.block_info(address),
        (Some(pool), _) | (_, Some(Unlisted::Malloc(pool))) => pool.block_info(address),
        (None, None) => Err(foreign(address)),
    }
}

/// Whether a live block starts at a pointer. Any pointer may be asked about.
pub fn owns(data: *const u8) -> bool {
    let address = data.addr();
    match (pool::find(address), cpu::find_unlisted(address)) {
        (_, Some(Unlisted::Small(nursery))) => nursery.has_block(address),
        (Some(pool), _) | (_, Some(Unlisted::Malloc(pool))) => pool.has_block(address),
        (None, None) => false,
    }
}

/// [`Block::record_stream`](crate::Block::record_stream) for the block that a pointer is in. Null
/// and ordinary host memory are ignored.
pub fn record_stream(data: *const u8, stream: Stream) -> Result<()> {
    match pool::find(data.addr()) {
        Some(pool) => pool.record_stream(data.addr(), stream),
        None if data.is_null() => Ok(()),
        None => block_info(data).map(drop),
    }
}

/// Resizes a block of CPU memory within its allocator, as `realloc` does.
/// After an error the block is as it was.
///
/// # Safety
/// As for [`free`].
pub(crate) unsafe fn realloc_cpu(address: usize, size: usize) -> Result<usize> {
    let request = Request::new(size);
    request.validate()?;
    if address == 0 {
        return cpu::alloc(None, &request);
    }
    let old = info_at(address)?;
    ensure!(
        old.address == address,
        InvalidPointer,
        "{address:#x} points into the block at {:#x}",
        old.address
    );
    ensure!(
        matches!(old.place, Some(Place::Cpu(_))),
        InvalidPointer,
        "{address:#x} is not a block of CPU memory"
    );
    let new = match pool::find(address).filter(|_| size > 0) {
        Some(pool) if !cpu::fills() && pool.resize_in_place(address, size)? => return Ok(address),
        Some(pool) if !cpu::has_pool(pool) => pool.alloc(&request)?,
        _ => cpu::alloc(None, &request)?,
    };
    if new != 0 {
        // SAFETY: both blocks are live host memory of at least this size, and are the caller's.
        unsafe {
            memory::pointer(new)
                .copy_from_nonoverlapping(memory::pointer(address), size.min(old.size))
        };
    }
    free_address(address).map(|()| new)
}
