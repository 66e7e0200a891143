//! Finding the C library that belongs to this binary, and preparing it for a Rust program.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::stdout_of;

const ARCHIVE: &str = "libbucketworks.a";

/// The functions that `rust/library.rs` calls, after `bucketworks_`.
const CALLED_FROM_RUST: [&str; 9] = [
    "close",
    "error_code",
    "error_free",
    "error_message",
    "msm_points",
    "open",
    "open_from_env",
    "point_bytes",
    "scalar_bytes",
];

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

    /// Writes into `dir` a static library that a Rust program can link.
    ///
    /// Ours holds Rust's standard library and other crates, whose symbols would clash with the
    /// program's own. So this joins it into one object, in which only the C functions are global.
    pub(super) fn isolate(&self, dir: &Path) -> Result<()> {
        const OBJECT: &str = "bucketworks.o";
        let each_function =
            |flag| CALLED_FROM_RUST.map(|name| format!("{flag}=bucketworks_{name}"));
        let mut join = Command::new("ld");
        // The final link would drop a group of sections for the program's group of the same name.
        join.args(["-r", "--force-group-allocation", "--gc-sections", "--strip-debug"]);
        join.args(each_function("--require-defined")).args(["-o", OBJECT]).arg(&self.archive);
        let mut hide = Command::new("objcopy");
        // Bitcode that was joined is no longer valid, and tools with LLVM's plugin would read it.
        hide.args(["--remove-section=.llvmbc", "--remove-section=.llvmcmd"]);
        hide.args(each_function("--keep-global-symbol")).arg(OBJECT);
        let mut pack = Command::new("ar");
        pack.args(["crs", ARCHIVE, OBJECT]);
        for mut step in [join, hide, pack] {
            stdout_of(step.current_dir(dir)).context("cannot prepare the library with binutils")?;
        }
        Ok(fs::remove_file(dir.join(OBJECT))?)
    }
}
