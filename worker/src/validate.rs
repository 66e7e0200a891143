//! Validating a chunk of points, for an upload or for a job's one-shot bases.

use std::sync::Arc;

use bucketworks_curves::{CHUNK_POINTS, PointEncoding};
use bucketworks_proto::{Failure, worker::v1::CheckPointsRequest};
use bytes::Bytes;

use crate::door::{Class, Door, QueueId, WorkKind};

/// Beside the points as they came, validation holds this many times their `raw` size: the result,
/// and the scratch of the subgroup test.
const RAW_COPIES: usize = 4;

/// Validates the request's points. Returns them in the `raw` encoding, or no bytes if that is how
/// they came.
pub(crate) async fn validate(
    door: &Arc<Door>,
    request: CheckPointsRequest,
) -> Result<Bytes, Failure> {
    let class = if request.upload { Class::Upload } else { request.priority().into() };
    let CheckPointsRequest { points, first, data, small, .. } = request;
    let points = points.unwrap_or_default();
    let (codec, check) = (points.codec()?, points.check()?);
    let count = data.len().div_ceil(codec.point_bytes());
    if count > CHUNK_POINTS {
        return Err(Failure::invalid("one call can validate at most a chunk of points"));
    }
    let unchanged = points.encoding() == PointEncoding::Raw.into();

    let mut ticket = door.admit(QueueId { class, small })?;
    ticket.reserve((data.len() + RAW_COPIES * count * codec.group().point_bytes()) as u64).await;
    let ticket = Arc::new(ticket);
    let validated = ticket.run(WorkKind::Validate, move |threads| {
        let raw = threads.backend.validate(&codec, &data, first, check, threads.cancel)?;
        Ok(if unchanged { Bytes::new() } else { raw.into() })
    });
    validated.await
}
