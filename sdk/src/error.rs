//! What can go wrong in a policy.

use std::fmt::{self, Display};

use crate::bindings::offramp::policy::io;

/// The result of a question. An error holds the pod, and its text is shown as the reason.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a policy could not answer. `?` makes one from any standard error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    /// An error with this text.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

/// Returns early with an [`Error`], formatted as by `format!`.
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => { return Err($crate::Error::new(format_args!($($message)+))) };
}

/// Says what was being done when a `Result` failed or an `Option` was empty.
pub trait Context<T> {
    /// Puts `doing` in front of the error's text.
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(format_args!("{doing}: {error}")))
    }
}

impl<T> Context<T> for Option<T> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.ok_or_else(|| Error::new(doing))
    }
}

/// Why the host did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IoError {
    /// What sort of failure it was.
    pub kind: IoErrorKind,
    /// The host's account of it, for people.
    pub message: String,
}

/// The sorts of [`IoError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoErrorKind {
    /// `allow` does not cover it, the namespace has not lent it, or this call may only look.
    Denied,
    /// The pod answered that nothing listens on that port.
    Refused,
    /// There is no way to that pod or port.
    Unreachable,
    /// No answer came in time. The app may still have acted.
    TimedOut,
    /// A size, or the number of calls, is past its limit.
    TooLarge,
    /// Anything else. The app may still have acted.
    Failed,
}

impl IoError {
    /// An error of this kind.
    pub fn new(kind: IoErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl Display for IoError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for IoError {}

impl From<io::Error> for IoError {
    fn from(error: io::Error) -> Self {
        match error {
            io::Error::Denied(message) => Self::new(IoErrorKind::Denied, message),
            io::Error::Refused(message) => Self::new(IoErrorKind::Refused, message),
            io::Error::Unreachable(message) => Self::new(IoErrorKind::Unreachable, message),
            io::Error::TimedOut(message) => Self::new(IoErrorKind::TimedOut, message),
            io::Error::TooLarge(message) => Self::new(IoErrorKind::TooLarge, message),
            io::Error::Failed(message) => Self::new(IoErrorKind::Failed, message),
        }
    }
}
