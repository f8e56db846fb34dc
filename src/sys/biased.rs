//! A mutex that costs no atomic instruction while one thread has it to itself.
//!
//! A thread that takes it many times in a row becomes its favourite. To enter, the favourite marks
//! its seat and checks that it still is the favourite. Any other thread takes an ordinary lock, ends
//! the favour and checks the seat. The [`barrier`] between each one's store and load lets at most
//! one of them miss the other.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::time::Duration;

use super::barrier;
use super::lock::{ForkLock, Mutex, MutexGuard};
use super::process::coarse_time;
use super::thread::{self, back_off};

/// So many threads can be the favourite in turn. One that has lost the favour may be about to mark
/// its seat, however long ago that was, so a seat is never given to another.
const SEATS: usize = 16;
const NOBODY: usize = 0;

#[repr(C)]
pub(crate) struct BiasedMutex<T> {
    /// Its thread pointer times `SEATS`, plus its seat. Changed only under `history`.
    favourite: AtomicUsize,
    /// 1 while the seat's thread is inside, or is finding out that it may not be.
    seats: [AtomicU8; SEATS],
    history: Mutex<History>,
    value: UnsafeCell<T>,
}

#[derive(Default)]
#[repr(C)]
struct History {
    last: usize,
    streak: u32,
    /// There is no favourite before this time.
    paused_until: Duration,
    seated: [usize; SEATS],
}

// SAFETY: the value is reached only through a guard, and there is at most one.
unsafe impl<T: Send> Sync for BiasedMutex<T> {}

pub(crate) struct BiasedGuard<'a, T> {
    mutex: &'a BiasedMutex<T>,
    /// `None` if it holds the ordinary lock.
    seat: Option<&'a AtomicU8>,
    /// Only its own thread writes to a seat.
    _not_send: PhantomData<*mut T>,
}

impl<T> BiasedMutex<T> {
    pub(crate) fn new(value: T) -> Self {
        let (favourite, seats, history) = Default::default();
        Self { favourite, seats, history, value: value.into() }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> BiasedGuard<'_, T> {
        self.enter().unwrap_or_else(|| {
            self.hold();
            self.guard(None)
        })
    }

    /// `None` if another thread has the ordinary lock. It does wait for a favourite.
    #[inline(always)]
    pub(crate) fn try_lock(&self) -> Option<BiasedGuard<'_, T>> {
        self.enter().or_else(|| {
            self.keep(self.history.try_lock()?);
            Some(self.guard(None))
        })
    }

    /// `None` unless this thread is the favourite.
    #[inline(always)]
    pub(crate) fn enter(&self) -> Option<BiasedGuard<'_, T>> {
        let favourite = self.favourite.load(Relaxed);
        let seat = self.seats.get(favourite ^ thread::pointer().wrapping_mul(SEATS))?;
        // A thread that is inside already must not get a second guard.
        if seat.load(Relaxed) != 0 {
            return None;
        }
        seat.store(1, Release);
        barrier::light();
        if self.favourite.load(Acquire) != favourite {
            seat.store(0, Release);
            return None;
        }
        Some(self.guard(Some(seat)))
    }

    #[inline(always)]
    fn guard<'a>(&'a self, seat: Option<&'a AtomicU8>) -> BiasedGuard<'a, T> {
        BiasedGuard { mutex: self, seat, _not_send: PhantomData }
    }

    #[inline(always)]
    fn keep(&self, history: MutexGuard<'_, History>) {
        // First, so that not even a panic lets others in while the favourite is.
        let history = MutexGuard::leak(history);
        if self.favourite.load(Relaxed) != NOBODY {
            self.end_favour(history);
        }
    }

    #[cold]
    fn end_favour(&self, history: &mut History) {
        let seat = &self.seats[self.favourite.swap(NOBODY, Relaxed) % SEATS];
        barrier::heavy();
        // To be woken would cost the favourite a check in each call.
        (0..).take_while(|_| seat.load(Acquire) != 0).for_each(back_off);
        history.paused_until = coarse_time() + barrier::PAUSE;
    }

    /// # Safety
    /// This thread has the ordinary lock, and no guard is left that would give it up again.
    #[inline(never)]
    unsafe fn count_and_let_go(&self) {
        // SAFETY: the caller's contract.
        let mut history = unsafe { self.history.make_guard_unchecked() };
        let me = thread::pointer();
        history.streak = if history.last == me { history.streak.wrapping_add(1) } else { 1 };
        history.last = me;
        if history.streak % barrier::BREAK_EVEN == 0 {
            self.offer_favour(&mut history, me);
        }
    }

    #[cold]
    fn offer_favour(&self, history: &mut History, me: usize) {
        let seat = history.seated.iter().position(|&thread| thread == me || thread == NOBODY);
        let is_due = barrier::is_available() && coarse_time() >= history.paused_until;
        let Some(seat) = seat.filter(|_| is_due) else { return };
        history.seated[seat] = me;
        // A thread that did not survive a fork may have had this pointer, and left its mark.
        self.seats[seat].store(0, Release);
        self.favourite.store(me.wrapping_mul(SEATS) + seat, Relaxed);
    }
}

/// It takes the ordinary lock, also on the favourite's thread.
impl<T> ForkLock for BiasedMutex<T> {
    #[inline(never)]
    fn hold(&self) {
        self.keep(self.history.lock());
    }

    unsafe fn let_go(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.history.let_go() }
    }
}

impl<T> Drop for BiasedGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.seat {
            Some(seat) => seat.store(0, Release),
            // SAFETY: a guard without a seat has the ordinary lock, and this is its end.
            None => unsafe { self.mutex.count_and_let_go() },
        }
    }
}

impl<T> Deref for BiasedGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T> DerefMut for BiasedGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.mutex.value.get() }
    }
}
