//! Admitting jobs and uploads. Only a limited number may be in progress, and each holds a *place*.
//! [`Places`] decides who gets one, and who is displaced when none is free.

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
    /// Takes a place for a new job or upload, and runs `check` on its header. No other job is
    /// displaced until the check has passed. The check reads the store, so it is skipped if the
    /// newcomer could get no place anyway.
    pub(crate) async fn take<T>(
        state: &Arc<State>,
        party: Party,
        check: impl Future<Output = Result<T, Failure>>,
    ) -> Result<(Self, T), Failure> {
        let free = Self::enter(state, party, |places| !places.is_full());
        if free.is_none() && !state.places.permit().update(|places, _| places.would_admit(party)) {
            return Err(full(state, party, ""));
        }
        let checked = check.await?;
        let place = free.or_else(|| Self::enter(state, party, |_| true));
        Ok((place.ok_or_else(|| full(state, party, ""))?, checked))
    }

    /// A place for work that is not worth displacing anyone for.
    pub(crate) fn take_free(state: &Arc<State>, party: Party) -> Result<Self, Failure> {
        Self::enter(state, party, |places| !places.is_full()).ok_or_else(|| full(state, party, ""))
    }

    fn enter(state: &Arc<State>, party: Party, only_if: fn(&Places) -> bool) -> Option<Self> {
        let permit = state.places.permit();
        permit.update(|places, ticket| only_if(places) && places.enter(ticket, party)).then(|| {
            state.metrics.active(party.label, 1);
            Self { state: state.clone(), permit, party }
        })
    }

    /// Resolves if the place is given to another job or upload, with the failure for the client.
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
