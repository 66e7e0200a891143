//! Finding the C library that belongs to this binary.

use std::path::PathBuf;

use anyhow::{Context, Result};

const ARCHIVE: &str = "libbucketworks.a";

/// This binary and its static library.
pub(super) struct Installation {
    pub(super) binary: PathBuf,
    pub(super) archive: PathBuf,
    /// Changes when the library is replaced, which a build's cache would not notice by itself.
    pub(super) stamp: String,
}

impl Installation {
    /// Looks beside the binary, as in Cargo's target folder, and then in the `lib` of its prefix.
    pub(super) fn find() -> Result<Self> {
        let binary = std::env::current_exe().context("cannot find this program's file")?;
        let beside = binary.with_file_name(ARCHIVE);
        let installed = super::join(&binary, &PathBuf::from("../../lib").join(ARCHIVE));
        let missing = format!(
            "there is no {} and no {}; in Bucketworks' source, `cargo build --release` builds \
             the library and `scripts/install` installs it with this program",
            beside.display(),
            installed.display()
        );
        let archive = [beside, installed].into_iter().find(|path| path.is_file());
        let archive = archive.context(missing)?;
        let metadata = archive.metadata()?;
        let written = metadata.modified()?.duration_since(std::time::UNIX_EPOCH);
        let stamp = format!("{}-{}", metadata.len(), written.unwrap_or_default().as_secs());
        Ok(Self { binary, archive, stamp })
    }

    /// Where the shared library belongs.
    pub(super) fn shared(&self) -> PathBuf {
        self.archive.with_extension("so")
    }
}
