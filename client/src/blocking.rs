//! The client for programs that are not async.

use std::{sync::Arc, thread::available_parallelism};

use bucketworks_proto::v1::MAX_STREAMS;
use tokio::runtime::{Builder, Runtime};

use crate::{
    BaseSet, Bases, Check, ConnectOptions, Error, Integrity, Job, Key, Points, Progress, Provider,
    Pruning, Removal, Status, Sum, Upload, Warmth,
};

/// [`crate::Client`] on a runtime of its own. Its MSMs are those of [`Provider`]. Clones share the
/// connection, and several threads may call at once.
#[derive(Clone)]
pub struct Client {
    inner: crate::Client,
    runtime: Arc<Background>,
}

struct Background(Option<Runtime>);

impl Background {
    /// Unlike `block_on`, this does not panic on a thread of another runtime.
    fn wait<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let runtime = self.0.as_ref().expect("it is there until the drop");
        let (sender, result) = std::sync::mpsc::channel();
        let task = runtime.spawn(call);
        runtime.spawn(async move { sender.send(task.await) });
        result.recv().expect("the runtime outlives the call").map_err(Error::from_join)?
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Defines methods that copy their arguments, call the async method of the same name, and wait.
macro_rules! waiting {
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($($argument:ident: &$kind:ty),*) -> $value:ty;)*) => {$(
        #[doc = concat!("As [`crate::Client::", stringify!($name), "`].")]
        $visibility fn $name(&self, $($argument: &$kind),*) -> Result<$value, Error> {
            let client = self.inner.clone();
            $(let $argument = $argument.to_owned();)*
            self.runtime.wait(async move { client.$name($(&$argument),*).await })
        }
    )*};
}

impl Client {
    /// As [`crate::Client::connect`].
    pub fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_with(url, &ConnectOptions::default())
    }

    /// As [`crate::Client::connect_with`].
    pub fn connect_with(url: &str, options: &ConnectOptions) -> Result<Self, Error> {
        let failed =
            |error: std::io::Error| Error::Connect { url: url.into(), source: error.into() };
        // A thread for each stream of a large job.
        let threads = available_parallelism().map_or(1, usize::from).min(MAX_STREAMS);
        let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build();
        let runtime = Arc::new(Background(Some(runtime.map_err(failed)?)));
        let (url, options) = (url.to_owned(), options.clone());
        let inner =
            runtime.wait(async move { crate::Client::connect_with(&url, &options).await })?;
        Ok(Self { inner, runtime })
    }

    /// As [`crate::Client::with_progress`].
    #[must_use]
    pub fn with_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { inner: self.inner.with_progress(report), ..self }
    }

    /// As [`crate::Client::lease_points`].
    pub fn lease_points(&self, points: &Points, check: Check) -> Result<Bases, Error> {
        let (client, points) = (self.inner.clone(), points.clone());
        self.runtime.wait(async move { client.lease_points(&points, check).await })
    }

    /// As [`crate::Client::add_key`].
    pub fn add_key(&self, sections: &[(&str, Points)], upload: &Upload) -> Result<Key, Error> {
        let (names, points): (Vec<_>, Vec<_>) =
            sections.iter().map(|(name, points)| (name.to_string(), points.clone())).unzip();
        let (client, upload) = (self.inner.clone(), upload.clone());
        self.runtime.wait(async move {
            let sections: Vec<_> = names.iter().map(String::as_str).zip(points).collect();
            client.add_key(&sections, &upload).await
        })
    }

    /// As [`crate::Client::verify_bases`].
    pub fn verify_bases(&self, bases: Option<&str>) -> Result<Vec<Integrity>, Error> {
        let (client, bases) = (self.inner.clone(), bases.map(str::to_owned));
        self.runtime.wait(async move { client.verify_bases(bases.as_deref()).await })
    }

    waiting! {
        pub fn get_key(name: &str) -> Key;
        pub fn prune_bases(pruning: &Pruning) -> Vec<BaseSet>;
        pub fn add_bases(points: &Points, upload: &Upload) -> BaseSet;
        pub fn list_bases() -> Vec<BaseSet>;
        pub fn get_bases(bases: &str) -> BaseSet;
        pub fn remove_bases(bases: &str) -> Removal;
        pub fn prepare_bases(bases: &str) -> Vec<Warmth>;
        pub fn warmth(bases: &str) -> Vec<Warmth>;
        pub fn status() -> Status;
    }
}

impl Provider for Client {
    fn register_points(&self, points: &Points, check: Check) -> Result<Bases, Error> {
        let (client, points) = (self.inner.clone(), points.clone());
        self.runtime.wait(async move { client.register_points(&points, check).await })
    }

    fn compute(&self, job: Job) -> Result<Vec<Sum>, Error> {
        let client = self.inner.clone();
        self.runtime.wait(async move { client.compute(job).await })
    }
}
