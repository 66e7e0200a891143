//! Errors as they cross the wire: a gRPC status with a `google.rpc.ErrorInfo`.

use std::{fmt, time::Duration};

use bucketworks_curves::{Error as Input, PointFault};
use tonic::{Code, Status};
use tonic_types::StatusExt;

#[cfg(feature = "server")]
mod server;

const DOMAIN: &str = "bucketworks";

/// The cause of a failed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Reason {
    /// The request contradicts itself, or names an unknown group or encoding.
    InvalidRequest,
    /// A point has bad flags, or a coordinate that is not below the modulus.
    MalformedPoint,
    /// A point is not on the curve.
    PointOffCurve,
    /// A point is outside the prime-order subgroup.
    PointOffSubgroup,
    /// A scalar is not below the group order.
    ScalarOutOfRange,
    /// There is more or less data than was declared.
    WrongLength,
    /// A range runs past the end of its bases or scalars.
    PastTheEnd,
    /// The request is beyond one of the server's limits.
    LimitExceeded,
    /// No base set has that name or id.
    UnknownBases,
    /// The name stands for other points.
    NameTaken,
    /// The store lacks some chunks of the set. Uploading it again sends only those.
    ChunksMissing,
    /// The store has no room for the set. It keeps what it had.
    StoreFull,
    /// The client stopped sending, or sent too slowly.
    Stalled,
    /// The call's timeout passed.
    DeadlineExceeded,
    /// The token is missing or unknown.
    Unauthenticated,
    /// The token does not allow this.
    PermissionDenied,
    /// The cluster has all the work that it can queue. The call may succeed later.
    Overloaded,
    /// The store cannot be reached. The call may succeed later.
    StoreUnavailable,
    /// The server or its workers cannot be reached. The call may succeed later.
    Unavailable,
    /// Something that should not happen did.
    Internal,
    /// The caller cancelled the call. Only an engine in its own process can still tell it so.
    Cancelled,
}

impl Reason {
    /// What stands in for a reason from a later version.
    fn nearest(code: Code) -> Self {
        match code {
            Code::InvalidArgument => Self::InvalidRequest,
            Code::OutOfRange => Self::LimitExceeded,
            Code::DeadlineExceeded => Self::DeadlineExceeded,
            Code::Unavailable => Self::Unavailable,
            _ => Self::Internal,
        }
    }
}

/// A failed call. It never holds the value of a scalar.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Failure {
    /// The cause.
    pub reason: Reason,
    /// The cause in words, with the offender.
    pub message: String,
    /// The position of the point or scalar at fault, from zero.
    pub index: Option<u64>,
    /// How long the server suggests waiting before the call is made again.
    pub retry_after: Option<Duration>,
    /// The id of the job that failed, as its coordinator's log has it. A call that was no job has
    /// none, and neither has a failure that the coordinator did not report.
    pub job: Option<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)?;
        self.job.iter().try_for_each(|job| write!(formatter, " (job {job})"))
    }
}

impl Failure {
    /// A failure with no index.
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string(), index: None, retry_after: None, job: None }
    }

    /// A failure whose reason is [`Reason::InvalidRequest`].
    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Reason::InvalidRequest, message)
    }

    /// The same failure, with the position of its point or scalar.
    #[must_use]
    pub fn at(self, index: u64) -> Self {
        Self { index: Some(index), ..self }
    }

    /// The same failure, saying which part of the request it is about.
    #[must_use]
    pub fn within(self, part: impl fmt::Display) -> Self {
        Self { message: format!("{part}: {}", self.message), ..self }
    }
}

impl From<Input> for Failure {
    fn from(error: Input) -> Self {
        let reason = match error {
            Input::Point { fault: PointFault::OffCurve, .. } => Reason::PointOffCurve,
            Input::Point { fault: PointFault::OffSubgroup, .. } => Reason::PointOffSubgroup,
            Input::Point { .. } => Reason::MalformedPoint,
            Input::Scalar { .. } => Reason::ScalarOutOfRange,
            Input::Length { .. } => Reason::WrongLength,
            _ => Reason::InvalidRequest,
        };
        Self { index: error.index(), ..Self::new(reason, error) }
    }
}

/// Reads a peer's status. One without our details comes from gRPC itself. Transport faults surface under several
/// codes, so all but an oversized message count as the peer being unavailable.
pub fn from_status(status: Status) -> Failure {
    let Some(info) = status.get_details_error_info().filter(|info| info.domain == DOMAIN) else {
        let reason = if status.code() == Code::OutOfRange {
            Reason::LimitExceeded
        } else {
            Reason::Unavailable
        };
        let causes =
            std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
        let cause = causes.last().map_or_else(|| status.code().to_string(), ToString::to_string);
        return Failure::new(reason, format!("{} ({cause})", status.message()));
    };
    Failure {
        reason: info.reason.parse().unwrap_or(Reason::nearest(status.code())),
        message: status.message().to_owned(),
        index: info.metadata.get("index").and_then(|index| index.parse().ok()),
        retry_after: status.get_details_retry_info().and_then(|info| info.retry_delay),
        job: info.metadata.get("job").cloned(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use tonic_types::ErrorDetails;

    use super::*;

    #[test]
    fn an_unknown_reason_goes_by_its_code() {
        let details = ErrorDetails::with_error_info("DRAINING", DOMAIN, HashMap::new());
        let status = Status::with_error_details(Code::Unavailable, "later", details);
        assert_eq!(from_status(status), Failure::new(Reason::Unavailable, "later"));
    }
}
