//! Finding the set that some encoded points belong to, without decoding them.
//!
//! A set's id is a hash of its `raw` points, and to make those from compressed ones takes a square
//! root each. The other way is cheap. So the client sends digests of its chunks as they are
//! encoded, and the coordinator encodes the chunks of each stored set with the same group, count
//! and first chunk, until a chunk differs. Different points never have the same encoding, so a
//! match proves that the set has the client's points. Nothing of the client's is stored for this,
//! so none can plant a false answer.
//!
//! To say how its points start, the client decodes one chunk. If it does not, every set of that group
//! and size is tried.

use std::sync::Arc;

use bucketworks_curves::{CHUNK_POINTS, Check, Digest, PointCodec, chunk_count};
use bucketworks_proto::{Failure, v1::RecogniseBasesRequest};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    State, admission::Place, at_most, catalog::timed_read, manifest::Manifest, schedule::Party,
};

/// The chunks of a likely set that are being compared at a time.
const IN_FLIGHT: usize = 4;

/// Finds the stored set with the request's points. Returns the digests of its `raw` chunks, laid
/// end to end, or no bytes if there is no such set. A client can do without the answer, so this
/// never displaces a job to get a place.
pub(crate) async fn recognise(
    state: &Arc<State>,
    party: Party,
    request: RecogniseBasesRequest,
) -> Result<Vec<u8>, Failure> {
    let points = request.points.unwrap_or_default();
    at_most("points", points.count, state.limits.points)?;
    let (codec, (digests, rest)) = (points.codec()?, request.encoded_digests.as_chunks());
    if digests.len() != chunk_count(points.count) || !rest.is_empty() {
        return Err(Failure::invalid("there must be one digest of 32 bytes for each chunk"));
    }
    let first = match &request.first_chunk_digest[..] {
        [] => None,
        bytes => {
            let wrong = |_| Failure::invalid("the digest of the first chunk must have 32 bytes");
            Some(Digest(bytes.try_into().map_err(wrong)?))
        }
    };
    let place = Place::take_free(state, party)?;
    tokio::select! {
        found = search((state, party), codec, (points.count, first), digests) => found,
        failure = place.displaced() => Err(failure),
    }
}

async fn search(
    (state, party): (&State, Party),
    codec: PointCodec,
    (count, first): (u64, Option<Digest>),
    digests: &[[u8; 32]],
) -> Result<Vec<u8>, Failure> {
    let alike = |set: &Manifest| (set.group, set.count) == (codec.group(), count);
    let mut sets = match first {
        Some(first) => timed_read(state.catalog.sets_starting(codec.group(), count, first)).await?,
        None => timed_read(state.catalog.manifests()).await?,
    };
    sets.retain(alike);
    for set in sets {
        let matches = |index| chunk_matches((state, party), &set, index, codec, digests[index]);
        // Most other sets differ in their first chunk, so that is read by itself.
        let others = stream::iter(1..digests.len()).map(matches).buffer_unordered(IN_FLIGHT);
        if stream::once(matches(0)).chain(others).try_all(|same| async move { same }).await? {
            return Ok(set.digests.iter().flat_map(|digest| digest.0).collect());
        }
    }
    Ok(Vec::new())
}

async fn chunk_matches(
    (state, party): (&State, Party),
    set: &Manifest,
    index: usize,
    codec: PointCodec,
    expected: [u8; 32],
) -> Result<bool, Failure> {
    // Memory for the store's reply, the chunk, and its encoding.
    let bytes = CHUNK_POINTS * (2 * set.group.point_bytes() + codec.point_bytes());
    let memory = state.chunk_memory.reserve(party, bytes as u64).await?;
    let folder = set.id.to_string();
    let Some(raw) = timed_read(state.catalog.chunk(&folder, index, Check::Curve)).await? else {
        return Ok(false);
    };
    let compare = move || {
        let _held = memory;
        Digest::of(&codec.encode(&raw)).0 == expected
    };
    Ok(tokio::task::spawn_blocking(compare).await?)
}
