//! What each thread has: a cache, and the shard that it allocates from.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::node::{Node, Shard};
use super::process::Cpu;
use crate::pool::Pool;
use crate::pool::small::{Cache, Nursery};
use crate::sys::shortcut::Shortcut;
use crate::sys::thread::ThreadId;
use crate::sys::{numa, process};

/// A thread moves to another shard when it is hindered so often within one tick of the coarse clock.
const STRIKES: u32 = 32;

/// It has no destructor, which would cost each call a check; see `at_thread_exit`.
pub(super) struct Local {
    /// Of the home node's nursery.
    pub(super) cache: Cell<Cache>,
    pub(super) home: Cell<Option<Home>>,
    large_allocations: Cell<u64>,
    strikes: Cell<(u32, Duration)>,
    has_ended: Cell<bool>,
}

#[derive(Clone, Copy)]
pub(super) struct Home {
    pub(super) node: &'static Node,
    pub(super) shard: &'static Shard,
    has_other_nodes: bool,
    /// Blocks from this size on have an alignment of their own, which the quick path lacks.
    pub(super) aligned_from: usize,
}

/// What the quickest paths need of a [`Local`].
#[derive(Clone, Copy)]
pub(super) struct Quick {
    pub(super) cache: Cache,
    pub(super) pool: &'static Pool,
    /// 0 where the thread must first look which node it is on.
    pub(super) large_below: usize,
}

pub(super) static QUICK: Shortcut<Quick> = Shortcut::new();

impl Quick {
    /// `None` when the thread must take a slower path.
    #[inline(always)]
    pub(super) fn get() -> Option<Self> {
        QUICK.get().filter(|quick| quick.cache.is_open())
    }
}

thread_local! {
    pub(super) static LOCAL: Local = const {
        Local {
            cache: Cell::new(Cache::NONE),
            home: Cell::new(None),
            large_allocations: Cell::new(0),
            strikes: Cell::new((0, Duration::ZERO)),
            has_ended: Cell::new(false),
        }
    };
}

pub(super) extern "C" fn at_thread_exit(_: *mut c_void) {
    LOCAL.with(|local| {
        local.has_ended.set(true);
        local.leave();
    });
}

impl Local {
    /// Makes `node` the thread's home, unless nobody would clean up after the thread.
    pub(super) fn settle(&self, cpu: &Cpu, node: &'static Node) {
        if self.home.get().is_some_and(|home| ptr::eq(home.node, node)) {
            return;
        }
        self.leave();
        if !self.has_ended.get() && cpu.exit_hook.as_ref().is_some_and(|hook| hook.arm()) {
            let shard = node.first_shard();
            shard.residents.fetch_add(1, Relaxed);
            let (has_other_nodes, aligned_from) = (cpu.has_many_nodes(), cpu.aligned_from());
            self.home.set(Some(Home { node, shard, has_other_nodes, aligned_from }));
            self.cache.set(node.nursery.as_ref().map_or(Cache::NONE, Nursery::lend));
            self.publish();
        }
    }

    pub(super) fn publish(&self) {
        let Some(home) = self.home.get() else { return QUICK.clear() };
        let large_below = if home.has_other_nodes { 0 } else { home.aligned_from };
        QUICK.set(Quick { cache: self.cache.get(), pool: home.shard.pool, large_below });
    }

    fn leave(&self) {
        let Some(home) = self.home.take() else { return };
        self.publish();
        home.shard.residents.fetch_sub(1, Relaxed);
        if let Some(nursery) = &home.node.nursery {
            nursery.take_back(self.cache.replace(Cache::NONE));
        }
    }

    /// The home, if the quick paths are open and the thread is still on that node.
    #[inline(always)]
    pub(super) fn open_home(&self) -> Option<Home> {
        let is_current =
            |home: &Home| !home.has_other_nodes || numa::current_node() == home.node.id;
        self.home.get().filter(|home| self.cache.get().is_open() && is_current(home))
    }

    #[inline(always)]
    pub(super) fn count_large(&self) -> u64 {
        self.large_allocations.set(self.large_allocations.get() + 1);
        self.large_allocations.get()
    }

    /// The thread's shard on a node.
    pub(super) fn shard(&self, node: &'static Node) -> &'static Shard {
        let home = self.home.get().filter(|home| ptr::eq(home.node, node));
        home.map_or(node.first_shard(), |home| home.shard)
    }

    pub(super) fn move_to(&self, node: &Node, shard: &'static Shard) {
        let Some(home) = self.home.get().filter(|home| ptr::eq(home.node, node)) else { return };
        home.shard.residents.fetch_sub(1, Relaxed);
        shard.residents.fetch_add(1, Relaxed);
        self.home.set(Some(Home { shard, ..home }));
        self.publish();
    }

    /// Notes that another thread was in the pool, and moves away if that keeps happening.
    #[cold]
    pub(super) fn was_hindered(&self) {
        let Some(Home { node, shard, .. }) = self.home.get() else { return };
        // Threads that only free would follow this one to any shard.
        let me = ThreadId::current().number();
        if shard.last_hindered.swap(me, Relaxed) == me || shard.residents.load(Relaxed) < 2 {
            return;
        }
        let ((strikes, then), now) = (self.strikes.get(), process::coarse_time());
        let strikes = if now == then { strikes + 1 } else { 1 };
        self.strikes.set((strikes % STRIKES, now));
        if let Some(cpu) = Cpu::in_use().filter(|_| strikes == STRIKES) {
            self.move_to(node, cpu.emptiest_shard(node));
        }
    }

    /// Runs `work` with the thread's own cache if that is of this node, or else with one on loan.
    pub(super) fn with_cache<T>(
        &self,
        node: &Node,
        nursery: &Nursery,
        work: impl FnOnce(Cache) -> T,
    ) -> T {
        let is_home = self.home.get().is_some_and(|home| ptr::eq(home.node, node));
        if is_home {
            return work(self.cache.get());
        }
        let cache = nursery.lend();
        let outcome = work(cache);
        nursery.take_back(cache);
        outcome
    }

    /// Empties the thread's cache, if that has been asked of it.
    pub(super) fn attend(&self) {
        let nursery = self.home.get().and_then(|home| home.node.nursery.as_ref());
        nursery.inspect(|nursery| nursery.attend(self.cache.get()));
    }
}
