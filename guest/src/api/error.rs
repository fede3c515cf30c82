//! Making coded errors.

use crate::wit::filesystem::FsError;
use crate::wit::model::Failure;
use crate::wit::storage::StorageError;
pub use crate::wit::types::{Error, ErrorCode};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error with a code and a formatted message: `error!(NotFound, "no team {name}")`.
macro_rules! error {
    ($code:ident, $($message:tt)*) => {
        $crate::api::error::Error { code: $crate::api::error::ErrorCode::$code, message: format!($($message)*) }
    };
}

/// Returns an `error!`.
macro_rules! refuse {
    ($($error:tt)*) => {
        return Err($crate::api::error::error!($($error)*))
    };
}

pub(crate) use {error, refuse};

impl Error {
    /// Whether the whole transaction must be given up, rather than one command or agent.
    pub fn is_fatal(&self) -> bool {
        self.code == ErrorCode::StorageFailed
    }
}

impl From<StorageError> for Error {
    fn from(cause: StorageError) -> Self {
        match cause {
            StorageError::Stale(_) => {
                error!(StorageFailed, "another process changed the store first, so nothing was written")
            }
            StorageError::Failed(cause) => error!(StorageFailed, "the store failed: {cause}"),
        }
    }
}

impl From<FsError> for Error {
    fn from(cause: FsError) -> Self {
        match cause {
            FsError::NotFound(message) => error!(NotFound, "{message}"),
            FsError::Denied(message) => error!(Forbidden, "{message}"),
            FsError::Changed(message) => error!(Conflict, "{message}"),
            FsError::Failed(message) => error!(Unavailable, "{message}"),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        error!(ModelUnavailable, "{}", failure.message)
    }
}
