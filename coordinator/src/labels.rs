//! Reloading the file of tokens, whose labels may differ from those of the previous file.
//!
//! Work in progress names its label by a position in the coordinator's list. So that list only
//! grows: a label keeps its position, its share and its metrics for as long as the process lives.

use std::convert::Infallible;

use tokio::sync::watch;

use crate::{
    State,
    tokens::{DEFAULT_LABEL, Tokens},
};

/// The position of a label, which is added if it is new. Only one task may call this.
fn position(state: &State, label: &str) -> usize {
    let known = state.labels.iter().find(|(_, known)| *known == label);
    known.map(|(position, _)| position).unwrap_or_else(|| {
        state.metrics.add_label(label);
        state.labels.push(label.to_owned())
    })
}

/// Checks all later calls against these tokens, or against none.
pub(crate) fn adopt(state: &State, tokens: Option<Tokens>) {
    let Some(tokens) = tokens else {
        position(state, DEFAULT_LABEL);
        return;
    };
    let tokens = tokens.numbered(|label| position(state, label));
    let budgets =
        [&state.scalar_memory, &state.one_shot_memory, &state.fetch_memory, &state.chunk_memory];
    budgets.into_iter().for_each(|budget| budget.share(tokens.labels.len() > 1));
    state.tokens.send_replace(Some(tokens));
}

/// Adopts the tokens again each time that `source` changes. It never returns.
pub(crate) async fn follow(state: &State, source: Option<watch::Receiver<Tokens>>) -> Infallible {
    if let Some(mut source) = source {
        while source.changed().await.is_ok() {
            adopt(state, Some(source.borrow_and_update().clone()));
        }
    }
    std::future::pending().await
}

/// Whether any caller can have this label now.
pub(crate) fn is_current(state: &State, label: &str) -> bool {
    let tokens = state.tokens.borrow();
    tokens.as_ref().is_none_or(|tokens| tokens.labels.iter().any(|current| current == label))
}
