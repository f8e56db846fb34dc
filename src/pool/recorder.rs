//! Turns what every pool does with its blocks into one trace.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use crate::error::{Error, Result, ensure, error};
use crate::heap::Span;
use crate::place::{Place, Stream};
use crate::sys::lock::Mutex;
use crate::sys::process::log;
use crate::sys::thread::ThreadId;
use crate::system::Nature;
use crate::trace::file::{TraceFile, with_pid};
use crate::trace::{Event, Writer};

pub(super) static RECORDER: Mutex<Recorder> = Mutex::new(Recorder::Off);
static IS_ON: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

pub(super) enum Recorder {
    Off,
    On(Box<Recording>),
    /// Kept for whoever asks to stop.
    Failed(Error),
}

pub(super) struct Recording {
    path: PathBuf,
    /// What is recorded; `None` for every pool.
    place: Option<Place>,
    /// A forked child opens its own at its first event, so one that only execs leaves none.
    output: Option<Writer<TraceFile>>,
    /// The live blocks that were allocated during the recording, by `key`.
    ids: FxHashMap<(usize, usize), u64>,
    next_id: u64,
    step_is_empty: bool,
    /// After the process's exit handlers, nothing else would flush.
    writes_through: bool,
}

/// A child that was forked before the first use must not take its parent's file.
pub(crate) fn own_path(path: PathBuf) -> PathBuf {
    if IS_CHILD.load(Relaxed) { with_pid(&path) } else { path }
}

fn failure(path: &Path, cause: &io::Error) -> Error {
    error!(System, "cannot record to {}: {cause}", path.display())
}

pub(super) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

impl Recorder {
    fn set(&mut self, new: Self) -> Self {
        IS_ON.store(matches!(new, Self::On(_)), Relaxed);
        std::mem::replace(self, new)
    }

    /// Runs `work` on the recording, if there is one. A failure ends it, which each pool and
    /// thread cache finds out on its careful path.
    fn with(&mut self, work: impl FnOnce(&mut Recording) -> io::Result<()>) {
        let Self::On(recording) = self else { return };
        if let Err(cause) = work(recording) {
            let failure = failure(&recording.path, &cause);
            log(&failure);
            self.set(Self::Failed(failure));
        }
    }
}

impl Recording {
    fn covers(&self, place: Option<Place>) -> bool {
        self.place
            .is_none_or(|own| place.is_some_and(|place| own.covers(place) || place.covers(own)))
    }

    fn write(&mut self, event: Event) -> io::Result<()> {
        let output = match &mut self.output {
            Some(output) => output,
            None => self.output.insert(TraceFile::open(&with_pid(&self.path))?),
        };
        self.step_is_empty = event == Event::Step;
        output.write(event, ThreadId::current().kernel_id())?;
        if self.step_is_empty || self.writes_through { output.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.as_mut().map_or(Ok(()), Writer::flush)
    }
}

/// The caller then refreshes the pools.
pub(crate) fn start(path: &Path, place: Option<Place>) -> Result<()> {
    let mut recorder = RECORDER.lock();
    ensure!(!is_on(), InvalidState, "a trace is being recorded already");
    let output = Some(TraceFile::open(path).map_err(|cause| failure(path, &cause))?);
    // A child may change its folder before it opens its own file.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let ids = FxHashMap::default();
    let recording = Recording {
        path,
        place,
        output,
        ids,
        next_id: 0,
        step_is_empty: true,
        writes_through: false,
    };
    recorder.set(Recorder::On(Box::new(recording)));
    Ok(())
}

/// Keeps a failure that there is no caller to tell of, for `stop`.
pub(crate) fn fail(cause: Error) {
    log(&cause);
    RECORDER.lock().set(Recorder::Failed(cause));
}

/// The caller then refreshes the pools.
pub(crate) fn stop() -> Result<()> {
    let mut recorder = RECORDER.lock();
    recorder.with(Recording::flush);
    match recorder.set(Recorder::Off) {
        Recorder::On(_) => Ok(()),
        Recorder::Off => Err(error!(InvalidState, "no trace is being recorded")),
        Recorder::Failed(cause) => Err(cause),
    }
}

pub(crate) fn at_exit() {
    RECORDER.lock().with(|recording| {
        recording.writes_through = true;
        recording.flush()
    });
}

/// The file and the buffered rows are the parent's.
pub(super) fn after_fork_in_child() {
    IS_CHILD.store(true, Relaxed);
    if let Recorder::On(recording) = &mut *RECORDER.lock() {
        (recording.output, recording.step_is_empty) = (None, true);
        recording.ids.clear();
    }
}

fn record(event: impl FnOnce(&mut Recording) -> Option<Event>) {
    if is_on() {
        RECORDER
            .lock()
            .with(|recording| event(recording).map_or(Ok(()), |event| recording.write(event)));
    }
}

/// Pools without a place may have the same addresses. A pool's nature never moves.
fn key(pool: &Nature, block: &Span) -> (usize, usize) {
    (std::ptr::from_ref(pool).addr(), block.start())
}

/// The default stream is 0 in a trace, and each thread's own is a different number.
fn number(stream: Option<Stream>) -> u64 {
    match stream {
        None | Some(Stream::LEGACY) => 0,
        Some(Stream::PER_THREAD) => ThreadId::current().kernel_id(),
        Some(stream) => stream.handle() as u64,
    }
}

pub(super) fn allocated(pool: &Nature, block: &Span, stream: Option<Stream>) {
    record(|recording| {
        let id = Some(recording.next_id).filter(|_| recording.covers(pool.place))?;
        recording.next_id += 1;
        recording.ids.insert(key(pool, block), id);
        Some(Event::Alloc { id, size: block.requested as u64, stream: number(stream) })
    });
}

pub(super) fn used(pool: &Nature, block: &Span, stream: Stream) {
    record(|recording| {
        Some(Event::Use {
            id: *recording.ids.get(&key(pool, block))?,
            stream: number(Some(stream)),
        })
    });
}

pub(super) fn freed(pool: &Nature, block: &Span) {
    record(|recording| Some(Event::Free { id: recording.ids.remove(&key(pool, block))? }));
}

/// A program may end a step at each of several places: that makes one row.
pub(crate) fn step_ended(place: Option<Place>) {
    record(|recording| {
        (recording.covers(place) && !recording.step_is_empty).then_some(Event::Step)
    });
}
