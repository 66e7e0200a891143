//! Reading points from a client, chunk by chunk, and having the workers validate them.

use bucketworks_curves::{Digest, PointEncoding, chunk_range};
use bucketworks_proto::{
    Failure, Item, Reader, Reason, Request, v1::Points, worker::v1::CheckPointsRequest,
};
use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};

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
    upload: bool,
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
        validate(fleet, points, upload, index, data).await
    });
    Ok(chunks.buffered(2 * fleet.count().max(1)))
}

async fn validate(
    fleet: &Fleet,
    points: &Points,
    upload: bool,
    index: usize,
    data: Bytes,
) -> Result<Chunk, Failure> {
    let codec = points.codec()?;
    let (size, raw_size) = (codec.point_bytes(), codec.group().point_bytes());
    let unchanged = points.encoding() == PointEncoding::Raw.into();
    let count = data.len() / size;
    let request = CheckPointsRequest {
        points: Some(points.clone()),
        first: chunk_range(index, points.count).start,
        data: data.clone(),
        upload,
        ..CheckPointsRequest::default()
    };
    let length = if unchanged { 0 } else { count * raw_size };
    let check = move |call: Call, _| {
        let request = CheckPointsRequest { small: call.is_small(), ..request.clone() };
        let checked = async move {
            let _permit = call.permit().await;
            let raw = call.member.client().check_points(request).await?.into_inner().raw;
            let wrong = || Failure::new(Reason::Internal, "it returned the wrong number of points");
            (raw.len() == length).then_some(raw).ok_or_else(wrong)
        };
        checked.boxed()
    };
    let work = Cost(codec.group()).validation(count as f64, size < raw_size, points.check()?);
    let fleet_call = FleetCall { group: codec.group(), work, preferred: None, audit: false };
    let (_, converted) = fleet.attempt(fleet_call, check).await?;
    let chunk = tokio::task::spawn_blocking(move || {
        let raw = if unchanged { data } else { converted };
        Chunk { index, digest: Digest::of(&raw), raw }
    });
    Ok(chunk.await?)
}
