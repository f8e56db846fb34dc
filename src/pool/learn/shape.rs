//! A kind of step, with a place for each of its temporaries.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::record::{NEVER, Record};
use crate::error::{Result, ensure};
use crate::heap::SpanId;
use crate::plan::{self, Buffer, Gap};

/// The planner's effort for one step: about so many milliseconds.
const EFFORT: u64 = 400;
/// The search stops within so many parts of the least that any plan could need.
const CLOSE_ENOUGH: u64 = 1000;
/// No arena comes near it, and sums of such sizes cannot overflow.
pub(super) const MAX_ARENA: usize = 1 << 56;

/// As an offset: the block outlives the step, or cannot be planned.
pub(super) const UNPLANNED: usize = usize::MAX;

/// The place of one allocation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub(super) offset: usize,
    pub(super) size: usize,
    /// What the step's hash is when its turn comes.
    pub(super) hash: u32,
    /// The slot whose block is next to this one's place by then, from which that is found at once.
    pub(super) neighbour: u32,
    /// The block that it served last. A hint, which may be stale.
    pub(super) span: SpanId,
}

/// How likely a request is to be the one that a slot was planned for, from the least up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// Under an eighth of a size that has never varied.
    Unlikely,
    Outgrown,
    /// Smaller, for the first time.
    Smaller,
    /// Smaller, as sizes often are in this shape.
    Usual,
    Exact,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shape {
    /// With each size at the largest seen.
    pub(super) record: Record,
    pub(super) slots: Vec<Slot>,
    /// The arena that it needs.
    pub(super) size: usize,
    /// The bytes of its planned blocks that live on into the next step.
    pub(super) carried_bytes: usize,
    /// The positions of each two sizes that follow each other, for finding the sequence again.
    pub(super) pairs: FxHashMap<(usize, usize), Vec<u32>>,
    /// Whether steps of it have differed in their sizes.
    pub(super) varies: bool,
    pub(super) has_one_stream: bool,
}

impl Shape {
    /// Whether the fit is at least `Usual`.
    #[inline(always)]
    pub(super) fn expects(&self, slot: &Slot, size: usize) -> bool {
        if self.varies { size <= slot.size } else { size == slot.size }
    }

    pub(super) fn fit(&self, slot: &Slot, size: usize) -> Fit {
        match size.cmp(&slot.size) {
            Ordering::Equal => Fit::Exact,
            Ordering::Greater => Fit::Outgrown,
            Ordering::Less if self.varies => Fit::Usual,
            Ordering::Less if size < slot.size / 8 => Fit::Unlikely,
            Ordering::Less => Fit::Smaller,
        }
    }

    /// Plans a step whose sizes are multiples of `unit`.
    pub(super) fn plan(record: Record, unit: usize) -> Result<Self> {
        let buffers = buffers(&record);
        let (mut offsets, mut size) = (vec![UNPLANNED; buffers.len()], 0usize);
        let streams: BTreeSet<u16> = record.entries.iter().map(|entry| entry.stream).collect();
        for stream in streams {
            let own =
                buffers.iter().enumerate().filter(|(at, _)| record.entries[*at].stream == stream);
            let (positions, own): (Vec<_>, Vec<_>) =
                own.filter_map(|(at, buffer)| Some((at, buffer.clone()?))).unzip();
            let mut options =
                plan::Options { alignment: unit as u64, effort: Some(0), ..Default::default() };
            let mut plan = plan::plan(&own, &options)?;
            let good_enough = plan.lower_bound + plan.lower_bound / CLOSE_ENOUGH;
            if plan.arena > good_enough {
                let share = EFFORT * own.len() as u64 / buffers.len() as u64;
                (options.effort, options.good_enough) = (Some(share), Some(good_enough));
                plan = plan::plan(&own, &options)?;
            }
            let align = own.iter().map(|buffer| buffer.alignment as usize).max().unwrap_or(0);
            let base = size.next_multiple_of(align.max(1));
            size = base + plan.arena as usize;
            ensure!(size <= MAX_ARENA, InvalidArgument, "the step is too large to plan");
            positions
                .iter()
                .zip(plan.offsets)
                .for_each(|(&at, offset)| offsets[at] = base + offset as usize);
        }
        Ok(Self::new(record, &offsets))
    }

    /// As [`Self::plan`] would have made it, from offsets that need not be trusted.
    pub(super) fn restore(record: Record, offsets: &[usize]) -> Result<Self> {
        let planned = buffers(&record).into_iter().zip(offsets).filter(|pair| *pair.1 != UNPLANNED);
        let planned: Option<Vec<_>> =
            planned.map(|(buffer, &offset)| Some((buffer?, offset as u64))).collect();
        ensure!(planned.is_some(), InvalidData, "it places a block that is never freed");
        let (buffers, places): (Vec<_>, Vec<_>) = planned.into_iter().flatten().unzip();
        ensure!(
            plan::verify(&buffers, &places)? <= MAX_ARENA as u64,
            InvalidData,
            "its arena is too large"
        );
        Ok(Self::new(record, offsets))
    }

    fn new(record: Record, offsets: &[usize]) -> Self {
        let (entries, hashes) = (&record.entries, record.hashes());
        let mut shape = Self::default();
        let (mut live, mut ending) = (BTreeMap::new(), vec![Vec::new(); entries.len()]);
        for (position, (entry, &offset)) in entries.iter().zip(offsets).enumerate() {
            ending[position].iter().for_each(|offset| _ = live.remove(offset));
            let nearest = live.range(..offset).next_back().or(live.first_key_value());
            let neighbour = nearest.map_or(position as u32, |(_, &position)| position);
            shape.slots.push(Slot {
                offset,
                size: entry.size,
                hash: hashes[position],
                neighbour,
                span: SpanId::NONE,
            });
            let before = position.checked_sub(1).map_or(0, |before| entries[before].size);
            shape.pairs.entry((before, entry.size)).or_default().push(position as u32);
            if offset != UNPLANNED {
                shape.size = shape.size.max(offset + entry.size);
                shape.carried_bytes += if entry.freed == NEVER { entry.size } else { 0 };
                live.insert(offset, position as u32);
                ending.get_mut(entry.freed as usize).into_iter().for_each(|ends| ends.push(offset));
            }
        }
        let has_one_stream = entries.windows(2).all(|pair| pair[0].stream == pair[1].stream);
        Self { record, has_one_stream, ..shape }
    }
}

/// The lifetime of each allocation that can be planned.
fn buffers(record: &Record) -> Vec<Option<Buffer>> {
    let early_deaths = record.early_deaths();
    let end = i64::from(record.now());
    let buffer = |(position, entry): (u32, &super::record::Entry)| {
        let (born, size) = (i64::from(position), entry.size as u64);
        let mut buffer = match entry.freed {
            _ if entry.is_shared => return None,
            // One that dies in the next step, before its like is made there, lives at both ends.
            NEVER => {
                let dies = i64::from(*early_deaths.get(&position)?);
                Buffer {
                    gaps: vec![Gap { during: dies..born, window: 0..0 }],
                    ..Buffer::new(0..end, size)
                }
            }
            freed => Buffer::new(born..freed.into(), size),
        };
        buffer.alignment = if entry.align_log2 == 0 { 0 } else { 1 << entry.align_log2 };
        Some(buffer)
    };
    (0..).zip(&record.entries).map(buffer).collect()
}
