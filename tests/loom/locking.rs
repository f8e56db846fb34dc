//! The locks and the signal. A lost wake-up shows as a deadlock.

use loom::cell::UnsafeCell;
use loom::thread;
use real::rc::Rc;

use crate::atomic::model;
use crate::sync::atomic::{AtomicU8, Ordering::Relaxed};
use crate::sys::biased::BiasedMutex;
use crate::sys::lock::{Mutex, Signal};

fn count_with(threads: u32, preemptions: usize) {
    model(preemptions, move || {
        // Loom reports any two accesses to the cell that the lock has not ordered.
        let total = Rc::new(Mutex::new(UnsafeCell::new(0)));
        // SAFETY: the lock is held.
        let add = move || total.lock().with_mut(|total| unsafe { total.replace(*total + 1) });
        let others: Vec<_> = (1..threads).map(|_| thread::spawn(add.clone())).collect();
        add();
        others.into_iter().for_each(|other| _ = other.join().unwrap());
        assert_eq!(add(), threads);
    });
}

#[test]
fn the_lock_orders_its_holders_and_wakes_every_waiter() {
    count_with(2, 4);
    count_with(3, 1);
}

/// The first thread is the favourite. The others end that, and with two calls each may succeed it.
fn count_with_a_favourite(others: u32, calls: u32, preemptions: usize) {
    model(preemptions, move || {
        let total = Rc::new(BiasedMutex::new(UnsafeCell::new(0)));
        let mutex = total.clone();
        // SAFETY: the lock is held.
        let add = move || total.lock().with_mut(|total| unsafe { total.replace(*total + 1) });
        (0..2).for_each(|_| _ = add());
        assert!(mutex.enter().is_some_and(|_inside| mutex.enter().is_none()));
        let work = move || (0..calls).map(|_| add()).max();
        let threads: Vec<_> = (0..others).map(|_| thread::spawn(work.clone())).collect();
        work();
        threads.into_iter().for_each(|other| _ = other.join().unwrap());
        assert_eq!(work(), Some(1 + (others + 2) * calls));
    });
}

#[test]
fn a_biased_lock_orders_its_holders_while_the_favour_moves() {
    count_with_a_favourite(1, 3, 3);
    count_with_a_favourite(2, 1, 2);
}

#[test]
fn a_waiter_for_a_free_never_misses_it() {
    model(4, || {
        let shared = Rc::new((Signal::default(), AtomicU8::new(0)));
        let (signal, is_free) = &*shared.clone();
        let other = thread::spawn(move || {
            shared.1.store(1, Relaxed);
            shared.0.raise();
        });
        loop {
            let seen = signal.count();
            if is_free.load(Relaxed) == 1 {
                break;
            }
            signal.wait(seen, None);
        }
        other.join().unwrap();
    });
}
