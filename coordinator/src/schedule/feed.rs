//! When a share's scalars become a task.
//!
//! One long task is the least work, since its windows are widest, but its worker waits until the
//! last scalar is in. So a share is cut early only while its worker has nothing else of it, and only
//! if the wait would matter. Shares do not wait for each other.

/// Longer tasks would save next to nothing.
const TASK_POINTS: u64 = 1 << 22;
/// An early task has at least this part of its share. That bounds both the wait for the first task
/// and, where the network is the limit, the work left when the last scalar is in.
const EARLY_PARTS: u64 = 16;
/// A wait of less than this part of a share's work costs less than cutting the share does.
const TOLERATED_WAIT: f64 = 0.06;

/// What is known about the scalars that are still to come.
#[derive(Clone, Copy)]
pub enum Pressure {
    /// They should all be in after this many seconds.
    Arriving(f64),
    /// None can come until memory is freed, or the client has gone quiet.
    Stopped,
}

/// The progress of one share, in points.
pub struct Feed {
    /// Those that have not arrived, and those that have and are in no task yet.
    expected: u64,
    pending: u64,
    least: u64,
    most: u64,
    /// The time that its worker needs for all of it.
    seconds: f64,
    running: usize,
}

impl Feed {
    /// For a share of which `room` points fit its part of the memory.
    pub fn new(points: u64, room: u64, seconds: f64) -> Self {
        // Half of the room leaves the other half to fill while a task runs.
        let most = points.div_ceil(points.div_ceil(TASK_POINTS.min(room / 2).max(1)).max(1));
        let least = most.min(points.div_ceil(EARLY_PARTS));
        Self { expected: points, pending: 0, least, most, seconds, running: 0 }
    }

    /// The scalars of this many more points are in.
    pub fn arrived(&mut self, points: u64) {
        (self.expected, self.pending) = (self.expected - points, self.pending + points);
    }

    /// One of its tasks has ended.
    pub fn finished(&mut self) {
        self.running -= 1;
    }

    /// The points of a task that starts now with all that are pending, if one should.
    pub fn take(&mut self, pressure: Pressure) -> Option<u64> {
        let early = match pressure {
            Pressure::Arriving(wait) => {
                self.pending >= self.least && wait > TOLERATED_WAIT * self.seconds
            }
            Pressure::Stopped => true,
        };
        let due = self.expected == 0 || self.pending >= self.most || (early && self.running == 0);
        (due && self.pending > 0).then(|| {
            self.running += 1;
            std::mem::take(&mut self.pending)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tasks of a share that arrives in 64 pieces, if none of them ends meanwhile.
    fn tasks(mut feed: Feed, pressure: Pressure) -> Vec<u64> {
        let piece = feed.expected / 64;
        let tasks = (0..64).filter_map(|_| {
            feed.arrived(piece);
            feed.take(pressure)
        });
        tasks.collect()
    }

    #[test]
    fn a_share_is_cut_only_for_a_reason() {
        let feed = |room| Feed::new(6400, room, 1.0);
        assert_eq!(tasks(feed(u64::MAX), Pressure::Arriving(0.01)), [6400]);
        assert_eq!(tasks(feed(u64::MAX), Pressure::Arriving(0.5)), [400, 6000]);
        assert_eq!(tasks(feed(u64::MAX), Pressure::Stopped), [100, 6300]);
        assert_eq!(tasks(feed(3200), Pressure::Arriving(0.01)), [1600; 4]);
    }

    #[test]
    fn an_idle_worker_gets_what_has_gathered() {
        let (mut feed, slow) = (Feed::new(1600, u64::MAX, 1.0), Pressure::Arriving(9.0));
        feed.arrived(100);
        assert_eq!(feed.take(slow), Some(100));
        feed.arrived(300);
        assert_eq!(feed.take(slow), None);
        feed.finished();
        assert_eq!(feed.take(slow), Some(300));
    }
}
