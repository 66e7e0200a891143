//! The connections to one worker. Each is served by one thread at a time, on both ends.
//!
//! A [bulky](is_bulky) task has a connection to itself while few are in flight. So its scalars are
//! encrypted and sent beside those of the next one, and delay no other task.

use std::sync::Arc;

use bucketworks_proto::{transport::Peer, worker::v1::TaskHeader};
use tonic::transport::Channel;

/// One for each of the large calls that a class may have in flight on a worker.
const BULK_CONNECTIONS: usize = 2;

/// A fast worker sums a hundred megabytes of scalars in the time of a small task. So a small task with
/// more bytes than this travels as a large one does.
const BULKY_BYTES: u64 = 4 << 20;

/// Whether a task needs a bulk connection.
pub(crate) fn is_bulky(task: &TaskHeader) -> bool {
    let terms: u64 = task.spans.iter().map(|span| u64::from(span.length)).sum();
    !task.small || terms * u64::from(task.high_bit - task.low_bit) / 8 > BULKY_BYTES
}

/// One worker's connections. Each is opened at its first use.
pub(crate) struct Connections {
    /// For every call but bulky tasks.
    pub(crate) common: Channel,
    /// For bulky tasks. The reference count of each tells how many tasks are using it.
    bulk: [Arc<Channel>; BULK_CONNECTIONS],
}

impl Connections {
    pub(crate) fn new(peer: &Peer) -> Self {
        Self { common: peer.channel(), bulk: std::array::from_fn(|_| peer.channel().into()) }
    }

    /// The bulk connection that the fewest tasks are using. A task uses it until it drops the result.
    pub(crate) fn least_used(&self) -> Arc<Channel> {
        let least = self.bulk.iter().min_by_key(|channel| Arc::strong_count(channel));
        least.expect("there are bulk connections").clone()
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_proto::worker::v1::Span;
    use tonic::transport::Endpoint;

    use super::*;

    #[test]
    fn a_quick_task_with_many_scalars_is_bulky() {
        let task = |small, spans, high_bit| {
            let spans = vec![Span { length: 1 << 14, ..Default::default() }; spans];
            is_bulky(&TaskHeader { small, spans, high_bit, ..Default::default() })
        };
        assert!(task(false, 1, 254) && task(true, 16, 254));
        assert!(!task(true, 1, 254) && !task(true, 16, 64));
    }

    #[tokio::test]
    async fn tasks_in_flight_get_different_connections() {
        let endpoint = Endpoint::from_static("http://127.0.0.1:0");
        let connections = Connections::new(&Peer::new(endpoint, ([127, 0, 0, 1], 0).into()));
        let (first, second) = (connections.least_used(), connections.least_used());
        assert!(!Arc::ptr_eq(&first, &second));
        let freed = Arc::as_ptr(&second);
        drop(second);
        assert_eq!(Arc::as_ptr(&connections.least_used()), freed);
    }
}
