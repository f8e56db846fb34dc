//! Random calls, checked against a model that keeps one cell for each address.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const REGIONS: [Range<usize>; 2] = [100..400, 400..600];
const LANES: [Lane; 2] = [Lane(0), Lane(5)];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Free(Lane),
    Taken,
}

struct Model {
    heap: Heap,
    cells: Vec<Cell>,
    live: Vec<usize>,
}

impl Model {
    fn new() -> Self {
        let mut heap = Heap::default();
        for region in REGIONS {
            heap.prepare(1).unwrap();
            let id = heap.add_region(region, LANES[0]);
            heap.give(id, LANES[0]);
        }
        Self { heap, cells: vec![Cell::Free(LANES[0]); 600], live: Vec::new() }
    }

    fn publish(&mut self, id: SpanId) {
        let range = self.heap[id].range();
        assert!(!self.cells[range.clone()].contains(&Cell::Taken), "{range:?} overlaps a block");
        self.cells[range.clone()].fill(Cell::Taken);
        self.heap.publish(id);
        self.live.push(range.start);
    }

    fn take(&mut self, lane: Lane, size: usize) {
        let Some(id) = self.heap.take(lane, size) else {
            return assert!(self.heap.largest_free(lane) <= size + size / 16, "a fit was missed");
        };
        assert_eq!(self.heap[id].size, size);
        assert!(self.cells[self.heap[id].range()].iter().all(|&cell| cell == Cell::Free(lane)));
        self.publish(id);
    }

    fn take_range(&mut self, wanted: Range<usize>) {
        let inside =
            |region: &Range<usize>| region.start <= wanted.start && wanted.end <= region.end;
        if REGIONS.iter().any(inside) && !self.cells[wanted.clone()].contains(&Cell::Taken) {
            let id = self.heap.take_range(self.heap.around(wanted.start).unwrap(), wanted.clone());
            assert_eq!(self.heap[id].range(), wanted);
            self.publish(id);
        }
    }

    fn give(&mut self, id: SpanId, lane: Lane) {
        self.cells[self.heap[id].range()].fill(Cell::Free(lane));
        self.heap.give(id, lane);
    }

    fn free(&mut self, choice: usize, lane: Lane) {
        let start = self.live.swap_remove(choice % self.live.len());
        assert_eq!(self.heap.withdraw_if(start, |_| false), None);
        let id = self.heap.withdraw_if(start, |_| true).unwrap();
        self.give(id, lane);
        assert_eq!(self.heap.withdraw_if(start, |_| true), None);
    }

    fn cut(&mut self, choice: usize, size: usize) {
        let id = self.heap.live_at(self.live[choice % self.live.len()]).unwrap();
        if size < self.heap[id].size {
            let rest = self.heap.cut(id, size);
            self.give(rest, LANES[0]);
        }
    }

    /// The spans tile the regions, agree with the cells, and are merged as far as they can be.
    fn check(&self) {
        let heap = &self.heap;
        assert_eq!(heap.iter().map(|(_, span)| span.size).sum::<usize>(), 500);
        for (id, span) in heap.iter() {
            let is_free = span.status == Status::Free;
            let cell = if is_free { Cell::Free(span.lane) } else { Cell::Taken };
            assert!(self.cells[span.range()].iter().all(|&other| other == cell));
            assert_eq!(heap.free_spans(span.lane, span.size).any(|other| other == id), is_free);
            assert_eq!(heap.live_at(span.start), (!is_free).then_some(id));
            match span.after() {
                None => assert!(REGIONS.iter().any(|region| region.end == span.end())),
                Some(after) => {
                    assert_eq!((heap[after].before, heap[after].start), (id, span.end()));
                    assert!(!is_free || !heap[after].is_free_in(span.lane), "not merged");
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 100, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn the_heap_agrees_with_the_model(
        calls in prop::collection::vec((0..8, 0..600usize, 1..60usize, 0..2usize), 0..300),
    ) {
        let mut model = Model::new();
        for (call, choice, size, lane) in calls {
            model.heap.prepare(2).unwrap();
            match call {
                0..3 => model.take(LANES[lane], size),
                3 => model.take_range(choice..choice + size),
                _ if model.live.is_empty() => {}
                4 => model.cut(choice, size),
                _ => model.free(choice, LANES[lane]),
            }
            model.check();
        }
        while !model.live.is_empty() {
            model.free(0, LANES[0]);
        }
        while let Some(id) = { model.heap.free_spans(LANES[1], 0).next() } {
            model.heap.hold(id);
            model.give(id, LANES[0]);
        }
        prop_assert_eq!(model.heap.iter().count(), REGIONS.len());
    }
}

#[test]
fn only_what_stays_untaken_is_cold() {
    let mut heap = Model::new().heap;
    let region = heap.around(400).unwrap();
    heap.mark_cold(region);
    let block = heap.take(LANES[0], 30).unwrap();
    let merged = heap.give(block, LANES[0]);
    assert_eq!((heap[merged].range(), heap[merged].cold()), (400..600, 430..600));
}
