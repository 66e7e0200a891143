//! Removing and pruning sets, and having the workers free what they hold of them.

use std::{collections::HashSet, sync::Arc};

use bucketworks_proto::{
    Failure,
    v1::{BaseSet, PruneBasesRequest, RemoveBasesResponse},
    worker::v1::ForgetRequest,
};
use futures::{StreamExt, stream};

use crate::{State, catalog::Removal, prepare};

/// The sets that the workers are told about at a time.
const IN_FLIGHT: usize = 16;

/// Must run to its end even if the client has gone, since it takes locks.
pub(crate) async fn remove(
    state: Arc<State>,
    bases: String,
) -> Result<RemoveBasesResponse, Failure> {
    let removal = state.catalog.remove(&bases).await?;
    free_on_workers(&state, &removal).await;
    Ok(RemoveBasesResponse {
        points_removed: !removal.removed.is_empty(),
        removed_ids: removal.removed.iter().map(|(id, _)| id.to_string()).collect(),
        kept_ids: removal.kept.iter().map(ToString::to_string).collect(),
    })
}

/// Like [`remove`], this takes locks, and must run to its end even if the client has gone.
pub(crate) async fn prune(
    state: Arc<State>,
    PruneBasesRequest { unnamed, dry_run }: PruneBasesRequest,
) -> Result<Vec<BaseSet>, Failure> {
    let (pruned, removal) = state.catalog.prune(unnamed, dry_run).await?;
    free_on_workers(&state, &removal).await;
    Ok(pruned)
}

/// Tells the workers to free the removed sets. They keep bases and cached table columns by chunk,
/// and sets may share chunks, as a setup does with a prefix of itself. So the request names only
/// chunks that no stored set has.
async fn free_on_workers(state: &State, removal: &Removal) {
    if removal.removed.is_empty() {
        return;
    }
    let stored = state.catalog.manifests().await.inspect_err(|error| {
        tracing::warn!(%error, "workers will free removed bases only when they need the memory");
    });
    let in_use: Option<HashSet<_>> =
        stored.ok().map(|sets| sets.into_iter().flat_map(|set| set.digests).collect());
    let mut requests = Vec::new();
    for (id, manifest) in &removal.removed {
        let mut request = ForgetRequest { set: id.to_string().into(), ..Default::default() };
        if let Some((set, in_use)) = manifest.as_ref().zip(in_use.as_ref()) {
            let unused = set.digests.iter().filter(|digest| !in_use.contains(digest));
            request.chunk_digests = unused.flat_map(|digest| digest.0).collect();
            request.group = set.group.to_string();
        }
        requests.push(request);
    }
    let forget = |request| prepare::forget(state, request);
    stream::iter(requests).for_each_concurrent(IN_FLIGHT, forget).await;
}
