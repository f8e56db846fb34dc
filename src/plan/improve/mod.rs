//! Ways to improve a plan, and the sharing of work among them.
//!
//! Work goes out in slices, so a result depends on the effort and the number of threads, but not on
//! how fast any of them runs.

mod evict;
mod exact;
mod tiling;
mod window;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use evict::Evictor;
use exact::Exact;
use parking_lot::Mutex;
pub(super) use tiling::Tiler;
use window::Windows;

use super::budget::{Budget, STEPS_PER_UNIT};
use super::monitor::Monitor;
use super::problem::Problem;
use super::random::Random;
use super::search::Graph;
use super::timeline::Timeline;
use super::{Control, Options};

/// Below this, the sum of a few offsets, sizes and alignments cannot overflow.
const MAX_ARENA: u64 = 1 << 61;

/// A smaller problem is better searched whole.
const MIN_ITEMS_FOR_WINDOWS: usize = 1000;

const MAX_PROTRUDING: usize = 1000;

/// The best plan so far, and what is known about better ones.
#[derive(Clone)]
pub(super) struct Best {
    pub offsets: Vec<u64>,
    pub arena: u64,
    pub lower_bound: u64,
    /// Divides the smallest arena.
    unit: u64,
    capacity: u64,
    good_enough: u64,
}

impl Best {
    pub fn new(problem: &Problem, offsets: Vec<u64>, lower_bound: u64, options: &Options) -> Self {
        let capacity = options.capacity.unwrap_or(u64::MAX);
        let good_enough = options.good_enough.or(options.capacity).unwrap_or(0).min(capacity);
        let (arena, unit) = (problem.arena(&offsets), problem.unit());
        Self { offsets, arena, lower_bound, unit, capacity, good_enough }
    }

    pub fn offer(&mut self, problem: &Problem, offsets: &[u64]) {
        let arena = problem.arena(offsets);
        if arena < self.arena {
            self.arena = arena;
            self.offsets.copy_from_slice(offsets);
        }
    }

    pub fn is_final(&self) -> bool {
        self.arena <= self.goal() || self.lower_bound > self.capacity
    }

    /// The arena at which the search would stop.
    fn goal(&self) -> u64 {
        self.lower_bound.max(self.good_enough)
    }

    /// An arena that closes `1 / 2^caution` of the gap to the goal.
    fn next_target(&self, caution: usize) -> u64 {
        let target = self.arena - ((self.arena - self.goal()) >> caution).max(1);
        (target - target % self.unit).max(self.goal())
    }

    /// The same for a method that deals with one protruding item at a time. Its work is lost if the
    /// search stops short of the target, so only so many may protrude.
    fn next_local_target(&self, problem: &Problem, caution: usize) -> u64 {
        let target = self.next_target(caution);
        let ends = problem.items.iter().zip(&self.offsets).map(|(item, offset)| offset + item.size);
        let mut ends: Vec<u64> = ends.filter(|&end| end > target).collect();
        match ends.len().checked_sub(MAX_PROTRUDING) {
            Some(rank) => (*ends.select_nth_unstable(rank).1).min(self.arena - 1),
            None => target,
        }
    }

    fn rule_out(&mut self, capacity: u64) {
        self.lower_bound = self.lower_bound.max((capacity + 1).next_multiple_of(self.unit));
    }

    fn merge(&mut self, other: &Self) {
        self.lower_bound = self.lower_bound.max(other.lower_bound);
        if other.arena < self.arena {
            self.arena = other.arena;
            self.offsets.copy_from_slice(&other.offsets);
        }
    }
}

trait Method: Send {
    /// Works on from where it stopped. `None` when the budget runs out; otherwise, call again.
    fn advance(&mut self, best: &mut Best, budget: &mut Budget) -> Option<()>;
}

/// One thread's methods.
struct Worker<'a> {
    best: Best,
    methods: Vec<Turn<'a>>,
}

struct Turn<'a> {
    method: Box<dyn Method + 'a>,
    /// What a step costs it. The method with the least debt goes next.
    price: u64,
    debt: u64,
}

impl<'a> Worker<'a> {
    fn new(
        problem: &'a Problem,
        graph: Option<&'a Graph>,
        timeline: &'a Timeline,
        best: &Best,
        steps: u64,
        mut random: Random,
    ) -> Self {
        let mut methods = Vec::new();
        let mut add =
            |price, method: Box<dyn Method + 'a>| methods.push(Turn { method, price, debt: 0 });
        if let Some(graph) = graph {
            add(2, Box::new(Exact::at_goal(problem, graph, best, random.next())));
            add(2, Box::new(Exact::descending(problem, graph, best, random.next())));
        }
        add(2, Box::new(Evictor::new(problem, timeline, random.next())));
        if graph.is_none() || problem.items.len() >= MIN_ITEMS_FOR_WINDOWS {
            let price = if graph.is_some() { 6 } else { 3 };
            add(price, Box::new(Windows::new(problem, timeline, random.next())));
        }
        if let Some(tiler) = Tiler::new(problem, steps, random.next()) {
            // An attempt is long, so the others first get their chance to finish quickly.
            methods.push(Turn { debt: tiler.cost / 4, price: 1, method: Box::new(tiler) });
        }
        Self { best: best.clone(), methods }
    }

    fn take_turn(&mut self, budget: &mut Budget) {
        let Some(turn) = self.methods.iter_mut().min_by_key(|turn| turn.debt) else { return };
        let gap = |best: &Best| best.arena - best.lower_bound;
        let before = gap(&self.best);
        while !self.best.is_final() && turn.method.advance(&mut self.best, budget).is_some() {}
        turn.debt += budget.spent() * turn.price;
        if gap(&self.best) < before {
            turn.debt -= turn.debt / 4;
        }
    }
}

/// Improves `best` until it is final or the monitor stops it.
pub(super) fn improve(problem: &Problem, best: &mut Best, threads: usize, monitor: &mut Monitor) {
    let coarsest = problem.items.iter().map(|item| item.grid.step).max().unwrap_or(1);
    if best.is_final() || monitor.steps_left() == 0 || best.arena.max(coarsest) >= MAX_ARENA {
        return;
    }
    let (graph, timeline) = (Graph::new(problem), Timeline::new(problem));
    let steps = monitor.steps_left();
    let worker = |seed| Worker::new(problem, graph.as_ref(), &timeline, best, steps, Random(seed));
    let workers: Vec<_> = (0..threads.max(1) as u64).map(worker).map(Mutex::new).collect();
    let mut slice = STEPS_PER_UNIT;
    while !best.is_final() && monitor.steps_left() > 0 {
        take_turns(&workers, slice.min(monitor.steps_left()), monitor);
        workers.iter().for_each(|worker| best.merge(&worker.lock().best));
        workers.iter().for_each(|worker| worker.lock().best.merge(best));
        monitor.announce(Some(best.arena), best.lower_bound);
        slice = (slice + slice / 8).min(20 * STEPS_PER_UNIT);
    }
}

/// Gives each worker one slice: the first on this thread, and the others on their own.
fn take_turns(workers: &[Mutex<Worker>], steps: u64, monitor: &mut Monitor) {
    let stop = AtomicBool::new(false);
    let (done, all_done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let mut own = vec![&workers[0]];
        for worker in &workers[1..] {
            let (stop, done) = (&stop, done.clone());
            let help = move || {
                let _until_the_end = done;
                let mut watcher = |_| !stop.load(Ordering::Relaxed);
                worker.lock().take_turn(&mut Budget::new(steps, &mut watcher));
            };
            own.extend(thread::Builder::new().spawn_scoped(scope, help).is_err().then_some(worker));
        }
        drop(done);
        for worker in own {
            monitor.allow(steps, |budget| worker.lock().take_turn(budget));
        }
        while all_done.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout) {
            stop.store(monitor.poll(0) != Control::Continue, Ordering::Relaxed);
        }
    });
}
