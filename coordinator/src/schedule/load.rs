//! How busy each worker is, and how fast it really is.
//!
//! A worker states a nominal speed. Its *lag* is log2 of how much longer its tasks take than that
//! speed predicts: a lag of 1 means twice as long. Times count from any fixed moment.

use std::time::Duration;

/// A shorter task says more about overheads than about speed, so it does not move the lag.
const SHORTEST_SAMPLE_SECONDS: f64 = 0.02;
/// A lag is forgotten after this long without a sample, so that a worker which was left out for its
/// slowness gets another chance.
const LAG_LIFETIME: Duration = Duration::from_secs(300);

/// What one coordinator knows of one worker's work.
#[derive(Clone, Copy)]
pub struct Load {
    stated_speed: f64,
    calls: u32,
    /// The work of those calls, in additions.
    work: f64,
    /// The moving average of the lag, and the time of its last sample.
    lag: Option<(f64, Duration)>,
}

/// A worker, as the scheduler sees it.
#[derive(Clone, Copy)]
pub struct WorkerEstimate<'a> {
    /// What placement hashes.
    pub name: &'a str,
    /// Point additions a second, on a 4-word prime field.
    pub speed: f64,
    /// The seconds of work that it has been given and has not finished.
    pub backlog: f64,
}

impl Load {
    /// Of an idle worker that states this many additions a second.
    pub fn new(stated_speed: f64) -> Self {
        Self { stated_speed, calls: 0, work: 0.0, lag: None }
    }

    /// A call of this many additions has been given to the worker.
    pub fn started(&mut self, work: f64) {
        (self.calls, self.work) = (self.calls + 1, self.work + work);
    }

    /// Such a call has ended, in whatever way.
    pub fn ended(&mut self, work: f64) {
        self.calls -= 1;
        // Exactly zero means idle, whatever the rounding.
        self.work = if self.calls == 0 { 0.0 } else { (self.work - work).max(1.0) };
    }

    /// The worker took `seconds` for this many additions.
    pub fn observe(&mut self, now: Duration, work: f64, seconds: f64) {
        let lag = (seconds * self.stated_speed / work).log2();
        if seconds >= SHORTEST_SAMPLE_SECONDS && lag.is_finite() {
            let average = self.lag(now).map_or(lag, |average| average + (lag - average) / 4.0);
            self.lag = Some((average, now));
        }
    }

    fn lag(&self, now: Duration) -> Option<f64> {
        self.lag.filter(|&(_, when)| now < when + LAG_LIFETIME).map(|(lag, _)| lag)
    }
}

/// The speed and backlog of each of these named workers.
///
/// A stated speed is halved for each whole factor of two by which its worker lags behind the best.
/// So one that is three times as slow counts as half as fast. Finer steps would move stripes about
/// with every bit of noise.
pub fn estimates<'a>(now: Duration, workers: &[(&'a str, Load)]) -> Vec<WorkerEstimate<'a>> {
    let best = workers.iter().filter_map(|(_, load)| load.lag(now)).fold(f64::MAX, f64::min);
    let estimates = workers.iter().map(|&(name, load)| {
        let halvings = load.lag(now).map_or(0.0, |lag| (lag - best).clamp(0.0, 20.0).floor());
        let speed = load.stated_speed / halvings.exp2();
        WorkerEstimate { name, speed, backlog: load.work / speed }
    });
    estimates.collect()
}

/// The workers that get new shares. A suspect, which has just failed a call, gets none unless all are.
pub(crate) fn avoid_suspects<W>(workers: Vec<W>, is_suspect: impl Fn(&W) -> bool) -> Vec<W> {
    let (suspects, sound): (Vec<_>, Vec<_>) = workers.into_iter().partition(is_suspect);
    if sound.is_empty() { suspects } else { sound }
}

/// When a client that was refused should try again: once the least loaded worker should be free.
pub(crate) fn retry_hint(backlogs: impl Iterator<Item = f64>) -> Duration {
    Duration::from_secs_f64(backlogs.reduce(f64::min).unwrap_or(1.0).clamp(0.05, 30.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lag_halves_a_speed_in_whole_steps_until_it_is_forgotten() {
        let workers = [1.0, 1.9, 3.0, 5.0].map(|seconds| {
            let mut load = Load::new(100.0);
            load.observe(Duration::ZERO, 100.0, seconds);
            load.started(100.0);
            ("name", load)
        });
        let at = |now| -> Vec<_> {
            estimates(now, &workers).iter().map(|worker| (worker.speed, worker.backlog)).collect()
        };
        assert_eq!(at(LAG_LIFETIME / 2), [(100.0, 1.0), (100.0, 1.0), (50.0, 2.0), (25.0, 4.0)]);
        assert_eq!(at(LAG_LIFETIME), [(100.0, 1.0); 4]);
    }
}
