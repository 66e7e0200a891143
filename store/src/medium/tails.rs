//! Chunks in Redis, cut in two where that saves memory.
//!
//! Redis counts against `maxmemory` what its allocator, jemalloc, hands out, and that has only four
//! sizes in each doubling. A whole chunk of most groups is exactly one of those sizes, so with its
//! envelope it would take the next: 1.25 MiB for 1 MiB of points. Its key therefore holds only the
//! *head* that fills the smaller size, and a second key holds the *tail*, of about a hundred bytes.
//! One command writes, reads or deletes both.
//!
//! A head is in an envelope of its own, whose version marks it as one. A release that knows no tails
//! then refuses the chunk as being of a later format, and does not delete it as damaged.

use bytes::Bytes;

use super::{PREFIX, STAMP_BYTES};
use crate::{
    Error,
    blob::{self, HEADER_BYTES},
    connection::RedisConnection,
    hashing,
};

/// The version in a head's envelope. It is far from those of whole blobs.
const HEAD_VERSION: u32 = 1001;
/// What Redis adds to a large string before it allocates it, rounded up.
const STRING_OVERHEAD: usize = 16;
/// A smaller value wastes too little to be worth a second key.
const LEAST_CUT_BYTES: usize = 1 << 16;

/// Where the tail of a key is, if it can have one. No listing of a folder finds it.
fn tail_key(key: &str) -> Option<String> {
    Some(format!("{PREFIX}tail:{}", key.strip_prefix(PREFIX)?.strip_prefix("chunks/")?))
}

/// The distance between the allocator's sizes around this one.
fn step(bytes: usize) -> usize {
    1 << bytes.ilog2().saturating_sub(2)
}

/// The memory that a value of this length takes.
fn allocated(bytes: usize) -> usize {
    let bytes = bytes + STRING_OVERHEAD;
    bytes.next_multiple_of(step(bytes))
}

/// How much of a blob of this length goes into its head, if cutting it pays.
fn head_bytes(blob: usize) -> Option<usize> {
    let whole = Some(blob + STAMP_BYTES).filter(|&whole| whole >= LEAST_CUT_BYTES)?;
    let size = whole - whole % step(whole);
    let head = size - STRING_OVERHEAD - HEADER_BYTES - STAMP_BYTES;
    (size + allocated(blob - head) < allocated(whole)).then_some(head)
}

/// Writes a blob that ends with its timestamp, as a head and a tail if that saves memory. The
/// timestamp stays at the end of the head, where listings read it.
pub(super) async fn set(
    connection: &RedisConnection,
    key: String,
    value: Vec<u8>,
) -> Result<(), Error> {
    let blob_bytes = value.len() - STAMP_BYTES;
    let Some((tail_key, cut)) = tail_key(&key).zip(head_bytes(blob_bytes)) else {
        return connection.run(redis::pipe().set(key, value).ignore()).await;
    };
    let command = move || {
        let (head, tail, stamp) = (&value[..cut], &value[cut..blob_bytes], &value[blob_bytes..]);
        let header = blob::header(HEAD_VERSION, &key[PREFIX.len()..], head);
        let head = [&header[..], head, stamp].concat();
        let mut command = redis::pipe();
        command.cmd("MSET").arg(key).arg(head).arg(tail_key).arg(tail).ignore();
        command
    };
    connection.run(&hashing(blob_bytes, command).await?).await
}

/// Reads the value that [`set`] was given. If its head or tail is damaged, or its tail is lost, the
/// blob fails its own checksum.
pub(super) async fn get(connection: &RedisConnection, key: String) -> Result<Option<Bytes>, Error> {
    let Some(tail_key) = tail_key(&key) else {
        return connection.run(redis::pipe().get(key)).await.map(|(value,)| value);
    };
    let ([value, tail],): ([Option<Vec<u8>>; 2],) =
        connection.run(redis::pipe().cmd("MGET").arg(key).arg(tail_key)).await?;
    let Some(mut value) = value else { return Ok(None) };
    if value.len() < HEADER_BYTES + STAMP_BYTES || blob::version(&value) != Some(HEAD_VERSION) {
        return Ok(Some(value.into()));
    }
    let (tail, stamp) = (tail.unwrap_or_default(), value.len() - STAMP_BYTES);
    value.reserve_exact(tail.len());
    value.splice(stamp..stamp, tail);
    Ok(Some(Bytes::from(value).slice(HEADER_BYTES..)))
}

pub(super) async fn delete(connection: &RedisConnection, key: String) -> Result<(), Error> {
    connection.run(redis::pipe().cmd("DEL").arg(&key).arg(tail_key(&key)).ignore()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_of_any_group_wastes_under_three_percent() {
        for point_bytes in [64, 80, 96, 128, 160, 192, 240, 384, 576] {
            let points = point_bytes << 14;
            let blob = points + HEADER_BYTES;
            let head = head_bytes(blob).unwrap();
            let taken = allocated(HEADER_BYTES + head + STAMP_BYTES) + allocated(blob - head);
            assert!(taken < points / 100 * 103, "{point_bytes}: {taken}");
        }
        assert_eq!([999, (1 << 20) - 24].map(head_bytes), [None; 2]);
    }
}
