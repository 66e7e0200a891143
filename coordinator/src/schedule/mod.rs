//! Every decision about a job's work, as pure functions and state machines: events and the time go
//! in, and what to do comes out. So tests need no sockets, and a simulation can drive the real code.
//!
//! 1. A [`Load`] follows each worker's calls, from which [`estimates`] gives speeds and backlogs.
//! 2. [`feeds`] cuts an MSM into a share for each worker, by points or by windows.
//! 3. Each [`Feed`] turns its share into tasks as the scalars arrive.
//! 4. A task's [`TaskSize`] limits how many like it are in flight on one worker.
//! 5. [`Attempts`] sees each task through failures, hedging and audits.

mod attempts;
mod cost;
mod feed;
mod load;
mod placement;
mod split;
mod warming;

pub use attempts::{Attempts, Candidate, Step};
pub use cost::{Cost, TaskSize};
pub(crate) use feed::CLIENT_IDLE_TIMEOUT;
pub use feed::{Feed, Pressure, feeds};
pub use load::{Load, WorkerEstimate, estimates};
pub(crate) use load::{avoid_suspects, retry_hint};
pub use split::BaseRange;
pub(crate) use warming::spans_to_warm;
