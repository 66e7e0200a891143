//! What the library writes to stderr.

use std::{fmt::Arguments, io::Write};

use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// Writes a line in one piece, so that those of several threads do not mix. A closed stderr is
/// no reason to fail an MSM.
pub fn line(text: Arguments<'_>) {
    std::io::stderr().write_all(format!("bucketworks: {text}\n").as_bytes()).ok();
}

/// Lets the engine's warnings through, such as that the CPU has taken over from a GPU. Calls after
/// the first do nothing.
pub fn show_warnings() {
    let ours = Targets::new().with_target("bucketworks", tracing::Level::WARN);
    let layer = fmt::layer().with_ansi(false).without_time().with_writer(std::io::stderr);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(ours))
        .ok();
}
