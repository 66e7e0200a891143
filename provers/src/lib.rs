//! Reads the files in which provers keep their keys and witnesses.
//!
//! A format is always stated, never guessed: the same bytes often make valid, but different,
//! points or scalars in another.

use std::io;

mod eth_setup;
mod points;
mod scalars;
mod text;

pub use points::{PointFile, PointFormat};
pub use scalars::{ScalarFormat, read_scalars};

/// Why a file cannot be read. No error holds the value of a scalar.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The content is not valid points or scalars.
    #[error(transparent)]
    Content(#[from] bucketworks_client::Error),
    /// A line of a text file is not what the format has there.
    #[error("line {line}: {problem}")]
    Line {
        /// Its number, from one.
        line: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// The file as a whole does not fit the format, group or section that was asked for.
    #[error("{0}")]
    Mismatch(String),
}

impl From<bucketworks_client::InputError> for Error {
    fn from(error: bucketworks_client::InputError) -> Self {
        Self::Content(error.into())
    }
}
