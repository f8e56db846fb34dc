//! What all threads share: the settings, the nodes and their account.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::idle::Idle;
use super::local;
use super::node::{Node, Shard};
use crate::config::{CpuLayout, CpuOptions, CpuSettings, HugePages, JunkFill, Numa};
use crate::error::{Result, ensure};
use crate::place::Place;
use crate::pool::small::Nursery;
use crate::pool::{Account, Pressure, watch};
use crate::runtime::start;
use crate::stats::Stats;
use crate::sys::lock::{ForkLock, Mutex};
use crate::sys::thread::ExitHook;
use crate::sys::{memory, numa};

/// Guards the settings and every `OnceLock` here, so that no fork finds one half set.
static SETUP: Mutex<Option<CpuSettings>> = Mutex::new(None);
static CPU: OnceLock<Cpu> = OnceLock::new();

pub(super) struct Cpu {
    pub(super) layout: CpuLayout,
    /// One for each of the machine's nodes, or just one if memory is not placed.
    nodes: Box<[OnceLock<&'static Node>]>,
    pub(super) account: Arc<Account>,
    /// The word that new blocks are filled with.
    pub(super) fill: Fill,
    pub(super) idle: Idle,
    /// Whether anyone listened at the last refresh.
    is_watched: AtomicBool,
    pub(super) exit_hook: Option<ExitHook>,
}

/// An `Option<u32>` that threads share.
#[derive(Default)]
pub(super) struct Fill(AtomicU64);

impl Fill {
    pub(super) fn word(&self) -> Option<u32> {
        self.0.load(Relaxed).checked_sub(1).map(|word| word as u32)
    }

    fn set(&self, settings: &CpuSettings) {
        let word: Option<u32> = match settings.junk_fill {
            JunkFill::Off => settings.zero_fill.then_some(0),
            JunkFill::Pattern => Some(0x7fed_beef),
            JunkFill::Nan => Some(u32::MAX),
        };
        self.0.store(word.map_or(0, |word| u64::from(word) + 1), Relaxed);
    }
}

/// Replaces the settings of [`alloc_cpu`](super::alloc_cpu). After an error they are as they were.
/// A limit from [`set_limit`](crate::facade::set_limit) stays, unless the options have one.
pub fn configure_cpu(options: &CpuOptions) -> Result<()> {
    start::prepare();
    let mut setup = SETUP.lock();
    let (mut options, mut own_limit) = (*options, None);
    if let Some((cpu, in_use)) = CPU.get().zip(*setup) {
        let CpuLayout { pool, huge_pages, numa, .. } = in_use.layout;
        let is_kept = *options.pool.get_or_insert(pool) == pool
            && *options.huge_pages.get_or_insert(huge_pages) == huge_pages
            && *options.numa.get_or_insert(numa) == numa;
        ensure!(
            is_kept,
            InvalidState,
            "pooling, huge pages and NUMA are fixed once alloc_cpu has been used, limited or made to learn"
        );
        // One that `set_limit` has changed is not a setting that these options replace.
        let [now, configured] =
            [cpu.account.limit(), in_use.limit].map(|limit| limit.unwrap_or(usize::MAX));
        own_limit = Some(now).filter(|_| options.limit.is_none() && now != configured);
    }
    let settings = *setup.insert(options.resolve()?);
    CPU.get()
        .inspect(|cpu| cpu.apply(&CpuSettings { limit: own_limit.or(settings.limit), ..settings }));
    Ok(())
}

/// Has threads take the careful path, or not, as the watchers now need.
pub(in crate::runtime) fn refresh() {
    let _setup = SETUP.lock();
    CPU.get().inspect(|cpu| cpu.refresh());
}

/// Takes every lock of `alloc_cpu`, in order, and returns them.
pub(in crate::runtime) fn fork_locks() -> Vec<&'static dyn ForkLock> {
    SETUP.hold();
    let nurseries = CPU.get().into_iter().flat_map(Cpu::nurseries);
    let locks =
        nurseries.flat_map(Nursery::fork_locks).chain(CPU.get().map(|cpu| cpu.idle.fork_lock()));
    let locks = locks.inspect(|lock| lock.hold());
    locks.chain([&SETUP as &dyn ForkLock]).collect()
}

impl Cpu {
    /// `None` before the first allocation.
    pub(super) fn in_use() -> Option<&'static Self> {
        CPU.get()
    }

    pub(super) fn get() -> Result<&'static Self> {
        CPU.get().map_or_else(Self::start, Ok)
    }

    #[cold]
    fn start() -> Result<&'static Self> {
        start::prepare();
        let mut setup = SETUP.lock();
        let settings = setup.map_or_else(|| CpuOptions::default().resolve(), Ok)?;
        *setup = Some(settings);
        Ok(CPU.get_or_init(|| {
            let mut layout = settings.layout;
            if !layout.pool || (layout.numa == Numa::Auto && numa::has_policy()) {
                layout.numa = Numa::Off;
            }
            let nodes = if layout.numa == Numa::Off { 1 } else { numa::nodes().len() };
            let nodes = (0..nodes).map(|_| OnceLock::new()).collect();
            let (account, exit_hook) = (Arc::default(), ExitHook::new(local::at_thread_exit).ok());
            let (fill, idle, is_watched) = Default::default();
            let cpu = Self { layout, nodes, account, fill, idle, is_watched, exit_hook };
            cpu.apply(&settings);
            cpu
        }))
    }

    fn apply(&self, settings: &CpuSettings) {
        self.account.set_limit(settings.limit);
        self.fill.set(settings);
        self.idle.configure(settings.idle_time, settings.idle_thread);
        self.refresh();
    }

    fn refresh(&self) {
        // Strict placement must look at the thread's node in every call.
        let is_strict = self.layout.numa == Numa::Strict && self.has_many_nodes();
        let is_watched = watch::any();
        self.is_watched.store(is_watched, Relaxed);
        let careful = is_strict || self.fill.word().is_some() || is_watched;
        self.nurseries().for_each(|nursery| nursery.set_careful(careful));
    }

    /// A recording that fails cannot tell us, since it is under a pool's lock.
    pub(super) fn refresh_if_stale(&self) {
        if self.is_watched.load(Relaxed) && !watch::any() {
            refresh();
        }
    }

    /// The size from which blocks start on a huge page.
    pub(super) fn aligned_from(&self) -> usize {
        if self.layout.huge_pages == HugePages::On { memory::huge_page_size() } else { usize::MAX }
    }

    pub(super) fn has_many_nodes(&self) -> bool {
        self.nodes.len() > 1
    }

    /// The given node, or the calling thread's.
    pub(super) fn node(&self, id: Option<u32>) -> Result<&'static Node> {
        let id = numa::resolve(id)?;
        let index =
            numa::nodes()[..self.nodes.len()].iter().position(|&node| node == id).unwrap_or(0);
        if let Some(node) = self.nodes[index].get() {
            return Ok(node);
        }
        let _setup = SETUP.lock();
        if self.nodes[index].get().is_none() {
            let node = Node::new(numa::nodes()[index], self.layout, self.account.clone())?;
            node.nursery.iter().for_each(|nursery| nursery.set_careful(true));
            self.nodes[index].get_or_init(|| Box::leak(Box::new(node)));
            self.refresh();
            self.spread_learning();
        }
        Ok(self.nodes[index].get().expect("just set"))
    }

    /// A shard for a thread that others keep hindering.
    pub(super) fn emptiest_shard(&self, node: &Node) -> &'static Shard {
        let _setup = SETUP.lock();
        let residents = |shard: &&Shard| shard.residents.load(Relaxed);
        let emptiest = node.shards().min_by_key(residents).unwrap_or(node.first_shard());
        let wants_more = residents(&emptiest) > 0 && self.layout.pool;
        let new = wants_more.then(|| node.add_shard().ok().flatten()).flatten();
        new.inspect(|_| self.spread_learning()).unwrap_or(emptiest)
    }

    /// Has new shards learn if the old ones do.
    fn spread_learning(&self) {
        let pools = || self.nodes().flat_map(Node::shards).map(|shard| shard.pool);
        if pools().any(|pool| pool.is_learning()) {
            pools().for_each(|pool| _ = pool.start_learning());
        }
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &'static Node> {
        self.nodes.iter().filter_map(|node| node.get().copied())
    }

    pub(super) fn nurseries(&self) -> impl Iterator<Item = &'static Nursery> {
        self.nodes().filter_map(|node| node.nursery.as_ref())
    }

    pub(super) fn reset_stats(&self) {
        self.nodes().flat_map(Node::shards).for_each(|shard| shard.pool.reset_stats());
        self.nurseries().for_each(Nursery::reset_stats);
    }
}

impl Pressure for Cpu {
    fn place(&self) -> Option<Place> {
        Some(Place::Cpu(None))
    }

    fn stats(&self) -> Stats {
        let mut stats = self.account.stats();
        let shards = self.nodes().flat_map(Node::shards).map(|shard| shard.pool.block_stats());
        shards
            .chain(self.nurseries().map(Nursery::block_stats))
            .for_each(|part| stats.add_blocks(&part));
        stats
    }

    fn account(&self) -> Arc<Account> {
        self.account.clone()
    }
}
