//! Making a call that any worker can answer, with the retries and hedges that [`Attempts`] decides
//! on.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use bucketworks_curves::Group;
use bucketworks_proto::{Failure, Reason};
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, sleep_until};

use super::{Fleet, MemberEstimate};
use crate::{
    member::{Call, Member, load_clock},
    record::effort,
    schedule::{Attempts, Candidate, Class, Party, Step},
};

/// A call that any worker of a group can answer.
pub(crate) struct FleetCall {
    pub(crate) group: Group,
    pub(crate) party: Party,
    /// In additions; see [`Cost`](crate::schedule::Cost).
    pub(crate) work: f64,
    /// Where to try first. This call is already counted in its member's load.
    pub(crate) preferred: Option<Call>,
    /// In an audit, the workers that have answered already.
    pub(crate) involved: Vec<Arc<Member>>,
}

impl Fleet {
    /// Gets one answer. `call` makes an attempt, and is also told whether it may use tables.
    /// Attempts that are still running at the end are dropped, which cancels them on their workers.
    pub(crate) async fn attempt<'a, A>(
        &self,
        FleetCall { group, party, work, mut preferred, involved }: FleetCall,
        call: impl Fn(Call, bool) -> BoxFuture<'a, Result<A, Failure>>,
    ) -> Result<(Arc<Member>, A), Failure> {
        let first = preferred.as_ref().map(|call| call.member.clone());
        let (mut attempts, start) =
            (Attempts::new(first, involved.clone(), self.hedge_after), Instant::now());
        let (mut running, count) = (FuturesUnordered::new(), |outcome| {
            self.metrics.task_attempts.with_label_values(&[outcome]).inc();
        });
        let (mut last, mut failed) = (None, false);
        loop {
            drop(preferred.take());
            let mut candidates = self.candidates(group, party.class, work);
            candidates.retain(|candidate| self.may_audit(&candidate.worker, &involved));
            match attempts.next(start.elapsed(), &candidates) {
                Step::Start { worker, tables } => {
                    // An attempt beside a running one is a hedge. Check the late worker's health
                    // now: its answer shows whether it is busy with other coordinators' tasks, or
                    // just slow.
                    let hedge = !running.is_empty();
                    if let Some(late) = last.replace(worker.clone()).filter(|_| hedge) {
                        late.check_now.notify_one();
                    }
                    effort::attempt(hedge, std::mem::take(&mut failed));
                    let result = call(worker.call(party, work), tables);
                    running.push(async { (worker, result.await) });
                }
                Step::Wait(until) => tokio::select! {
                    Some((worker, result)) = running.next() => {
                        let result = result.map_err(|failure| self.record_failure(&worker, failure));
                        count(match &result {
                            Ok(_) => "ok",
                            Err(failure) if failure.reason == Reason::Overloaded => "overloaded",
                            Err(_) => "failed",
                        });
                        failed |= result.is_err();
                        attempts.finished(start.elapsed(), worker, result);
                    }
                    () = sleep_until(start + until.unwrap_or_default()), if until.is_some() => {}
                },
                Step::Done { worker, answer, overtaken } => {
                    (0..running.len()).for_each(|_| count("overtaken"));
                    if let Some(slow) = overtaken {
                        slow.load().overtaken(load_clock());
                    }
                    return Ok((worker, answer));
                }
                Step::Fail(failure)
                    if !involved.is_empty() && failure.reason == Reason::Unavailable =>
                {
                    return Err(failure.within("an audit needs another worker"));
                }
                Step::Fail(failure) => return Err(failure),
            }
        }
    }

    fn candidates(&self, group: Group, class: Class, work: f64) -> Vec<Candidate<Arc<Member>>> {
        let candidate = |MemberEstimate { member, speed, backlog }| {
            let (suspect, outranked) =
                (member.is_suspect(), member.load().outranked(load_clock(), class));
            Candidate { worker: member, backlog, seconds: work / speed, suspect, outranked }
        };
        self.estimates(Some(group), class).into_iter().map(candidate).collect()
    }

    /// If the fault may be the worker's own, makes it a suspect and names it in the failure.
    fn record_failure(&self, member: &Member, failure: Failure) -> Failure {
        if !matches!(failure.reason, Reason::Unavailable | Reason::Internal) {
            return failure;
        }
        tracing::warn!(worker = member.name, %failure, "a call failed");
        member.suspect.store(true, Relaxed);
        member.check_now.notify_one();
        failure.within(format_args!("on worker {}", member.name))
    }
}
