//! Letting more streams join a job, so that its scalars can come over several connections. The
//! client draws a random *join key*, and sends it in the header of the job and of each further
//! stream.
//!
//! A job stays one job, with one place, one placement and one account of memory, however many streams
//! it has. A stream that is refused costs the job nothing but speed.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bucketworks_proto::{
    Failure, Reader, Reason,
    v1::{JOIN_KEY_BYTES, MAX_STREAMS, SendPiecesRequest},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::schedule::Party;

/// The joined streams that one party's jobs have together. Each holds data outside the budgets, so
/// there is a limit, and it is the party's own so that no party can use up another's.
const PARTY_STREAMS: usize = 32;

/// A label, and a key that one of its clients has drawn.
type JoinKey = (usize, [u8; JOIN_KEY_BYTES]);

/// The jobs that streams may join. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct OpenJobs(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    jobs: HashMap<JoinKey, OpenJob>,
    permits: HashMap<Party, Arc<Semaphore>>,
}

struct OpenJob {
    party: Party,
    /// How many streams the job has had, including its first and those that have ended.
    streams: usize,
    arrivals: mpsc::UnboundedSender<JoinedStream>,
}

/// A stream that has been accepted.
pub(crate) struct JoinedStream {
    pub(crate) reader: Reader<SendPiecesRequest>,
    pub(crate) permit: StreamPermit,
}

/// Counts a stream against its party's limit, and keeps its call open.
pub(crate) struct StreamPermit {
    _counted: OwnedSemaphorePermit,
    _open: oneshot::Sender<()>,
}

/// Lets streams join one job, for as long as it lives.
pub(crate) struct Invitation {
    jobs: OpenJobs,
    key: JoinKey,
    pub(crate) arrivals: mpsc::UnboundedReceiver<JoinedStream>,
}

fn join_key(label: usize, key: &[u8]) -> Result<JoinKey, Failure> {
    let wrong = |_| Failure::invalid(format!("a join key has {JOIN_KEY_BYTES} bytes"));
    Ok((label, key.try_into().map_err(wrong)?))
}

impl OpenJobs {
    pub(crate) fn invite(&self, party: Party, key: &[u8]) -> Result<Invitation, Failure> {
        let (key, (sender, arrivals)) = (join_key(party.label, key)?, mpsc::unbounded_channel());
        match self.lock().jobs.entry(key) {
            Entry::Vacant(entry) => entry.insert(OpenJob { party, streams: 1, arrivals: sender }),
            Entry::Occupied(_) => return Err(Failure::invalid("another job has this join key")),
        };
        Ok(Invitation { jobs: self.clone(), key, arrivals })
    }

    /// Hands a stream to its job. The result resolves when the job has finished with it.
    pub(crate) fn join(
        &self,
        label: usize,
        key: &[u8],
        reader: Reader<SendPiecesRequest>,
    ) -> Result<oneshot::Receiver<()>, Failure> {
        let Registry { jobs, permits } = &mut *self.lock();
        let unknown =
            || Failure::new(Reason::Unavailable, "no job with this key is receiving here");
        let job = jobs.get_mut(&join_key(label, key)?).ok_or_else(unknown)?;
        let full = |whose: &str, limit: usize| {
            let message = format!("{whose} has {limit} streams, which is the limit");
            Failure::overloaded(message, Duration::ZERO)
        };
        if job.streams == MAX_STREAMS {
            return Err(full("the job", MAX_STREAMS));
        }
        let permits =
            permits.entry(job.party).or_insert_with(|| Semaphore::new(PARTY_STREAMS).into());
        let counted = permits.clone().try_acquire_owned();
        let _counted = counted.map_err(|_| full("the label, at this priority,", PARTY_STREAMS))?;
        let (_open, closed) = oneshot::channel();
        let stream = JoinedStream { reader, permit: StreamPermit { _counted, _open } };
        job.arrivals.send(stream).map_err(|_| unknown())?;
        job.streams += 1;
        Ok(closed)
    }

    fn lock(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Invitation {
    fn drop(&mut self) {
        self.jobs.lock().jobs.remove(&self.key);
    }
}
