//! The input as rectangles that meet at junctions.

use crate::plan::problem::Problem;

/// With more noise, sums that belong together look like any others.
const MAX_NOISE: f64 = 0.1;

/// A rectangle from one junction to a later one.
#[derive(Clone)]
pub(super) struct Tile {
    pub start: usize,
    pub end: usize,
    pub height: u64,
    /// The items that it stands for, each after those beneath it. A hole has none.
    pub items: Vec<usize>,
}

/// A tile for each piece, and a junction for each moment.
pub(super) fn of(problem: &Problem) -> Vec<Tile> {
    let tiles = problem.items.iter().enumerate().flat_map(|(index, item)| {
        item.piece_indices().map(move |piece| {
            let (start, end) = problem.ranks[piece];
            let height = problem.pieces[piece].height();
            Tile { start: start as usize, end: end as usize, height, items: vec![index] }
        })
    });
    tiles.collect()
}

pub(super) fn count_junctions(tiles: &[Tile]) -> usize {
    tiles.iter().map(|tile| tile.end + 1).max().unwrap_or(0)
}

/// Gives the junctions that are in use the even numbers, so that each has a spare one after it.
pub(super) fn renumber(tiles: &mut [Tile]) {
    let mut numbers = vec![0; count_junctions(tiles)];
    tiles.iter().for_each(|tile| (numbers[tile.start], numbers[tile.end]) = (2, 2));
    let mut next = 0;
    numbers.iter_mut().for_each(|number| (*number, next) = (next, next + *number));
    tiles
        .iter_mut()
        .for_each(|tile| (tile.start, tile.end) = (numbers[tile.start], numbers[tile.end]));
}

/// For each junction, the bytes that end there and the bytes that start.
pub(super) fn flows(tiles: &[Tile]) -> Vec<(u64, u64)> {
    let mut flows = vec![(0, 0); count_junctions(tiles)];
    for tile in tiles {
        flows[tile.end].0 += tile.height;
        flows[tile.start].1 += tile.height;
    }
    flows
}

/// How well the heights add up.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// Divides every height.
    unit: u64,
    /// The share by which two sums that belong together usually differ.
    noise: f64,
}

impl Precision {
    /// Goes by the best eighth of the junctions, since holes unbalance many of the others. `None`
    /// if even those are far from balanced.
    pub fn measure(problem: &Problem) -> Option<Self> {
        let error = |(ending, starting): (u64, u64)| {
            ending.abs_diff(starting) as f64 / ending.max(starting).max(1) as f64
        };
        let mut errors: Vec<f64> = flows(&of(problem)).into_iter().map(error).collect();
        errors.sort_by(f64::total_cmp);
        let noise = 2.0 * errors.get(errors.len() / 8)?;
        (noise < MAX_NOISE).then(|| Self { unit: problem.unit(), noise })
    }

    /// How far the noise can take a sum.
    pub fn tolerance(self, sum: u64) -> u64 {
        (6.0 * self.noise * sum as f64) as u64
    }

    pub fn agree(self, a: u64, b: u64) -> bool {
        a.abs_diff(b) <= self.tolerance(a.min(b))
    }

    /// Roughly how likely two unrelated sums are to be as close as these.
    pub fn chance(self, a: u64, b: u64) -> f64 {
        (a.abs_diff(b) + self.unit) as f64 / a.min(b) as f64 + self.noise
    }
}
