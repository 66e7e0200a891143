//! The medium that holds blobs in their envelopes: an object store (memory, a directory or S3), or
//! Redis.

mod tails;

use std::{
    collections::BTreeSet,
    error::Error as _,
    io,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::{Error, Listed, connection::RedisConnection, directory::Directory};

const PREFIX: &str = "bucketworks:store:";
/// In Redis each blob ends with the time of its writing, in little-endian Unix seconds.
const STAMP_BYTES: usize = 8;
/// Redis serves nobody else during a command, so one takes only this many keys.
pub(crate) const PAGE_KEYS: usize = 1000;

pub(crate) enum StoreMedium {
    /// Two handles to the same store, since in a directory only blobs are synced to disk.
    Objects {
        blobs: Box<dyn ObjectStore>,
        marks: Box<dyn ObjectStore>,
        directory: Option<Directory>,
    },
    /// Chunks of points use the second connection, so that they do not delay small calls.
    Redis(Box<[RedisConnection; 2]>),
}

fn route<'a>(connections: &'a [RedisConnection; 2], key: &str) -> (&'a RedisConnection, String) {
    (&connections[usize::from(key.starts_with("chunks/"))], format!("{PREFIX}{key}"))
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        let full = causes.any(|cause| {
            let kind = cause.downcast_ref().map(io::Error::kind);
            matches!(kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
        });
        if full { Self::Full } else { Self::Objects(error) }
    }
}

impl StoreMedium {
    pub(crate) async fn get(&self, key: &str) -> Result<Option<Bytes>, Error> {
        match self {
            Self::Objects { blobs, .. } => match blobs.get(&key.into()).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(found?.bytes().await?)),
            },
            Self::Redis(connections) => {
                let (connection, key) = route(connections, key);
                let value = tails::get(connection, key).await?;
                Ok(value.map(|value| value.slice(..value.len().saturating_sub(STAMP_BYTES))))
            }
        }
    }

    pub(crate) async fn put(&self, key: &str, parts: [Bytes; 2]) -> Result<(), Error> {
        match self {
            Self::Objects { blobs, .. } => {
                Ok(blobs.put(&key.into(), parts.into_iter().collect()).await.map(drop)?)
            }
            Self::Redis(connections) => {
                let stamp = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_le_bytes();
                let value = [&parts[0][..], &parts[1], &stamp].concat();
                let (connection, key) = route(connections, key);
                connection.check_room(value.len()).await?;
                tails::set(connection, key, value).await
            }
        }
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<(), Error> {
        match self {
            Self::Objects { blobs, directory: None, .. } => delete_object(blobs, key).await,
            Self::Objects { blobs, directory: Some(directory), .. } => {
                delete_object(blobs, key).await?;
                directory.sync_deletion(key).await
            }
            Self::Redis(connections) => {
                let (connection, key) = route(connections, key);
                tails::delete(connection, key).await
            }
        }
    }

    pub(crate) async fn list(&self, folder: &str) -> Result<Vec<Listed>, Error> {
        match self {
            Self::Objects { blobs, .. } => list_objects(blobs, folder).await,
            Self::Redis(connections) => scan(&connections[0], folder).await,
        }
    }

    pub(crate) async fn existing(
        &self,
        folder: &str,
        mut keys: Vec<String>,
    ) -> Result<Vec<String>, Error> {
        match self {
            Self::Objects { blobs, .. } => {
                let listed = list_objects(blobs, folder).await?.into_iter();
                let listed: BTreeSet<_> = listed.map(|object| object.key).collect();
                keys.retain(|key| listed.contains(key));
            }
            Self::Redis(_) if keys.is_empty() => {}
            Self::Redis(connections) => {
                let mut questions = redis::pipe();
                for key in &keys {
                    questions.exists(route(connections, key).1);
                }
                let mut answers = connections[0].run::<Vec<bool>>(&questions).await?.into_iter();
                keys.retain(|_| answers.next() == Some(true));
            }
        }
        Ok(keys)
    }
}

pub(crate) async fn delete_object(objects: &dyn ObjectStore, key: &str) -> Result<(), Error> {
    match objects.delete(&key.into()).await {
        Err(object_store::Error::NotFound { .. }) => Ok(()),
        deleted => Ok(deleted?),
    }
}

pub(crate) async fn list_objects(
    objects: &dyn ObjectStore,
    folder: &str,
) -> Result<Vec<Listed>, Error> {
    // Some tools of S3 make an empty object for a folder, which is then listed as if it were in it.
    let inside = |object: &ObjectMeta| std::future::ready(object.location.as_ref() != folder);
    let entries = objects.list(Some(&folder.into())).try_filter(inside).map_ok(|object| Listed {
        key: object.location.into(),
        written: object.last_modified.into(),
    });
    Ok(entries.try_collect().await?)
}

/// A time that is out of range counts as long ago.
pub(crate) fn unix_time(seconds: u64) -> SystemTime {
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).unwrap_or(UNIX_EPOCH)
}

/// The keys of Redis that start with a text which has no wildcards.
pub(crate) async fn keys_starting(
    connection: &RedisConnection,
    start: &str,
) -> Result<Vec<String>, Error> {
    // A scan may return a key twice.
    let (mut cursor, mut found) = (0, BTreeSet::new());
    loop {
        let mut page = redis::pipe();
        page.cmd("SCAN").arg(cursor).arg("MATCH").arg(format!("{start}*"));
        let keys: Vec<String>;
        ((cursor, keys),) = connection.run(page.arg("COUNT").arg(PAGE_KEYS)).await?;
        found.extend(keys);
        if cursor == 0u64 {
            return Ok(found.into_iter().collect());
        }
    }
}

async fn scan(connection: &RedisConnection, folder: &str) -> Result<Vec<Listed>, Error> {
    let mut entries = Vec::new();
    for keys in keys_starting(connection, &format!("{PREFIX}{folder}/")).await?.chunks(PAGE_KEYS) {
        let mut stamps = redis::pipe();
        for key in keys {
            stamps.getrange(key, -(STAMP_BYTES as isize), -1);
        }
        let stamps: Vec<Vec<u8>> = connection.run(&stamps).await?;
        entries.extend(keys.iter().zip(stamps).map(|(key, stamp)| {
            let written = unix_time(stamp.try_into().map_or(0, u64::from_le_bytes));
            Listed { key: key[PREFIX.len()..].to_owned(), written }
        }));
    }
    Ok(entries)
}
