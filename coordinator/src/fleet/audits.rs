//! The verdict of an audit: the answer that two workers stand behind, and ejecting the odd one out.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use bucketworks_proto::Failure;

use super::{Fleet, FleetCall, MemberEstimate};
use crate::{
    member::{Call, Member},
    schedule::{self, disagreement},
};

/// A worker's answer to a call that is audited.
pub(crate) struct Vote<A, C> {
    pub(crate) member: Arc<Member>,
    pub(crate) answer: A,
    /// What the second worker must find if this answer is right. `None` means that the answer
    /// cannot be right.
    pub(crate) claim: Option<C>,
}

impl Fleet {
    /// A call on the worker that usually audits `first`, if there is another worker.
    pub(crate) fn usual_auditor(&self, first: &Member, call: &FleetCall) -> Option<Call> {
        let mut others = self.usable(Some(call.group), call.party.class);
        others.retain(|other| *other.member != *first);
        let workers: Vec<_> = others.iter().map(MemberEstimate::worker).collect();
        let auditor = &others[schedule::usual_auditor(&first.name, &workers)?];
        Some(auditor.member.call(call.party, call.work))
    }

    /// Whether `member` may get a call that the `involved` workers have already answered. Another
    /// instance at the address of one of them may not, since it could be the same liar restarted. A
    /// lone worker may audit itself, except where every task is audited and the fleet should have
    /// several workers: a liar would then pass whenever the others are away.
    pub(super) fn may_audit(&self, member: &Member, involved: &[Arc<Member>]) -> bool {
        let needs_another = self.audits_everything && self.is_several.load(Relaxed);
        match involved {
            [first] if **first == *member => !needs_another,
            _ => involved.iter().all(|other| **other == *member || other.address != member.address),
        }
    }

    /// Compares the first worker's claim with what the second has found. Only if they differ is `third`
    /// awaited, and whichever of the two it contradicts is ejected.
    pub(crate) async fn settle<A, C: PartialEq>(
        &self,
        first: Vote<A, C>,
        (second, found): (Arc<Member>, C),
        third: impl Future<Output = Result<Vote<A, C>, Failure>>,
    ) -> Result<(Arc<Member>, A), Failure> {
        let count = |outcome| self.metrics.audits.with_label_values(&[outcome]).inc();
        let found = Some(found);
        if first.claim == found {
            count("agreed");
            return Ok((first.member, first.answer));
        }
        let verdict = third.await.and_then(|third| match &third.claim {
            claim if *claim == found => Ok((third, first.member)),
            claim @ Some(_) if *claim == first.claim => Ok((first, second)),
            _ => Err(disagreement("a third gave yet another")),
        });
        let (right, wrong) = verdict.inspect_err(|_| count("unsettled"))?;
        count("settled");
        if !wrong.ejected.swap(true, Relaxed) {
            tracing::error!(worker = wrong.name, "worker ejected: it returned a wrong answer");
            self.metrics.ejections.inc();
            self.metrics.workers.set(self.count() as i64);
        }
        Ok((right.member, right.answer))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bucketworks_proto::{transport, worker::v1::DescribeResponse};

    use super::*;
    use crate::metrics::Metrics;

    #[tokio::test]
    async fn a_new_instance_at_the_same_address_is_no_second_worker() {
        let metrics = Arc::new(Metrics::register(&Default::default()).unwrap());
        let fleet = Fleet::new(1, 1.0, Duration::ZERO, metrics);
        let endpoint = transport::endpoint("http://worker.invalid".to_owned()).unwrap();
        let peer = transport::Peer::new(endpoint, "127.0.0.1:0".parse().unwrap());
        let found = |instance: &str, address| {
            let about = DescribeResponse { instance: instance.to_owned(), ..Default::default() };
            fleet.found(about, address, &peer).unwrap()
        };
        let (first, renamed) = ([found("liar", "a")], found("renamed", "a"));
        assert!(fleet.may_audit(&first[0], &first) && !fleet.may_audit(&renamed, &first));
        let honest = found("honest", "b");
        assert!(fleet.may_audit(&honest, &first) && !fleet.may_audit(&first[0], &first));
        assert!(!fleet.may_audit(&renamed, &[first[0].clone(), honest]));
    }
}
