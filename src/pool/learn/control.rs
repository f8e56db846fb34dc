//! Starting and stopping to learn, and asking how it goes.

use super::super::Pool;
use super::super::policy::{Ordering, Shedding};
use super::Learner;
use crate::error::{Result, ensure};
use crate::stats::LearningStats;

impl Pool {
    pub(crate) fn start_learning(&self) -> Result<()> {
        let mut state = self.lock();
        state.check_not_inherited()?;
        let can_learn = state.policy.ordering != Ordering::UntilDone;
        ensure!(
            can_learn,
            InvalidArgument,
            "pinned blocks wait for their copies, so no plan can say when they are free"
        );
        let is_plain = state.stamps.is_none() && !state.policy.guarded;
        ensure!(is_plain, InvalidState, "a pool with stamps or guards cannot follow a plan");
        let may_move = state.policy.shedding != Shedding::OnRequest;
        ensure!(
            may_move,
            InvalidState,
            "a pool that keeps its idle regions has no room for a plan"
        );
        if state.learner.is_none() {
            // Tag 0 is that of blocks that were not recorded.
            state.learner =
                Some(Box::new(Learner { first_tag: 1, first_tag_before: 1, ..Learner::default() }));
            state.refresh();
        }
        Ok(())
    }

    pub(crate) fn is_learning(&self) -> bool {
        self.lock().learner.is_some()
    }

    pub(crate) fn stop_learning(&self) {
        let mut state = self.lock();
        // A later learner would take them for its own.
        let blocks: Vec<_> = state.heap.iter().map(|(id, _)| id).collect();
        blocks.into_iter().for_each(|id| state.heap[id].tag = 0);
        state.dissolve_arena();
        state.learner = None;
        state.refresh();
    }

    pub(crate) fn learning_stats(&self) -> LearningStats {
        let state = self.lock();
        state.learner.as_deref().map_or_else(LearningStats::default, |learner| {
            let needed = state.tally.reserved.max(learner.budget);
            let saved = learner.schedule.unplanned_peak.saturating_sub(needed);
            let (arena, saved) =
                if learner.is_planned() { (learner.arena_size(), saved) } else { (0, 0) };
            LearningStats {
                arena: arena as u64,
                saved_bytes: saved as u64,
                ..learner.schedule.stats
            }
        })
    }
}
