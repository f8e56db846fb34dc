//! Tells apart junctions that only happen to share a moment.

use super::tiles::{self, Precision, Tile};
use crate::plan::budget::Budget;

/// A junction with more tiles is left whole.
const MAX_TILES: usize = u64::BITS as usize;

/// A junction with more tiles is near to too many others for a ring through it to mean much.
const MAX_TILES_ON_RING: usize = 32;

/// The most ways to choose a given number of groups that are tried at one junction.
const MAX_CHOICES: usize = 4000;

/// Some of the tiles at a junction, which seem to make one of their own.
pub(super) struct Split {
    pub ending: Vec<usize>,
    pub starting: Vec<usize>,
    /// Roughly how many splits this good the junction would have by chance.
    pub chance: f64,
}

impl Split {
    /// Moves the tiles to the spare junction.
    pub fn apply(&self, tiles: &mut [Tile]) {
        self.ending.iter().for_each(|&tile| tiles[tile].end += 1);
        self.starting.iter().for_each(|&tile| tiles[tile].start += 1);
    }
}

/// A tile as seen from one of its junctions.
#[derive(Clone, Copy)]
struct Arm {
    tile: usize,
    other_end: usize,
}

/// Tiles of one junction that stay together.
#[derive(Clone, Default)]
struct Group {
    ending: Vec<usize>,
    starting: Vec<usize>,
}

/// The most convincing split of each junction that has one.
pub(super) fn find(
    tiles: &[Tile],
    precision: Precision,
    budget: &mut Budget,
) -> Option<Vec<Split>> {
    let mut arms = vec![Vec::new(); tiles::count_junctions(tiles)];
    for (tile, &Tile { start, end, .. }) in tiles.iter().enumerate() {
        arms[start].push(Arm { tile, other_end: end });
        arms[end].push(Arm { tile, other_end: start });
    }
    budget.spend(150 * tiles.len() as u64)?;
    let mut splits = Vec::new();
    for (junction, own) in arms.iter().enumerate() {
        let ending = own.iter().filter(|arm| arm.other_end < junction).count();
        if ending < 2 || own.len() - ending < 2 || own.len() > MAX_TILES {
            continue;
        }
        let mut steps = 1000;
        // Rings leave fewer choices, so a balance means more. But they can tie strangers too.
        let labellings =
            [(ring_labels(&arms, junction, &mut steps), 1.0), ((0..own.len()).collect(), 8.0)];
        let candidates = labellings.into_iter().filter_map(|(labels, penalty)| {
            let split = best_split(tiles, &groups(own, junction, &labels), precision, &mut steps)?;
            Some(Split { chance: split.chance * penalty, ..split })
        });
        splits.extend(candidates.min_by(|a, b| a.chance.total_cmp(&b.chance)));
        budget.spend(steps)?;
    }
    Some(splits)
}

/// A label for each of a junction's arms. Two that lie on a ring of up to four tiles get the same.
fn ring_labels(arms: &[Vec<Arm>], junction: usize, steps: &mut u64) -> Vec<usize> {
    let own = &arms[junction];
    let mut reached = Vec::new();
    for (index, arm) in own.iter().enumerate() {
        let onward = Some(&arms[arm.other_end]).filter(|onward| onward.len() <= MAX_TILES_ON_RING);
        let ends = onward.into_iter().flatten().chain([arm]).map(|arm| arm.other_end);
        reached.extend(ends.filter(|&end| end != junction).map(|end| (end, index)));
    }
    *steps += 25 * reached.len() as u64;
    reached.sort_unstable();
    let mut labels: Vec<usize> = (0..own.len()).collect();
    for pair in reached.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let (kept, merged) = (labels[pair[0].1], labels[pair[1].1]);
        if kept != merged {
            labels.iter_mut().filter(|label| **label == merged).for_each(|label| *label = kept);
        }
    }
    labels
}

fn groups(arms: &[Arm], junction: usize, labels: &[usize]) -> Vec<Group> {
    let mut groups = vec![Group::default(); arms.len()];
    for (arm, &label) in arms.iter().zip(labels) {
        let Group { ending, starting } = &mut groups[label];
        let side = if arm.other_end < junction { ending } else { starting };
        side.push(arm.tile);
    }
    groups.retain(|group| group.ending.len() + group.starting.len() > 0);
    groups
}

/// Some groups, with the bytes that end in them and the bytes that start.
#[derive(Clone, Copy, Default)]
struct Choice {
    bits: u64,
    ending: u64,
    starting: u64,
}

impl Choice {
    fn with(self, other: &Self) -> Self {
        let (ending, starting) = (self.ending + other.ending, self.starting + other.starting);
        Self { bits: self.bits | other.bits, ending, starting }
    }
}

/// Finds the groups whose balance is least likely an accident, and splits off them or the rest,
/// whichever is thinner. Few groups are tried first, as they have fewer rivals.
fn best_split(
    tiles: &[Tile],
    groups: &[Group],
    precision: Precision,
    steps: &mut u64,
) -> Option<Split> {
    let sum = |side: &[usize]| side.iter().map(|&tile| tiles[tile].height).sum();
    let single = |(bit, group): (u32, &Group)| Choice {
        bits: 1 << bit,
        ending: sum(&group.ending),
        starting: sum(&group.starting),
    };
    let singles: Vec<Choice> = (0..).zip(groups).map(single).collect();
    let all = singles.iter().fold(Choice::default(), Choice::with);
    let (mut choices, mut rivals, mut best) = (vec![Choice::default()], 0, None);
    for size in 1..singles.len() {
        if choices.len() * (singles.len() + 1 - size) / size > MAX_CHOICES {
            break;
        }
        let larger = choices.iter().flat_map(|choice| {
            let later = &singles[(u64::BITS - choice.bits.leading_zeros()) as usize..];
            later.iter().map(|single| choice.with(single))
        });
        choices = larger.collect();
        *steps += 100 + 10 * choices.len() as u64;
        let proper = choices.iter().filter(|choice| {
            (1..all.ending).contains(&choice.ending) && (1..all.starting).contains(&choice.starting)
        });
        rivals += proper.clone().count();
        for &choice in proper.filter(|choice| precision.agree(choice.ending, choice.starting)) {
            let chance = rivals as f64 * precision.chance(choice.ending, choice.starting);
            if best.is_none_or(|(_, least)| chance < least) {
                best = Some((choice, chance));
            }
        }
    }
    let (choice, chance) = best?;
    let is_thinner = choice.ending + choice.starting <= all.ending.midpoint(all.starting);
    let mut split = Split { ending: Vec::new(), starting: Vec::new(), chance };
    for (group, single) in groups.iter().zip(singles) {
        if (choice.bits & single.bits != 0) == is_thinner {
            split.ending.extend(&group.ending);
            split.starting.extend(&group.starting);
        }
    }
    Some(split)
}
