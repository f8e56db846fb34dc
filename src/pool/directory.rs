//! Leads from an address to its pool, without a lock: a sorted table under a sequence lock.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize, fence};
use std::{ptr, slice};

use super::Pool;
use crate::sys::lock::Mutex;

#[derive(Default)]
struct Entry {
    start: AtomicUsize,
    end: AtomicUsize,
    pool: AtomicPtr<Pool>,
}

impl Entry {
    fn copy_from(&self, other: &Self) {
        self.start.store(other.start.load(Relaxed), Relaxed);
        self.end.store(other.end.load(Relaxed), Relaxed);
        self.pool.store(other.pool.load(Acquire), Release);
    }
}

/// What readers see. Tables only grow and are never freed, since a reader may be in an old one.
#[repr(align(64))]
struct View {
    /// Odd while the entries change.
    sequence: AtomicUsize,
    len: AtomicUsize,
    entries: AtomicPtr<Entry>,
}

/// The entries, and the tables that they have outgrown, which leak checkers would call lost.
pub(super) struct Table(&'static [Entry], Vec<&'static [Entry]>);

static VIEW: View = View {
    sequence: AtomicUsize::new(0),
    len: AtomicUsize::new(0),
    entries: AtomicPtr::new(ptr::dangling_mut()),
};
pub(super) static TABLE: Mutex<Table> = Mutex::new(Table(&[], Vec::new()));

/// For each GiB of addresses, modulo 4 TiB, a pool that was given some of it.
static GUESSES: [AtomicPtr<Pool>; 4096] = [const { AtomicPtr::new(ptr::null_mut()) }; _];
const GUESS_SHIFT: u32 = 30;

/// What [`find`] would most likely say, without a search. It may be any pool, listed or not.
#[inline(always)]
pub(super) fn guess(address: usize) -> Option<&'static Pool> {
    // SAFETY: the pointer is null or a pool, and pools live for good.
    unsafe { GUESSES[(address >> GUESS_SHIFT) % GUESSES.len()].load(Acquire).as_ref() }
}

/// The listed pool that has `address` in one of its regions.
#[inline(always)]
pub(crate) fn find(address: usize) -> Option<&'static Pool> {
    let sequence = VIEW.sequence.load(Acquire);
    let found = search(address);
    fence(Acquire);
    if VIEW.sequence.load(Relaxed) == sequence & !1 { found } else { find_locked(address) }
}

#[cold]
fn find_locked(address: usize) -> Option<&'static Pool> {
    let _writers = TABLE.lock();
    search(address)
}

#[inline(always)]
fn search(address: usize) -> Option<&'static Pool> {
    let len = VIEW.len.load(Acquire);
    // SAFETY: a table is published before any length that needs it, and lives for good.
    let entries = unsafe { slice::from_raw_parts(VIEW.entries.load(Acquire), len) };
    let entry = entries.get(position(entries, address))?;
    // SAFETY: the pointer is null or a pool, and pools live for good.
    let pool = unsafe { entry.pool.load(Acquire).as_ref() };
    pool.filter(|_| entry.start.load(Relaxed) <= address)
}

/// The first entry that ends above `address`.
#[inline(always)]
fn position(entries: &[Entry], address: usize) -> usize {
    entries.partition_point(|entry| entry.end.load(Relaxed) <= address)
}

pub(super) fn insert(region: Range<usize>, pool: &'static Pool) {
    let mut table = TABLE.lock();
    let len = VIEW.len.load(Relaxed);
    if len == table.0.len() {
        let wider: Vec<Entry> = (0..(2 * len).max(16)).map(|_| Entry::default()).collect();
        wider.iter().zip(table.0).for_each(|(new, old)| new.copy_from(old));
        let outgrown = std::mem::replace(&mut table.0, wider.leak());
        table.1.push(outgrown);
        VIEW.entries.store(table.0.as_ptr().cast_mut(), Release);
    }
    // A range fills from its start, so its last part is left to whatever begins there.
    let (first, last) = (region.start >> GUESS_SHIFT, region.end >> GUESS_SHIFT);
    for gib in (first..last.max(first + 1)).take(GUESSES.len()) {
        GUESSES[gib % GUESSES.len()].store(ptr::from_ref(pool).cast_mut(), Release);
    }
    let at = position(&table.0[..len], region.start);
    change(len + 1, || {
        table.0[at..=len].windows(2).rev().for_each(|pair| pair[1].copy_from(&pair[0]));
        let pool = ptr::from_ref(pool).cast_mut().into();
        table.0[at].copy_from(&Entry { start: region.start.into(), end: region.end.into(), pool });
    });
}

/// Removes a region that was inserted.
pub(super) fn remove(start: usize) {
    let table = TABLE.lock();
    let entries = &table.0[..VIEW.len.load(Relaxed)];
    let from = &entries[position(entries, start)..];
    debug_assert_eq!(from[0].start.load(Relaxed), start);
    change(entries.len() - 1, || from.windows(2).for_each(|pair| pair[0].copy_from(&pair[1])));
}

fn change(len: usize, edit: impl FnOnce()) {
    VIEW.sequence.fetch_add(1, Relaxed);
    fence(Release);
    edit();
    VIEW.len.store(len, Release);
    VIEW.sequence.fetch_add(1, Release);
}
