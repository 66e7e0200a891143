//! Auditing a task: a second worker checks the first worker's answer. It computes a short MSM made
//! from a [`Challenge`] if the first returned digit sums, and otherwise repeats the task.
//!
//! What the first worker is asked depends on the task and the audit rate alone. Whether the task is
//! audited is drawn once its answer is in, so a worker cannot keep its lies for tasks that are not.

use std::sync::Arc;

use bucketworks_curves::{Check, Group};
use bucketworks_proto::Failure;
use futures::FutureExt;
use tokio::task::spawn_blocking;

use crate::{
    State,
    fleet::{FleetCall, Vote},
    member::{Call, Member},
    schedule::{self, AuditPlan, COEFFICIENT_BITS, Cost},
    task::{Answer, OutgoingTask, Question, cut_bits, unpacked},
};

mod challenge;
mod magnitudes;
#[cfg(test)]
mod tests;

pub(crate) use challenge::Challenge;
use magnitudes::Magnitudes;

/// How many of a task's scalars are looked at, to estimate what it costs.
const SAMPLES: usize = 128;

impl OutgoingTask {
    /// What to ask of the task's first worker, given that a fraction `rate` of all tasks is
    /// audited.
    pub(crate) async fn audit_plan(&self, rate: f64) -> Result<AuditPlan, Failure> {
        let (manifest, points) = (&self.source.manifest, self.terms.points());
        // The argument for a challenge needs bases of order r.
        let in_subgroup =
            manifest.check == Check::Subgroup || manifest.group.parameters().prime_order;
        if rate == 0.0 || !in_subgroup {
            return Ok(AuditPlan::plain(rate));
        }
        let spans = self.terms.scalars.iter().map(|(held, range)| (held.clone(), range.clone()));
        let (spans, group, bits) = (spans.collect::<Vec<_>>(), manifest.group, self.bits.clone());
        let plan = spawn_blocking(move || {
            let mut magnitudes = Magnitudes::new(group);
            let lengths = (0..SAMPLES).filter_map(|_| {
                let mut position = rand::random_range(0..points as usize);
                let (held, range) = spans.iter().find(|(_, range)| {
                    position.checked_sub(range.len()).map(|rest| position = rest).is_none()
                })?;
                let sample = held.scalars.slice(range.start + position..range.start + position + 1);
                let scalar = cut_bits(&unpacked(&sample, group), group.scalar_bytes(), &bits);
                Some(magnitudes.length(&scalar))
            });
            schedule::plan_audit(rate, (points, bits.len() as u32), &lengths.collect::<Vec<_>>())
        });
        Ok(plan.await?)
    }

    /// Returns an answer that two workers stand behind. It is the first one's, unless that was wrong.
    pub(crate) async fn audit(
        &self,
        state: &State,
        digit_bits: Option<u32>,
        (first, answer): (Arc<Member>, Answer),
    ) -> Result<(Arc<Member>, Answer), Failure> {
        let (whole, count) = (|| self.fleet_call(), answer.digit_sums.len());
        let (group, digit_bits) = (self.source.manifest.group, digit_bits.filter(|_| count > 0));
        let mut second_call = FleetCall { involved: vec![first.clone()], ..whole() };
        if let Some(digit_bits) = digit_bits {
            let bits = digit_bits + COEFFICIENT_BITS;
            second_call.work = Cost(group).task(self.terms.points() as f64, bits.into());
            second_call.preferred = state.fleet.usual_auditor(&first, &second_call);
        }
        // The second and third workers use no tables, since every worker may have loaded the same
        // wrong table column from the shared cache.
        let again = Question::Sums { digit_bits, tables: false };
        let check = |call: Call, _| {
            let challenge = digit_bits.map(|bits| draw(group, bits, count));
            let question = challenge.clone().map_or(again.clone(), Question::Combination);
            async move { Ok((challenge, self.attempt(state, call, question).await?.point)) }.boxed()
        };
        let (second, (challenge, expected)) = state.fleet.attempt(second_call, check).await?;
        state.metrics.short_audits.inc_by(challenge.is_some().into());

        let third_call = FleetCall { involved: vec![first.clone(), second.clone()], ..whole() };
        let third = async {
            let repeat = |call, _| self.attempt(state, call, again.clone()).boxed();
            vote(challenge.clone(), state.fleet.attempt(third_call, repeat).await?).await
        };
        let first = vote(challenge.clone(), (first, answer)).await?;
        state.fleet.settle(first, (second, expected), third).await
    }
}

fn draw(group: Group, digit_bits: u32, count: usize) -> Arc<Challenge> {
    Arc::new(Challenge::draw(group, digit_bits, count, &mut rand::rng()))
}

/// An answer, with the point that the second worker should have returned according to it.
async fn vote(
    challenge: Option<Arc<Challenge>>,
    (member, answer): (Arc<Member>, Answer),
) -> Result<Vote<Answer, Vec<u8>>, Failure> {
    let Some(challenge) = challenge else {
        return Ok(Vote { member, claim: Some(answer.point.clone()), answer });
    };
    Ok(spawn_blocking(move || Vote { member, claim: challenge.predict(&answer), answer }).await?)
}
