//! What only servers do with a failure. The SDK is built without this, so none of it is stable.

use std::{collections::HashMap, time::Duration};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::{DOMAIN, Failure, Reason, from_status};

impl Reason {
    fn code(self) -> Code {
        match self {
            Self::InvalidRequest
            | Self::MalformedPoint
            | Self::PointOffCurve
            | Self::PointOffSubgroup
            | Self::ScalarOutOfRange
            | Self::WrongLength => Code::InvalidArgument,
            Self::PastTheEnd | Self::LimitExceeded => Code::OutOfRange,
            Self::UnknownBases => Code::NotFound,
            Self::NameTaken => Code::AlreadyExists,
            Self::ChunksMissing => Code::FailedPrecondition,
            Self::Unauthenticated => Code::Unauthenticated,
            Self::PermissionDenied => Code::PermissionDenied,
            Self::StoreFull | Self::Overloaded => Code::ResourceExhausted,
            Self::Stalled | Self::DeadlineExceeded => Code::DeadlineExceeded,
            Self::StoreUnavailable | Self::Unavailable => Code::Unavailable,
            Self::Internal => Code::Internal,
            Self::Cancelled => Code::Cancelled,
        }
    }

    /// Whether the fault is the request's, so that no other server would do better.
    pub fn is_callers(self) -> bool {
        !matches!(
            self,
            Self::StoreUnavailable
                | Self::Unavailable
                | Self::Overloaded
                | Self::Internal
                | Self::ChunksMissing
        )
    }
}

impl Failure {
    /// A failure whose reason is [`Reason::Overloaded`], with the time to wait.
    pub fn overloaded(message: impl ToString, retry_after: Duration) -> Self {
        Self { retry_after: Some(retry_after), ..Self::new(Reason::Overloaded, message) }
    }

    /// The same failure, as that of a job.
    #[must_use]
    pub fn of_job(self, id: &str) -> Self {
        Self { job: Some(id.to_owned()), ..self }
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::new(Reason::Internal, error)
    }
}

impl From<Failure> for Status {
    fn from(Failure { reason, message, index, retry_after, job }: Failure) -> Self {
        let metadata = [("index", index.map(|index| index.to_string())), ("job", job)].into_iter();
        let metadata: HashMap<_, _> =
            metadata.filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        let mut details = ErrorDetails::with_error_info(<&str>::from(reason), DOMAIN, metadata);
        if retry_after.is_some() {
            details.set_retry_info(retry_after);
        }
        Self::with_error_details(reason.code(), message, details)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        from_status(status)
    }
}
