//! The scheduler: who is admitted, how an MSM is split, and where and when its tasks run. It is all
//! pure functions and state machines: events and the time go in, and what to do comes out. So tests
//! need no sockets, and a simulation can drive the real code.
//!
//! A job passes through it in this order:
//!
//! 1. `Places` admits a job, and `Memory` lets its data in. Both go by its [`Party`].
//! 2. A [`Load`] follows each worker's calls, from which [`estimates`] gives speeds and backlogs.
//! 3. [`feeds`] cuts an MSM into a share for each worker, by points or by windows.
//! 4. Each [`Feed`] turns its share into tasks as the scalars arrive.
//! 5. A [`CallQueue`] lets a few tasks of each [`TaskSize`] go to a worker, with labels in turn.
//! 6. `Attempts` sees each task through failures and hedging.
//! 7. An `AuditPlan` says how a second worker would check its answer.

mod attempts;
mod audits;
mod calls;
mod cost;
mod feed;
mod forecast;
mod load;
mod memory;
mod party;
mod placement;
mod places;
mod split;
mod warming;

pub(crate) use attempts::disagreement;
pub(crate) use attempts::{Attempts, Candidate, Step};
pub(crate) use audits::{AuditPlan, COEFFICIENT_BITS, combination_fits, plan_audit, usual_auditor};
pub use calls::CallQueue;
pub use cost::{Cost, TaskSize};
pub(crate) use feed::CLIENT_IDLE_TIMEOUT;
pub use feed::{Feed, Pressure, feeds};
pub use forecast::{Forecast, Hardware};
pub use load::{Load, WorkerEstimate, estimates};
pub(crate) use load::{avoid_suspects, retry_hint};
pub(crate) use memory::Memory;
pub use party::{Class, Party, Queue, QueueTicket};
pub use placement::Placements;
pub(crate) use places::Places;
pub use split::BaseRange;
pub(crate) use warming::spans_to_warm;
