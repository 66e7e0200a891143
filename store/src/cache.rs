//! A cache in Redis, through which workers share the columns of their precomputed tables. Values
//! expire, and are stored in small checksummed pieces.

use std::time::Duration;

use bytes::Bytes;

use crate::{Error, blob, connection::RedisConnection, hashing, medium};

/// The version is that of the keys and of the values inside the envelope.
const PREFIX: &str = "bucketworks:tables:v1:";
/// With its envelope, a piece just fits an allocation of 1 MiB.
const PIECE_BYTES: usize = (1 << 20) - 64;
/// How long a piece lives after it was last written or read.
const TTL: Duration = Duration::from_secs(7 * 24 * 3600);

/// A handle to a cache. Keys are never users' text.
pub struct Cache(RedisConnection);

fn piece_keys(key: &str, bytes: usize) -> impl Iterator<Item = String> {
    (0..bytes.div_ceil(PIECE_BYTES)).map(move |piece| format!("{PREFIX}{key}:{piece}"))
}

impl Cache {
    /// Takes a `redis://` or `rediss://` URL, and connects at the first call.
    pub fn open(url: &str) -> Result<Self, Error> {
        RedisConnection::new(url).map(Self)
    }

    /// Sets the certificates for TLS. Each new connection takes their latest value. Calls after the
    /// first do nothing.
    pub fn use_redis_tls(&self, tls: &tokio::sync::watch::Receiver<crate::RedisTls>) {
        self.0.use_tls(tls);
    }

    /// The value of this length under `key`, if every piece of it is there.
    pub async fn get(&self, key: &str, bytes: usize) -> Result<Option<Vec<u8>>, Error> {
        let (keys, mut commands): (Vec<_>, _) = (piece_keys(key, bytes).collect(), redis::pipe());
        for key in &keys {
            commands.cmd("GETEX").arg(key).arg("EX").arg(TTL.as_secs());
        }
        let pieces: Vec<Option<Bytes>> = self.0.run(&commands).await?;
        let Some(pieces) = pieces.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let key = key.to_owned();
        let open = move || {
            let pieces = keys.iter().zip(pieces).map(|(key, sealed)| blob::open(key, sealed));
            let value = pieces.collect::<Result<Vec<_>, _>>()?.concat();
            if value.len() == bytes { Ok(Some(value)) } else { Err(Error::Damaged(key)) }
        };
        hashing(bytes, open).await?
    }

    /// Whether every piece of a value of this length is there, sound or not.
    pub async fn has(&self, key: &str, bytes: usize) -> Result<bool, Error> {
        let keys: Vec<_> = piece_keys(key, bytes).collect();
        let (found,): (usize,) = self.0.run(redis::pipe().exists(&keys)).await?;
        Ok(found == keys.len())
    }

    /// Writes a value, over any that was there.
    pub async fn put(&self, key: &str, value: Bytes) -> Result<(), Error> {
        for (key, piece) in piece_keys(key, value.len()).zip(value.chunks(PIECE_BYTES)) {
            self.0.check_room(piece.len()).await?;
            let piece = value.slice_ref(piece);
            let seal = move || {
                let mut commands = redis::pipe();
                commands.set_ex(&key, blob::seal(&key, piece).concat(), TTL.as_secs()).ignore();
                commands
            };
            self.0.run::<()>(&hashing(value.len(), seal).await?).await?;
        }
        Ok(())
    }

    /// Deletes the values whose keys begin with `start`, if `goes` accepts the rest of the key. It
    /// scans all the keys of Redis once.
    pub async fn remove(&self, start: &str, goes: impl Fn(&str) -> bool) -> Result<(), Error> {
        let start = format!("{PREFIX}{start}");
        let mut keys = medium::keys_starting(&self.0, &start).await?;
        keys.retain(|key| goes(&key[start.len()..]));
        for keys in keys.chunks(medium::PAGE_KEYS) {
            self.0.run::<()>(redis::pipe().del(keys).ignore()).await?;
        }
        Ok(())
    }

    /// Claims the work of making some values for a while, so that others wait instead of repeating
    /// it. Returns false if someone else holds the claim.
    pub async fn claim(&self, key: &str, lasting: Duration) -> Result<bool, Error> {
        let mut set = redis::pipe();
        set.cmd("SET").arg(claim_key(key)).arg("").arg("NX").arg("EX").arg(lasting.as_secs());
        self.0.run(&set).await.map(|(claimed,): (bool,)| claimed)
    }

    /// Makes a claim last this long from now, if it has not run out.
    pub async fn renew(&self, key: &str, lasting: Duration) -> Result<(), Error> {
        self.0.run(redis::pipe().expire(claim_key(key), lasting.as_secs() as i64).ignore()).await
    }

    /// Gives a claim up.
    pub async fn release(&self, key: &str) -> Result<(), Error> {
        self.0.run(redis::pipe().del(claim_key(key)).ignore()).await
    }
}

fn claim_key(key: &str) -> String {
    format!("{PREFIX}{key}:claim")
}
