//! Why the engine returns no point.

use bucketworks_curves::Group;

use crate::BackendKind;

/// Why an engine could not start, or could not compute an MSM.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A point or a scalar is invalid.
    #[error(transparent)]
    Input(#[from] bucketworks_curves::Error),
    /// There are not enough bases for the scalars.
    #[error("{length} scalars from offset {offset} run past the end of {count} bases")]
    PastTheEnd {
        /// The first base asked for.
        offset: u64,
        /// The number of scalars.
        length: u64,
        /// The number of bases.
        count: u64,
    },
    /// This machine cannot run the backend.
    #[error("the {0} backend needs instructions that this CPU lacks")]
    Unavailable(BackendKind),
    /// The backend computed a known sum wrongly, so it is not used.
    #[error("the {backend} backend failed its known-answer test on {group}")]
    KnownAnswer {
        /// The backend.
        backend: BackendKind,
        /// The group that it got wrong.
        group: Group,
    },
    /// The bases were loaded by an engine that keeps them in another form.
    #[error("the bases were loaded by another backend, or for another group")]
    ForeignBases,
    /// A setting or a task is out of range.
    #[error("{0}")]
    Invalid(&'static str),
    /// A table cannot be built. MSMs still run without it.
    #[error("cannot build a table: {0}")]
    Table(&'static str),
    /// A GPU, or its driver, is missing or has failed.
    #[error("the GPU cannot be used: {0}")]
    Device(String),
    /// The threads could not be started.
    #[error("cannot start the engine's threads: {0}")]
    Threads(String),
    /// The caller cancelled the call.
    #[error("the MSM was cancelled")]
    Cancelled,
}
