//! Reading points from a client, chunk by chunk, and having the workers validate them.

use bucketworks_curves::{Digest, PointEncoding, chunk_range};
use bucketworks_proto::{
    Failure, Item, Reader, Reason, Request, piece_items, v1::Points, worker::v1::CheckPointsRequest,
};
use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, future::join_all, stream};

use crate::{
    fleet::{Fleet, FleetCall},
    member::Call,
    schedule::Cost,
};

/// Validated points.
pub(crate) struct Chunk {
    pub(crate) index: usize,
    pub(crate) raw: Bytes,
    pub(crate) digest: Digest,
}

/// The chunks with these indices, in order. Enough are in flight to keep every worker busy.
pub(crate) fn chunks<'a, M: Request + Send>(
    fleet: &'a Fleet,
    reader: &'a mut Reader<M>,
    points: &'a Points,
    indices: Vec<usize>,
) -> Result<impl Stream<Item = Result<Chunk, Failure>> + 'a, Failure> {
    let size = points.codec()?.point_bytes();
    let encoded = stream::try_unfold(
        (reader, indices.into_iter()),
        move |(reader, mut indices)| async move {
            let Some(index) = indices.next() else { return Ok(None) };
            let range = chunk_range(index, points.count);
            let data = reader
                .take(Item::Point, size, range.start, (range.end - range.start) as usize)
                .await?;
            Ok(Some(((index, data), (reader, indices))))
        },
    );
    // Errors keep their place in the queue, so that the earliest is the one reported.
    let chunks = encoded.into_stream().map(move |read: Result<_, Failure>| async move {
        let (index, data) = read?;
        validate(fleet, points, index, data).await
    });
    Ok(chunks.buffered(2 * fleet.count().max(1)))
}

async fn validate(
    fleet: &Fleet,
    points: &Points,
    index: usize,
    data: Bytes,
) -> Result<Chunk, Failure> {
    let codec = points.codec()?;
    let (size, raw_size) = (codec.point_bytes(), codec.group().point_bytes());
    let unchanged = points.encoding() == PointEncoding::Raw.into();
    let step = piece_items(size.max(raw_size));
    let firsts = (chunk_range(index, points.count).start..).step_by(step);
    let pieces = data.chunks(step * size).zip(firsts).map(|(piece, first)| {
        let request =
            CheckPointsRequest { points: Some(points.clone()), first, data: data.slice_ref(piece) };
        let length = if unchanged { 0 } else { piece.len() / size * raw_size };
        let work = Cost(codec.group()).validation((piece.len() / size) as f64);
        let check = move |call: Call, _| {
            let request = request.clone();
            let checked = async move {
                let _permit = call.permit().await;
                let raw = call.member.client().check_points(request).await?.into_inner().raw;
                let wrong =
                    || Failure::new(Reason::Internal, "it returned the wrong number of points");
                (raw.len() == length).then_some(raw).ok_or_else(wrong)
            };
            checked.boxed()
        };
        let fleet_call = FleetCall { group: codec.group(), work, preferred: None, audit: false };
        fleet.attempt(fleet_call, check).map(|checked| checked.map(|(_, raw)| raw))
    });
    let pieces: Vec<Bytes> =
        join_all(pieces.collect::<Vec<_>>()).await.into_iter().collect::<Result<_, _>>()?;
    let chunk = tokio::task::spawn_blocking(move || {
        let raw = if unchanged { data } else { pieces.concat().into() };
        Chunk { index, digest: Digest::of(&raw), raw }
    });
    Ok(chunk.await?)
}
