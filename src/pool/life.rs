//! The table of pools: how one begins and ends, and what a fork does to all of them.

use std::sync::Arc;

use super::policy::Policy;
use super::state::{State, mark};
use super::turn::{Turn, Turnstile};
use super::{Account, Pool, directory, exhaustion, recorder, streams, watch};
use crate::error::Result;
use crate::heap::{Span, Status};
use crate::place::Place;
use crate::sys::biased::BiasedMutex;
use crate::sys::lock::{ForkLock, Mutex, Signal};
use crate::sys::process::log;
use crate::system::Source;

struct Table {
    all: Vec<&'static Pool>,
    vacant: Vec<&'static Pool>,
}

static TABLE: Mutex<Table> = Mutex::new(Table { all: Vec::new(), vacant: Vec::new() });

/// Every pool, among them those that have ended and have no place.
pub(crate) fn all() -> Vec<&'static Pool> {
    TABLE.lock().all.clone()
}

/// Has every pool open or close its quick paths, after a change that concerns them all.
pub(crate) fn refresh_all() {
    all().into_iter().for_each(|pool| pool.lock().refresh());
}

impl Pool {
    pub(crate) fn new(
        source: Arc<dyn Source>,
        policy: Policy,
        account: Arc<Account>,
    ) -> &'static Self {
        let mut table = TABLE.lock();
        let pool = table.vacant.pop().unwrap_or_else(|| {
            let (state, turnstile) = (BiasedMutex::new(State::vacant()), Turnstile::default());
            let pool = Box::leak(Box::new(Self { state, turnstile, freed: Signal::default() }));
            table.all.push(pool);
            pool
        });
        let mut state = pool.lock();
        *state = State::new(source, policy, account);
        state.refresh();
        pool
    }

    /// Gives up the handle. A listed pool lasts until its last block is freed; any other can no
    /// longer be reached, so it gives everything back at once.
    pub(crate) fn abandon(&'static self) {
        self.stop_learning();
        let mut state = self.lock();
        (state.abandoned, state.confined) = (true, false);
        state.refresh();
        if !state.policy.listed {
            let live = state.heap.iter().map(|(_, span)| span.start()).collect::<Vec<_>>();
            for start in live {
                if let Some(id) = state.take_back(start) {
                    watch::freed(&state.nature, &state.heap[id]);
                    state.give_back(id);
                }
            }
        }
        drop(state);
        if let Err(cause) = self.release() {
            log(format_args!("a deleted pool keeps its memory for now: {cause}"));
        }
    }

    pub(super) fn end_if_abandoned(&'static self) {
        let is_over = |state: &State| state.abandoned && state.tally.live_blocks() == 0;
        let end = || -> Result<()> {
            self.lock().check_not_inherited()?;
            self.wait_for_streams()?;
            let Some(turn) = Turn::take_unless_ended(self)? else { return Ok(()) };
            // Another thread may have ended it, and a new pool may have moved in.
            if is_over(&turn.lock()) && turn.shed_all().map(|_| turn.lock().regions.is_empty())? {
                let old = std::mem::replace(&mut *turn.lock(), State::vacant());
                drop(turn);
                // This may run the user's `destroy`.
                drop(old);
                TABLE.lock().vacant.push(self);
            }
            Ok(())
        };
        if is_over(&self.lock())
            && let Err(cause) = end()
        {
            log(format_args!("a deleted pool keeps its memory for now: {cause}"));
        }
    }
}

/// Takes every lock of this layer, in order, and returns them.
pub(crate) fn fork_locks() -> Vec<&'static dyn ForkLock> {
    let table = TABLE.lock();
    // With these turns held, no call to the kernel is half done. Any other may wait for the user.
    let can_wait = |pool: &&&Pool| pool.lock().source_is(|source| source.is_self_contained());
    let turns = table.all.iter().filter(can_wait).map(|pool| pool.turnstile.fork_lock());
    let mut locks: Vec<_> = turns.chain(table.all.iter().map(|pool| &pool.state as _)).collect();
    locks.extend([&directory::TABLE as &dyn ForkLock, &streams::CAPTURES, &exhaustion::HANDLER]);
    locks.push(&recorder::RECORDER);
    std::mem::forget(table);
    locks.iter().for_each(|lock| lock.hold());
    locks.push(&TABLE);
    locks
}

/// # Safety
/// This is the only thread of a forked child, and it has let go of the locks.
#[allow(unsafe_code)]
pub(crate) unsafe fn after_fork_in_child() {
    recorder::after_fork_in_child();
    for pool in all() {
        // SAFETY: the caller's contract.
        let was_calling = unsafe { pool.turnstile.forget_other_threads() };
        let mut state = pool.lock();
        if was_calling {
            state.forget_leaving_regions(pool);
        }
        state.waiters = 0;
        state.inherited = matches!(state.nature.place, Some(Place::Cuda(_) | Place::Pinned(_)));
        state.refresh();
    }
}

impl State {
    /// A lost thread may have given these back already, and then the system may give them again.
    fn forget_leaving_regions(&mut self, pool: &Pool) {
        let is_leaving = |span: &Span| {
            let is_plain = self.region_around(span.start()).is_some_and(|region| !region.is_range);
            let waits = span.holds > 0 || span.marks & !mark::DIRECT != 0;
            is_plain && span.is_whole_region() && span.status() == Status::Held && !waits
        };
        let leaving = self.heap.iter().filter(|(_, span)| is_leaving(span)).map(|(id, _)| id);
        for id in leaving.collect::<Vec<_>>() {
            let region = self.heap[id].range();
            if directory::find(region.start).is_some_and(|listed| std::ptr::eq(listed, pool)) {
                directory::remove(region.start);
            }
            self.regions.remove(&region.start);
            self.heap.remove_region(id);
            self.account.credit(region.len());
        }
    }
}
