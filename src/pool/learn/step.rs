//! The end of a step: how well it went, and whether to plan.

use super::super::Pool;
use super::super::state::State;
use super::super::streams::any_capture;
use super::Learner;
use super::record::{MAX_ALLOCATIONS, Record};
use super::shape::Shape;
use crate::error::{Result, error};
use crate::stats::LearningStats;

/// The most kinds of step that have a plan at one time.
pub(super) const MAX_SHAPES: usize = 8;
/// A step went well if all but so many parts of its bytes were served, with no system call.
const WELL: u64 = 256;
/// So many plans in a row may fail to serve a step before planning is given up for a while.
const TRIES: u32 = 6;
/// Even then a plan stays, if it serves all but so many parts.
const OF_USE: u64 = 8;
/// What a pool may grow by for blocks that no plan foresees, in 1024ths of what it should need.
const LEAST_SLACK: usize = 4;
const MOST_SLACK: usize = 256;

/// What the learner remembers between steps.
#[derive(Default)]
pub(super) struct Schedule {
    pub(super) stats: LearningStats,
    /// The first step, which is planned only when a plan is saved.
    pub(super) first_step: Option<Record>,
    /// The most that was reserved before the first plan.
    pub(super) unplanned_peak: usize,
    /// Plans since a step last went well.
    futile: u32,
    /// Steps to let pass before the next plan.
    pause: u64,
    slack: usize,
    /// The pool's system calls and peak use when the step began.
    began_with: (u64, usize),
}

impl Schedule {
    pub(super) fn with_slack(&self, bytes: usize) -> usize {
        bytes + bytes / 1024 * self.slack
    }
}

/// What to do about a step.
enum Verdict {
    Nothing,
    GiveUp,
    /// Plan this record, and say whether its sizes have varied.
    Plan(Record, bool),
    /// The plan is right, but its arena is gone or has been settled in.
    Rebuild,
}

impl Pool {
    /// Does nothing for a pool that is not learning.
    pub(crate) fn end_step(&'static self) -> Result<()> {
        let mut state = self.lock();
        let (verdict, unit) = (state.judge_step(), state.policy.unit);
        if matches!(verdict, Verdict::GiveUp) {
            state.dissolve_arena();
        }
        drop(state);
        match verdict {
            Verdict::Nothing | Verdict::GiveUp => return Ok(()),
            Verdict::Rebuild => self.adopt(None)?,
            Verdict::Plan(record, varies) => {
                self.adopt(Some(Shape { varies, ..Shape::plan(record, unit)? }))?
            }
        }
        self.lock().begin_step();
        Ok(())
    }
}

impl State {
    pub(super) fn learner(&mut self) -> Result<&mut Learner> {
        self.learner.as_deref_mut().ok_or_else(|| error!(InvalidState, "the pool is not learning"))
    }

    /// Notes what the next step is compared with, and returns what this one was.
    fn begin_step(&mut self) -> (u64, usize) {
        let now = (self.tally.system_calls, self.tally.most_in_use());
        self.learner()
            .map_or(now, |learner| std::mem::replace(&mut learner.schedule.began_with, now))
    }

    fn judge_step(&mut self) -> Verdict {
        let (calls_before, peak_before) = self.begin_step();
        let (reserved, is_capturing) = (self.tally.most_reserved, any_capture());
        let Ok(learner) = self.learner() else { return Verdict::Nothing };
        let (mut record, missed) = learner.close_step();
        let was_planned = learner.is_planned();
        let is_known = learner.recognise(&record);
        let overlooked = if is_known { learner.shape.record.overlooked_bytes(&record) } else { 0 };
        let schedule = &mut learner.schedule;
        let (calls, peak) = schedule.began_with;
        if !was_planned && schedule.stats.plans == 0 {
            schedule.unplanned_peak = reserved;
        }
        if record.entries.is_empty() || record.entries.len() >= MAX_ALLOCATIONS {
            return Verdict::Nothing;
        }
        // It makes what lives long, so later steps will differ.
        if schedule.first_step.is_none() {
            schedule.first_step = Some(record);
            return Verdict::Nothing;
        }
        if was_planned && calls != calls_before && peak == peak_before && missed > 0 && !is_known {
            // Memory was moved to and fro for blocks that no plan foresees.
            schedule.slack = (4 * schedule.slack).clamp(LEAST_SLACK, MOST_SLACK);
        }
        let is_served = missed == 0 || (missed <= record.bytes() / WELL && calls == calls_before);
        if was_planned && is_served && overlooked <= learner.shape.size as u64 / WELL {
            schedule.futile = 0;
            return Verdict::Nothing;
        }
        if schedule.pause > 0 || is_capturing {
            schedule.pause = schedule.pause.saturating_sub(1);
            return Verdict::Nothing;
        }
        schedule.futile += 1;
        if schedule.futile > TRIES && (schedule.futile - TRIES) % 2 == 1 {
            schedule.pause = 2 << (schedule.futile - TRIES).min(12);
            let is_of_use = was_planned && missed <= record.bytes() / OF_USE;
            return if is_of_use { Verdict::Nothing } else { Verdict::GiveUp };
        }
        if !is_known {
            let varies =
                schedule.first_step.as_ref().is_some_and(|first| record.widen_by_first(first));
            return Verdict::Plan(record, varies);
        }
        let mut wider = learner.shape.record.clone();
        if wider.widen(&record) { Verdict::Plan(wider, true) } else { Verdict::Rebuild }
    }
}

impl Learner {
    /// Begins the next step. Returns this one, and the bytes of it that a plan missed.
    fn close_step(&mut self) -> (Record, u64) {
        let entries = Vec::with_capacity(self.record.entries.len());
        let mut record =
            std::mem::replace(&mut self.record, Record { entries, ..Record::default() });
        record.renumber_carried(&self.record_before);
        self.record_before = record.clone();
        self.first_tag_before = if self.first_tag < u32::MAX / 2 { self.first_tag } else { 1 };
        self.first_tag = self.first_tag_before + record.now();
        self.cursor = 0;
        let ((unserved, unserved_bytes), stats) =
            (std::mem::take(&mut self.unserved), &mut self.schedule.stats);
        stats.steps += 1;
        stats.last_step_bytes = record.bytes();
        stats.last_step_planned_bytes = stats.last_step_bytes.saturating_sub(unserved_bytes);
        stats.allocations += u64::from(record.now());
        stats.planned_allocations += u64::from(record.now()) - unserved;
        stats.bytes = stats.bytes.saturating_add(stats.last_step_bytes);
        stats.planned_bytes = stats.planned_bytes.saturating_add(stats.last_step_planned_bytes);
        (record, std::mem::take(&mut self.missed))
    }

    /// Follows the shape that a step had, since the next is most likely the same. False if none.
    fn recognise(&mut self, record: &Record) -> bool {
        if let Some(index) =
            self.others.iter().position(|shape| shape.record.has_structure_of(record))
        {
            self.follow(index);
        }
        let is_known = self.shape.record.has_structure_of(record);
        let sizes =
            |record: &Record| record.entries.iter().map(|entry| entry.size).collect::<Vec<_>>();
        self.shape.varies |=
            is_known && !self.shape.varies && sizes(record) != sizes(&self.shape.record);
        is_known
    }

    /// Follows a new shape, in place of any of its structure.
    pub(super) fn add(&mut self, shape: Shape) {
        self.others.push(std::mem::replace(&mut self.shape, shape));
        self.others.retain(|other| {
            !other.slots.is_empty() && !other.record.has_structure_of(&self.shape.record)
        });
        self.others.drain(..(self.others.len() + 1).saturating_sub(MAX_SHAPES));
    }
}
