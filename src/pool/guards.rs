//! Guarded blocks of a device, which show at their free whether anything wrote next to them.
//!
//! ```text
//!  | held: the front    AB | live: the requested bytes  CD  rounding |
//! ```
//!
//! The front is a span of its own, so the block starts at the user's pointer like any other.

use std::ops::Range;

use super::alloc::Want;
use super::state::{State, mark};
use super::{Pool, streams};
use crate::error::{Result, ensure, error};
use crate::heap::{Span, SpanId};
use crate::sys::biased::BiasedGuard;
use crate::system::Guards;

impl Want {
    /// The same block, with room for its guards.
    pub(super) fn guarded(self, unit: usize) -> Result<Self> {
        // Guards are written and waited for, which would end a capture.
        ensure!(!streams::any_capture(), InvalidState, "no guarded allocation during a capture");
        let front = unit.max(self.align);
        let size = front + (self.requested + Guards::SIZE).next_multiple_of(unit);
        Ok(Self { size, front, ..self })
    }
}

impl State {
    /// Cuts the front off a held span, and returns the block.
    pub(super) fn cut_front(&mut self, id: SpanId, front: usize) -> SpanId {
        let block = self.heap.cut(id, front);
        self.heap[block].marks |= mark::GUARDED;
        block
    }

    fn guards(&self) -> Result<Guards> {
        self.check_not_inherited()?;
        Guards::at(self.nature.place.ok_or_else(|| error!(Internal, "guards need a place"))?)
    }
}

/// How many bytes of a live block may be used.
pub(super) fn usable_size(block: &Span) -> usize {
    if block.marks & mark::GUARDED != 0 { block.requested } else { block.size() }
}

impl Pool {
    pub(super) fn arm_guards(&self, block: Range<usize>) -> Result<()> {
        let guards = self.lock().guards()?;
        guards.arm(block)
    }

    /// Finishes freeing what `take_back` returned, and then says whether its guards were whole.
    #[cold]
    pub(super) fn free_guarded(
        &'static self,
        state: BiasedGuard<'_, State>,
        id: SpanId,
    ) -> Result<()> {
        let (span, guards) = (state.heap[id], state.guards());
        drop(state);
        let verdict = match guards {
            Ok(guards) if !streams::any_capture() => {
                guards.inspect(span.start()..span.start() + span.requested)
            }
            _ => Ok(()),
        };
        let mut state = self.lock();
        let front = state.heap[id].before().expect("a guarded block has a front");
        state.give_back(front);
        state.heap[id].marks &= !mark::GUARDED;
        self.free_carefully(state, id).and(verdict)
    }
}
