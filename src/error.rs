//! The one error type.

use std::fmt;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. Each kind is one `TmStatus` in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting is out of range, or contradicts another.
    InvalidArgument,
    /// The system or a limit refused the memory.
    OutOfMemory,
    /// The pointer is not a live block: freed already, interior, or foreign.
    InvalidPointer,
    /// The call is not allowed at this point.
    InvalidState,
    /// The thing named does not exist.
    NotFound,
    /// The thing named exists already.
    AlreadyExists,
    /// This machine or process lacks what the call needs, such as a CUDA driver.
    Unavailable,
    /// The CUDA driver reported an error.
    Driver,
    /// The operating system, or a callback, reported an error.
    System,
    /// No plan was found within the capacity.
    DoesNotFit,
    /// A file or a plan is damaged or inconsistent, or guard bytes were overwritten.
    InvalidData,
    /// The caller asked to stop.
    Cancelled,
    /// A bug in tensormem.
    Internal,
}

/// A failure, with a message that names its cause.
// Boxed, so that a hot call's `Result` fits in registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// Makes an error, for callbacks that need to return one.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The cause, in words.
    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Puts where it happened in front of the message.
    #[cold]
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self::new(self.kind(), format!("{context}: {}", self.message()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// `error!(Kind, "format", ...)` makes an [`Error`].
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+))
    };
}

/// `ensure!(condition, Kind, "format", ...)` returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};
