//! Errors as C sees them: one of rapidsnark's codes, and a message.

use std::{ffi::c_int, fmt::Display};

/// The prover's codes in the header, beside zero for success.
const ERROR: c_int = 1;
const SHORT_BUFFER: c_int = 2;
const INVALID_WITNESS_LENGTH: c_int = 3;

pub(crate) struct Error {
    pub(crate) code: c_int,
    pub(crate) message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn other(message: impl Display) -> Self {
        Self { code: ERROR, message: message.to_string() }
    }

    pub(crate) fn short_buffer(message: String) -> Self {
        Self { code: SHORT_BUFFER, message }
    }

    pub(crate) fn witness_length(message: impl Display) -> Self {
        Self { code: INVALID_WITNESS_LENGTH, message: message.to_string() }
    }

    /// The same error, saying which file it is about.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        match std::iter::successors(error.source(), |cause| cause.source()).last() {
            Some(root) => Self::other(format_args!("{error}: {root}")),
            None => Self::other(error),
        }
    }
}
