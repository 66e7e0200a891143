//! The fleet: the workers that this coordinator has found, which are called its members.

use std::{sync::Arc, time::Duration};

use bucketworks_proto::worker::v1::DescribeResponse;
use tokio::sync::{Notify, watch};

use crate::{member::Member, metrics::Metrics};

mod calls;
mod estimates;

pub(crate) use calls::FleetCall;
pub(crate) use estimates::MemberEstimate;

pub(crate) struct Fleet {
    /// Ejected ones included.
    members: watch::Sender<Vec<Arc<Member>>>,
    failed_calls: Notify,
    hedge_after: Duration,
    metrics: Metrics,
}

impl Fleet {
    pub(crate) fn new(hedge_after: Duration, metrics: Metrics) -> Self {
        Self {
            members: watch::Sender::default(),
            failed_calls: Notify::new(),
            hedge_after,
            metrics,
        }
    }

    pub(crate) fn members(&self) -> Vec<Arc<Member>> {
        self.members.borrow().clone()
    }

    /// The member with this instance, which joins if it is new.
    pub(crate) fn join(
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

    /// Resolves when a call has failed, which is a reason to check the members at once.
    pub(crate) async fn next_failed_call(&self) {
        self.failed_calls.notified().await;
    }

    pub(crate) fn count(&self) -> usize {
        self.members.borrow().iter().filter(|member| !member.is_ejected()).count()
    }
}
