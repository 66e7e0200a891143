//! The members that can take work now, each with the speed and the backlog that the scheduler gives it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bucketworks_curves::Group;
use bucketworks_proto::{Failure, Reason};
use tokio::time::timeout;

use super::Fleet;
use crate::{
    member::{Member, load_clock},
    schedule::{self, Class, WorkerEstimate},
};

/// How long a job waits for a first worker.
const FIRST_WORKER_TIMEOUT: Duration = Duration::from_secs(5);

/// A [`WorkerEstimate`], with the member that it is about.
pub(crate) struct MemberEstimate {
    pub(crate) member: Arc<Member>,
    pub(crate) speed: f64,
    pub(crate) backlog: f64,
}

impl MemberEstimate {
    pub(crate) fn worker(&self) -> WorkerEstimate<'_> {
        WorkerEstimate { name: &self.member.name, speed: self.speed, backlog: self.backlog }
    }
}

impl Fleet {
    /// Every member that is not ejected and knows the group, if one is given. Its backlog is the work
    /// that would not yield to this class.
    pub(super) fn estimates(&self, group: Option<Group>, class: Class) -> Vec<MemberEstimate> {
        let mut members = self.members();
        members
            .retain(|member| !member.is_ejected() && group.is_none_or(|group| member.knows(group)));
        let loads: Vec<_> = members.iter().map(|member| (&*member.name, *member.load())).collect();
        let estimates = schedule::estimates(load_clock(), class, &loads).into_iter().zip(&members);
        let estimates = estimates.map(|(WorkerEstimate { speed, backlog, .. }, member)| {
            MemberEstimate { member: member.clone(), speed, backlog }
        });
        estimates.collect()
    }

    /// The members to give new shares to, of one group or of any.
    pub(crate) fn usable(&self, group: Option<Group>, class: Class) -> Vec<MemberEstimate> {
        schedule::avoid_suspects(self.estimates(group, class), |estimate| {
            estimate.member.is_suspect()
        })
    }

    /// The usable members, once there is at least one.
    pub(crate) async fn ready(
        &self,
        group: Group,
        class: Class,
    ) -> Result<Vec<MemberEstimate>, Failure> {
        let mut changes = self.members.subscribe();
        let some = async {
            loop {
                match self.usable(Some(group), class) {
                    usable if usable.is_empty() => changes.changed().await.ok(),
                    usable => return usable,
                };
            }
        };
        let none = |_| Failure::new(Reason::Unavailable, format!("no worker for {group} answers"));
        timeout(FIRST_WORKER_TIMEOUT, some).await.map_err(none)
    }

    /// Keeps the backlog's gauge up to date.
    pub(crate) async fn report_backlog(&self) -> Infallible {
        loop {
            let sums = |(work, speed), one: MemberEstimate| {
                (work + one.backlog * one.speed, speed + one.speed)
            };
            let (work, speed) =
                self.estimates(None, Class::Upload).into_iter().fold((0.0, 0.0), sums);
            self.metrics.backlog.set(if speed > 0.0 { work / speed } else { 0.0 });
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}
