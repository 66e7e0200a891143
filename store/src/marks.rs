//! Marks: names without content, by which the users of one store tell each other what they are doing.
//!
//! Unlike a blob, a mark can be set in a store that is full, since whoever frees room needs one too.
//! In a directory it is an empty file in a folder that is made in advance and never removed. In
//! S3 it is an empty object, and in Redis a field of one hash. Marks are about running processes, so
//! they are not synced to disk.

use std::{collections::HashMap, time::UNIX_EPOCH};

use object_store::{ObjectStoreExt, PutPayload};

use crate::{
    Error, Listed, Store,
    medium::{self, StoreMedium},
};

pub(crate) const FOLDER: &str = "marks";
/// The hash in Redis. Each value is the time of setting, in Unix seconds.
const HASH: &str = "bucketworks:store:marks";
/// A full Redis refuses `HSET`, except in a script that has already run a write which needs no room.
/// No mark has the empty name, so the `HDEL` changes nothing.
const SET_WHEN_FULL: &str =
    "redis.call('HDEL', KEYS[1], '') return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])";

impl Store {
    /// Sets a mark, or renews its time. The name has only letters, digits, dots and hyphens.
    pub async fn mark(&self, name: &str) -> Result<(), Error> {
        self.timed(set(&self.medium, name)).await
    }

    /// Removes a mark, if it is there.
    pub async fn unmark(&self, name: &str) -> Result<(), Error> {
        self.timed(remove(&self.medium, name)).await
    }

    /// All the marks, in no order. Every mark that is set throughout the call is listed.
    pub async fn marks(&self) -> Result<Vec<Listed>, Error> {
        self.timed(list(&self.medium)).await
    }
}

async fn set(medium: &StoreMedium, name: &str) -> Result<(), Error> {
    match medium {
        StoreMedium::Objects { marks, .. } => {
            marks.put(&format!("{FOLDER}/{name}").into(), PutPayload::new()).await?;
            Ok(())
        }
        StoreMedium::Redis(connections) => {
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            match connections[0].run(redis::pipe().hset(HASH, name, now).ignore()).await {
                Err(Error::Full) => {
                    let mut script = redis::pipe();
                    script.cmd("EVAL").arg((SET_WHEN_FULL, 1, HASH, name, now)).ignore();
                    connections[0].run(&script).await
                }
                set => set,
            }
        }
    }
}

async fn remove(medium: &StoreMedium, name: &str) -> Result<(), Error> {
    match medium {
        StoreMedium::Objects { marks, .. } => {
            medium::delete_object(marks, &format!("{FOLDER}/{name}")).await
        }
        StoreMedium::Redis(connections) => {
            connections[0].run(redis::pipe().hdel(HASH, name).ignore()).await
        }
    }
}

async fn list(medium: &StoreMedium) -> Result<Vec<Listed>, Error> {
    match medium {
        StoreMedium::Objects { marks, .. } => {
            let files = medium::list_objects(marks, FOLDER).await?.into_iter();
            let mark = |file: Listed| Listed { key: file.key[FOLDER.len() + 1..].into(), ..file };
            Ok(files.map(mark).collect())
        }
        StoreMedium::Redis(connections) => {
            let (fields,): (HashMap<String, String>,) =
                connections[0].run(redis::pipe().hgetall(HASH)).await?;
            let mark = |(key, seconds): (String, String)| Listed {
                key,
                written: medium::unix_time(seconds.parse().unwrap_or(0)),
            };
            Ok(fields.into_iter().map(mark).collect())
        }
    }
}
