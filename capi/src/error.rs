//! Errors as C sees them: a code and a message.

use std::{ffi::CString, fmt::Display};

use bucketworks_client::{self as client, EngineError, InputError, Reason};

/// The codes of the header. Their numbers never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorCode {
    InvalidArgument = 1,
    InvalidPoint = 2,
    InvalidScalar = 3,
    Cancelled = 4,
    TimedOut = 5,
    Unavailable = 6,
    Denied = 7,
    LimitExceeded = 8,
    Internal = 9,
    Unverified = 10,
}

impl ErrorCode {
    /// Whether the cluster as a whole has failed. A refusal comes at once, and may be about one call.
    pub(crate) fn is_outage(self) -> bool {
        matches!(self, Self::Unavailable | Self::TimedOut | Self::Internal)
    }
}

/// `bucketworks_error`.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub(crate) code: ErrorCode,
    pub(crate) message: CString,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(code: ErrorCode, message: impl Display) -> Self {
        let message = CString::new(message.to_string().replace('\0', " ")).unwrap_or_default();
        Self { code, message }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    pub(crate) fn no_threads(cause: impl Display) -> Self {
        Self::new(ErrorCode::Unavailable, format!("cannot start a thread: {cause}"))
    }

    /// The same error, saying which MSM of a batch it is about if there are several.
    pub(crate) fn in_batch(self, index: usize, count: usize) -> Self {
        if count == 1 { self } else { Self::new(self.code, format!("MSM {index}: {self}")) }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.message.to_string_lossy().fmt(formatter)
    }
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        use Reason::*;
        let code = match &error {
            client::Error::Connect { .. } => ErrorCode::Unavailable,
            client::Error::Unverified { .. } => ErrorCode::Unverified,
            client::Error::KeyFile { .. } => ErrorCode::InvalidArgument,
            client::Error::Failed(failure) => match failure.reason {
                InvalidRequest | WrongLength | PastTheEnd => ErrorCode::InvalidArgument,
                MalformedPoint | PointOffCurve | PointOffSubgroup => ErrorCode::InvalidPoint,
                ScalarOutOfRange => ErrorCode::InvalidScalar,
                Cancelled => ErrorCode::Cancelled,
                DeadlineExceeded | Stalled => ErrorCode::TimedOut,
                Unavailable | StoreUnavailable | Overloaded => ErrorCode::Unavailable,
                // The library sends lost points again, so these mean that they were lost once more.
                UnknownBases | ChunksMissing => ErrorCode::Unavailable,
                Unauthenticated | PermissionDenied => ErrorCode::Denied,
                LimitExceeded | StoreFull => ErrorCode::LimitExceeded,
                _ => ErrorCode::Internal,
            },
            _ => ErrorCode::Internal,
        };
        let causes = std::iter::successors(std::error::Error::source(&error), |one| one.source());
        match causes.last() {
            Some(root) => Self::new(code, format!("{error}: {root}")),
            None => Self::new(code, error),
        }
    }
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Invalid(_) => Self::invalid(error),
            EngineError::Unavailable(_) | EngineError::Device(_) | EngineError::Threads(_) => {
                Self::new(ErrorCode::Unavailable, error)
            }
            _ => client::Error::from(error).into(),
        }
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        client::Error::from(error).into()
    }
}
