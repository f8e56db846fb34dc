//! Tells apart junctions that only happen to share a moment.

use super::tiles::{self, Precision, Tile};
use crate::plan::budget::Budget;

/// A junction with more tiles is left whole.
const MAX_TILES: usize = 256;

/// The most ways to choose a given number of groups that are tried at one junction.
const MAX_CHOICES: usize = 4000;

/// Some of the tiles at a junction, of which those that end are as high as those that start.
#[derive(Default)]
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

/// The most convincing split of each junction that has one.
pub(super) fn find(
    tiles: &[Tile],
    precision: Precision,
    tie_limit: usize,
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
        let groups = group(&arms, junction, tie_limit, budget)?;
        let flow = |group: &Split| {
            let sum = |side: &[usize]| side.iter().map(|&tile| tiles[tile].height).sum();
            (sum(&group.ending), sum(&group.starting))
        };
        let flows: Vec<_> = groups.iter().map(flow).collect();
        if let Some((chosen, chance)) = balanced_choice(&flows, precision, budget)? {
            let mut split = Split { chance, ..Split::default() };
            for (_, group) in (0..u64::BITS).zip(groups).filter(|(bit, _)| chosen >> bit & 1 == 1) {
                split.ending.extend(group.ending);
                split.starting.extend(group.starting);
            }
            splits.push(split);
        }
    }
    Some(splits)
}

/// Groups a junction's tiles. Two that lie on a ring of up to four tiles are seldom strangers,
/// unless it leads through a junction with more than `tie_limit`.
fn group(
    arms: &[Vec<Arm>],
    junction: usize,
    tie_limit: usize,
    budget: &mut Budget,
) -> Option<Vec<Split>> {
    let own = &arms[junction];
    let mut reached = Vec::new();
    for (index, arm) in own.iter().enumerate() {
        let onward = Some(&arms[arm.other_end]).filter(|onward| onward.len() <= tie_limit);
        let ends = onward.into_iter().flatten().chain([arm]).map(|arm| arm.other_end);
        reached.extend(ends.filter(|&end| end != junction).map(|end| (end, index)));
    }
    budget.spend(300 + 25 * reached.len() as u64)?;
    reached.sort_unstable();
    let mut labels: Vec<usize> = (0..own.len()).collect();
    for pair in reached.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let (kept, merged) = (labels[pair[0].1], labels[pair[1].1]);
        if kept != merged {
            labels.iter_mut().filter(|label| **label == merged).for_each(|label| *label = kept);
        }
    }
    let mut groups: Vec<_> = own.iter().map(|_| Split::default()).collect();
    for (arm, label) in own.iter().zip(labels) {
        let Split { ending, starting, .. } = &mut groups[label];
        if arm.other_end < junction { ending } else { starting }.push(arm.tile);
    }
    groups.retain(|group| group.ending.len() + group.starting.len() > 0);
    Some(groups)
}

/// The groups, as bits, whose flows balance least by chance, and that chance. Small choices go
/// first, as they have fewer rivals.
fn balanced_choice(
    flows: &[(u64, u64)],
    precision: Precision,
    budget: &mut Budget,
) -> Option<Option<(u64, f64)>> {
    let total = flows.iter().fold((0, 0), |sum, flow| (sum.0 + flow.0, sum.1 + flow.1));
    let count = flows.len().min(u64::BITS as usize);
    let (mut choices, mut rivals, mut best) = (vec![(0u64, 0, 0)], 0, None);
    for size in 1..count {
        if choices.len() * (count + 1 - size) / size > MAX_CHOICES {
            break;
        }
        let larger = choices.iter().flat_map(|&(chosen, ending, starting)| {
            let later = (u64::BITS - chosen.leading_zeros()) as usize..count;
            later
                .map(move |bit| (chosen | 1 << bit, ending + flows[bit].0, starting + flows[bit].1))
        });
        choices = larger.collect();
        budget.spend(100 + 15 * choices.len() as u64)?;
        let proper = choices.iter().filter(|(_, ending, starting)| {
            (1..total.0).contains(ending) && (1..total.1).contains(starting)
        });
        rivals += proper.clone().count();
        for &(chosen, ending, starting) in
            proper.filter(|choice| precision.agree(choice.1, choice.2))
        {
            let chance = rivals as f64 * precision.chance(ending, starting);
            if best.is_none_or(|(_, least)| chance < least) {
                best = Some((chosen, chance));
            }
        }
    }
    Some(best)
}
