//! Keeping a server's memory, which holds scalars, out of core dumps.

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, setrlimit};

/// Stops core dumps of this process for good.
pub(crate) fn forbid() -> Result<()> {
    let none = Rlimit { current: Some(0), maximum: Some(0) };
    setrlimit(Resource::Core, none).context("cannot stop core dumps")?;
    // Linux ignores that limit when it pipes dumps to a program, such as a crash reporter.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .context("cannot stop core dumps")?;
    Ok(())
}
