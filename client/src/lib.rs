//! The Rust SDK: store bases in a Bucketworks cluster once, then send only scalars.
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

use std::sync::Arc;

use bucketworks_proto::transport;
use tonic::transport::Channel;

mod bases;
mod job;
mod points;

pub use bases::{BaseSet, Upload, Warmth};
pub use bucketworks_curves::{
    Check, Error as InputError, Group, PointEncoding, PointFault, ScalarEncoding,
};
pub use bucketworks_proto::{Failure, Reason};
pub use job::{Bases, Job, Msm, Scalars, Share, Split, Sum, Vector};
pub use points::Points;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is no URL, or nothing answers there.
    #[error("cannot reach a coordinator at {url}")]
    Connect {
        /// The address.
        url: String,
        /// What went wrong.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The input was refused, here or by the server, or the cluster failed.
    #[error(transparent)]
    Failed(#[from] Failure),
    /// The points could not be read from their source.
    #[error("cannot read the points")]
    Read(#[from] std::io::Error),
}

/// Implements the conversions that lead to [`Error::Failed`].
macro_rules! failed_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Failed(error.into())
            }
        }
    )*};
}
failed_from!(InputError, tonic::Status, tokio::task::JoinError);

/// How far a long step has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What is going on, in a few words for people.
    pub step: &'static str,
    /// The points or scalars that are done.
    pub done: u64,
    /// All of them.
    pub total: u64,
}

/// A connection to a coordinator. Clones share it.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    progress: Arc<dyn Fn(Progress) + Send + Sync>,
}

impl Client {
    /// Connects to a URL such as `http://127.0.0.1:7400`. The scheme may be left out.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let full = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let channel = async { transport::endpoint(full)?.connect().await }.await;
        let channel = channel
            .map_err(|error| Error::Connect { url: url.to_owned(), source: error.into() })?;
        Ok(Self { channel, progress: Arc::new(|_| ()) })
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
        produced??;
        Ok(response?.into_inner())
    }
}
