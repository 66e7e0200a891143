//! Why a call of the SDK failed.

use bucketworks_proto::{Failure, Reason, from_status};

use crate::{InputError, link::proxy_failure};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is no URL, or nothing answers there.
    #[error("cannot reach a coordinator at {url}")]
    #[non_exhaustive]
    Connect {
        /// The address.
        url: String,
        /// What went wrong.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The input was refused, here or by the server, or the cluster failed.
    #[error(transparent)]
    Failed(#[from] Failure),
    /// The points could not be read from their source.
    #[error("cannot read the points")]
    Read(#[from] std::io::Error),
    /// A client that verifies has caught the cluster in a wrong answer, which is not returned.
    #[error("verification failed: {problem}")]
    #[non_exhaustive]
    Unverified {
        /// Which answer was wrong, in words. It holds no point and no secret.
        problem: String,
    },
    /// The file of a verification key cannot be read or written, or is not a sound and private key.
    #[error("cannot use the verification key {}", path.display())]
    #[non_exhaustive]
    KeyFile {
        /// The file.
        path: std::path::PathBuf,
        /// What went wrong.
        source: std::io::Error,
    },
}

impl Error {
    pub(crate) fn is_about_the_input(&self) -> bool {
        use Reason::*;
        let Self::Failed(failure) = self else { return false };
        matches!(failure.reason, InvalidRequest | ScalarOutOfRange | PastTheEnd | UnknownBases)
    }

    /// Converts a gRPC status. A refusal by a proxy or an older server lacks our error details, so
    /// its reason is taken from its code, which keeps it from being retried in vain.
    pub(crate) fn from_status(status: tonic::Status) -> Self {
        if let Some(failure) = proxy_failure(&status) {
            return failure.clone().into();
        }
        let (code, mut failure) = (status.code(), from_status(status));
        if code == tonic::Code::Unimplemented {
            failure = failure.within("the coordinator may be of an earlier release");
        }
        failure.reason = match code {
            tonic::Code::Unauthenticated => Reason::Unauthenticated,
            tonic::Code::PermissionDenied => Reason::PermissionDenied,
            tonic::Code::Unimplemented => Reason::InvalidRequest,
            _ => failure.reason,
        };
        Self::Failed(failure)
    }

    /// A task of the SDK's own has panicked, or its runtime has shut down.
    pub(crate) fn from_join(error: tokio::task::JoinError) -> Self {
        Failure::new(Reason::Internal, error).into()
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self::Failed(error.into())
    }
}
