//! `bucketworks link halo2` and `link arkworks`, with Cargo and with crates from the registry.

#[allow(dead_code, reason = "the system tests use the rest")]
#[path = "../system/harness.rs"]
mod harness;
mod linking;
#[path = "../project.rs"]
mod project;
mod proofs;

use std::sync::{Mutex, MutexGuard, PoisonError};

use project::Project;

/// A copy of a folder of the repository, in whose shell `link PROVER` links or else ends the script.
///
/// All projects share one target folder, `$built/..`, so that each dependency is compiled once for
/// stock builds and once for linked ones. They take turns with it, by the guard.
fn cargo_project(source: &str, name: &str) -> (Project, MutexGuard<'static, ()>) {
    static TARGET_FOLDER: Mutex<()> = Mutex::new(());
    let prelude = format!(
        r#"unset RUSTFLAGS CARGO_BUILD_RUSTC_WRAPPER RUSTC_WRAPPER CARGO_TERM_COLOR
        export CARGO_TARGET_DIR='{}/rust-provers'; built=$CARGO_TARGET_DIR/debug
        link() {{ exports=$(bucketworks link "$@"); eval "$exports"; }}"#,
        env!("CARGO_TARGET_TMPDIR").replace('\'', r"'\''")
    );
    let turn = TARGET_FOLDER.lock().unwrap_or_else(PoisonError::into_inner);
    (Project::copy(source, name, &prelude), turn)
}
