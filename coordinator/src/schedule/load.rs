//! How busy each worker is, and how fast it really is.
//!
//! A worker states a nominal speed. Its *lag* is log2 of how much longer its tasks take than that
//! speed predicts: a lag of 1 means twice as long. Only time in arithmetic counts, and never
//! time that a task waited. Times count from any fixed moment.

use std::time::Duration;

use super::Class;

/// A shorter task says more about overheads than about speed, so it does not move the lag.
const SHORTEST_SAMPLE_SECONDS: f64 = 0.02;
/// A lag is forgotten after this long without a sample, so that a worker which was left out for its
/// slowness gets another chance.
const LAG_LIFETIME: Duration = Duration::from_secs(300);

/// How long it is assumed that other coordinators use a worker, after their tasks were seen on it.
const SHARED_FOR: Duration = Duration::from_secs(5);
/// A worker may take this much longer over its share than the fastest would over the whole MSM.
const TOLERATED_DELAY: f64 = 1.05;

/// The unfinished calls of one class.
#[derive(Clone, Copy, Default)]
struct OpenCalls {
    count: u32,
    /// In additions.
    work: f64,
    /// When a call last ended.
    ended: Option<Duration>,
}

/// What one coordinator knows of one worker's work.
#[derive(Clone, Copy)]
pub struct Load {
    stated_speed: f64,
    calls: [OpenCalls; Class::ALL.len()],
    /// The moving average of the lag, and the time of its last sample.
    lag: Option<(f64, Duration)>,
    /// The chunks that the worker is waiting for the store to give.
    reads: u32,
    /// The last time that a call or a read of the store ended, or that the idle worker got a call.
    /// It has been computing without a result since then.
    undisturbed: Duration,
    /// When it was last seen with tasks of other coordinators.
    shared: Option<Duration>,
}

/// A worker, as the scheduler sees it.
#[derive(Clone, Copy)]
pub struct WorkerEstimate<'a> {
    /// The worker's name, which decides which chunks it gets.
    pub name: &'a str,
    /// Point additions a second, on a 4-word prime field.
    pub speed: f64,
    /// The seconds of unfinished work that would run before the work in question, because it is at
    /// least as urgent.
    pub backlog: f64,
}

impl Load {
    /// The load of an idle worker that states this many additions a second.
    pub fn new(stated_speed: f64) -> Self {
        let (calls, lag, reads, undisturbed, shared) = Default::default();
        Self { stated_speed, calls, lag, reads, undisturbed, shared }
    }

    pub(crate) fn stated_speed(&self) -> f64 {
        self.stated_speed
    }

    /// Takes in a health check: the worker now states this speed, and holds this many tasks. A new
    /// speed means another backend, so the lag is forgotten. More tasks than ours mean that other
    /// coordinators use the worker.
    pub(crate) fn described(&mut self, now: Duration, speed: f64, tasks: u32) {
        if speed != self.stated_speed {
            (self.stated_speed, self.lag) = (speed, None);
        }
        if tasks > self.calls.iter().map(|calls| calls.count).sum() {
            self.shared = Some(now);
        }
    }

    /// A call of this many additions has been given to the worker.
    pub fn started(&mut self, now: Duration, class: Class, work: f64) {
        if self.work(Class::Upload) == 0.0 {
            self.undisturbed = now;
        }
        let calls = &mut self.calls[class as usize];
        (calls.count, calls.work) = (calls.count + 1, calls.work + work);
    }

    /// A call that was passed to [`Self::started`] has ended, in whatever way.
    pub fn ended(&mut self, now: Duration, class: Class, work: f64) {
        let calls = &mut self.calls[class as usize];
        calls.count -= 1;
        // Exactly zero means idle, whatever the rounding.
        calls.work = if calls.count == 0 { 0.0 } else { (calls.work - work).max(1.0) };
        (calls.ended, self.undisturbed) = (Some(now), now);
    }

    /// The worker has begun to wait for a chunk from the store.
    pub(crate) fn read_started(&mut self) {
        self.reads += 1;
    }

    pub(crate) fn read_ended(&mut self, now: Duration) {
        (self.reads, self.undisturbed) = (self.reads - 1, now);
    }

    /// How long ago the worker may last have paused a task of this class for a more urgent one. The
    /// classes of other coordinators' tasks are unknown. They are assumed to outrank low jobs and
    /// uploads, but not normal and high jobs, which would otherwise never be hedged on a shared
    /// fleet.
    pub(crate) fn outranked(&self, now: Duration, class: Class) -> Option<Duration> {
        let above = self.calls[..class as usize].iter();
        let own = above.filter_map(|calls| if calls.count > 0 { Some(now) } else { calls.ended });
        let others = (class > Class::Normal && self.is_shared(now)).then_some(now);
        own.chain(others).max().map(|last| now.saturating_sub(last))
    }

    /// Notes that a hedge on another worker has beaten this one, which will therefore report no
    /// time for its task. It has finished nothing since `undisturbed`, which gives a lower bound on
    /// its lag, unless it may have been working for other coordinators or waiting for the store.
    pub(crate) fn overtaken(&mut self, now: Duration) {
        let seconds = now.saturating_sub(self.undisturbed).as_secs_f64();
        let least = (seconds * self.stated_speed / self.work(Class::Upload)).log2();
        let telling = self.reads == 0 && !self.is_shared(now) && seconds >= SHORTEST_SAMPLE_SECONDS;
        if telling && least.is_finite() && least > self.lag(now).unwrap_or(0.0) {
            self.lag = Some((least, now));
        }
    }

    /// The worker took `seconds` for this many additions.
    pub fn observe(&mut self, now: Duration, work: f64, seconds: f64) {
        let lag = (seconds * self.stated_speed / work).log2();
        if seconds >= SHORTEST_SAMPLE_SECONDS && lag.is_finite() {
            let average = self.lag(now).map_or(lag, |average| average + (lag - average) / 4.0);
            self.lag = Some((average, now));
        }
    }

    /// The unfinished additions of this class and the more urgent ones.
    fn work(&self, class: Class) -> f64 {
        self.calls[..=class as usize].iter().map(|calls| calls.work).sum()
    }

    fn is_shared(&self, now: Duration) -> bool {
        self.shared.is_some_and(|seen| now < seen + SHARED_FOR)
    }

    fn lag(&self, now: Duration) -> Option<f64> {
        self.lag.filter(|&(_, when)| now < when + LAG_LIFETIME).map(|(lag, _)| lag)
    }
}

/// The speed and backlog of each of these named workers, for work of one class.
///
/// A worker that lags behind the best has its stated speed halved until its share no longer delays
/// a job. If it is really `r` times as slow as the best and is counted as `e` times as slow, its
/// share takes `r / (1 + e)` of the time that the best needs alone, so `e` must reach `r - 1`. With
/// finer steps than halving, noise would keep moving bases between workers.
pub fn estimates<'a>(
    now: Duration,
    class: Class,
    workers: &[(&'a str, Load)],
) -> Vec<WorkerEstimate<'a>> {
    let best = workers.iter().filter_map(|(_, load)| load.lag(now)).fold(f64::MAX, f64::min);
    let estimates = workers.iter().map(|&(name, load)| {
        let slowness = load.lag(now).map_or(1.0, |lag| (lag - best).min(20.0).exp2());
        let halvings = (slowness / TOLERATED_DELAY - 1.0).max(1.0).log2().ceil();
        let speed = load.stated_speed / halvings.exp2();
        WorkerEstimate { name, speed, backlog: load.work(class) / speed }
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

    const SECOND: Duration = Duration::from_secs(1);

    /// The speed that a worker counts with beside one that is as fast as both state.
    fn speed(load: Load, now: Duration) -> f64 {
        let mut sound = Load::new(100.0);
        sound.observe(now, 100.0, 1.0);
        estimates(now, Class::Normal, &[("tested", load), ("sound", sound)])[0].speed
    }

    #[test]
    fn the_share_of_a_worker_of_any_slowness_takes_no_longer_than_the_fast_one_alone() {
        for slowness in (10..1000).map(|tenths| f64::from(tenths) / 10.0) {
            let mut load = Load::new(100.0);
            load.observe(SECOND, 100.0, slowness);
            let share = speed(load, SECOND) / (speed(load, SECOND) + 100.0);
            assert!(share * slowness <= 1.1, "{slowness}");
        }
    }

    #[test]
    fn being_overtaken_lowers_a_speed_only_if_the_task_cannot_have_been_waiting() {
        let overtaken = |meanwhile: fn(&mut Load)| {
            let mut load = Load::new(100.0);
            load.started(100 * SECOND, Class::Low, 100.0);
            meanwhile(&mut load);
            load.overtaken(109 * SECOND);
            speed(load, 109 * SECOND)
        };
        assert_eq!(overtaken(|_| ()), 12.5);
        assert_eq!(overtaken(|load| load.described(108 * SECOND, 100.0, 1)), 12.5);
        let excuses: [fn(&mut Load); 4] = [
            |load| load.described(108 * SECOND, 100.0, 2),
            |load| load.read_started(),
            |load| load.started(100 * SECOND, Class::High, 900.0),
            |load| {
                load.started(100 * SECOND, Class::High, 800.0);
                load.ended(108 * SECOND, Class::High, 800.0);
            },
        ];
        assert_eq!(excuses.map(overtaken), [100.0; 4]);
    }

    #[test]
    fn a_class_sees_only_the_work_that_would_not_yield_to_it() {
        let mut load = Load::new(100.0);
        load.started(SECOND, Class::Normal, 100.0);
        load.started(SECOND, Class::Upload, 200.0);
        let backlog = |class| estimates(SECOND, class, &[("a", load)])[0].backlog;
        assert_eq!(Class::ALL.map(backlog), [0.0, 1.0, 1.0, 3.0]);
        assert_eq!(load.outranked(2 * SECOND, Class::Normal), None);
        assert_eq!(load.outranked(2 * SECOND, Class::Low), Some(Duration::ZERO));
        load.ended(2 * SECOND, Class::Normal, 100.0);
        assert_eq!(load.outranked(5 * SECOND, Class::Low), Some(3 * SECOND));
    }

    #[test]
    fn a_new_stated_speed_counts_at_once() {
        let mut load = Load::new(100.0);
        load.observe(SECOND, 100.0, 20.0);
        load.described(SECOND, 5.0, 0);
        assert_eq!(speed(load, SECOND), 5.0);
    }

    #[test]
    fn a_lag_halves_a_speed_in_whole_steps_until_it_is_forgotten() {
        let workers = [1.0, 1.9, 3.0, 5.0].map(|seconds| {
            let mut load = Load::new(100.0);
            load.observe(Duration::ZERO, 100.0, seconds);
            load.started(Duration::ZERO, Class::Normal, 100.0);
            ("name", load)
        });
        let at = |now| -> Vec<_> {
            let estimates = estimates(now, Class::Normal, &workers);
            estimates.iter().map(|worker| (worker.speed, worker.backlog)).collect()
        };
        assert_eq!(at(LAG_LIFETIME / 2), [(100.0, 1.0), (100.0, 1.0), (50.0, 2.0), (25.0, 4.0)]);
        assert_eq!(at(LAG_LIFETIME), [(100.0, 1.0); 4]);
    }
}
