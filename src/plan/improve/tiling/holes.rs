//! Guesses where the holes of a tight plan lie, from the bytes that junctions have left over.

use rustc_hash::FxHashSet;

use super::drawing::Drawing;
use super::tiles::{self, Precision, Tile};
use crate::plan::budget::Budget;
use crate::plan::random::Random;

/// How many of the next falls of the slack may end the hole that a rise starts.
const REACH: usize = 100;

/// The least likely matches that are tried have this chance of being accidents.
const MAX_CHANCE: f64 = 30.0;

/// A junction at which the slack rises, or one at which it falls.
struct Change {
    junction: usize,
    /// The bytes that no hole accounts for yet.
    bytes: u64,
    /// So many may be noise.
    tolerance: u64,
}

struct Slack {
    rises: Vec<Change>,
    falls: Vec<Change>,
    /// The bytes that holes may take after each junction.
    room: Vec<i64>,
    precision: Precision,
}

/// Draws holes from rises of the slack below `height` to later falls, where they cross no tile.
/// They settle choices that the tiles leave open. The surest go first.
pub(super) fn add(
    drawing: &mut Drawing,
    height: u64,
    precision: Precision,
    random: &mut Random,
    budget: &mut Budget,
) -> Option<()> {
    let mut slack = Slack::new(&drawing.tiles, height, precision);
    let mut tried = FxHashSet::default();
    let mut limit = 0.001;
    while limit < MAX_CHANCE {
        let matches = slack.matches(limit, random, budget)?;
        let before = drawing.tiles.len();
        for Match { rise, fall, bytes, .. } in matches {
            let (rise, fall) = (&mut slack.rises[rise], &mut slack.falls[fall]);
            let (start, end, height) = (rise.junction, fall.junction, rise.bytes.min(fall.bytes));
            if (rise.bytes, fall.bytes) != bytes || !tried.insert((start, end)) {
                continue;
            }
            let room = &mut slack.room[start..end];
            budget.spend(room.len() as u64)?;
            if room.iter().all(|&room| room >= height as i64)
                && drawing.add(Tile { start, end, height, items: Vec::new() }, budget)?
            {
                room.iter_mut().for_each(|room| *room -= height as i64);
                let tolerance = rise.tolerance.max(fall.tolerance);
                for change in [rise, fall] {
                    (change.bytes, change.tolerance) = (change.bytes - height, tolerance);
                }
            }
        }
        // What a hole leaves of a change may match better than anything above the limit.
        if drawing.tiles.len() == before {
            limit *= 2.0;
        }
    }
    Some(())
}

/// A rise and a fall, and their bytes when they were matched.
struct Match {
    rise: usize,
    fall: usize,
    bytes: (u64, u64),
    chance: f64,
}

impl Slack {
    fn new(tiles: &[Tile], height: u64, precision: Precision) -> Self {
        let mut flows = tiles::flows(tiles);
        if let [first, .., last] = &mut flows[..] {
            (first.0, last.1) = (height, height);
        }
        let mut slack = Self { rises: Vec::new(), falls: Vec::new(), room: Vec::new(), precision };
        let mut room = 2 * precision.tolerance(height) as i64;
        for (junction, (ending, starting)) in flows.into_iter().enumerate() {
            room += ending as i64 - starting as i64;
            slack.room.push(room);
            let tolerance = precision.tolerance(ending.max(starting));
            let changes = if ending > starting { &mut slack.rises } else { &mut slack.falls };
            changes.push(Change { junction, bytes: ending.abs_diff(starting), tolerance });
        }
        slack
    }

    /// The matches whose chance of being accidents is below `limit`, roughly in order of that.
    fn matches(
        &mut self,
        limit: f64,
        random: &mut Random,
        budget: &mut Budget,
    ) -> Option<Vec<Match>> {
        self.rises.retain(|rise| rise.bytes > rise.tolerance);
        self.falls.retain(|fall| fall.bytes > fall.tolerance);
        let mut matches = Vec::new();
        for (rise, &Change { junction, bytes, .. }) in self.rises.iter().enumerate() {
            let later =
                self.falls.partition_point(|fall| fall.junction < junction)..self.falls.len();
            budget.spend(30 + 4 * later.len().min(REACH) as u64)?;
            for (rivals, fall) in (1..=REACH).zip(later) {
                let bytes = (bytes, self.falls[fall].bytes);
                let chance = rivals as f64 * self.precision.chance(bytes.0, bytes.1);
                if chance < limit {
                    let chance = chance * (1.0 + 8.0 * random.unit());
                    matches.push(Match { rise, fall, bytes, chance });
                }
            }
        }
        budget.spend(100 * matches.len() as u64)?;
        matches.sort_by(|a, b| a.chance.total_cmp(&b.chance));
        Some(matches)
    }
}
