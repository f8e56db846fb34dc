//! Lays tiles between their junctions so that none crosses another.
//!
//! Each tile has a variable for every junction that it passes: whether it passes beneath. Two tiles
//! do not cross if the same one is lower where they begin to live together and where they cease to.
//! That is one equation between two variables, so a union-find forest holds all of the drawings at
//! once. (In graph drawing, this is a test of level planarity.)

use std::cmp::Ordering::{Equal, Greater, Less};

use super::parity::{Literal, Parity};
use super::tiles::Tile;
use crate::plan::budget::Budget;

/// A tile's junctions, and its variable for the first one between them.
#[derive(Clone, Copy)]
struct Line {
    start: u32,
    end: u32,
    variables: u32,
}

impl Line {
    fn passes_beneath(self, junction: u32) -> Literal {
        Literal::new((self.variables + junction - self.start - 1) as usize)
    }

    /// Whether it is the lower one when the later of the two starts. `None` if they start together.
    fn starts_beneath(self, other: Self) -> Option<Literal> {
        match self.start.cmp(&other.start) {
            Less => Some(self.passes_beneath(other.start)),
            Equal => None,
            Greater => Some(!other.passes_beneath(self.start)),
        }
    }

    fn ends_beneath(self, other: Self) -> Option<Literal> {
        match self.end.cmp(&other.end) {
            Less => Some(!other.passes_beneath(self.end)),
            Equal => None,
            Greater => Some(self.passes_beneath(other.end)),
        }
    }
}

/// Finds the lines that are live with a given one.
struct Index {
    /// For each junction, the lines that start there, and those that pass it.
    starting: Vec<Vec<u32>>,
    passing: Vec<Vec<u32>>,
}

impl Index {
    fn meeting(&self, line: Line) -> impl Iterator<Item = usize> + Clone {
        let (start, end) = (line.start as usize, line.end as usize);
        let starting = self.starting[start..end].iter().flatten();
        starting.chain(&self.passing[start]).map(|&line| line as usize)
    }
}

pub(super) struct Drawing {
    /// In the order in which they were added, as are their lines.
    pub tiles: Vec<Tile>,
    lines: Vec<Line>,
    index: Index,
    sides: Parity,
}

impl Drawing {
    pub fn new(junctions: usize) -> Self {
        let lists = || vec![Vec::new(); junctions];
        let index = Index { starting: lists(), passing: lists() };
        Self { tiles: Vec::new(), lines: Vec::new(), index, sides: Parity::new() }
    }

    /// Adds the tile, unless it would have to cross another.
    pub fn add(&mut self, tile: Tile, budget: &mut Budget) -> Option<bool> {
        let (start, end, variables) = (tile.start, tile.end, self.sides.len());
        let line = Line { start: start as u32, end: end as u32, variables: variables as u32 };
        self.sides.resize(variables + end - start - 1);
        let mut steps = 100 + 3 * (end - start) as u64;
        let fits = self.index.meeting(line).all(|other| {
            steps += 25;
            let other = self.lines[other];
            let sides = line.starts_beneath(other).zip(line.ends_beneath(other));
            sides.is_none_or(|(first, last)| self.sides.equate(first, last))
        });
        if fits {
            let id = self.lines.len() as u32;
            self.index.starting[start].push(id);
            self.index.passing[start + 1..end].iter_mut().for_each(|lines| lines.push(id));
            self.lines.push(line);
            self.tiles.push(tile);
            self.sides.commit();
        } else {
            self.sides.roll_back();
            self.sides.resize(variables);
        }
        budget.spend(steps)?;
        Some(fits)
    }

    /// Settles on one drawing, and lists each tile after those beneath it.
    pub fn bottom_up(&mut self, budget: &mut Budget) -> Option<Vec<usize>> {
        let mut is_seen = vec![false; self.lines.len()];
        let (mut order, mut path) = (Vec::new(), Vec::new());
        for first in 0..self.lines.len() {
            path.extend((!is_seen[first]).then_some(first));
            while let Some(&tile) = path.last() {
                is_seen[tile] = true;
                match self.sink(tile, &is_seen, budget)? {
                    Some(lower) => path.push(lower),
                    None => order.extend(path.pop()),
                }
            }
        }
        Some(order)
    }

    /// Puts the tile beneath all that are unseen, or else returns one that has to be lower.
    fn sink(
        &mut self,
        tile: usize,
        is_seen: &[bool],
        budget: &mut Budget,
    ) -> Option<Option<usize>> {
        let line = self.lines[tile];
        let unseen = self.index.meeting(line).filter(|&other| !is_seen[other]);
        let mut sides = unseen.filter_map(|index| {
            let other = self.lines[index];
            Some((index, line.starts_beneath(other).or(line.ends_beneath(other))?))
        });
        let mut steps = 100;
        // What is already decided comes first: a choice made now could contradict it indirectly.
        let lower = sides
            .clone()
            .inspect(|_| steps += 25)
            .find(|&(_, beneath)| self.sides.root(beneath) == !Literal::TRUE);
        let lower = lower
            .or_else(|| sides.find(|&(_, beneath)| !self.sides.equate(beneath, Literal::TRUE)));
        self.sides.commit();
        budget.spend(steps)?;
        Some(lower.map(|(other, _)| other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tile_that_must_cross_is_refused_and_leaves_no_trace() {
        let mut watcher = |_| true;
        let budget = &mut Budget::new(u64::MAX, &mut watcher);
        let mut drawing = Drawing::new(6);
        let mut add =
            |start, end| drawing.add(Tile { start, end, height: 1, items: vec![] }, budget);
        // Three strands from 0 to 5. Only two pairs of them can be neighbours.
        for middle in 1..4 {
            assert_eq!([add(0, middle), add(middle, 5)], [Some(true); 2]);
        }
        assert_eq!([add(1, 2), add(2, 3)], [Some(true); 2]);
        assert_eq!([add(1, 3), add(1, 4), add(4, 5)], [Some(false), Some(true), Some(true)]);
    }
}
