//! Freeing a block that more than the heap needs to know about.

use super::lanes::{Owner, Zone};
use super::state::{State, mark};
use super::turn::Turn;
use super::{Pool, watch};
use crate::error::Result;
use crate::heap::SpanId;
use crate::sys::biased::BiasedGuard;
use crate::sys::process::log;

impl Pool {
    /// Finishes freeing what `take_back` returned. The block is no longer the caller's, and what
    /// the system refuses now is tried again later: only its guards can be cause for an error.
    #[inline(never)]
    pub(super) fn free_carefully(
        &'static self,
        mut state: BiasedGuard<'_, State>,
        id: SpanId,
    ) -> Result<()> {
        let span = state.heap[id];
        if span.marks & mark::GUARDED != 0 {
            return self.free_guarded(state, id);
        }
        watch::freed(&state.nature, &span);
        state.mark_freed(id);
        if let Some(learner) = &mut state.learner {
            learner.note_free(span.tag, span.marks & mark::USED_ELSEWHERE != 0);
        }
        let is_direct = span.marks & mark::DIRECT != 0;
        if is_direct {
            state.tally.direct -= span.size();
        }
        let may_call = !state.inherited && !self.turnstile.is_mine();
        let in_order = is_direct && may_call && state.nature.stream_ordered;
        if !in_order && !state.stamp_freed(id) {
            state.free_in_order(id);
        }
        let (has_waiters, is_last) =
            (state.waiters > 0, state.abandoned && state.tally.live_blocks() == 0);
        drop(state);

        if is_direct
            && may_call
            && let Err(cause) = self.return_direct(id, in_order)
        {
            log(format_args!("a block stays reserved for now: {cause}"));
        }
        if has_waiters {
            self.freed.raise();
        }
        if is_last {
            self.end_if_abandoned();
        }
        Ok(())
    }

    fn return_direct(&'static self, id: SpanId, in_order: bool) -> Result<()> {
        if in_order {
            if self.return_on_stream(id) == Ok(true) {
                return Ok(());
            }
            self.lock().free_in_order(id);
        }
        self.lock().poll_fences();
        Turn::take(self)?.sweep(None)
    }

    /// Gives a held block back in the order of its stream. False if that would not be enough.
    fn return_on_stream(&'static self, id: SpanId) -> Result<bool> {
        let turn = Turn::take(self)?;
        let stream = turn.lock().stream_to_free_on(id);
        stream.map_or(Ok(false), |stream| turn.return_span(id, Some(stream)).map(|_| true))
    }
}

impl State {
    /// Frees a held block, or parks it until no stream but its own can still use it.
    fn free_in_order(&mut self, id: SpanId) {
        self.hold_for_streams(id);
        if self.heap[id].holds > 0 {
            self.heap[id].marks |= mark::PARKED;
        } else {
            self.give_back(id);
        }
    }

    /// Frees a held span into the lane that it has.
    pub(super) fn give_back(&mut self, id: SpanId) -> SpanId {
        self.heap.give(id, self.heap[id].lane())
    }

    /// Ends one hold on a span. A parked span is free after its last.
    pub(super) fn end_hold(&mut self, id: SpanId) {
        let span = &mut self.heap[id];
        span.holds -= 1;
        if span.holds == 0 && span.marks & mark::PARKED != 0 {
            self.give_back(id);
        }
    }

    /// Has a span that is not free go to anybody once it is free.
    pub(super) fn disown(&mut self, id: SpanId) {
        self.heap.assign(id, Owner::READY.lane(Zone::of(self.heap[id].lane())));
    }
}
