//! Giving up the gaps between live blocks before a pool grows past its highest mark.
//!
//! A program's first steps leave long-lived blocks where temporaries were. If the next ones do not
//! fit the gaps, the pool would keep both for good. A gap may be needed again, and cost its page
//! faults anew, so there is a budget for the pool's life.

use std::ops::Range;

use super::lanes::{Owner, Zone};
use super::state::State;
use super::turn::Turn;
use crate::heap::Span;
use crate::sys::process::log;
use crate::units::MIB;

/// Gaps stay while they are less than this, or than so many parts of the pool.
const LEAST_BYTES: usize = 16 * MIB;
const LEAST_PARTS: usize = 50;
/// The budget is so many parts of the most that has been in use.
const BUDGET_PARTS: usize = 2;

impl Turn {
    pub(super) fn shed_gaps(&self, growth: usize) {
        let Some(ranges) = self.source.ranges().filter(|_| self.policy.sheds_gaps) else { return };
        let stride = ranges.grain().stride;
        let bytes = self.lock().gaps_to_shed(growth, stride);
        if bytes > 0 {
            let shed = self.shed_parts(&[Zone::Main], bytes, &|span| whole_strides(span, stride));
            // The growth does not depend on it, and a refusal uses up the budget all the same.
            let refused = |cause: &_| log(format_args!("idle memory stays: {cause}"));
            let spent = shed.inspect_err(refused).unwrap_or(bytes);
            self.lock().tally.gaps_shed += spent;
        }
    }
}

impl State {
    fn gaps_to_shed(&self, growth: usize, stride: usize) -> usize {
        let tally = &self.tally;
        let over = (tally.reserved + growth).saturating_sub(tally.most_reserved);
        let has_budget = tally.gaps_shed < tally.most_in_use() / BUDGET_PARTS;
        let are_many = || {
            let gaps = self.heap.free_spans(Owner::READY.lane(Zone::Main), stride);
            let bytes: usize = gaps.map(|id| whole_strides(&self.heap[id], stride).len()).sum();
            bytes >= LEAST_BYTES.max(tally.reserved / LEAST_PARTS)
        };
        // A plan has a limit of its own.
        let is_due = over > 0 && has_budget && self.planned_limit().is_none() && are_many();
        if is_due { over.next_multiple_of(stride) } else { 0 }
    }
}

/// To give back less would break up a huge page.
fn whole_strides(span: &Span, stride: usize) -> Range<usize> {
    let start = span.start().next_multiple_of(stride);
    start..(span.end() / stride * stride).max(start)
}
