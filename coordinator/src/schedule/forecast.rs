//! How long one MSM should take on a planned cluster, by the cost model that splits real jobs.
//!
//! The cluster is idle, its workers are equal and have their bases but no tables, and the scalars are
//! uniform. Transfer and arithmetic are added up. A large job overlaps them in part, so where the two
//! take about as long the forecast is too high, which is the safe side for a purchase.

use bucketworks_curves::Group;
use bucketworks_proto::v1::{MAX_STREAMS, Split};

use super::{Cost, feed::task_limit, split::choose};

/// A coordinator's CPU time to relay one byte, with TLS from the client and to the worker, as
/// measured on a Zen 4.
const RELAY_SECONDS: f64 = 1.77e-9;
/// The bytes a second of one connection. One core serves it, and does half of the work of relaying.
const CONNECTION_RATE: f64 = 2.0 / RELAY_SECONDS;
/// The connections on which a worker gets large tasks.
const WORKER_CONNECTIONS: f64 = 2.0;
/// The SDK opens one more stream for each this many bytes of scalars.
const STREAM_BYTES: u64 = 32 << 20;
/// It uses one more coordinator for each this many scalars.
const COORDINATOR_SCALARS: u64 = 1 << 22;
/// What the service adds to a job of any size.
const OVERHEAD_SECONDS: f64 = 0.002;

/// The machines of a cluster.
#[derive(Clone, Copy)]
pub struct Hardware {
    /// The number of workers, at least one.
    pub workers: usize,
    /// The speed of each worker, in the additions of [`Cost`] a second.
    pub speed: f64,
    /// The number of coordinators, at least one.
    pub coordinators: u64,
    /// The bytes a second of each server's link. The client must keep up with all coordinators.
    pub link: f64,
}

/// What one MSM needs.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    /// The workers that the job is worth splitting among.
    pub workers: usize,
    /// The bases that each of those holds.
    pub points: u64,
    /// The seconds for which each of those workers computes.
    pub arithmetic: f64,
    /// The seconds that the scalars take to reach them.
    pub transfer: f64,
    /// The cores that each coordinator needs to relay them at that rate.
    pub coordinator_cores: u32,
}

impl Forecast {
    /// The forecast for an MSM of `points` points, at least one.
    pub fn new(group: Group, points: u64, hardware: Hardware) -> Self {
        let Hardware { workers, speed, coordinators, link } = hardware;
        let (split, workers) = choose(group, points as f64, std::iter::repeat_n(speed, workers));
        let (share, bits) = match split {
            Split::Windows => (points, group.scalar_bits().div_ceil(workers as u32)),
            _ => (points.div_ceil(workers as u64), group.scalar_bits()),
        };
        let whole = Cost(group).task(share as f64, bits.into()) / speed;
        let tasks = share.div_ceil(task_limit(share, whole)) as f64;
        let arithmetic = tasks * Cost(group).task(share as f64 / tasks, bits.into()) / speed;

        let coordinators = (points / COORDINATOR_SCALARS).clamp(1, coordinators);
        let bytes = points * group.scalar_bytes() as u64;
        let streams = (bytes / coordinators / STREAM_BYTES).clamp(1, MAX_STREAMS as u64);
        let to_each = share as f64 * f64::from(8 * bits.div_ceil(64));
        let relayed = (bytes as f64).max(to_each * workers as f64) / coordinators as f64;
        let relaying = relayed / link.min(streams as f64 * CONNECTION_RATE);
        let transfer = relaying.max(to_each / link.min(WORKER_CONNECTIONS * CONNECTION_RATE));
        let coordinator_cores = (relayed * RELAY_SECONDS / transfer).ceil() as u32;
        Self { workers, points: share, arithmetic, transfer, coordinator_cores }
    }

    /// The time from the client's first byte to its result.
    pub fn seconds(&self) -> f64 {
        self.arithmetic + self.transfer + OVERHEAD_SECONDS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forecast(log_size: u32, workers: usize, coordinators: u64, gigabits: f64) -> Forecast {
        let hardware = Hardware { workers, speed: 1e8, coordinators, link: gigabits * 125e6 };
        Forecast::new(Group::Bn254G1, 1 << log_size, hardware)
    }

    #[test]
    fn workers_share_the_arithmetic_and_coordinators_the_transfer() {
        let [few, many, spread] =
            [(2, 1), (8, 1), (8, 4)].map(|(workers, fronts)| forecast(26, workers, fronts, 1.0));
        assert_eq!((many.workers, many.points), (8, 1 << 23));
        assert!((few.arithmetic / many.arithmetic - 4.0).abs() < 1e-9);
        // 2 GiB at 125 MB/s.
        let transfers = [few, many, spread].map(|one| format!("{:.2}", one.transfer));
        assert_eq!(transfers, ["17.18", "17.18", "4.29"]);
    }

    #[test]
    fn a_small_job_has_no_use_for_many_workers_or_coordinators() {
        let small = forecast(4, 64, 8, 10.0);
        assert_eq!((small.workers, small.transfer), (1, forecast(4, 1, 1, 10.0).transfer));
    }
}
