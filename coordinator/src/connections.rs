//! The connections to one worker. Each is served by one thread at a time, on both ends.
//!
//! A large task has a connection to itself while few are in flight. So its scalars are encrypted and
//! sent beside those of the next one, and delay no small task.

use std::sync::Arc;

use bucketworks_proto::transport::Peer;
use tonic::transport::Channel;

/// One for each of the large calls that a class may have in flight on a worker.
const BULK_CONNECTIONS: usize = 2;

/// One worker's connections. Each is opened at its first use.
pub(crate) struct Connections {
    /// For every call but large tasks.
    pub(crate) common: Channel,
    /// For large tasks. The reference count of each tells how many tasks are using it.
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
    use tonic::transport::Endpoint;

    use super::*;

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
