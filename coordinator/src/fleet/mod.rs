//! The fleet: the workers that this coordinator has found, which are called its *members*.
//!
//! A member that has just failed a call is a *suspect* until its next health check. One that has
//! lost an audit is *ejected*, and gets no more work.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bucketworks_proto::{transport::Peer, worker::v1::DescribeResponse};
use tokio::sync::watch;

use crate::{member::Member, metrics::Metrics};

mod audits;
mod calls;
mod estimates;

pub(crate) use audits::Vote;
pub(crate) use calls::FleetCall;
pub(crate) use estimates::MemberEstimate;

pub(crate) struct Fleet {
    /// All members, including ejected ones.
    members: watch::Sender<Vec<Arc<Member>>>,
    /// Whether it is meant to have more than one worker: several hosts are named, or two have been seen at once.
    is_several: AtomicBool,
    audits_everything: bool,
    hedge_after: Duration,
    metrics: Arc<Metrics>,
}

impl Fleet {
    pub(crate) fn new(
        hosts: usize,
        audit_rate: f64,
        hedge_after: Duration,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (is_several, audits_everything) = ((hosts > 1).into(), audit_rate == 1.0);
        Self {
            members: watch::Sender::default(),
            is_several,
            audits_everything,
            hedge_after,
            metrics,
        }
    }

    pub(crate) fn members(&self) -> Vec<Arc<Member>> {
        self.members.borrow().clone()
    }

    /// A worker has passed a health check at an address. Returns its member, which joins if it is new.
    /// A worker with two addresses is found only at the one that it joined by.
    pub(crate) fn found(
        &self,
        about: DescribeResponse,
        address: &str,
        peer: &Peer,
    ) -> Option<Arc<Member>> {
        self.change(|members| {
            mark_absent(members, address);
            if let Some(known) = members.iter().find(|known| known.instance == about.instance) {
                return (known.address == address).then(|| {
                    known.passed_check(about);
                    known.clone()
                });
            }
            let DescribeResponse { name, backend, threads, .. } = &about;
            tracing::info!(worker = name, backend, threads, "worker joined");
            members.push(Arc::new(Member::new(about, address.to_owned(), peer)));
            members.last().cloned()
        })
    }

    /// There is no usable worker at this address any more.
    pub(crate) fn lost(&self, address: &str) {
        self.change(|members| mark_absent(members, address));
    }

    /// Applies `change` to the members, and drops those that are then absent. An ejected member is
    /// kept until another has its name, so that it cannot rejoin by going away and coming back.
    fn change<T: Default>(&self, change: impl FnOnce(&mut Vec<Arc<Member>>) -> T) -> T {
        let mut result = T::default();
        self.members.send_modify(|members| {
            result = change(members);
            let present = members.iter().filter(|member| !member.absent.load(Relaxed));
            let names: Vec<_> = present.map(|member| member.name.clone()).collect();
            self.is_several.fetch_or(names.len() > 1, Relaxed);
            let gone = |member: &mut Arc<Member>| {
                member.absent.load(Relaxed)
                    && (!member.is_ejected() || names.contains(&member.name))
            };
            members
                .extract_if(.., gone)
                .for_each(|member| tracing::warn!(worker = member.name, "worker left"));
            self.metrics.workers.set(usable_count(members) as i64);
        });
        result
    }

    pub(crate) fn count(&self) -> usize {
        usable_count(&self.members.borrow())
    }
}

fn usable_count(members: &[Arc<Member>]) -> usize {
    members.iter().filter(|member| !member.is_ejected()).count()
}

fn mark_absent(members: &[Arc<Member>], address: &str) {
    let there = members.iter().filter(|member| member.address == address);
    there.for_each(|member| member.absent.store(true, Relaxed));
}
