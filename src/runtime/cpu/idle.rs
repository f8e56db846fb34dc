//! Gives back memory that has lain idle for long, during later calls or on a thread of its own.
//!
//! Once in each period, the pools give back what no block has covered since the period before. A
//! workload whose cycle is longer takes that memory again, and the period doubles until it fits.

use std::time::{Duration, Instant};

use super::process::Cpu;
use crate::pool::Pool;
use crate::sys::lock::{ForkLock, Mutex, Signal};
use crate::sys::process::{coarse_time, log};
use crate::sys::thread;

/// The period grows to at most so many times the setting.
const MOST_PATIENCE: u32 = 64;

/// More than a step of the coarse clock, and the least that the thread sleeps.
const LATENESS: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Idle {
    clock: Mutex<Clock>,
    settings_changed: Signal,
}

#[derive(Default)]
struct Clock {
    setting: Duration,
    patience: u32,
    last: Duration,
    /// The bytes that went back last, and what was reserved after that.
    last_release: Option<(usize, usize)>,
    wants_thread: bool,
    has_thread: bool,
}

impl Clock {
    /// What is left of this period.
    fn left(&self) -> Duration {
        let passed = coarse_time().saturating_sub(self.last);
        self.setting.saturating_mul(self.patience).saturating_sub(passed)
    }

    fn start_thread(&mut self) {
        if self.wants_thread && !self.has_thread {
            let started = thread::spawn_in_background("tensormem-idle", watch_silent_process)
                .inspect_err(|cause| log(format_args!("going on without an idle thread: {cause}")));
            (self.wants_thread, self.has_thread) = (started.is_ok(), started.is_ok());
        }
    }
}

impl Idle {
    pub(super) fn configure(&self, setting: Duration, wants_thread: bool) {
        let mut clock = self.clock.lock();
        let (last, has_thread) = (coarse_time(), clock.has_thread);
        *clock = Clock { setting, patience: 1, last, last_release: None, wants_thread, has_thread };
        clock.start_thread();
        self.settings_changed.raise();
    }

    pub(super) fn fork_lock(&self) -> &dyn ForkLock {
        &self.clock
    }

    /// Whether a period has ended. If so, the caller is the one to act on it.
    fn is_due(&self, reserved: usize) -> bool {
        let Some(mut clock) = self.clock.try_lock() else { return false };
        clock.start_thread();
        if clock.last_release.is_some_and(|(released, left)| reserved >= left + released / 2) {
            (clock.patience, clock.last_release) = ((2 * clock.patience).min(MOST_PATIENCE), None);
        }
        let is_due = clock.left().is_zero();
        if is_due {
            clock.last = coarse_time();
        }
        is_due
    }
}

/// Called now and then by allocations.
#[cold]
pub(super) fn tick() {
    let Some(cpu) = Cpu::in_use().filter(|cpu| cpu.idle.is_due(cpu.account.reserved())) else {
        return;
    };
    // A few cached blocks can pin many pages. What a thread still needs, it soon takes again.
    super::recall_small_blocks();
    let release = |pool: &'static Pool| {
        pool.release_cold()
            .inspect_err(|cause| log(format_args!("idle memory stays: {cause}")))
            .unwrap_or(0)
    };
    let released: usize = super::pools().map(release).sum();
    if released > 0 {
        cpu.idle.clock.lock().last_release = Some((released, cpu.account.reserved()));
    }
}

fn watch_silent_process() {
    let Ok(Cpu { idle, .. }) = Cpu::get() else { return };
    loop {
        let seen = idle.settings_changed.count();
        let mut clock = idle.clock.lock();
        clock.has_thread = clock.wants_thread;
        if !clock.has_thread {
            return;
        }
        let deadline = Instant::now().checked_add(clock.left().saturating_add(LATENESS));
        drop(clock);
        idle.settings_changed.wait(seen, deadline);
        tick();
    }
}

/// The thread did not survive the fork. A child that goes on allocating starts its own.
pub(super) fn after_fork_in_child() {
    Cpu::in_use().inspect(|cpu| cpu.idle.clock.lock().has_thread = false);
}
