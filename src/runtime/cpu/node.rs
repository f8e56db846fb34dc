//! One NUMA node's pools: a nursery for small blocks, and shards for the rest.
//!
//! Each shard caches memory of its own, so all threads share the first for as long as they can.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::config::CpuLayout;
use crate::error::Result;
use crate::pool::small::{self, Nursery};
use crate::pool::{Account, Policy, Pool, Request};
use crate::sys::{memory, process::log};
use crate::system::{Host, Malloc};

const SHARDS: usize = 64;

pub(super) struct Node {
    pub(super) id: u32,
    /// Absent if pooling is off, or the system refused its addresses.
    pub(super) nursery: Option<Nursery>,
    /// Filled from the front, under `SETUP`.
    shards: [OnceLock<&'static Shard>; SHARDS],
    layout: CpuLayout,
    account: Arc<Account>,
}

pub(super) struct Shard {
    pub(super) pool: &'static Pool,
    /// How many threads allocate here.
    pub(super) residents: AtomicUsize,
    /// The last thread that had to wait for the pool in order to allocate.
    pub(super) last_hindered: AtomicU64,
    /// The pool's count of allocations when a neighbour last looked.
    last_seen: AtomicU64,
}

impl Node {
    /// The caller holds `SETUP`.
    pub(super) fn new(id: u32, layout: CpuLayout, account: Arc<Account>) -> Result<Self> {
        let shards = [const { OnceLock::new() }; SHARDS];
        let mut node = Self { id, nursery: None, shards, layout, account };
        node.add_shard()?;
        if layout.pool && !layout.page_aligned {
            let pool = node.new_pool(false)?;
            let refused = |cause: &_| log(format_args!("going on without thread caches: {cause}"));
            node.nursery =
                Nursery::new(pool).inspect_err(refused).inspect_err(|_| pool.abandon()).ok();
        }
        Ok(node)
    }

    fn new_pool(&self, listed: bool) -> Result<&'static Pool> {
        let CpuLayout { pool, huge_pages, numa, page_aligned } = self.layout;
        let unit = if page_aligned { memory::page_size() } else { small::UNIT };
        let (policy, account) =
            (Policy { listed, ..Policy::on_demand(unit) }, self.account.clone());
        if !pool {
            // The directory is for few regions; here each block is one.
            return Ok(Pool::new(
                Arc::new(Malloc),
                Policy { direct_above: 0, listed: false, ..policy },
                account,
            ));
        }
        let host = Host::new(Some(self.id), numa, huge_pages)?.growing_in_place(true);
        Ok(Pool::new(Arc::new(host), Policy { sheds_gaps: true, ..policy }, account))
    }

    /// The caller holds `SETUP`.
    pub(super) fn add_shard(&self) -> Result<Option<&'static Shard>> {
        let Some(empty) = self.shards.iter().find(|shard| shard.get().is_none()) else {
            return Ok(None);
        };
        let (residents, last_hindered, last_seen) = Default::default();
        let shard = Shard { pool: self.new_pool(true)?, residents, last_hindered, last_seen };
        Ok(Some(empty.get_or_init(|| Box::leak(Box::new(shard)))))
    }

    pub(super) fn shards(&self) -> impl Iterator<Item = &'static Shard> {
        self.shards.iter().map_while(|shard| shard.get().copied())
    }

    pub(super) fn first_shard(&self) -> &'static Shard {
        self.shards().next().expect("a node starts with a shard")
    }

    pub(super) fn pools(&self) -> impl Iterator<Item = &'static Pool> {
        self.shards().map(|shard| shard.pool).chain(self.nursery.as_ref().map(Nursery::pool))
    }

    /// Allocates from the idle memory of another shard, if nobody has allocated there lately.
    pub(super) fn borrow(
        &self,
        home: &Shard,
        request: &Request,
    ) -> Result<Option<(usize, &'static Shard)>> {
        for shard in self.shards().filter(|shard| !std::ptr::eq(*shard, home)) {
            let count = shard.pool.allocations();
            let is_quiet =
                shard.last_seen.swap(count, Relaxed) == count || shard.residents.load(Relaxed) == 0;
            if is_quiet && let Some(address) = shard.pool.alloc_idle(request)? {
                return Ok(Some((address, shard)));
            }
        }
        Ok(None)
    }
}
