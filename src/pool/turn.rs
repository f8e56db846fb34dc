//! The right to call a pool's system allocator, which one thread has at a time.
//!
//! System calls are slow and may run users' callbacks, so they are made without the pool's lock.
//! The spans that they concern are held meanwhile, and other threads go on with the rest.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::Pool;
use super::account::Account;
use super::policy::Policy;
use super::state::State;
use crate::error::{Result, ensure, error};
use crate::sys::biased::BiasedGuard;
use crate::sys::lock::{ForkLock, Mutex, MutexGuard};
use crate::sys::thread::ThreadId;
use crate::system::Source;

/// How long a callback of one pool waits for another pool, whose callback may be waiting for it.
const NESTED_WAIT: Duration = Duration::from_secs(10);

thread_local!(static TURNS_HELD: Cell<u32> = const { Cell::new(0) });

#[derive(Default)]
pub(super) struct Turnstile {
    lock: Mutex<()>,
    holder: AtomicU64,
}

impl Turnstile {
    pub(super) fn is_mine(&self) -> bool {
        self.holder.load(Relaxed) == ThreadId::current().number()
    }

    /// Waits for whoever has the turn now, unless this thread is in a callback itself.
    pub(super) fn pass(&self) {
        if TURNS_HELD.get() == 0 {
            drop(self.lock.lock());
        }
    }

    pub(super) fn fork_lock(&self) -> &dyn ForkLock {
        &self.lock
    }

    /// Frees the turn of a thread that did not survive the fork, and says whether there was one.
    ///
    /// # Safety
    /// This is the only thread of a forked child.
    #[allow(unsafe_code)]
    pub(super) unsafe fn forget_other_threads(&self) -> bool {
        let is_lost = self.lock.is_locked() && !self.is_mine();
        if is_lost {
            // SAFETY: the holder did not survive the fork. What it held is lost, and unshared.
            unsafe { self.lock.let_go() };
        }
        is_lost
    }
}

pub(super) struct Turn {
    pub(super) pool: &'static Pool,
    pub(super) source: Arc<dyn Source>,
    pub(super) account: Arc<Account>,
    pub(super) policy: Policy,
    _guard: MutexGuard<'static, ()>,
}

impl Turn {
    pub(super) fn take(pool: &'static Pool) -> Result<Self> {
        Self::take_unless_ended(pool)?
            .ok_or_else(|| error!(InvalidState, "the pool has been deleted"))
    }

    pub(super) fn take_unless_ended(pool: &'static Pool) -> Result<Option<Self>> {
        let turnstile = &pool.turnstile;
        ensure!(
            !turnstile.is_mine(),
            InvalidState,
            "a pool cannot grow or shrink from inside its own callback or visitor"
        );
        let guard = match TURNS_HELD.get() {
            0 => turnstile.lock.lock(),
            _ => turnstile.lock.try_lock_for(NESTED_WAIT).ok_or_else(|| {
                error!(InvalidState, "the callbacks or visitors of two pools wait for each other")
            })?,
        };
        let state = pool.lock();
        let Ok(source) = state.source() else { return Ok(None) };
        let (account, policy) = (state.account.clone(), state.policy);
        turnstile.holder.store(ThreadId::current().number(), Relaxed);
        TURNS_HELD.set(TURNS_HELD.get() + 1);
        Ok(Some(Self { pool, source, account, policy, _guard: guard }))
    }

    pub(super) fn lock(&self) -> BiasedGuard<'static, State> {
        self.pool.lock()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.pool.turnstile.holder.store(0, Relaxed);
        TURNS_HELD.set(TURNS_HELD.get() - 1);
    }
}
