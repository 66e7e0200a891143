//! Freeing what a worker holds of a set that has been removed: its tables, its bases, and its columns
//! in the shared cache.

use std::sync::Arc;

use bucketworks_curves::{Check, Digest, Group};
use bucketworks_proto::{Failure, worker::v1::ForgetRequest};

use super::cache::ColumnCache;
use crate::{State, stripes::StripeKey};

/// Frees a set's tables, and the bases and cached columns of the chunks that the request names.
/// Other sets may share chunks, so the coordinator names only those that no set still uses.
pub(crate) async fn forget(state: Arc<State>, request: ForgetRequest) -> Result<(), Failure> {
    let ForgetRequest { set, group, chunk_digests } = request;
    state.tables.forget(&set);
    if chunk_digests.is_empty() {
        return Ok(());
    }
    let group: Group = group.parse()?;
    for check in [Check::Curve, Check::Subgroup] {
        let digests = chunk_digests.as_chunks().0.iter().copied().map(Digest);
        state.stripes.remove(digests.map(|digest| StripeKey { group, check, digest }));
    }
    // Spawned, since the coordinator does not wait long for a slow Redis.
    let from_cache = tokio::spawn(async move {
        let mut cache = ColumnCache::new(state.config.tables.cache.as_ref(), &state.metrics);
        cache.remove(group, chunk_digests.as_chunks().0).await;
    });
    Ok(from_cache.await?)
}
