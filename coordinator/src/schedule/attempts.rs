//! One task's attempts: retries and hedges.
//!
//! A *hedge* is a second attempt beside one that is late; the first answer wins. Time in which
//! its worker has more urgent work does not make an attempt late.
//!
//! Exactly one answer is ever accepted, so a late or repeated one cannot be added twice. Each further
//! answer that an audit needs has attempts of its own, on workers that have given none yet.

use std::time::Duration;

use bucketworks_proto::{Failure, Reason};

/// Failed attempts after which a task fails. A worker that is only busy does not count.
const FAILURES: usize = 3;
/// An attempt is late once it has taken this many times as long as expected.
const LATE_FACTOR: f64 = 3.0;
/// How often to look again for an idle worker, or for one that is no longer busy.
const RECHECK: Duration = Duration::from_millis(50);
/// How long a task waits while there is no worker at all.
const NO_WORKER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a task waits while every worker refuses it as busy.
const ALL_BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A worker that could run the task.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<W> {
    /// Which one.
    pub(crate) worker: W,
    /// The seconds of work that it has already.
    pub(crate) backlog: f64,
    /// The seconds that this task should take on the worker.
    pub(crate) seconds: f64,
    /// It has just failed a call, so it comes last.
    pub(crate) suspect: bool,
    /// How long ago the worker last had work that is more urgent than this task, if it ever had.
    pub(crate) outranked: Option<Duration>,
}

/// What to do next.
#[derive(Debug, PartialEq)]
pub(crate) enum Step<W, A> {
    /// Start an attempt, then ask again.
    Start {
        /// The worker to send it to.
        worker: W,
        /// Whether it may use tables. Only the preferred worker does: a stand-in should not build
        /// tables for bases that normally go to another worker.
        tables: bool,
    },
    /// Ask again when an attempt ends, or at this time if that is sooner.
    Wait(Option<Duration>),
    /// Stop all attempts.
    Done {
        /// Who answered.
        worker: W,
        /// The answer to use.
        answer: A,
        /// A worker whose earlier attempt is late and still running, and which is therefore slow.
        overtaken: Option<W>,
    },
    /// Stop all attempts, and fail the job.
    Fail(Failure),
}

/// An attempt that has not ended.
struct Running<W> {
    worker: W,
    /// How long the attempt may take, and the time at which it becomes late.
    allowed: Duration,
    late: Duration,
}

/// The state of one task, on workers `W` that give answers `A`. Times count from any fixed moment.
pub(crate) struct Attempts<W, A> {
    preferred: Option<W>,
    /// The workers whose answers are being audited.
    involved: Vec<W>,
    /// No attempt is late sooner than this.
    hedge_after: Duration,
    running: Vec<Running<W>>,
    failed: Vec<(W, Failure)>,
    /// Workers that said they were busy, and when.
    busy: Vec<(W, Duration)>,
    answer: Option<(W, A)>,
    overtaken: Option<W>,
    /// Since when the task has found no worker to take it.
    waiting: Option<Duration>,
}

impl<W: Clone + PartialEq, A> Attempts<W, A> {
    /// A task that starts on `preferred`, or else wherever it should finish first. In an audit,
    /// `involved` has the workers that have answered already, and otherwise it is empty.
    pub(crate) fn new(preferred: Option<W>, involved: Vec<W>, hedge_after: Duration) -> Self {
        Self {
            preferred,
            involved,
            hedge_after,
            running: Vec::new(),
            failed: Vec::new(),
            busy: Vec::new(),
            answer: None,
            overtaken: None,
            waiting: None,
        }
    }

    /// An attempt has ended.
    pub(crate) fn finished(&mut self, now: Duration, worker: W, result: Result<A, Failure>) {
        let Some(position) = self.running.iter().position(|running| running.worker == worker)
        else {
            return;
        };
        self.running.remove(position);
        match result {
            Ok(answer) => {
                let earlier =
                    self.running[..position].first().filter(|running| running.late <= now);
                self.overtaken = earlier.map(|running| running.worker.clone());
                self.answer.get_or_insert((worker, answer));
            }
            Err(failure) if failure.reason == Reason::Overloaded => {
                self.busy.retain(|(busy, _)| *busy != worker);
                self.busy.push((worker, now));
                self.waiting.get_or_insert(now);
            }
            Err(failure) => {
                self.failed.push((worker, failure));
                self.waiting = None;
            }
        }
    }

    /// The next step, given the workers that are there now.
    pub(crate) fn next(&mut self, now: Duration, fleet: &[Candidate<W>]) -> Step<W, A> {
        if let Some((worker, answer)) = self.answer.take() {
            return Step::Done { worker, answer, overtaken: self.overtaken.take() };
        }
        self.excuse_outranked(now, fleet);
        if let Some(failure) = self.final_failure() {
            // A hedge that fails must not end an attempt that is only late.
            return if self.running.is_empty() { Step::Fail(failure) } else { Step::Wait(None) };
        }
        let mut candidates = match self.uninvolved(fleet) {
            Ok(candidates) => self.ready_to_try(now, candidates),
            Err(failure) => return Step::Fail(failure),
        };
        if !self.running.is_empty() {
            if let Some(wait) = self.wait_before_hedging(now) {
                return wait;
            }
            candidates.retain(|candidate| candidate.backlog == 0.0 && !candidate.suspect);
        }
        match self.best(candidates).filter(|_| !self.has_waited(now, ALL_BUSY_TIMEOUT)) {
            Some(candidate) => self.start(now, candidate),
            None => self.wait(now, fleet.is_empty()),
        }
    }

    /// Restarts each attempt's clock from when its worker last had more urgent work, since the
    /// attempt may have been paused until then.
    fn excuse_outranked(&mut self, now: Duration, fleet: &[Candidate<W>]) {
        for Running { worker, allowed, late } in &mut self.running {
            let candidate = fleet.iter().find(|candidate| candidate.worker == *worker);
            if let Some(ago) = candidate.and_then(|candidate| candidate.outranked) {
                *late = now.saturating_sub(ago).saturating_add((*allowed).max(RECHECK)).max(*late);
            }
        }
    }

    /// The workers that are neither running the task nor have answered it.
    fn uninvolved<'a>(&self, fleet: &'a [Candidate<W>]) -> Result<Vec<&'a Candidate<W>>, Failure> {
        let involved = |worker: &W| {
            self.running.iter().any(|running| running.worker == *worker)
                || self.involved.contains(worker)
        };
        let mut free: Vec<_> =
            fleet.iter().filter(|candidate| !involved(&candidate.worker)).collect();
        if free.is_empty() && self.running.is_empty() && !fleet.is_empty() {
            if self.involved.len() > 1 {
                return Err(disagreement("there is no third worker to settle it"));
            }
            // A lone worker audits itself, which still catches a wrong table.
            free.extend(fleet);
        }
        Ok(free)
    }

    /// Those candidates that have failed the task least often, less any that has just said it is busy.
    /// So a worker that has failed it does not get it again while another is merely busy.
    fn ready_to_try<'a>(
        &self,
        now: Duration,
        mut candidates: Vec<&'a Candidate<W>>,
    ) -> Vec<&'a Candidate<W>> {
        let failures =
            |worker: &W| self.failed.iter().filter(|(failed, _)| failed == worker).count();
        let fewest = candidates.iter().map(|candidate| failures(&candidate.worker)).min();
        let just_refused = |worker: &W| {
            self.busy.iter().any(|(busy, since)| busy == worker && now < *since + RECHECK)
        };
        candidates.retain(|Candidate { worker, .. }| {
            Some(failures(worker)) == fewest && !just_refused(worker)
        });
        candidates
    }

    /// There is one hedge at most, and only once the running attempt is late.
    fn wait_before_hedging(&self, now: Duration) -> Option<Step<W, A>> {
        if self.running.len() > 1 {
            return Some(Step::Wait(None));
        }
        let first_late = self.running.iter().map(|running| running.late).min();
        first_late.filter(|&late| now < late).map(|late| Step::Wait(Some(late)))
    }

    /// The preferred worker, or else the one that should finish first. Suspects come last.
    fn best<'a>(&self, candidates: Vec<&'a Candidate<W>>) -> Option<&'a Candidate<W>> {
        candidates.into_iter().min_by_key(|candidate| {
            let preferred = self.preferred.as_ref() == Some(&candidate.worker);
            (candidate.suspect, !preferred, (candidate.backlog + candidate.seconds).to_bits())
        })
    }

    fn start(&mut self, now: Duration, candidate: &Candidate<W>) -> Step<W, A> {
        let Candidate { worker, backlog, seconds, .. } = candidate;
        let allowed = Duration::try_from_secs_f64(LATE_FACTOR * (backlog + seconds));
        let allowed = allowed.unwrap_or(Duration::MAX).max(self.hedge_after);
        let late = now.saturating_add(allowed);
        self.running.push(Running { worker: worker.clone(), allowed, late });
        let tables = self.preferred.as_ref() == Some(worker);
        Step::Start { worker: worker.clone(), tables }
    }

    /// Whether the task has found no worker to take it for this long.
    fn has_waited(&self, now: Duration, timeout: Duration) -> bool {
        self.running.is_empty() && self.waiting.is_some_and(|since| now >= since + timeout)
    }

    fn wait(&mut self, now: Duration, no_worker: bool) -> Step<W, A> {
        if self.running.is_empty() {
            self.waiting.get_or_insert(now);
        }
        if no_worker && self.has_waited(now, NO_WORKER_TIMEOUT) {
            Step::Fail(Failure::new(Reason::Unavailable, "no worker answers"))
        } else if self.has_waited(now, ALL_BUSY_TIMEOUT) {
            Step::Fail(Failure::overloaded("every worker is busy", ALL_BUSY_TIMEOUT))
        } else {
            Step::Wait(Some(now + RECHECK))
        }
    }

    /// The failure after which no more attempts start: one that any worker would repeat, such as a
    /// bad scalar, or else the third.
    fn final_failure(&self) -> Option<Failure> {
        let mut failures = self.failed.iter().map(|(_, failure)| failure);
        let repeatable =
            |failure: &&Failure| !matches!(failure.reason, Reason::Unavailable | Reason::Internal);
        failures.clone().find(repeatable).cloned().or_else(|| {
            let last = failures.nth(FAILURES - 1)?.clone();
            Some(last.within(format_args!("{FAILURES} attempts failed, the last")))
        })
    }
}

/// The failure of an audit whose first two answers differ, when no third answer settles it.
pub(crate) fn disagreement(why: &str) -> Failure {
    Failure::new(Reason::Internal, format!("an audit found two different answers, and {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn idle(worker: usize) -> Candidate<usize> {
        Candidate { worker, backlog: 0.0, seconds: 1.0, suspect: false, outranked: None }
    }

    /// Runs a task on idle workers 0, 1, ..., where `reply` says how long each takes and what it
    /// answers. Returns the attempts, whether each had tables, and the last step.
    fn run(
        workers: usize,
        involved: &[usize],
        reply: impl Fn(usize) -> (u32, Result<u8, Reason>),
    ) -> (Vec<(usize, bool)>, Step<usize, u8>) {
        let fleet: Vec<_> = (0..workers).map(idle).collect();
        let (mut attempts, mut now) =
            (Attempts::new(Some(0), involved.to_vec(), SECOND), Duration::ZERO);
        let (mut started, mut running) = (Vec::new(), Vec::<(Duration, usize)>::new());
        loop {
            match attempts.next(now, &fleet) {
                Step::Start { worker, tables } => {
                    started.push((worker, tables));
                    running.push((now + SECOND * reply(worker).0, worker));
                    running.sort();
                }
                Step::Wait(until)
                    if running
                        .first()
                        .is_some_and(|first| until.is_none_or(|until| first.0 <= until)) =>
                {
                    let worker;
                    (now, worker) = running.remove(0);
                    attempts.finished(
                        now,
                        worker,
                        reply(worker).1.map_err(|reason| Failure::new(reason, "")),
                    );
                }
                Step::Wait(until) => now = until.expect("it would wait for ever"),
                last => return (started, last),
            }
        }
    }

    fn done(worker: usize, overtaken: Option<usize>) -> Step<usize, u8> {
        Step::Done { worker, answer: 7, overtaken }
    }

    fn reason(step: Step<usize, u8>) -> Reason {
        let Step::Fail(failure) = step else { panic!("{step:?}") };
        failure.reason
    }

    #[test]
    fn a_failure_moves_to_another_worker_up_to_three_times() {
        let second =
            run(3, &[], |worker| (1, if worker == 0 { Err(Reason::Unavailable) } else { Ok(7) }));
        assert_eq!(second, (vec![(0, true), (1, false)], done(1, None)));
        let (started, last) = run(9, &[], |_| (1, Err(Reason::Internal)));
        assert_eq!((started.len(), reason(last)), (3, Reason::Internal));
    }

    #[test]
    fn a_dead_worker_does_not_use_up_the_attempts_while_another_is_busy() {
        let reply = |worker| (0, Err([Reason::Unavailable, Reason::Overloaded][worker]));
        let (started, last) = run(2, &[], reply);
        assert_eq!(started.iter().filter(|(worker, _)| *worker == 0).count(), 1);
        assert_eq!(reason(last), Reason::Overloaded);
    }

    #[test]
    fn bad_input_is_not_retried() {
        let (started, last) = run(3, &[], |_| (1, Err(Reason::ScalarOutOfRange)));
        assert_eq!((started.len(), reason(last)), (1, Reason::ScalarOutOfRange));
    }

    #[test]
    fn a_late_attempt_gets_one_hedge_and_the_first_answer_wins() {
        let raced = |first| run(5, &[], |worker| (if worker == 0 { first } else { 9 }, Ok(7)));
        assert_eq!(raced(2), (vec![(0, true)], done(0, None)));
        assert_eq!(raced(5), (vec![(0, true), (1, false)], done(0, None)));
        assert_eq!(raced(20), (vec![(0, true), (1, false)], done(1, Some(0))));
    }

    #[test]
    fn a_task_that_was_put_aside_is_late_only_once_it_has_had_its_time() {
        let fleet = |ago| [Candidate { outranked: Some(ago * SECOND), ..idle(0) }, idle(1)];
        let mut attempts = Attempts::<_, u8>::new(Some(0), Vec::new(), SECOND);
        attempts.next(Duration::ZERO, &fleet(0));
        assert_eq!(attempts.next(60 * SECOND, &fleet(0)), Step::Wait(Some(63 * SECOND)));
        assert_eq!(attempts.next(63 * SECOND, &fleet(1)), Step::Wait(Some(65 * SECOND)));
        assert_eq!(attempts.next(65 * SECOND, &fleet(3)), Step::Start { worker: 1, tables: false });
    }

    #[test]
    fn a_hedge_that_fails_leaves_the_late_attempt_running() {
        for reason in [Reason::ChunksMissing, Reason::Internal] {
            let reply = |worker| if worker == 0 { (20, Ok(7)) } else { (1, Err(reason)) };
            assert_eq!(run(5, &[], reply).1, done(0, None));
        }
    }

    #[test]
    fn busy_workers_are_no_failures_and_no_workers_are_not_waited_for_long() {
        let (started, last) = run(2, &[], |_| (1, Err(Reason::Overloaded)));
        assert!(started.len() > 2 * FAILURES);
        assert_eq!(reason(last), Reason::Overloaded);
        assert_eq!(reason(run(0, &[], |_| (1, Ok(7))).1), Reason::Unavailable);
    }

    #[test]
    fn an_audit_goes_to_a_new_worker_and_only_a_lone_one_audits_itself() {
        let answer = |workers, involved: &[usize]| run(workers, involved, |_| (1, Ok(7))).1;
        assert_eq!(answer(3, &[0]), done(1, None));
        assert_eq!(answer(3, &[0, 1]), done(2, None));
        assert_eq!(answer(1, &[0]), done(0, None));
        assert_eq!(reason(answer(2, &[0, 1])), Reason::Internal);
        assert_eq!(reason(answer(1, &[0, 0])), Reason::Internal);
    }

    #[test]
    fn an_audit_never_falls_to_the_first_worker_because_the_others_fail_or_are_late() {
        for reply in [(1, Err(Reason::Unavailable)), (1, Err(Reason::Overloaded)), (99, Ok(7))] {
            assert!(run(2, &[0], |_| reply).0.iter().all(|&(worker, _)| worker == 1));
        }
    }
}
