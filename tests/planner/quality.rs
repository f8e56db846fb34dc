//! The search finds good plans within a counted effort.

use tensormem::plan::{Buffer, Planner, Verdict};

use crate::inputs::{self, Dice};
use crate::{checked_plan, options};

const HEIGHT: u64 = 1 << 20;

fn wic(buffers: &[Buffer]) -> u64 {
    checked_plan(buffers, &options(|o| o.planner = Planner::Wic)).arena
}

/// The same conflicts, but no buffer ends just as another starts, so tiling has nothing to go by.
fn without_junctions(mut buffers: Vec<Buffer>) -> Vec<Buffer> {
    for buffer in buffers.iter_mut().filter(|buffer| buffer.lower < buffer.upper) {
        (buffer.lower, buffer.upper) = (2 * buffer.lower, 2 * buffer.upper - 1);
    }
    buffers
}

#[test]
fn a_large_tight_input_improves_well_past_greedy() {
    let buffers = without_junctions(inputs::tiling(&mut Dice::new(1), 1500, 60, HEIGHT).0);
    assert!(wic(&buffers) > HEIGHT + HEIGHT / 4);
    let arena = checked_plan(&buffers, &options(|o| o.effort = Some(300))).arena;
    assert!(arena < HEIGHT + HEIGHT / 6, "{arena}");
}

#[test]
fn a_tiling_with_holes_is_put_together_again() {
    for (seed, count, holes) in [(0, 500, 10), (1, 500, 50), (2, 4000, 0), (3, 4000, 120)] {
        let (mut buffers, _) = inputs::tiling(&mut Dice::new(seed), count, 60, HEIGHT);
        buffers.truncate(buffers.len() - holes);
        let plan = checked_plan(&buffers, &options(|_| {}));
        assert!(plan.arena <= HEIGHT, "seed {seed}: {}", plan.arena);
    }
}

#[test]
fn the_sizes_of_a_tiling_need_not_add_up() {
    for seed in 0..3 {
        let dice = &mut Dice::new(seed);
        let (mut buffers, _) = inputs::tiling(dice, 2000, 60, HEIGHT);
        buffers.truncate(1940);
        buffers.iter_mut().for_each(|buffer| buffer.size -= dice.roll(0..buffer.size / 30 + 1));
        let arena = checked_plan(&buffers, &options(|o| o.effort = Some(60))).arena;
        assert!(arena < HEIGHT + HEIGHT / 100, "seed {seed}: {arena}");
    }
}

#[test]
fn two_tilings_that_share_some_moments_are_told_apart() {
    let mut buffers = Vec::new();
    for pace in [4, 5] {
        let (tiles, _) = inputs::tiling(&mut Dice::new(pace as u64), 1000, 30, HEIGHT / 2);
        let paced = |tile: &Buffer| Buffer::new(pace * tile.lower..pace * tile.upper, tile.size);
        buffers.extend(tiles.iter().map(paced));
    }
    let arena = checked_plan(&buffers, &options(|o| o.effort = Some(100))).arena;
    assert!(arena < HEIGHT + HEIGHT / 50, "{arena}");
}

#[test]
fn hard_phases_are_solved_in_an_input_too_large_to_search_whole() {
    let mut buffers = vec![Buffer::new(0..1 << 20, 777)];
    for phase in 0..400 {
        let (tiles, _) = inputs::tiling(&mut Dice::new(phase as u64), 40, 8, HEIGHT);
        let shifted = |tile: &Buffer| {
            Buffer::new(100 * phase + tile.lower..100 * phase + tile.upper, tile.size)
        };
        buffers.extend(tiles.iter().map(shifted));
    }
    assert!(wic(&buffers) > HEIGHT + HEIGHT / 5);
    assert_eq!(checked_plan(&buffers, &options(|o| o.effort = Some(5000))).arena, HEIGHT + 777);
}

#[test]
fn the_search_stops_when_the_plan_is_good_enough() {
    let buffers = without_junctions(inputs::tiling(&mut Dice::new(2), 1000, 40, HEIGHT).0);
    let enough = wic(&buffers) - 1;
    let plan = checked_plan(
        &buffers,
        &options(|o| (o.good_enough, o.effort) = (Some(enough), Some(u64::MAX))),
    );
    assert!(plan.arena <= enough && plan.verdict == Verdict::Fits);
}

#[test]
fn hints_restore_an_earlier_plan() {
    let (mut buffers, offsets) = inputs::tiling(&mut Dice::new(3), 1000, 40, HEIGHT);
    buffers.iter_mut().zip(offsets).for_each(|(buffer, offset)| buffer.hint = Some(offset));
    assert_eq!(checked_plan(&buffers, &options(|o| o.effort = Some(10))).arena, HEIGHT);
}
