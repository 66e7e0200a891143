//! Every decision about a job's work, as pure functions and state machines: events and the time go
//! in, and what to do comes out. So tests need no sockets, and a simulation can drive the real code.
//!
//! 1. [`shares`] cuts an MSM among the workers, by points or by windows.
//! 2. A [`Feed`] turns each share into tasks as its scalars arrive.
//! 3. [`Attempts`] sees each task through failures, stragglers and audits.

mod attempts;
mod feed;
mod placement;
mod split;

pub use attempts::{Attempts, Candidate, Step};
pub use feed::{Feed, Pressure};
pub(crate) use placement::spans;
pub(crate) use split::SMALL_SECONDS;
pub use split::{Cost, Share, Target, Worker, shares};
