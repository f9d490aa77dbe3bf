//! How a handler says that it did not work.

use std::fmt;

use crate::bindings::types::Problem;

/// What a handler that can fail returns.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a handler did not work. Any standard error turns into one with `?`.
///
/// What the handler emitted and wrote to state before it failed is taken back.
#[derive(Debug)]
pub struct Error(pub(crate) Box<Problem>);

impl Error {
    /// The tuple has failed, for this reason.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(Problem::Failed(cause.to_string())))
    }

    /// Something that the handler needs is away. The tuple has not failed: Gale waits and tries again.
    pub fn unavailable(cause: impl fmt::Display) -> Self {
        Self(Box::new(Problem::Unavailable(cause.to_string())))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Problem::Failed(cause) | Problem::Unavailable(cause)) = &*self.0;
        f.write_str(cause)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::new(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

/// What a handler may return in place of a `T`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "this handler must return `{T}` or `gale::Result<{T}>`, not `{Self}`")]
pub trait Outcome<T> {
    /// If not, nothing needs to be kept for taking the handler's work back.
    const CAN_FAIL: bool;
    fn into_result(self) -> Result<T>;
}

impl<T> Outcome<T> for T {
    const CAN_FAIL: bool = false;

    #[inline(always)]
    fn into_result(self) -> Result<T> {
        Ok(self)
    }
}

impl<T> Outcome<T> for Result<T> {
    const CAN_FAIL: bool = true;

    #[inline(always)]
    fn into_result(self) -> Result<T> {
        self
    }
}
