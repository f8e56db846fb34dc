//! Allocation traces: what a program allocated and freed, in order.
//!
//! A [`Writer`] takes events as they happen. `read` loads a whole file as a [`Trace`].

pub(crate) mod file;
#[cfg(feature = "csv")]
mod read;
mod steps;
#[cfg(all(test, feature = "csv"))]
mod tests;
mod write;

use std::ops::Range;

#[cfg(feature = "csv")]
pub use read::{MAX_EVENTS, is_trace, read};
pub use steps::Step;
pub use write::Writer;

/// One row of a trace. An id names one block from its `Alloc` to its `Free`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A block was allocated.
    Alloc {
        /// No live block has this id.
        id: u64,
        /// The bytes requested.
        size: u64,
        /// The stream that it was allocated on; 0 is the default stream, or none.
        stream: u64,
    },
    /// A live block was freed.
    Free {
        /// The block.
        id: u64,
    },
    /// A live block is used on another stream than its own, as `record_stream` tells.
    Use {
        /// The block.
        id: u64,
        /// The other stream.
        stream: u64,
    },
    /// An iteration ended.
    Step,
}

/// One allocation of a [`Trace`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// Its id in the file, which other blocks may have had before.
    pub name: Box<str>,
    /// The bytes requested.
    pub size: u64,
    /// The index of the event that allocates it.
    pub allocated: usize,
    /// The index of the event that frees it, if one does.
    pub freed: Option<usize>,
}

impl Block {
    /// Whether it is both allocated and freed among these events.
    pub fn lives_within(&self, events: &Range<usize>) -> bool {
        events.contains(&self.allocated) && self.freed.is_some_and(|at| events.contains(&at))
    }
}

/// A consistent trace, whose live bytes stay below 2^63. Its events' ids are indices into
/// [`Trace::blocks`], and its streams are numbered from 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    events: Vec<Event>,
    blocks: Vec<Block>,
    streams: usize,
    warnings: Vec<String>,
}

impl Trace {
    /// The events, in order.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The blocks, in order of allocation.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The number of streams, counting the default stream whether it is used or not.
    pub fn streams(&self) -> usize {
        self.streams.max(1)
    }

    /// What was left out when the file was read, in words.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The bytes that are live after each event.
    pub fn live_bytes(&self) -> impl Iterator<Item = u64> {
        self.events.iter().scan(0, |live, event| {
            match *event {
                Event::Alloc { size, .. } => *live += size,
                Event::Free { id } => *live -= self.blocks[id as usize].size,
                Event::Use { .. } | Event::Step => {}
            }
            Some(*live)
        })
    }
}
