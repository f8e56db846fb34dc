//! Translates buffers into a [`Problem`], and its answers back.

use std::cmp::Reverse;
use std::ops::Range;

use super::buffer::{self, Alias, Buffer, name};
use super::grid::Grid;
use super::problem::{Item, Piece, Problem};
use crate::error::{Result, ensure, error};
use crate::units::ByteSize;

/// How many buffers an explanation names.
const NAMED_BUFFERS: usize = 8;

pub(super) struct Model<'a> {
    buffers: &'a [Buffer],
    /// Items are in order of first use, then of index.
    pub problem: Problem,
    /// For each buffer, its item and its distance from the item's start.
    places: Vec<Alias>,
    /// For each section, a moment within it.
    moments: Vec<i64>,
}

impl<'a> Model<'a> {
    pub fn new(buffers: &'a [Buffer], alignment: u64) -> Result<Self> {
        let mut places = buffer::validate(buffers)?;
        let mut born = vec![i64::MAX; buffers.len()];
        for (buffer, place) in buffers.iter().zip(&places) {
            born[place.of] = born[place.of].min(buffer.lower);
        }
        let key = |(index, place): (usize, &Alias)| (born[place.of], place.of, index);
        let mut members: Vec<_> = places.iter().enumerate().map(key).collect();
        members.sort_unstable();

        let mut problem = Problem::default();
        let mut times = Vec::with_capacity(2 * buffers.len());
        let mut extents = Vec::new();
        for family in members.chunk_by(|a, b| a.1 == b.1) {
            let size = buffers[family[0].1].size;
            let mut item = Item { size, grid: Grid::ANY, fixed: None, pieces: 0..0 };
            for &(.., index) in family {
                let (buffer, distance) = (&buffers[index], places[index].offset);
                constrain(&mut item, buffer, distance, alignment)
                    .map_err(|error| error.context(name(buffers, index)))?;
                let shift = |bytes: Range<u64>| distance + bytes.start..distance + bytes.end;
                extents.extend(buffer.extents().map(|(time, bytes)| (time, shift(bytes))));
                places[index].of = problem.items.len();
            }
            if family.len() > 1 {
                extents = super::outline::disjoint(extents);
            }
            let pieces = extents.drain(..).map(|(time, bytes)| {
                let slot = times.len() as u32;
                times.extend([(time.start, slot), (time.end, slot + 1)]);
                Piece { start: 0, end: 0, low: bytes.start, high: bytes.end }
            });
            problem.push(item, pieces);
        }
        let times = rank_times(times, &mut problem.pieces);
        let moments = problem.finish().into_iter().map(|rank| times[rank as usize]).collect();
        Ok(Self { buffers, problem, places, moments })
    }

    /// Fails if two buffers are fixed on top of each other.
    pub fn check_fixed(&self) -> Result<()> {
        if self.problem.items.iter().all(|item| item.fixed.is_none()) {
            return Ok(());
        }
        let fixed = |place: &Alias| Some(self.problem.items[place.of].fixed? + place.offset);
        let (mut buffers, mut offsets) = (self.buffers.to_vec(), Vec::new());
        for (buffer, place) in buffers.iter_mut().zip(&self.places) {
            if fixed(place).is_none() {
                *buffer = Buffer::default();
            }
            offsets.push(fixed(place).unwrap_or(0));
        }
        let checked = super::verify(&buffers, &offsets).map(drop);
        checked.map_err(|cause| error!(DoesNotFit, "the fixed offsets allow no plan: {cause}"))
    }

    /// For each item, the offset that its buffers hint at.
    pub fn hints(&self) -> Vec<Option<u64>> {
        let mut hints = vec![None; self.problem.items.len()];
        for (buffer, place) in self.buffers.iter().zip(&self.places) {
            let hint = buffer.hint.and_then(|hint| hint.checked_sub(place.offset));
            hints[place.of] = hints[place.of].or(hint);
        }
        hints
    }

    /// The buffers' offsets, given the items'.
    pub fn offsets(&self, of_items: &[u64]) -> Vec<u64> {
        self.places.iter().map(|place| of_items[place.of] + place.offset).collect()
    }

    /// Names the fullest moment, and the largest buffers that are live then.
    pub fn describe_peak(&self) -> Option<String> {
        let peak = self.problem.peak()?;
        let moment = self.moments[peak];
        let held = |(index, buffer): (usize, &Buffer)| {
            let (_, bytes) = buffer.extents().find(|(time, _)| time.contains(&moment))?;
            Some((Reverse(bytes.end - bytes.start), index))
        };
        let mut live: Vec<_> = self.buffers.iter().enumerate().filter_map(held).collect();
        live.sort_unstable();
        let describe = |&(Reverse(size), index): &_| {
            format!("{} ({})", name(self.buffers, index), ByteSize(size))
        };
        let mut names: Vec<_> = live.iter().take(NAMED_BUFFERS).map(describe).collect();
        if live.len() > NAMED_BUFFERS {
            names.push(format!("and {} more", live.len() - NAMED_BUFFERS));
        }
        let (load, names) = (self.problem.loads()[peak], names.join(", "));
        Some(format!("at time {moment}, the fullest, {load} bytes are held by {names}"))
    }

    /// Names a buffer that its fixed offset puts beyond `capacity`.
    pub fn describe_fixed_beyond(&self, capacity: u64) -> Option<String> {
        let end = |index: usize| Some(self.buffers[index].offset? + self.buffers[index].size);
        let index = (0..self.buffers.len()).find(|&index| end(index) > Some(capacity))?;
        Some(format!("{} is fixed to end at {}", name(self.buffers, index), end(index)?))
    }
}

/// Narrows an item's position to suit a buffer that lies `distance` into it.
fn constrain(item: &mut Item, buffer: &Buffer, distance: u64, default: u64) -> Result<()> {
    // A position that the user chose needs no default alignment.
    let is_chosen = buffer.alias.is_some() || buffer.offset.is_some();
    let alignment = buffer.alignment_or(if is_chosen { 1 } else { default });
    let grid = item.grid.intersect(Grid::aligning(distance, alignment));
    item.grid = grid.ok_or_else(|| {
        error!(InvalidArgument, "its alignment, {alignment}, contradicts that of its aliases")
    })?;
    if let Some(offset) = buffer.offset {
        let start = offset.checked_sub(distance).filter(|&s| item.fixed.is_none_or(|f| f == s));
        ensure!(start.is_some(), InvalidArgument, "its offset, {offset}, contradicts its aliases");
        item.fixed = start;
    }
    if let Some(start) = item.fixed {
        let (offset, step) = (start + distance, item.grid.step);
        let aligned = item.grid.round_up(start) == start;
        ensure!(
            aligned,
            InvalidArgument,
            "its fixed offset, {offset}, breaks an alignment of {step}"
        );
    }
    Ok(())
}

/// Gives each piece the ranks of its two times, which come as (time, 2 * piece + is_end). Returns
/// the time of each rank.
fn rank_times(mut times: Vec<(i64, u32)>, pieces: &mut [Piece]) -> Vec<i64> {
    times.sort_unstable_by_key(|&(time, _)| time);
    let mut distinct = Vec::new();
    for (rank, equal) in (0..).zip(times.chunk_by(|a, b| a.0 == b.0)) {
        distinct.push(equal[0].0);
        for &(_, slot) in equal {
            let piece = &mut pieces[slot as usize / 2];
            *(if slot % 2 == 0 { &mut piece.start } else { &mut piece.end }) = rank;
        }
    }
    distinct
}
