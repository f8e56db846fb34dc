//! Saved plans. `docs/formats.md` describes the file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::super::Pool;
use super::super::policy::Policy;
use super::super::turn::Turn;
use super::record::{Entry, MAX_ALLOCATIONS, NEVER, Record};
use super::shape::{MAX_ARENA, Shape, UNPLANNED};
use super::step::MAX_SHAPES;
use crate::atomic_file;
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::stats::LearningStats;

const MAGIC: &[u8; 16] = b"tensormem plan\r\n";
const VERSION: u64 = 1;
/// What the most shapes of the most allocations take, and a little.
const MAX_FILE: u64 = (MAX_SHAPES * (MAX_ALLOCATIONS + 1) * 5 * 8) as u64 + 1024;

struct Saved {
    unit: usize,
    budget: usize,
    /// The one to follow first comes last.
    shapes: Vec<Shape>,
}

impl Pool {
    pub(crate) fn save_plan(&self, path: &Path) -> Result<()> {
        let mut state = self.lock();
        let unit = state.policy.unit;
        let learner = state.learner()?;
        let why = match learner.schedule.stats {
            LearningStats { steps: ..2, .. } => "the first is made when the second step ends",
            LearningStats { allocations: 0, .. } => "no step has had a block that can be planned",
            LearningStats { plans: 0, .. } => "none would have saved memory",
            _ => "the last steps did not repeat well enough to keep one",
        };
        ensure!(learner.is_planned(), InvalidState, "there is no plan: {why}");
        let mut shapes: Vec<_> = learner.others.iter().chain([&learner.shape]).cloned().collect();
        let (budget, first_step) = (learner.budget, learner.schedule.first_step.clone());
        drop(state);
        if let Some(record) = first_step {
            let known = shapes.iter().position(|shape| shape.record.has_structure_of(&record));
            let first = known
                .map_or_else(|| Shape::plan(record, unit), |index| Ok(shapes.remove(index)))?;
            shapes.push(first);
            shapes.drain(..shapes.len().saturating_sub(MAX_SHAPES));
        }
        atomic_file::write(path, |file| file.write_all(&Saved { unit, budget, shapes }.encode()))
    }

    /// Starts learning, with the saved plans in place of any that the pool has.
    pub(crate) fn load_plan(&'static self, path: &Path) -> Result<()> {
        let in_file = |cause: Error| cause.context(path.display());
        let Saved { unit, budget, shapes } =
            read(path).and_then(|bytes| Saved::decode(&bytes)).map_err(in_file)?;
        let turn = Turn::take(self)?;
        let own = turn.policy.unit;
        ensure!(
            unit == own,
            InvalidData,
            "{}: the plan is for a pool that rounds to {unit} bytes, not {own}",
            path.display()
        );
        self.start_learning()?;
        let mut state = turn.lock();
        let learner = state.learner()?;
        (learner.shape, learner.others, learner.budget) = (Shape::default(), Vec::new(), budget);
        shapes.into_iter().for_each(|shape| learner.add(shape));
        drop(state);
        turn.unless_moot(turn.reserve_arena().map(drop))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => error!(NotFound, "there is no such file"),
        _ => error!(System, "cannot read it: {cause}"),
    };
    let (mut file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    ensure!(bytes == MAGIC, InvalidData, "it is not a plan that a tensormem pool has saved");
    file.take(MAX_FILE).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// FNV-1a.
fn checksum(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

impl Saved {
    fn encode(&self) -> Vec<u8> {
        let mut words =
            vec![VERSION, self.unit as u64, self.budget as u64, self.shapes.len() as u64];
        for Shape { record, slots, varies, .. } in &self.shapes {
            words.extend([
                record.entries.len() as u64,
                record.carried.len() as u64,
                u64::from(*varies),
            ]);
            for (entry, slot) in record.entries.iter().zip(slots) {
                let traits = u64::from(entry.stream)
                    | u64::from(entry.align_log2) << 16
                    | u64::from(entry.is_shared) << 24;
                words.extend([
                    entry.size as u64,
                    slot.offset as u64,
                    u64::from(entry.freed) | traits << 32,
                ]);
            }
            words.extend(
                record
                    .carried
                    .iter()
                    .map(|&(position, time)| u64::from(position) | u64::from(time) << 32),
            );
        }
        let mut bytes: Vec<u8> =
            MAGIC.iter().copied().chain(words.into_iter().flat_map(u64::to_le_bytes)).collect();
        bytes.extend(checksum(&bytes).to_le_bytes());
        bytes
    }

    /// The bytes start with `MAGIC`.
    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut words = Words(&bytes[MAGIC.len()..]);
        let version = words.next().map_err(damaged)?;
        ensure!(
            version == VERSION,
            InvalidData,
            "it has format version {version}, and this tensormem reads up to {VERSION}"
        );
        let (body, sum) = bytes.split_last_chunk().expect("it has a version");
        if checksum(body) != u64::from_le_bytes(*sum) {
            return Err(damaged(error!(InvalidData, "its checksum does not match")));
        }
        words.saved().map_err(damaged)
    }
}

fn damaged(cause: Error) -> Error {
    Error::new(ErrorKind::InvalidData, format!("the plan is damaged: {cause}"))
}

struct Words<'a>(&'a [u8]);

impl Words<'_> {
    fn next(&mut self) -> Result<u64> {
        let (word, rest) =
            self.0.split_first_chunk().ok_or_else(|| error!(InvalidData, "it is cut off"))?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*word))
    }

    fn within(&mut self, range: std::ops::RangeInclusive<usize>, what: &str) -> Result<usize> {
        let value = self.next()? as usize;
        ensure!(range.contains(&value), InvalidData, "its {what} is {value}");
        Ok(value)
    }

    fn saved(&mut self) -> Result<Saved> {
        let (unit, budget) =
            (self.within(1..=MAX_ARENA, "unit")?, self.within(0..=MAX_ARENA, "budget")?);
        let count = self.within(1..=MAX_SHAPES, "number of steps")?;
        let shapes = (0..count).map(|_| self.shape(unit)).collect::<Result<Vec<_>>>()?;
        ensure!(self.0.len() == size_of::<u64>(), InvalidData, "its length is wrong");
        ensure!(shapes.iter().any(|shape| shape.size > 0), InvalidData, "it places nothing");
        Ok(Saved { unit, budget, shapes })
    }

    fn shape(&mut self, unit: usize) -> Result<Shape> {
        let count = self.within(1..=MAX_ALLOCATIONS, "number of allocations")?;
        let carried = self.within(0..=MAX_ALLOCATIONS, "number of carried blocks")?;
        let varies = self.within(0..=1, "flag")? == 1;
        let (mut record, mut offsets) = (Record::default(), Vec::new());
        for position in 0..count {
            let (size, offset, rest) =
                (self.within(1..=MAX_ARENA, "size")?, self.next()? as usize, self.next()?);
            let (freed, stream, align_log2) =
                (rest as u32, (rest >> 32) as u16, (rest >> 48) as u8);
            let is_timely = freed == NEVER || (position + 1..=count).contains(&(freed as usize));
            // Blocks that are split around a misaligned one would be misaligned themselves.
            let is_aligned = size.is_multiple_of(unit)
                && (offset == UNPLANNED
                    || offset.is_multiple_of(Policy::on_demand(unit).alignment()));
            ensure!(
                is_timely && is_aligned && align_log2 <= 30,
                InvalidData,
                "allocation {position} is impossible"
            );
            record.entries.push(Entry {
                size,
                freed,
                stream,
                align_log2,
                is_shared: rest >> 56 != 0,
            });
            offsets.push(offset);
        }
        for _ in 0..carried {
            let both = self.next()?;
            record.carried.push((both as u32, (both >> 32) as u32));
        }
        record.hash = record.hashes()[count];
        Ok(Shape { varies, ..Shape::restore(record, &offsets)? })
    }
}
