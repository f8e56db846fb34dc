//! Runs the chosen planner. The default one tries the cheap ways first.

use super::budget::{Budget, STEPS_PER_UNIT};
use super::improve::{Best, Tiler, improve};
use super::model::Model;
use super::monitor::Monitor;
use super::problem::Problem;
use super::{Options, Planner, greedy, skyline};
use crate::error::Result;

/// Up to this many items, the default planner starts with WIC, and so is never worse.
const MAX_ITEMS_FOR_WIC: usize = 100_000;

/// WIC takes quadratic time at worst. Past this, a time limit ends even that first plan.
const GRACE_FOR_WIC: u64 = 2000 * STEPS_PER_UNIT;

pub(super) fn solve(
    model: &Model,
    lower_bound: u64,
    options: &Options,
    monitor: &mut Monitor,
) -> Result<Best> {
    let problem = &model.problem;
    monitor.announce(None, lower_bound);
    let first = first_plan(problem, options.planner, monitor);
    monitor.check_cancelled()?;
    let first = first.expect("only cancelling leaves no plan");
    let mut best = Best::new(problem, first, lower_bound, options);
    if options.planner == Planner::Search {
        let mut starts = Starts { problem, best: &mut best, monitor };
        starts.follow_hints(&model.hints());
        starts.try_greedy_plans();
        improve(problem, &mut best, options.threads, monitor);
    }
    monitor.announce(Some(best.arena), best.lower_bound);
    monitor.check_cancelled()?;
    Ok(best)
}

fn first_plan(problem: &Problem, planner: Planner, monitor: &mut Monitor) -> Option<Vec<u64>> {
    let mut first_fit = |order: Vec<usize>, grace| {
        monitor.require(grace, |budget| greedy::first_fit(problem, &order, budget))
    };
    match planner {
        Planner::Bump => Some(greedy::bump(problem)),
        Planner::FirstFit => first_fit(greedy::order_by(problem, |_| ()), u64::MAX),
        Planner::Wic => first_fit(greedy::largest_first(problem), u64::MAX),
        Planner::Search => (problem.items.len() <= MAX_ITEMS_FOR_WIC)
            .then(|| first_fit(greedy::largest_first(problem), GRACE_FOR_WIC))
            .flatten()
            .or_else(|| monitor.require(u64::MAX, |budget| skyline::build(problem, budget))),
    }
}

/// Tries plans from which the search may start. An attempt gives `None` if it is not needed or not
/// completed, and then no more are made.
struct Starts<'a, 'm> {
    problem: &'a Problem,
    best: &'a mut Best,
    monitor: &'a mut Monitor<'m>,
}

impl Starts<'_, '_> {
    fn follow_hints(&mut self, hints: &[Option<u64>]) {
        if hints.iter().any(Option::is_some) {
            let items = &self.problem.items;
            let key = |item: usize| hints[item].unwrap_or(u64::MAX - items[item].size);
            self.first_fit(|problem| greedy::order_by(problem, key));
        }
    }

    /// Goes before the other greedy plans, which on a large input would leave it too little effort.
    /// But they are far cheaper, and often finish a plan that is already close.
    fn try_tiling(&mut self) {
        let steps = self.monitor.steps_left() / 4 * 3;
        let is_close = self.best.arena - self.best.lower_bound < self.best.lower_bound / 8;
        if !(is_close || self.best.is_final())
            && let Some(mut tiler) = Tiler::new(self.problem, steps, 0)
        {
            self.monitor.allow(steps, |budget| tiler.attempt(self.best, budget));
        }
    }

    fn try_greedy_plans(&mut self) -> Option<()> {
        let problem = self.problem;
        let mut plans = vec![self.best.offsets.clone()];
        self.try_tiling();
        if problem.items.len() <= MAX_ITEMS_FOR_WIC {
            plans.push(self.attempt(|budget| skyline::build(problem, budget))?);
        } else if self.is_evenly_full() && problem.end_of_fixed() == 0 {
            // The skyline suits such an input best, and each further pass would take seconds.
            return None;
        }
        for stacking in greedy::STACKINGS {
            plans.push(self.first_fit(|problem| greedy::peak_first(problem, stacking))?);
        }
        plans.sort_by_cached_key(|offsets| problem.arena(offsets));
        for mut offsets in plans.into_iter().take(2) {
            for _ in 0..2 {
                offsets = self.first_fit(|problem| greedy::topmost_first(problem, &offsets))?;
            }
        }
        Some(())
    }

    fn is_evenly_full(&self) -> bool {
        let full = self.best.lower_bound - self.best.lower_bound / 16;
        let count = self.problem.loads().into_iter().filter(|&load| load >= full).count();
        count > self.problem.sections / 2
    }

    fn first_fit(&mut self, order: impl FnOnce(&Problem) -> Vec<usize>) -> Option<Vec<u64>> {
        let problem = self.problem;
        self.attempt(|budget| greedy::first_fit(problem, &order(problem), budget))
    }

    fn attempt(
        &mut self,
        planner: impl FnOnce(&mut Budget) -> Option<Vec<u64>>,
    ) -> Option<Vec<u64>> {
        self.monitor.announce(Some(self.best.arena), self.best.lower_bound);
        if self.best.is_final() || self.monitor.steps_left() == 0 {
            return None;
        }
        let offsets = self.monitor.allow(self.monitor.steps_left() / 2, planner)?;
        self.best.offer(self.problem, &offsets);
        Some(offsets)
    }
}
