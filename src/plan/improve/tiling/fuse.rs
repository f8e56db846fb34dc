//! Fuses tiles that make a rectangle together.

use super::tiles::{self, Precision, Tile};
use crate::plan::budget::Budget;

pub(super) fn fuse(tiles: &mut Vec<Tile>, precision: Precision, budget: &mut Budget) -> Option<()> {
    let mut before = None;
    while before.replace(tiles.len()) != Some(tiles.len()) {
        budget.spend(100 * tiles.len() as u64)?;
        tiles.sort_by_key(|tile| (tile.start, tile.end));
        stack(tiles);
        chain(tiles, precision);
    }
    Some(())
}

/// Joins tiles of one lifetime.
fn stack(sorted: &mut Vec<Tile>) {
    sorted.dedup_by(|upper, lower| {
        let stacks = (upper.start, upper.end) == (lower.start, lower.end);
        if stacks {
            lower.height += upper.height;
            lower.items.append(&mut upper.items);
        }
        stacks
    });
}

/// Joins two tiles of one height that have a junction to themselves.
fn chain(sorted: &mut Vec<Tile>, precision: Precision) {
    let junctions = tiles::count_junctions(sorted);
    let (mut degrees, mut ending) = (vec![0; junctions], vec![None::<usize>; junctions]);
    sorted.iter().flat_map(|tile| [tile.start, tile.end]).for_each(|at| degrees[at] += 1);
    for mut tile in std::mem::take(sorted) {
        let earlier = ending[tile.start].filter(|&earlier| {
            degrees[tile.start] == 2 && precision.agree(sorted[earlier].height, tile.height)
        });
        ending[tile.end] = Some(earlier.unwrap_or(sorted.len()));
        match earlier.map(|earlier| &mut sorted[earlier]) {
            Some(earlier) => {
                (earlier.end, earlier.height) = (tile.end, earlier.height.max(tile.height));
                earlier.items.append(&mut tile.items);
            }
            None => sorted.push(tile),
        }
    }
}
