//! What happened in one step. Time is the number of allocations that the step has made.

use rustc_hash::FxHashMap;

/// As the time of a free: not in this step.
pub(super) const NEVER: u32 = u32::MAX;
/// A longer step is not planned.
pub(super) const MAX_ALLOCATIONS: usize = 1 << 20;

/// One allocation. Its time is its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) size: usize,
    pub(super) freed: u32,
    /// Blocks of different streams never share planned addresses, so that none waits for another.
    pub(super) stream: u16,
    pub(super) align_log2: u8,
    /// Other streams used it, so nobody can say when its memory will be free again.
    pub(super) is_shared: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) entries: Vec<Entry>,
    /// Blocks of the step before that were freed in this one: their position, and the time.
    pub(super) carried: Vec<(u32, u32)>,
    /// Of the frees so far. Steps that differ only in sizes agree in it at every moment.
    pub(super) hash: u32,
}

/// What a free adds to the hash. Frees between the same two allocations may come in any order.
#[inline(always)]
pub(super) fn hash_of_free(position: u32, time: u32) -> u32 {
    let both = (u64::from(position) << 32 | u64::from(time)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((both ^ both >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}

impl Record {
    #[inline(always)]
    pub(super) fn now(&self) -> u32 {
        self.entries.len() as u32
    }

    pub(super) fn has_structure_of(&self, other: &Self) -> bool {
        (self.entries.len(), self.hash) == (other.entries.len(), other.hash)
    }

    /// The hash at each allocation, and at the end.
    pub(super) fn hashes(&self) -> Vec<u32> {
        let mut hashes = vec![0u32; self.entries.len() + 1];
        for (position, entry) in (0..).zip(&self.entries) {
            if let Some(hash) = hashes.get_mut(entry.freed as usize) {
                *hash = hash.wrapping_add(hash_of_free(position, entry.freed));
            }
        }
        (1..hashes.len())
            .for_each(|time| hashes[time] = hashes[time].wrapping_add(hashes[time - 1]));
        hashes
    }

    /// Has `carried` name this step's like of each block, if the step before had other positions.
    /// That is one of the same size that outlives the step, in the same order.
    pub(super) fn renumber_carried(&mut self, before: &Self) {
        if self.carried.is_empty() || self.has_structure_of(before) {
            return;
        }
        let mut kept = FxHashMap::<usize, Vec<u32>>::default();
        for (position, entry) in (0..).zip(&self.entries).filter(|(_, entry)| entry.freed == NEVER)
        {
            kept.entry(entry.size).or_default().push(position);
        }
        self.carried.sort_unstable();
        let like = |&(position, time): &(u32, u32)| {
            Some((kept.get_mut(&before.entries.get(position as usize)?.size)?.pop()?, time))
        };
        self.carried = self.carried.iter().rev().filter_map(like).collect();
    }

    /// When each block dies in the next step, if that is before its like is made there.
    pub(super) fn early_deaths(&self) -> FxHashMap<u32, u32> {
        let is_early = |&(position, time): &(u32, u32)| {
            let entry = self.entries.get(position as usize);
            time <= position && entry.is_some_and(|entry| entry.freed == NEVER && !entry.is_shared)
        };
        self.carried.iter().copied().filter(is_early).collect()
    }

    /// The bytes that die early by a step of the same structure, and not by this one.
    pub(super) fn overlooked_bytes(&self, other: &Self) -> u64 {
        if self.carried == other.carried {
            return 0;
        }
        let known = self.early_deaths();
        let new = other.early_deaths().into_keys().filter(|position| !known.contains_key(position));
        new.fold(0, |sum, position| {
            sum.saturating_add(other.entries[position as usize].size as u64)
        })
    }

    /// Makes room for a step of the same structure too. False if there was room already.
    pub(super) fn widen(&mut self, other: &Self) -> bool {
        let mut changed = self.overlooked_bytes(other) > 0;
        if changed {
            self.carried.clone_from(&other.carried);
        }
        for (own, other) in self.entries.iter_mut().zip(&other.entries) {
            let wider = Entry {
                size: own.size.max(other.size),
                align_log2: own.align_log2.max(other.align_log2),
                is_shared: own.is_shared || other.is_shared,
                ..*own
            };
            changed |= std::mem::replace(own, wider) != wider;
        }
        changed
    }

    /// Makes room for the first step too, if that differs only in sizes and in blocks that outlive
    /// it. Programs often begin with their largest input. False if there was room, or it differs.
    pub(super) fn widen_by_first(&mut self, first: &Self) -> bool {
        let (own, other) = (self.temporaries(), first.temporaries());
        let mut changed = false;
        if own.iter().map(|block| block.1).eq(other.iter().map(|block| block.1)) {
            for ((own, _), (other, _)) in own.into_iter().zip(other) {
                let (own, other) = (&mut self.entries[own].size, first.entries[other].size);
                changed |= *own < other;
                *own = other.max(*own);
            }
        }
        changed
    }

    /// The position of each block that is freed in the step, and how many of them are made by then.
    fn temporaries(&self) -> Vec<(usize, usize)> {
        let all = 0..self.entries.len();
        let positions: Vec<_> = all.filter(|&at| self.entries[at].freed != NEVER).collect();
        let made_by = |time: u32| positions.partition_point(|&at| at < time as usize);
        positions.iter().map(|&at| (at, made_by(self.entries[at].freed))).collect()
    }

    /// The bytes of all its allocations.
    pub(super) fn bytes(&self) -> u64 {
        self.entries.iter().fold(0, |sum, entry| sum.saturating_add(entry.size as u64))
    }
}
