//! A thread's copy of a thread-local value, found without a call.
//!
//! In a shared library each use of thread-local storage calls the loader, which costs as much as
//! a small allocation. Static storage would avoid that, but can make `dlopen` fail.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::thread;

const SLOTS: usize = 256;
const NOBODY: usize = 0;

/// Of two threads that hash to one slot, the later has no copy. A thread that ends without
/// [`clear`](Self::clear) may leave its copy to a new one.
pub(crate) struct Shortcut<T>([Slot<T>; SLOTS]);

#[repr(C, align(64))]
struct Slot<T> {
    /// A thread pointer.
    owner: AtomicUsize,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: only a slot's owner touches its value, and it writes that before it first reads it.
unsafe impl<T: Send> Sync for Shortcut<T> {}

impl<T: Copy> Shortcut<T> {
    pub(crate) const fn new() -> Self {
        Self([const { Slot::new() }; SLOTS])
    }

    #[inline(always)]
    fn slot(&self, thread: usize) -> &Slot<T> {
        &self.0[((thread as u32).wrapping_mul(0x9e37_79b9) >> (32 - SLOTS.ilog2())) as usize]
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<T> {
        let me = thread::pointer();
        let slot = self.slot(me);
        // SAFETY: this thread is the owner.
        (slot.owner.load(Relaxed) == me).then(|| unsafe { (*slot.value.get()).assume_init() })
    }

    pub(crate) fn set(&self, value: T) {
        let me = thread::pointer();
        let slot = self.slot(me);
        let owner = slot.owner.load(Relaxed);
        let claim = || slot.owner.compare_exchange(NOBODY, me, Acquire, Relaxed).is_ok();
        if owner == me || (owner == NOBODY && claim()) {
            // SAFETY: this thread is the owner.
            unsafe { slot.value.get().write(MaybeUninit::new(value)) };
        }
    }

    pub(crate) fn clear(&self) {
        let me = thread::pointer();
        _ = self.slot(me).owner.compare_exchange(me, NOBODY, Release, Relaxed);
    }

    /// Drops every thread's copy.
    ///
    /// # Safety
    /// This is the only thread of a forked child.
    pub(crate) unsafe fn clear_all(&self) {
        let taken = self.0.iter().filter(|slot| slot.owner.load(Relaxed) != NOBODY);
        taken.for_each(|slot| slot.owner.store(NOBODY, Relaxed));
    }
}

impl<T> Slot<T> {
    const fn new() -> Self {
        Self { owner: AtomicUsize::new(NOBODY), value: UnsafeCell::new(MaybeUninit::uninit()) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn more_threads_than_slots_see_their_own_copy_or_none() {
        const THREADS: usize = 2 * SLOTS;
        let (shortcut, together) = (&Shortcut::new(), &Barrier::new(THREADS));
        let live = |number| {
            move || {
                shortcut.set(number);
                together.wait();
                let copy = shortcut.get();
                together.wait();
                shortcut.clear();
                assert!(copy.is_none_or(|copy| copy == number) && shortcut.get().is_none());
                usize::from(copy.is_some())
            }
        };
        let served: usize = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|number| scope.spawn(live(number))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        assert!((SLOTS / 4..=SLOTS).contains(&served), "{served}");
    }
}
