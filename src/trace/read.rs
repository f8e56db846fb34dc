//! Reads our traces and RMM's logs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Read;

use super::{Block, Event, Trace};
use crate::error::{Error, Result};
use crate::table::{Column, Reader, Row};
use crate::units::MAX_SIZE;

/// The most events in a trace that is read.
pub const MAX_EVENTS: usize = 20_000_000;

const OP: usize = 0;
const ID: usize = 1;
const SIZE: usize = 2;
const STREAM: usize = 3;
const THREAD: usize = 4;
const LOWER: usize = 5;

/// The second spellings are RMM's.
const COLUMNS: [Column; 6] = [
    Column::required(&["op", "action"]),
    Column::required(&["id", "pointer"]),
    Column::required(&["size"]),
    Column::optional(&["stream"]),
    Column::optional(&["thread"]),
    // Marks a list of buffers, whose `op` would be the operator that makes each.
    Column::optional(&["lower", "start", "begin"]),
];

/// CUDA's handles of the legacy default stream, and of each thread's own.
const LEGACY_STREAM: &str = "0x1";
const PER_THREAD_STREAM: &str = "0x2";

/// Whether a file that starts with these bytes is a trace, rather than buffers or a plan.
pub fn is_trace(start: &[u8]) -> bool {
    Reader::new(start, &COLUMNS).is_ok_and(|reader| reader.name_of(LOWER).is_none())
}

/// Reads a trace, or a log of RMM's `logging_resource_adaptor`. Errors name the line.
///
/// A last row that may have been cut off is left out, with one of [`Trace::warnings`].
pub fn read(input: impl Read) -> Result<Trace> {
    let mut reader = Reader::new(input, &COLUMNS[..LOWER])?;
    let is_rmm = reader.name_of(ID) == Some("pointer");
    let mut builder = Builder { is_rmm, ..Builder::default() };
    while let Some(row) = reader.next_row()? {
        builder.add(&row)?;
    }
    Ok(builder.finish())
}

#[derive(Clone, Copy)]
enum Op {
    Alloc,
    Free,
    Use,
    Step,
    FailedAlloc,
}

impl Op {
    fn parse(name: &[u8]) -> Option<Self> {
        let names = [
            ("alloc", Self::Alloc),
            ("free", Self::Free),
            ("use", Self::Use),
            ("step", Self::Step),
            ("allocate", Self::Alloc),
            ("allocate failure", Self::FailedAlloc),
        ];
        names.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())).map(|n| n.1)
    }

    fn columns(self) -> &'static [usize] {
        match self {
            Self::Alloc => &[ID, SIZE, STREAM],
            Self::Free => &[ID],
            Self::Use => &[ID, STREAM],
            Self::Step | Self::FailedAlloc => &[],
        }
    }
}

#[derive(Default)]
struct Builder {
    is_rmm: bool,
    trace: Trace,
    /// Each live block's index, and the line that allocated it.
    live: HashMap<Box<[u8]>, (u64, u64)>,
    live_bytes: u64,
    /// The numbers of all streams but the default one.
    streams: HashMap<String, u64>,
    failed_allocs: usize,
    unmatched_frees: usize,
}

impl Builder {
    fn add(&mut self, row: &Row) -> Result<()> {
        let op = Op::parse(row.bytes(OP));
        if op.map_or(&[OP][..], Op::columns).iter().any(|&column| row.may_be_cut(column)) {
            let line = row.line();
            self.trace.warnings.push(format!("line {line} is left out: the file ends inside it"));
            return Ok(());
        }
        let op = op.ok_or_else(|| row.bad_cell(OP, "is not alloc, free, use or step"))?;
        if self.trace.events.len() == MAX_EVENTS {
            return Err(row.error(format_args!("more than {MAX_EVENTS} events: cut it with head")));
        }
        let event = match op {
            // RMM logs empty buffers too, all at the null address.
            Op::Alloc | Op::Free if self.is_rmm && is_null(&row.text(ID)) => return Ok(()),
            Op::Alloc => self.alloc(row)?,
            Op::Free if self.is_rmm && !self.live.contains_key(row.bytes(ID)) => {
                self.unmatched_frees += 1;
                return Ok(());
            }
            Op::Free => self.free(row)?,
            Op::Use if row.bytes(STREAM).is_empty() => return Err(row.error("use needs a stream")),
            Op::Use => {
                let &(id, _) = self.live.get(row.bytes(ID)).ok_or_else(|| self.not_live(row))?;
                Event::Use { id, stream: self.stream(row) }
            }
            Op::Step => Event::Step,
            Op::FailedAlloc => {
                self.failed_allocs += 1;
                return Ok(());
            }
        };
        self.trace.events.push(event);
        Ok(())
    }

    fn alloc(&mut self, row: &Row) -> Result<Event> {
        if row.bytes(ID).is_empty() {
            return Err(row.bad_cell(ID, "is empty"));
        }
        let (id, size) = (self.trace.blocks.len() as u64, row.size(SIZE)?);
        match self.live.entry(row.bytes(ID).into()) {
            Entry::Vacant(entry) => entry.insert((id, row.line())),
            Entry::Occupied(entry) => {
                let since = entry.get().1;
                return Err(row.bad_cell(ID, &format!("is still live, since line {since}")));
            }
        };
        self.live_bytes += size;
        if self.live_bytes > MAX_SIZE {
            return Err(row.error("2^63 bytes or more are live"));
        }
        let allocated = self.trace.events.len();
        self.trace.blocks.push(Block { name: row.text(ID).into(), size, allocated, freed: None });
        Ok(Event::Alloc { id, size, stream: self.stream(row) })
    }

    fn free(&mut self, row: &Row) -> Result<Event> {
        let (id, _) = self.live.remove(row.bytes(ID)).ok_or_else(|| self.not_live(row))?;
        let block = &mut self.trace.blocks[id as usize];
        block.freed = Some(self.trace.events.len());
        self.live_bytes -= block.size;
        Ok(Event::Free { id })
    }

    fn not_live(&self, row: &Row) -> Error {
        let name = row.text(ID);
        let known = self.trace.blocks.iter().any(|block| *block.name == *name);
        row.bad_cell(ID, if known { "was freed already" } else { "was never allocated" })
    }

    fn stream(&mut self, row: &Row) -> u64 {
        let name = match row.text(STREAM) {
            name if is_null(&name) || (self.is_rmm && name == LEGACY_STREAM) => return 0,
            name if self.is_rmm && name == PER_THREAD_STREAM => {
                format!("thread {}", row.text(THREAD))
            }
            name => name.into_owned(),
        };
        let next = self.streams.len() as u64 + 1;
        *self.streams.entry(name).or_insert(next)
    }

    fn finish(mut self) -> Trace {
        self.trace.streams = self.streams.len() + 1;
        let skipped = [
            (self.failed_allocs, "allocations that failed"),
            (self.unmatched_frees, "frees of blocks from before the log began"),
        ];
        let skipped = skipped.into_iter().filter(|&(count, _)| count > 0);
        self.trace.warnings.extend(skipped.map(|(n, what)| format!("{what} are left out: {n}")));
        self.trace
    }
}

fn is_null(handle: &str) -> bool {
    matches!(handle, "" | "0" | "0.0" | "0x0" | "(nil)")
}
