//! Checksummed blobs under string keys, in memory, in a directory, in Redis or in S3.
//!
//! A blob is written whole or not at all, and is read back exactly or not at all. This crate is
//! internal, but what it has stored stays readable.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use object_store::memory::InMemory;
use url::Url;

mod blob;
mod cache;
mod connection;
mod directory;
mod marks;
mod medium;
mod redis_tls;
mod s3;

pub use cache::Cache;
use connection::RedisConnection;
use medium::StoreMedium;
pub use redis_tls::RedisTls;

/// Why a store cannot be opened, or a call to it failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The URL names no store.
    #[error(
        "the store must be `memory:`, `file:///absolute/directory`, `redis://host:port` or `s3://bucket/prefix`"
    )]
    Url,
    /// The URL or the variables of S3 are wrong.
    #[error("{0}")]
    S3(&'static str),
    /// The URL names no Redis.
    #[error(
        "a Redis URL reads `redis://[[user]:password@]host[:port][/database]`, or `rediss://` for TLS"
    )]
    RedisUrl,
    /// There is no room for a write. What was stored is still there.
    #[error("the store is full: remove some bases, or give it more room")]
    Full,
    /// The directory cannot be made, synced or swept.
    #[error("cannot use the store's directory: {0}")]
    Directory(std::io::Error),
    /// The blob is not what was written under its key.
    #[error("stored object {0} is damaged")]
    Damaged(String),
    /// A later release wrote the blob.
    #[error("stored object {key} has format version {version}, which this release cannot read")]
    Version {
        /// Its key.
        key: String,
        /// Its version.
        version: u32,
    },
    /// The memory, the directory or S3 failed.
    #[error("the store failed: {}", up_to_code(.0))]
    Objects(object_store::Error),
    /// Redis does not answer, or refuses.
    #[error("Redis failed: {0}")]
    Redis(String),
    /// Hashing did not finish.
    #[error(transparent)]
    Interrupted(#[from] tokio::task::JoinError),
}

/// After its code, an error of S3 may repeat the request's key id and session token.
fn up_to_code(error: &object_store::Error) -> String {
    error.to_string().split_inclusive("</Code>").next().unwrap_or_default().to_owned()
}

/// A blob or a mark that a listing found.
pub struct Listed {
    /// A blob's key, or a mark's name.
    pub key: String,
    /// When it was written.
    pub written: SystemTime,
}

/// A handle to a store. Keys are paths of letters, digits, dots and hyphens, never users' text.
#[derive(Clone)]
pub struct Store {
    medium: Arc<StoreMedium>,
    observer: Arc<dyn Fn(Duration, bool) + Send + Sync>,
}

impl Store {
    /// Opens `memory:`, `file:///directory`, which is made if need be, or a URL of Redis or S3, which
    /// is not connected to before the first call.
    pub fn open(text: &str) -> Result<Self, Error> {
        let url = Url::parse(text).map_err(|_| Error::Url)?;
        let medium = match url.scheme() {
            "memory" => StoreMedium::Objects {
                blobs: Box::new(InMemory::new()),
                marks: Box::new(InMemory::new()),
                directory: None,
            },
            "file" => directory::open(url.to_file_path().map_err(|()| Error::Url)?)?,
            "s3" => s3::open(&url)?,
            "redis" | "rediss" => StoreMedium::Redis(Box::new([
                RedisConnection::new(text)?,
                RedisConnection::new(text)?,
            ])),
            _ => return Err(Error::Url),
        };
        Ok(Self { medium: Arc::new(medium), observer: Arc::new(|_, _| ()) })
    }

    /// Like [`Self::open`], but a missing directory is an error.
    pub fn open_existing(text: &str) -> Result<Self, Error> {
        let url = Url::parse(text).ok().filter(|url| url.scheme() == "file");
        if let Some(directory) = url.and_then(|url| url.to_file_path().ok()) {
            std::fs::metadata(directory).map_err(Error::Directory)?;
        }
        Self::open(text)
    }

    /// The same store, reporting how long each call to its medium took and whether it succeeded.
    #[must_use]
    pub fn observed(self, observer: impl Fn(Duration, bool) + Send + Sync + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }

    /// The blob under `key`, if there is one.
    pub async fn get(&self, key: &str) -> Result<Option<Bytes>, Error> {
        let Some(sealed) = self.timed(self.medium.get(key)).await? else { return Ok(None) };
        let key = key.to_owned();
        hashing(sealed.len(), move || blob::open(&key, sealed)).await?.map(Some)
    }

    /// Writes a blob, over any that was there.
    pub async fn put(&self, key: &str, content: Bytes) -> Result<(), Error> {
        let owned = key.to_owned();
        let sealed = hashing(content.len(), move || blob::seal(&owned, content)).await?;
        self.timed(self.medium.put(key, sealed)).await
    }

    /// Removes a blob, if it is there.
    pub async fn delete(&self, key: &str) -> Result<(), Error> {
        self.timed(self.medium.delete(key)).await
    }

    /// The blobs below a folder, in no order. Every blob that exists throughout the call is listed.
    /// In Redis this takes a time that grows with all its keys, of any folder.
    pub async fn list(&self, folder: &str) -> Result<Vec<Listed>, Error> {
        self.timed(self.medium.list(folder)).await
    }

    /// Those of these keys, all below `folder`, that have a blob, sound or damaged. The time does not
    /// grow with the other folders.
    pub async fn existing(&self, folder: &str, keys: Vec<String>) -> Result<Vec<String>, Error> {
        self.timed(self.medium.existing(folder, keys)).await
    }

    /// Deletes the temporary files that crashed writes have left below a folder or among the marks,
    /// if they are no newer than `cutoff`. Only a store in a directory has any.
    pub async fn sweep_staged(&self, folder: &str, cutoff: SystemTime) -> Result<(), Error> {
        if let StoreMedium::Objects { directory: Some(directory), .. } = &*self.medium {
            directory.sweep(folder, cutoff).await?;
            directory.sweep(marks::FOLDER, cutoff).await?;
        }
        Ok(())
    }

    async fn timed<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let start = Instant::now();
        let result = call.await;
        (self.observer)(start.elapsed(), result.is_ok());
        result
    }
}

/// Runs `work`, which hashes this many bytes, off the runtime's threads unless it is trivial.
async fn hashing<R: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> R + Send + 'static,
) -> Result<R, Error> {
    Ok(if bytes < 1 << 14 { work() } else { tokio::task::spawn_blocking(work).await? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directory() -> (tempfile::TempDir, String) {
        let directory = tempfile::tempdir().unwrap();
        let url = Url::from_file_path(directory.path().join("a store")).unwrap();
        (directory, url.into())
    }

    #[tokio::test]
    async fn both_stores_keep_list_and_delete() {
        let (_directory, url) = directory();
        for url in ["memory:", &url] {
            let store = Store::open(url).unwrap();
            store.put("a/b", "none".into()).await.unwrap();
            store.put("a/b", "one".into()).await.unwrap();
            store.put("ab/c", Bytes::new()).await.unwrap();
            assert_eq!(store.get("a/b").await.unwrap(), Some("one".into()));
            let keys: Vec<_> =
                store.list("a").await.unwrap().into_iter().map(|entry| entry.key).collect();
            assert_eq!(keys, ["a/b"]);
            let asked = ["a/c", "a/b"].map(String::from).into();
            assert_eq!(store.existing("a", asked).await.unwrap(), ["a/b"]);
            store.delete("a/b").await.unwrap();
            store.delete("a/b").await.unwrap();
            assert_eq!(store.get("a/b").await.unwrap(), None);
        }
    }

    #[tokio::test]
    async fn changed_emptied_and_moved_blobs_are_damaged() {
        let (directory, url) = directory();
        let store = Store::open(&url).unwrap();
        store.put("one", "content".into()).await.unwrap();
        store.put("two", "content".into()).await.unwrap();
        let read = |key| std::fs::read(directory.path().join("a store").join(key)).unwrap();
        let changed = [&read("one")[..], b"!"].concat();
        for bytes in [changed, Vec::new(), read("two")] {
            std::fs::write(directory.path().join("a store/one"), bytes).unwrap();
            assert!(matches!(store.get("one").await, Err(Error::Damaged(_))));
        }
    }

    #[test]
    fn other_urls_are_refused() {
        for url in ["", "/plain/path", "file://relative/path", "gs://bucket"] {
            assert!(matches!(Store::open(url), Err(Error::Url)), "{url}");
        }
    }
}
