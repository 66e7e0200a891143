//! Checksummed blobs under string keys, in memory or in a directory.
//!
//! A blob is written whole or not at all, and is read back exactly or not at all. This crate is
//! internal, but what it has stored stays readable.

use std::{sync::Arc, time::SystemTime};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{
    ObjectStore, ObjectStoreExt, PutMode, local::LocalFileSystem, memory::InMemory,
};
use url::Url;

mod blob;

/// Why a store or a blob is not to be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The URL names no store.
    #[error("the store must be `memory:` or `file:///absolute/directory`")]
    Url,
    /// The directory cannot be made.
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
    /// The medium failed.
    #[error("the store failed: {0}")]
    Medium(#[from] object_store::Error),
    /// Hashing did not finish.
    #[error(transparent)]
    Interrupted(#[from] tokio::task::JoinError),
}

/// A blob that a listing found.
pub struct Entry {
    /// Its key.
    pub key: String,
    /// When it was written.
    pub written: SystemTime,
}

/// A handle to a store. Keys are paths of letters, digits, dots and hyphens, never users' text.
#[derive(Clone)]
pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    /// Opens `memory:` or `file:///directory`, which is made if need be.
    pub fn open(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).map_err(|_| Error::Url)?;
        Ok(Self(match url.scheme() {
            "memory" => Arc::new(InMemory::new()),
            "file" => {
                let directory = url.to_file_path().map_err(|()| Error::Url)?;
                std::fs::create_dir_all(&directory).map_err(Error::Directory)?;
                Arc::new(
                    LocalFileSystem::new_with_prefix(directory)?
                        .with_automatic_cleanup(true)
                        .with_fsync(true),
                )
            }
            _ => return Err(Error::Url),
        }))
    }

    /// The blob under `key`, if there is one.
    pub async fn get(&self, key: &str) -> Result<Option<Bytes>, Error> {
        let sealed = match self.0.get(&key.into()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?.bytes().await?,
        };
        let key = key.to_owned();
        hashing(sealed.len(), move || blob::open(&key, sealed)).await?.map(Some)
    }

    /// Writes a blob, over any that was there.
    pub async fn put(&self, key: &str, content: Bytes) -> Result<(), Error> {
        self.write(key, content, PutMode::Overwrite).await
    }

    /// Writes a blob unless there is one, and returns whether it did.
    pub async fn create(&self, key: &str, content: Bytes) -> Result<bool, Error> {
        match self.write(key, content, PutMode::Create).await {
            Err(Error::Medium(object_store::Error::AlreadyExists { .. })) => Ok(false),
            written => written.map(|()| true),
        }
    }

    /// Removes a blob, if it is there.
    pub async fn delete(&self, key: &str) -> Result<(), Error> {
        match self.0.delete(&key.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => Ok(deleted?),
        }
    }

    /// Every blob below a folder, in no order.
    pub async fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        let objects = self.0.list(Some(&folder.into()));
        let entries = objects.map_ok(|object| Entry {
            key: object.location.into(),
            written: object.last_modified.into(),
        });
        Ok(entries.try_collect().await?)
    }

    async fn write(&self, key: &str, content: Bytes, mode: PutMode) -> Result<(), Error> {
        let owned = key.to_owned();
        let sealed = hashing(content.len(), move || blob::seal(&owned, content)).await?;
        self.0.put_opts(&key.into(), sealed.into_iter().collect(), mode.into()).await?;
        Ok(())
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
            assert!(store.create("a/b", "one".into()).await.unwrap());
            assert!(!store.create("a/b", "two".into()).await.unwrap());
            store.put("ab/c", Bytes::new()).await.unwrap();
            assert_eq!(store.get("a/b").await.unwrap(), Some("one".into()));
            let keys: Vec<_> =
                store.list("a").await.unwrap().into_iter().map(|entry| entry.key).collect();
            assert_eq!(keys, ["a/b"]);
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
        for url in ["", "/plain/path", "file://relative/path", "s3://bucket"] {
            assert!(matches!(Store::open(url), Err(Error::Url)), "{url}");
        }
    }
}
