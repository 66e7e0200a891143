//! The Rust SDK: store bases in a Bucketworks cluster once, then send only scalars.
//!
//! [`Provider`] has the calls that a prover needs, in the types of arkworks or in bytes, on a
//! [`blocking::Client`] or on the engine. [`Client`] has the same for async programs. In bytes:
//!
//! ```no_run
//! use bucketworks_client::{Client, Group, Job, Msm, PointEncoding, Points, ScalarEncoding, Scalars, Upload};
//!
//! # async fn example(key: Vec<u8>, witness: Vec<u8>) -> Result<(), bucketworks_client::Error> {
//! let client = Client::connect("http://127.0.0.1:7400").await?;
//! let points = Points::from_bytes(Group::Bn254G1, PointEncoding::Raw, key)?;
//! let bases = client.add_bases(&points, &Upload::default()).await?;
//!
//! let mut job = Job::default();
//! let vector = job.vector(Scalars::new(Group::Bn254G1, ScalarEncoding::Le, witness)?);
//! job.msm(Msm::new(vector, bases.id));
//! let sum = &client.compute(job).await?[0].point;
//! # Ok(())
//! # }
//! ```
//!
//! This package is stable.

use std::{sync::Arc, time::Duration};

pub mod ark;
mod bases;
mod bases_id;
pub mod blocking;
mod compute;
mod connection;
mod coordinators;
mod digests;
mod error;
mod job;
mod keys;
mod link;
#[cfg(feature = "engine")]
mod local;
mod pieces;
mod points;
mod priority;
mod provider;
mod spread;
mod status;
mod streams;
mod sum;
mod threads;
mod upkeep;
mod upload;
#[cfg(feature = "engine")]
mod verify;

pub use bases::{BaseSet, Removal, Warmth};
pub use bucketworks_curves::{
    Check, Error as InputError, Group, PointEncoding, PointFault, ScalarEncoding,
};
#[cfg(feature = "engine")]
pub use bucketworks_engine::{
    BackendKind, Cancel, Engine, Error as EngineError, Form, Options as EngineOptions,
};
pub use bucketworks_proto::{Failure, Reason};
pub use connection::ConnectOptions;
use connection::Connection;
pub use error::Error;
pub use job::{Bases, Job, Msm, Scalars, Split, Vector};
pub use keys::Key;
pub use points::Points;
pub use priority::Priority;
pub use provider::Provider;
pub use status::{DownWorker, LabelStatus, Status, WorkerState, WorkerStatus};
pub use sum::{Share, Sum, Timings};
pub use upkeep::{Integrity, Pruning};
pub use upload::Upload;
#[cfg(feature = "engine")]
pub use verify::VerifyKey;

/// How far a long step has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What is going on, in a few words for people.
    pub step: &'static str,
    /// The points, scalars or chunks that are done.
    pub done: u64,
    /// The number that there are in all.
    pub total: u64,
}

/// A time from the wire, where nonsense reads as zero.
fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// A connection to a cluster. Clones share it.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    progress: Arc<dyn Fn(Progress) + Send + Sync>,
    refusals: Arc<compute::RecentRefusals>,
    #[cfg(feature = "engine")]
    verify_key: Option<VerifyKey>,
}

impl Client {
    /// Connects to a URL such as `http://127.0.0.1:7400`, whose scheme may be left out. Several
    /// coordinators of one cluster are separated by commas, or are the addresses of one name.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_with(url, &ConnectOptions::default()).await
    }

    /// Like [`Self::connect`], with options such as TLS, a token, a timeout or the number of
    /// retries.
    pub async fn connect_with(url: &str, options: &ConnectOptions) -> Result<Self, Error> {
        Ok(Self {
            connection: Connection::open(url, options).await?.into(),
            progress: Arc::new(|_| ()),
            refusals: Arc::default(),
            #[cfg(feature = "engine")]
            verify_key: options.verify_key.clone(),
        })
    }

    /// The same connection, reporting how its uploads advance.
    #[must_use]
    pub fn with_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(report), ..self }
    }

    /// Makes a streaming call. `produce` runs where it may block, and hands each message to a
    /// function that returns false once the server has stopped reading.
    async fn stream<
        M: Send + 'static,
        R,
        F: Future<Output = Result<tonic::Response<R>, tonic::Status>>,
    >(
        call: impl FnOnce(tokio_stream::wrappers::ReceiverStream<M>) -> F,
        produce: impl FnOnce(&dyn Fn(M) -> bool) -> Result<(), Error> + Send + 'static,
    ) -> Result<R, Error> {
        let (sender, messages) = tokio::sync::mpsc::channel(2);
        let producer = tokio::task::spawn_blocking(move || {
            produce(&|message| sender.blocking_send(message).is_ok())
        });
        // If the producer fails, the server only sees the data stop; the producer knows why.
        let (produced, response) = tokio::join!(biased; producer, call(messages.into()));
        produced.map_err(Error::from_join)??;
        Ok(response.map_err(Error::from_status)?.into_inner())
    }
}
