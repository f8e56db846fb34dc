//! What users stored with a release opens whole. The files of a release are never edited.
//! `tests/learning/saved.rs` serves a step from the learned plan.

use tensormem::plan::{self, csv};
use tensormem::trace::{self, Event};

#[test]
fn a_trace_of_0_1_opens() {
    let trace = trace::read(&include_bytes!("0.1/trace.csv")[..]).unwrap();
    let expected = [
        Event::Alloc { id: 0, size: 1 << 20, stream: 0 },
        Event::Alloc { id: 1, size: 4096, stream: 1 },
        Event::Use { id: 1, stream: 0 },
        Event::Free { id: 1 },
        Event::Step,
        Event::Alloc { id: 2, size: 100, stream: 0 },
    ];
    assert_eq!(trace.events(), expected);
    assert!(trace.warnings().is_empty());
}

#[test]
fn a_plan_of_0_1_opens() {
    let (buffers, offsets) = csv::read_plan(&include_bytes!("0.1/plan.csv")[..]).unwrap();
    assert_eq!(offsets, [0, 128, 384, 384]);
    assert_eq!(plan::verify(&buffers, &offsets), Ok(640));
    let [_, joined, half, _] = &buffers[..] else { panic!("{buffers:?}") };
    assert_eq!((&*joined.id, joined.lower, joined.upper, joined.alignment), ("joined", 2, 8, 64));
    assert_eq!((&joined.gaps[0].during, &joined.gaps[0].window), (&(4..6), &(0..256)));
    assert_eq!(half.alias.as_ref().map(|alias| (alias.of, alias.offset)), Some((1, 256)));
}
