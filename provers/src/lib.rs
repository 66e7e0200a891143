//! Reads the files in which provers keep their keys and witnesses, and makes [`groth16`] proofs.
//!
//! A format is always stated, never guessed: the same bytes often make valid, but different,
//! points or scalars in another.
//!
//! This package is stable.

use std::io;

pub mod groth16;
mod iden3;
mod keys;
mod plain;
mod points;
mod recognise;
mod region;
mod scalars;
mod sections;
mod text;

pub use points::{PointFile, PointFormat, PointOptions};
pub use scalars::{ScalarFormat, ScalarOptions, read_scalar_file, read_scalars};
pub use sections::KeyFile;

/// Why a file cannot be read, or a proof made. No error holds the value of a scalar.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The content is not valid points or scalars, or the provider failed.
    #[error(transparent)]
    Content(#[from] bucketworks_client::Error),
    /// A line of a text file is not what the format has there.
    #[error("line {line}: {problem}")]
    #[non_exhaustive]
    Line {
        /// Its number, from one.
        line: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// The file as a whole does not fit the format, group or section that was asked for. If other
    /// options would read it, the message says which.
    // The CLI turns these last clauses into its flags: "give the group", "give no encoding", and
    // "try group `bn254-g1` and encoding `arkworks`".
    #[error("{0}")]
    Mismatch(String),
    /// A file has more scalars than the caller can use. It has not been read to its end.
    #[error("the file has more than {most} scalars")]
    #[non_exhaustive]
    TooManyScalars {
        /// How many the caller can use.
        most: u64,
        /// How many there are, unless that would take reading them all.
        count: Option<u64>,
    },
    /// The circuit cannot be synthesised.
    #[error(transparent)]
    Synthesis(#[from] ark_relations::gr1cs::SynthesisError),
    /// The proof that was made does not verify.
    #[error(
        "the proof does not verify: the witness does not satisfy the key's circuit, or the key is damaged"
    )]
    Unsatisfied,
}

impl Error {
    /// The same error, saying what the file was expected to be. A file without magic bytes that does
    /// not fit may be a sound one of another sort, so no error calls it damaged.
    pub(crate) fn reading(self, expected: &str) -> Self {
        match self {
            Self::Mismatch(problem) => {
                Self::Mismatch(format!("cannot read the file as {expected}: {problem}"))
            }
            other => other,
        }
    }

    /// The same error, saying which part of the file a bad point is in.
    pub(crate) fn within(self, part: impl std::fmt::Display) -> Self {
        match self {
            Self::Content(bucketworks_client::Error::Failed(failure)) => {
                Self::Content(failure.within(part).into())
            }
            other => other,
        }
    }
}

impl From<bucketworks_client::InputError> for Error {
    fn from(error: bucketworks_client::InputError) -> Self {
        Self::Content(error.into())
    }
}
