//! How one pool behaves, and what it can be asked for.

use std::time::Duration;

use super::lanes::Zone;
use crate::error::{Result, ensure};
use crate::place::Stream;
use crate::units::{MAX_SIZE, MIB};

/// The least that a pool takes from the system when it grows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Refill {
    /// So many bytes.
    Bytes(usize),
    /// This share of what is available on the device at that moment, which is 95% of what is free.
    Fraction(f64),
}

impl Refill {
    /// What fractions are taken of. The rest is left to libraries and the driver.
    pub(crate) fn available(free: usize) -> usize {
        (free as f64 * 0.95) as usize
    }

    pub(crate) fn validate(self) -> Result<()> {
        match self {
            Self::Bytes(bytes) => ensure_size(bytes),
            Self::Fraction(share) => {
                ensure!(
                    share > 0.0 && share <= 1.0,
                    InvalidArgument,
                    "the fraction {share} is not above 0 and at most 1"
                );
                Ok(())
            }
        }
    }

    pub(crate) fn bytes(self, free: impl FnOnce() -> Result<usize>) -> Result<usize> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Fraction(share) => Ok((Self::available(free()?) as f64 * share) as usize),
        }
    }
}

/// What a block waits for between its free and its reuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ordering {
    /// Nothing: the caller sees to it.
    None,
    /// Nothing on its own stream; any other waits for that one.
    ByStream,
    /// Its stream, since the CPU will write to it at once.
    UntilDone,
}

/// When a pool that is short of memory gives idle memory back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shedding {
    /// To make room for its own growth, and for other users of the device once it has failed.
    ForAnybody,
    /// Only to make room for its own growth.
    ForItself,
    /// Only when it is told to release.
    OnRequest,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    /// Every block's size is a multiple of this.
    pub(crate) unit: usize,
    pub(crate) small_up_to: usize,
    pub(crate) huge_above: usize,
    /// Larger requests go straight to the system.
    pub(crate) direct_above: usize,
    /// For when the pool has nothing.
    pub(crate) first_refill: Refill,
    pub(crate) refill: Refill,
    /// Whether separate regions are powers of two, and each that was ample doubles `refill`.
    pub(crate) doubles: bool,
    pub(crate) shedding: Shedding,
    /// Whether blocks have guard bytes. For plain regions of a device, and `Ordering::None`.
    pub(crate) guarded: bool,
    /// Separate regions are a multiple of this.
    pub(crate) region_step: usize,
    /// Whether idle regions go before the pool grows to twice its peak use.
    pub(crate) thrifty: bool,
    /// Whether large gaps go before the pool grows in place: see `gaps`.
    pub(crate) sheds_gaps: bool,
    pub(crate) ordering: Ordering,
    /// Whether to ask the driver about each stream, not trusting the caller to say.
    pub(crate) checks_streams: bool,
    /// How long an exhausted pool waits for other threads' frees.
    pub(crate) patience: Duration,
    /// Whether the directory leads from its addresses to it.
    pub(crate) listed: bool,
}

impl Policy {
    /// Grows by what is missing, and no more.
    pub(crate) const fn on_demand(unit: usize) -> Self {
        Self {
            unit,
            small_up_to: 0,
            huge_above: usize::MAX,
            direct_above: usize::MAX,
            first_refill: Refill::Bytes(0),
            refill: Refill::Bytes(0),
            doubles: false,
            shedding: Shedding::ForAnybody,
            guarded: false,
            region_step: 2 * MIB,
            thrifty: false,
            sheds_gaps: false,
            ordering: Ordering::None,
            checks_streams: false,
            patience: Duration::ZERO,
            listed: true,
        }
    }

    /// What every block is aligned to.
    pub(crate) fn alignment(&self) -> usize {
        (1 << self.unit.trailing_zeros()).min(MAX_NATURAL_ALIGNMENT)
    }

    #[inline(always)]
    pub(super) fn zone_by_size(&self, size: usize) -> Zone {
        if size <= self.small_up_to {
            Zone::Small
        } else if size <= self.huge_above {
            Zone::Main
        } else {
            Zone::Huge
        }
    }

    pub(super) fn zone(&self, request: &Request) -> Zone {
        // A zone of its own would cost a pool with large refills a whole refill more.
        let grows_on_demand = self.refill == Refill::Bytes(0);
        if request.size > self.direct_above {
            Zone::Direct
        } else if request.persistent && grows_on_demand {
            Zone::Persistent
        } else {
            self.zone_by_size(request.size)
        }
    }
}

/// The smallest page of any system, and so the most that every source gives without being asked.
const MAX_NATURAL_ALIGNMENT: usize = 4096;
/// The largest alignment that can be asked for.
const MAX_ALIGNMENT: usize = 1 << 30;

/// A block to allocate, with more than its size to say about it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Request {
    pub(crate) size: usize,
    pub(crate) alignment: usize,
    pub(crate) stream: Option<Stream>,
    pub(crate) zeroed: bool,
    pub(crate) persistent: bool,
    pub(crate) impatient: bool,
    pub(crate) freed_before: u64,
}

impl Request {
    /// So many bytes, at the pool's own alignment, for the legacy default stream.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            alignment: 1,
            stream: None,
            zeroed: false,
            persistent: false,
            impatient: false,
            freed_before: 0,
        }
    }

    /// At a multiple of `alignment`, which is a power of two up to 1 GiB.
    pub fn aligned(self, alignment: usize) -> Self {
        Self { alignment, ..self }
    }

    /// For work on `stream`. Pools that know no streams ignore it.
    pub fn on(self, stream: Stream) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Filled with zeros, unless it is memory that the library never touches.
    pub fn zeroed(self) -> Self {
        Self { zeroed: true, ..self }
    }

    /// Expected to live long, as weights do, and so kept apart from temporaries.
    pub fn persistent(self) -> Self {
        Self { persistent: true, ..self }
    }

    /// Fails without waiting for other threads to free, whatever the pool's retry time.
    pub fn without_retry(self) -> Self {
        Self { impatient: true, ..self }
    }

    /// Takes no memory whose free a [`SharedCounter`](crate::SharedCounter) has stamped above
    /// `count`. 0 takes any.
    pub fn freed_before(self, count: u64) -> Self {
        Self { freed_before: count, ..self }
    }

    #[inline(always)]
    pub(crate) fn stream(&self) -> Stream {
        self.stream.unwrap_or(Stream::LEGACY)
    }

    /// Whether there is nothing to it but a size and a stream.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        self.alignment == 1 && !self.zeroed && !self.persistent
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Self { size, alignment, .. } = *self;
        ensure_size(size)?;
        ensure!(
            alignment.is_power_of_two() && alignment <= MAX_ALIGNMENT,
            InvalidArgument,
            "the alignment {alignment} is not a power of two up to 1 GiB"
        );
        Ok(())
    }
}

fn ensure_size(size: usize) -> Result<()> {
    let negative = size as isize;
    ensure!(
        size as u64 <= MAX_SIZE,
        InvalidArgument,
        "cannot allocate {size} bytes: that is the negative size {negative}"
    );
    Ok(())
}

impl From<usize> for Request {
    fn from(size: usize) -> Self {
        Self::new(size)
    }
}
