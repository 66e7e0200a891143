//! Where sealed blobs lie: an object store, or Redis.

mod tails;

use std::{
    collections::BTreeSet,
    error::Error as _,
    io,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::{Error, Listed, connection::RedisConnection};

const PREFIX: &str = "bucketworks:store:";
/// In Redis each blob ends with the time of its writing, in little-endian Unix seconds.
const STAMP_BYTES: usize = 8;

pub(crate) enum StoreMedium {
    /// Two handles to the same objects, since a directory is written differently for marks.
    Objects { blobs: Box<dyn ObjectStore>, marks: Box<dyn ObjectStore> },
    /// Chunks of points go by the second connection.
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

    /// Returns whether it wrote.
    pub(crate) async fn put(
        &self,
        key: &str,
        parts: [Bytes; 2],
        replace: bool,
    ) -> Result<bool, Error> {
        match self {
            Self::Objects { blobs, .. } => {
                let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
                match blobs.put_opts(&key.into(), parts.into_iter().collect(), mode.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                    written => Ok(written.map(|_| true)?),
                }
            }
            Self::Redis(connections) => {
                let stamp = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_le_bytes();
                let value = [&parts[0][..], &parts[1], &stamp].concat();
                let ((connection, key), mut set) = (route(connections, key), redis::pipe());
                connection.check_room(value.len()).await?;
                if replace {
                    return tails::set(connection, key, value).await.map(|()| true);
                }
                set.cmd("SET").arg(key).arg(value).arg("NX");
                connection.run(&set).await.map(|(written,): (bool,)| written)
            }
        }
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<(), Error> {
        match self {
            Self::Objects { blobs, .. } => delete_object(blobs, key).await,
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
    let entries = objects.list(Some(&folder.into())).map_ok(|object| Listed {
        key: object.location.into(),
        written: object.last_modified.into(),
    });
    Ok(entries.try_collect().await?)
}

/// A time that is out of range counts as long ago.
pub(crate) fn unix_time(seconds: u64) -> SystemTime {
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).unwrap_or(UNIX_EPOCH)
}

async fn scan(connection: &RedisConnection, folder: &str) -> Result<Vec<Listed>, Error> {
    let (mut cursor, mut seen, mut entries) = (0, BTreeSet::new(), Vec::new());
    loop {
        let mut page = redis::pipe();
        page.cmd("SCAN").arg(cursor).arg("MATCH").arg(format!("{PREFIX}{folder}/*"));
        let mut keys: Vec<String>;
        ((cursor, keys),) = connection.run(page.arg("COUNT").arg(1000)).await?;
        // A scan may return a key twice.
        keys.retain(|key| seen.insert(key.clone()));
        let mut stamps = redis::pipe();
        for key in &keys {
            stamps.getrange(key, -(STAMP_BYTES as isize), -1);
        }
        let stamps: Vec<Vec<u8>> =
            if keys.is_empty() { Vec::new() } else { connection.run(&stamps).await? };
        entries.extend(keys.iter().zip(stamps).map(|(key, stamp)| {
            let written = unix_time(stamp.try_into().map_or(0, u64::from_le_bytes));
            Listed { key: key[PREFIX.len()..].to_owned(), written }
        }));
        if cursor == 0u64 {
            return Ok(entries);
        }
    }
}
