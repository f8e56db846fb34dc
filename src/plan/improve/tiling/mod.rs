//! For inputs in which what ends at some moment hands its room to what starts then.
//!
//! In a plan with no slack, the buffers that meet at such a *junction* are neighbours. So the
//! buffers, as lines from junction to junction, can be drawn with no crossings, and the drawing
//! says which lies on which. That needs no sizes, so it also serves where they only nearly add up.
//!
//! All of this is guesswork, and yields only an order in which to place the items. So a wrong guess
//! costs room but never validity, and a failure proves nothing.

mod drawing;
mod fuse;
mod holes;
mod parity;
mod split;
mod tiles;

use std::cmp::Reverse;

use drawing::Drawing;
use split::Split;
use tiles::{Precision, Tile};

use super::{Best, MAX_ARENA, Method};
use crate::plan::budget::{Budget, STEPS_PER_UNIT};
use crate::plan::greedy;
use crate::plan::grid::Grid;
use crate::plan::problem::{Item, Piece, Problem};
use crate::plan::random::Random;
use crate::plan::search::{Graph, Outcome, Search};

/// An attempt cannot be resumed, and its memory grows with its steps: to about 200 MB at this many.
const MAX_STEPS: u64 = 2000 * STEPS_PER_UNIT;

/// Beyond this, the exact search seldom puts the tiles together.
const MAX_TILES_FOR_SEARCH: usize = 1000;

/// A split is made if its chance is below the limit. None suits every input, so they take turns.
const SPLIT_LIMITS: [f64; 5] = [0.05, 0.2, 0.01, 3.0, 0.5];

pub(in crate::plan) struct Tiler<'a> {
    problem: &'a Problem,
    /// Roughly the steps of an attempt.
    pub cost: u64,
    /// The peak load.
    height: u64,
    precision: Precision,
    attempts: usize,
    random: Random,
}

impl<'a> Tiler<'a> {
    /// `None` if few junctions hand over their room, or an attempt would take more than `steps`.
    pub fn new(problem: &'a Problem, steps: u64, seed: u64) -> Option<Self> {
        let passed: u64 = problem.ranks.iter().map(|&(start, end)| u64::from(end - start)).sum();
        let cost = 4000 * problem.pieces.len() as u64 + 40 * (problem.conflicts() + 2 * passed);
        // A fused tile can be higher than the peak load, but not than all pieces together.
        let total = problem.pieces.iter().map(Piece::height).fold(0, u64::saturating_add);
        if cost > steps.min(MAX_STEPS) || total >= MAX_ARENA {
            return None;
        }
        let height = problem.loads().into_iter().max()?;
        let precision = Precision::measure(problem)?;
        Some(Self { problem, cost, height, precision, attempts: 0, random: Random(seed) })
    }

    /// Offers a plan or two. Each attempt guesses a little differently.
    pub fn attempt(&mut self, best: &mut Best, budget: &mut Budget) -> Option<()> {
        let (tiles, doubts) = self.simplify(budget)?;
        let mut drawing = self.draw(&tiles, &doubts, budget)?;
        holes::add(&mut drawing, self.height, self.precision, &mut self.random, budget)?;
        let order = drawing.bottom_up(budget)?;
        self.lay(&drawing.tiles, &order, best, budget)?;
        if !best.is_final() && tiles.len() <= MAX_TILES_FOR_SEARCH {
            let steps = (3 + self.attempts as u64 / 16).min(100) * STEPS_PER_UNIT;
            budget.overdraw(steps, |budget| self.search(drawing.tiles, best, budget));
        }
        Some(())
    }

    /// Fuses tiles and splits junctions in turn. Also returns the splits that were too uncertain.
    fn simplify(&self, budget: &mut Budget) -> Option<(Vec<Tile>, Vec<Split>)> {
        let split_limit = SPLIT_LIMITS[self.attempts % SPLIT_LIMITS.len()];
        let mut tiles = tiles::of(self.problem);
        // Fusing first leaves simpler junctions, but where most moments are shared it joins
        // strangers.
        let mut is_fusing = self.attempts.is_multiple_of(2);
        loop {
            if is_fusing {
                fuse::fuse(&mut tiles, self.precision, budget)?;
            }
            tiles::renumber(&mut tiles);
            let splits = split::find(&tiles, self.precision, budget)?;
            let (sure, doubts): (Vec<_>, Vec<_>) =
                splits.into_iter().partition(|split| split.chance < split_limit);
            if sure.is_empty() && is_fusing {
                return Some((tiles, doubts));
            }
            is_fusing |= sure.is_empty();
            sure.iter().for_each(|split| split.apply(&mut tiles));
        }
    }

    /// Of tiles that cross, the later one loses, and tries the spare junction at one end or the
    /// other. So thin tiles go late, and so do those that may not belong at their junctions.
    fn draw(&mut self, tiles: &[Tile], doubts: &[Split], budget: &mut Budget) -> Option<Drawing> {
        // How firmly each tile's start and end belong, from 0 to 1.
        let mut trust = vec![(1.0, 1.0); tiles.len()];
        for split in doubts {
            let firmness = (split.chance / 3.0).min(1.0);
            split.starting.iter().for_each(|&tile| trust[tile].0 = firmness);
            split.ending.iter().for_each(|&tile| trust[tile].1 = firmness);
        }
        // Later attempts stray further, so that other tiles lose.
        let steadiness = if self.attempts == 0 { 2.0 } else { 0.1 };
        let mut queue: Vec<_> = tiles.iter().zip(trust).collect();
        queue.sort_by_cached_key(|&(tile, (start, end))| {
            let weight = tile.height as f64 * start.min(end) * (steadiness + self.random.unit());
            Reverse(weight.to_bits())
        });
        let mut drawing = Drawing::new(tiles::count_junctions(tiles) + 1);
        for (tile, (start, end)) in queue {
            let shifts =
                if start < end { [(0, 0), (1, 0), (0, 1)] } else { [(0, 0), (0, 1), (1, 0)] };
            for (start, end) in shifts {
                let shifted =
                    Tile { start: tile.start + start, end: tile.end + end, ..tile.clone() };
                if drawing.add(shifted, budget)? {
                    break;
                }
            }
        }
        Some(drawing)
    }

    /// Searches with the surest of the holes filled in: with less slack, a misfit fails sooner.
    fn search(&mut self, mut tiles: Vec<Tile>, best: &mut Best, budget: &mut Budget) -> Option<()> {
        let holes = tiles.iter().filter(|tile| tile.items.is_empty()).count();
        tiles.truncate(tiles.len() - self.random.below(holes + 1));
        fuse::fuse(&mut tiles, self.precision, budget)?;
        let mut part = Problem::default();
        for &Tile { start, end, height, .. } in &tiles {
            let item = Item { size: height, grid: Grid::ANY, fixed: None, pieces: 0..0 };
            part.push(item, [Piece { start: start as u32, end: end as u32, low: 0, high: height }]);
        }
        part.finish();
        // Either the goal, or a quarter of the way there.
        let target = best.next_target(2 * self.random.below(2)).max(part.lower_bound());
        if target >= best.arena.min(MAX_ARENA) {
            return None;
        }
        let graph = Graph::new(&part)?;
        budget.spend(10 * part.conflicts())?;
        let outcome = Search::new(&part, &graph, target, self.random.next()).run(budget)?;
        let Outcome::Found(offsets) = outcome else { return None };
        self.lay(&tiles, &greedy::order_by(&part, |tile| offsets[tile]), best, budget)
    }

    /// Places the items of the tiles in this order, and then any others.
    fn lay(
        &self,
        tiles: &[Tile],
        order: &[usize],
        best: &mut Best,
        budget: &mut Budget,
    ) -> Option<()> {
        let mut places = vec![usize::MAX; self.problem.items.len()];
        let items = order.iter().flat_map(|&tile| &tiles[tile].items);
        items.enumerate().for_each(|(place, &item)| places[item] = place);
        let order = greedy::order_by(self.problem, |item| places[item]);
        best.offer(self.problem, &greedy::first_fit(self.problem, &order, budget)?);
        Some(())
    }
}

impl Method for Tiler<'_> {
    fn advance(&mut self, best: &mut Best, budget: &mut Budget) -> Option<()> {
        self.attempts += 1;
        budget.overdraw(MAX_STEPS, |budget| self.attempt(best, budget));
        budget.spend(0)
    }
}
