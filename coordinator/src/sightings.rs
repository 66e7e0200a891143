//! What discovery last saw of each host and address (a *sighting*), so that `status` can say which
//! workers are down and why.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Instant,
};

use bucketworks_proto::v1::DownWorker;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each sighting is listed for as long as its owner keeps it.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<BTreeMap<Target, Weak<Sighting>>>);

/// A host as the operator gave it, and one of its addresses. Without one, it is the host's lookup.
type Target = (String, Option<SocketAddr>);

pub(crate) struct Sighting(Mutex<Seen>);

struct Seen {
    /// The name of the last worker that answered there.
    name: String,
    /// Why it is down, and since when.
    outage: Option<(String, Instant)>,
}

impl Sightings {
    /// Starts a sighting, which counts as down until its first answer.
    pub(crate) fn start(&self, host: &str, address: Option<SocketAddr>) -> Arc<Sighting> {
        let outage = Some(("no answer has come yet".to_owned(), Instant::now()));
        let sighting = Arc::new(Sighting(Mutex::new(Seen { name: String::new(), outage })));
        let mut all = lock(&self.0);
        all.retain(|_, sighting| sighting.strong_count() > 0);
        all.insert((host.to_owned(), address), Arc::downgrade(&sighting));
        sighting
    }

    /// The hosts and addresses that are down, sorted by host and address.
    pub(crate) fn down(&self) -> Vec<DownWorker> {
        let down = |((host, address), sighting): (&Target, &Weak<Sighting>)| {
            let sighting = sighting.upgrade()?;
            let Seen { name, outage } = &*lock(&sighting.0);
            let (cause, since) = outage.clone()?;
            Some(DownWorker {
                host: host.clone(),
                address: address.map(|address| address.to_string()).unwrap_or_default(),
                name: name.clone(),
                cause,
                seconds: since.elapsed().as_secs_f64(),
            })
        };
        lock(&self.0).iter().filter_map(down).collect()
    }
}

impl Sighting {
    pub(crate) fn up(&self, name: &str) {
        *lock(&self.0) = Seen { name: name.to_owned(), outage: None };
    }

    pub(crate) fn down(&self, cause: String) {
        let outage = &mut lock(&self.0).outage;
        let since = outage.take().map_or_else(Instant::now, |(_, since)| since);
        *outage = Some((cause, since));
    }
}
