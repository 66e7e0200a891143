//! A job's or an upload's place among those in progress. [`Places`] decides who gets one.

use std::sync::Arc;

use bucketworks_proto::Failure;

use crate::{
    State,
    gate::Permit,
    schedule::{self, Party, Places},
};

/// Counts a job or an upload among those in progress, for as long as it lives.
pub(crate) struct Place {
    state: Arc<State>,
    permit: Permit<Places>,
    party: Party,
}

impl Place {
    pub(crate) fn take(state: &Arc<State>, party: Party) -> Result<Self, Failure> {
        let permit = state.places.permit();
        if !permit.update(|places, ticket| places.enter(ticket, party)) {
            return Err(full(state, party, ""));
        }
        state.metrics.active(party.label, 1);
        Ok(Self { state: state.clone(), permit, party })
    }

    /// Resolves if the place is given to another, with what the client is then told.
    pub(crate) async fn displaced(&self) -> Failure {
        self.permit.due().await;
        self.state.metrics.displaced(self.party.label);
        full(&self.state, self.party, ", and this one gave way to another label or priority")
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.state.metrics.active(self.party.label, -1);
    }
}

fn full(state: &State, party: Party, detail: &str) -> Failure {
    let workers = state.fleet.usable(None, party.class);
    Failure::overloaded(
        format!("{} jobs are in progress, which is the limit{detail}", state.limits.jobs),
        schedule::retry_hint(workers.iter().map(|worker| worker.backlog)),
    )
}
