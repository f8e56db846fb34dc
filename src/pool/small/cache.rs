//! One thread's small blocks.
//!
//! Only the thread that has the cache writes to it, `attention` aside. The fields are atomic so
//! that others may read the counts; relaxed loads and stores are ordinary instructions.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

use super::classes::{CLASSES, Class};
use super::table::{END, Live, Slot, Table};

/// The bits of `Shelves::attention`. With any of them set, the quick calls must not be made.
pub(super) const FLUSH: u8 = 1;
pub(super) const CAREFUL: u8 = 2;

/// Idle blocks of one class.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub(super) first: Slot,
    pub(super) len: u32,
}

impl Batch {
    pub(super) const EMPTY: Self = Self { first: END, len: 0 };
}

/// A batch, as a cache keeps it.
struct Shelf {
    first: AtomicU32,
    /// How many more blocks make a whole batch.
    room: AtomicU32,
}

/// A count with one writer. Blocks move between threads, so only the sum of all is meaningful.
pub(super) struct Count(AtomicUsize);

impl Count {
    pub(super) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    fn add(&self, amount: usize) -> usize {
        let sum = self.get().wrapping_add(amount);
        self.0.store(sum, Relaxed);
        sum
    }
}

/// As many shelves as a class's bits can name, so that no index needs checking.
const SHELVES: usize = CLASSES.next_power_of_two();

#[repr(C, align(128))]
pub(super) struct Shelves {
    pub(super) attention: AtomicU8,
    pub(super) allocations: Count,
    pub(super) requested: Count,
    /// The blocks that have come from elsewhere, less those that have gone; and their bytes.
    pub(super) stocked: Count,
    pub(super) stocked_bytes: Count,
    current: [Shelf; SHELVES],
    /// Empty or a whole batch, so that a thread on the edge of one does not go to the depot.
    spare: [Shelf; SHELVES],
}

impl Shelves {
    /// Closed, and with no room.
    pub(super) const fn new() -> Self {
        Self {
            attention: AtomicU8::new(CAREFUL),
            allocations: Count(AtomicUsize::new(0)),
            requested: Count(AtomicUsize::new(0)),
            stocked: Count(AtomicUsize::new(0)),
            stocked_bytes: Count(AtomicUsize::new(0)),
            current: [const { Shelf { first: AtomicU32::new(END), room: AtomicU32::new(0) } }; _],
            spare: [const { Shelf { first: AtomicU32::new(END), room: AtomicU32::new(0) } }; _],
        }
    }

    pub(super) fn make_room(&self) {
        for class in Class::all() {
            self.shelves(class)
                .into_iter()
                .for_each(|shelf| shelf.room.store(class.batch(), Relaxed));
        }
    }

    fn shelves(&self, class: Class) -> [&Shelf; 2] {
        [&self.current, &self.spare].map(|shelves| &shelves[usize::from(class.0)])
    }

    /// How many blocks of a class are here.
    pub(super) fn idle(&self, class: Class) -> usize {
        let len = |shelf: &Shelf| (class.batch() - shelf.room.load(Relaxed)) as usize;
        self.shelves(class).into_iter().map(len).sum()
    }

    /// Makes the spare batch the current one, and the current one the spare.
    pub(super) fn rotate(&self, class: Class) {
        let [current, spare] = self.shelves(class);
        current.replace(class, spare.replace(class, current.replace(class, Batch::EMPTY)));
    }

    /// Puts a batch in place of the current one, which leaves the cache.
    pub(super) fn exchange(&self, class: Class, batch: Batch) -> Batch {
        let old = self.shelves(class)[0].replace(class, batch);
        let change = (batch.len as usize).wrapping_sub(old.len as usize);
        self.stocked.add(change);
        self.stocked_bytes.add(change.wrapping_mul(class.size()));
        old
    }
}

impl Shelf {
    fn replace(&self, class: Class, batch: Batch) -> Batch {
        let old =
            Batch { first: self.first.load(Relaxed), len: class.batch() - self.room.load(Relaxed) };
        self.first.store(batch.first, Relaxed);
        self.room.store(class.batch() - batch.len, Relaxed);
        old
    }
}

/// All that the quick calls need, small enough to keep in thread-local storage.
#[derive(Clone, Copy)]
pub(crate) struct Cache {
    pub(super) shelves: &'static Shelves,
    pub(super) table: Table,
}

impl Cache {
    /// That of a thread that has none. It is never open.
    pub(crate) const NONE: Self = {
        static CLOSED: Shelves = Shelves::new();
        Self { shelves: &CLOSED, table: Table::EMPTY }
    };

    /// False when the thread must take the careful path.
    #[inline(always)]
    pub(crate) fn is_open(self) -> bool {
        self.shelves.attention.load(Relaxed) == 0
    }

    /// A block, and how many this cache has given out. `size` is from 1 to `LARGEST`.
    #[inline(always)]
    pub(crate) fn alloc(self, size: usize) -> Option<(usize, u64)> {
        let (Self { shelves, table }, class) = (self, Class::of(size));
        let shelf = &shelves.current[usize::from(class.0) % SHELVES];
        let (slot, room) = (shelf.first.load(Relaxed), shelf.room.load(Relaxed));
        let next = table.make_live(slot, Live { class, requested: size })?;
        shelf.first.store(next, Relaxed);
        shelf.room.store(room + 1, Relaxed);
        shelves.requested.add(size);
        Some((table.address(slot), shelves.allocations.add(1) as u64))
    }

    /// False if no live block of this nursery starts there, or its class has no room.
    #[inline(always)]
    pub(crate) fn free(self, address: usize) -> bool {
        let Self { shelves, table } = self;
        let Some(slot) = table.slot(address) else { return false };
        let Some(Live { class, requested }) = table.live(slot) else { return false };
        let shelf = &shelves.current[usize::from(class.0) % SHELVES];
        let (first, room) = (shelf.first.load(Relaxed), shelf.room.load(Relaxed));
        if room == 0 {
            return false;
        }
        shelves.requested.add(requested.wrapping_neg());
        table.make_idle(slot, first);
        shelf.first.store(slot, Relaxed);
        shelf.room.store(room - 1, Relaxed);
        true
    }
}
