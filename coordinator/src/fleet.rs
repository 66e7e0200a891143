//! The workers that answer, and calls that go to another when one fails, straggles or is audited.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bucketworks_curves::Group;
use bucketworks_proto::{Failure, Reason, worker::v1::DescribeResponse};
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until, timeout},
};

use crate::{
    member::{Call, Member},
    metrics::Metrics,
    schedule::{self, Attempts, Candidate, Step},
};

/// How long a job waits for a first worker.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Fleet {
    /// Ejected ones included.
    members: watch::Sender<Vec<Arc<Member>>>,
    doubts: Notify,
    hedge_after: Duration,
    metrics: Metrics,
}

/// A member that can take work now, with the speed and the backlog that it is reckoned to have.
pub(crate) struct View {
    pub(crate) member: Arc<Member>,
    pub(crate) speed: f64,
    pub(crate) backlog: f64,
}

impl View {
    pub(crate) fn worker(&self) -> schedule::Worker<'_> {
        schedule::Worker { name: &self.member.about.name, speed: self.speed, backlog: self.backlog }
    }
}

/// A call that any worker of a group can answer.
pub(crate) struct Order {
    pub(crate) group: Group,
    /// In additions; see [`schedule::Cost`].
    pub(crate) work: f64,
    /// Already counted in its member's load.
    pub(crate) preferred: Option<Call>,
    pub(crate) audit: bool,
}

impl Fleet {
    pub(crate) fn new(hedge_after: Duration, metrics: Metrics) -> Self {
        Self { members: watch::Sender::default(), doubts: Notify::new(), hedge_after, metrics }
    }

    pub(crate) fn members(&self) -> Vec<Arc<Member>> {
        self.members.borrow().clone()
    }

    /// The member with this instance, which joins if it is new.
    pub(crate) fn admit(
        &self,
        about: DescribeResponse,
        new: impl FnOnce(DescribeResponse) -> Member,
    ) -> Arc<Member> {
        if let Some(known) =
            self.members().into_iter().find(|known| known.about.instance == about.instance)
        {
            return known;
        }
        tracing::info!(
            worker = about.name,
            backend = about.backend,
            threads = about.threads,
            "worker joined"
        );
        let member = Arc::new(new(about));
        self.members.send_modify(|members| members.push(member.clone()));
        member
    }

    /// Drops the members that were not found. An ejected one is kept, so that it stays ejected.
    pub(crate) fn retain(&self, found: &[Arc<Member>]) {
        self.members.send_modify(|members| {
            let replaced =
                |member: &Member| found.iter().any(|new| new.about.name == member.about.name);
            let gone = |member: &mut Arc<Member>| {
                !found.contains(member) && (!member.is_ejected() || replaced(member))
            };
            members
                .extract_if(.., gone)
                .for_each(|member| tracing::warn!(worker = member.about.name, "worker left"));
        });
        self.metrics.workers.set(self.count() as i64);
    }

    /// Keeps the backlog's gauge up to date.
    pub(crate) async fn report_backlog(&self) -> std::convert::Infallible {
        loop {
            let sums =
                |(work, speed), view: View| (work + view.backlog * view.speed, speed + view.speed);
            let (work, speed) = self.all_views(None).into_iter().fold((0.0, 0.0), sums);
            self.metrics.backlog.set(if speed > 0.0 { work / speed } else { 0.0 });
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// Resolves when a call has failed, which is a reason to check the members at once.
    pub(crate) async fn doubted(&self) {
        self.doubts.notified().await;
    }

    pub(crate) fn count(&self) -> usize {
        self.members.borrow().iter().filter(|member| !member.is_ejected()).count()
    }

    /// The members to give a group's work to, or any work. Suspects are the last resort.
    pub(crate) fn views(&self, group: Option<Group>) -> Vec<View> {
        let (suspects, sound): (Vec<_>, Vec<_>) =
            self.all_views(group).into_iter().partition(|view| view.member.suspect.load(Relaxed));
        if sound.is_empty() { suspects } else { sound }
    }

    /// A stated speed is halved for each whole factor of two by which its member lags the best.
    /// Finer steps would move stripes about with every bit of noise.
    fn all_views(&self, group: Option<Group>) -> Vec<View> {
        let mut members = self.members();
        members.retain(|member| {
            let knows = |group: Group| member.about.groups.iter().any(|name| name == group.name());
            !member.is_ejected() && group.is_none_or(knows)
        });
        let best = members.iter().filter_map(|member| member.lag()).fold(f64::MAX, f64::min);
        let views = members.into_iter().map(|member| {
            let halvings = member.lag().map_or(0.0, |lag| (lag - best).clamp(0.0, 20.0).floor());
            let speed = member.about.speed / halvings.exp2();
            View { speed, backlog: member.load().1 / speed, member }
        });
        views.collect()
    }

    /// Views, of which there is at least one.
    pub(crate) async fn ready(&self, group: Group) -> Result<Vec<View>, Failure> {
        let mut changes = self.members.subscribe();
        let some = async {
            loop {
                match self.views(Some(group)) {
                    views if views.is_empty() => changes.changed().await.ok(),
                    views => return views,
                };
            }
        };
        let none = |_| Failure::new(Reason::Unavailable, format!("no worker for {group} answers"));
        timeout(PATIENCE, some).await.map_err(none)
    }

    /// Sees an order through its [`Attempts`]. `call` is also told whether it may use tables.
    /// Attempts that are still running at the end are dropped, which cancels them on their workers.
    pub(crate) async fn attempt<'a, A: Clone + PartialEq>(
        &self,
        Order { group, work, mut preferred, audit }: Order,
        call: impl Fn(Call, bool) -> BoxFuture<'a, Result<A, Failure>>,
    ) -> Result<(Arc<Member>, A), Failure> {
        let first = preferred.as_ref().map(|call| call.member.clone());
        let (mut attempts, start) = (Attempts::new(first, audit, self.hedge_after), Instant::now());
        let (mut running, count) = (FuturesUnordered::new(), |outcome| {
            self.metrics.task_attempts.with_label_values(&[outcome]).inc();
        });
        loop {
            drop(preferred.take());
            let candidate = |View { member, speed, backlog }| Candidate {
                suspect: member.suspect.load(Relaxed),
                worker: member,
                backlog,
                seconds: work / speed,
            };
            let fleet: Vec<_> = self.all_views(Some(group)).into_iter().map(candidate).collect();
            match attempts.next(start.elapsed(), &fleet) {
                Step::Start { worker, tables } => {
                    let result = call(worker.call(work), tables);
                    running.push(async { (worker, result.await) });
                }
                Step::Wait(until) => tokio::select! {
                    Some((worker, result)) = running.next() => {
                        let result = result.map_err(|failure| self.blame(&worker, failure));
                        count(match &result {
                            Ok(_) => "ok",
                            Err(failure) if failure.reason == Reason::Overloaded => "overloaded",
                            Err(_) => "failed",
                        });
                        attempts.finished(start.elapsed(), worker, result);
                    }
                    () = sleep_until(start + until.unwrap_or_default()), if until.is_some() => {}
                },
                Step::Done { worker, answer, wrong, overtaken } => {
                    (0..running.len()).for_each(|_| count("overtaken"));
                    if let Some(slow) = overtaken {
                        slow.observe(work, start.elapsed().as_secs_f64());
                    }
                    if audit {
                        self.settle(wrong);
                    }
                    return Ok((worker, answer));
                }
                Step::Fail(failure) => {
                    if attempts.is_disputed() {
                        self.metrics.audits.with_label_values(&["unsettled"]).inc();
                    }
                    return Err(failure);
                }
            }
        }
    }

    fn blame(&self, member: &Member, failure: Failure) -> Failure {
        if !matches!(failure.reason, Reason::Unavailable | Reason::Internal) {
            return failure;
        }
        tracing::warn!(worker = member.about.name, %failure, "a call failed");
        member.suspect.store(true, Relaxed);
        self.doubts.notify_one();
        failure.within(format_args!("on worker {}", member.about.name))
    }

    fn settle(&self, wrong: Option<Arc<Member>>) {
        self.metrics
            .audits
            .with_label_values(&[if wrong.is_some() { "settled" } else { "agreed" }])
            .inc();
        if let Some(wrong) = wrong.filter(|wrong| !wrong.ejected.swap(true, Relaxed)) {
            tracing::error!(worker = wrong.about.name, "worker ejected: it returned a wrong sum");
            self.metrics.ejections.inc();
            self.metrics.workers.set(self.count() as i64);
        }
    }
}
