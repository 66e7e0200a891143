//! What comes back from a job.

use std::time::Duration;

/// The result of one MSM.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sum {
    /// The point, in the encoding that was asked for.
    pub point: Vec<u8>,
    /// How the work was shared.
    pub shares: Vec<Share>,
    /// The id of its job in the servers' logs. A job that was spread over several coordinators has
    /// several, and one on an engine has none.
    pub jobs: Vec<String>,
    /// The timings of its whole job. For a job that was spread, they are those of the slowest part,
    /// with the workers' time of all parts.
    pub timings: Timings,
}

/// Where a job's time went. The first four follow each other on the coordinator.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Timings {
    /// Checking the header, finding the bases, and waiting for the first data.
    pub admit: Duration,
    /// Reading and checking the data, with any waits for memory. Workers may be computing already.
    pub receive: Duration,
    /// From the last scalar to the last partial sum.
    pub compute: Duration,
    /// Adding the partial sums.
    pub combine: Duration,
    /// The arithmetic of all its tasks, added up.
    pub workers: Duration,
}

/// The part of an MSM that one worker computed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Share {
    /// The worker's name.
    pub worker: String,
    /// The number of points.
    pub points: u64,
    /// The bits of their scalars.
    pub bits: std::ops::Range<u32>,
}
