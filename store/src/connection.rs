//! A connection to Redis that reconnects after any failure, and a check that keeps a write from
//! evicting other keys.
//!
//! The `redis` crate's own manager reconnects neither after a timeout nor after `READONLY`, so it
//! can stay on a black hole or a demoted primary for good.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, FromRedisValue, InfoDict, IntoConnectionInfo,
    Pipeline, Value, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use tokio::sync::{Mutex, watch};

use crate::{Error, RedisTls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

/// Calls share one socket, so small ones that are urgent need a connection of their own.
pub(crate) struct RedisConnection {
    client: Client,
    tls: OnceLock<watch::Receiver<RedisTls>>,
    open: Mutex<Option<MultiplexedConnection>>,
    /// Set once Redis has refused to tell its eviction policy. It is asked again only on a new
    /// connection.
    policy_hidden: AtomicBool,
}

impl RedisConnection {
    /// Connects at the first call. An error never repeats the URL, which may hold a password.
    pub(crate) fn new(url: &str) -> Result<Self, Error> {
        let info = url.into_connection_info().map_err(|_| Error::RedisUrl)?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self {
            client: Client::open(info).map_err(|_| Error::RedisUrl)?,
            tls: OnceLock::new(),
            open: Mutex::default(),
            policy_hidden: false.into(),
        })
    }

    pub(crate) fn use_tls(&self, tls: &watch::Receiver<RedisTls>) {
        match self.client.get_connection_info().addr() {
            ConnectionAddr::TcpTls { .. } => drop(self.tls.set(tls.clone())),
            redis => {
                tracing::warn!(%redis, "the link to Redis has no TLS: its URL is not `rediss://`")
            }
        }
    }

    /// Runs commands that may be run twice: a connection that has gone stale is replaced at once.
    pub(crate) async fn run<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, Error> {
        let mut retried = false;
        loop {
            let error = match commands.query_async(&mut self.connection().await?).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let timed_out = error.is_timeout();
            let text = error.to_string();
            let refusals = error.into_server_errors().unwrap_or_default();
            if refusals.iter().any(|(_, refusal)| refusal.code() == "OOM") {
                return Err(Error::Full);
            }
            *self.open.lock().await = None;
            if timed_out || std::mem::replace(&mut retried, true) {
                return Err(Error::Redis(text));
            }
        }
    }

    /// Refuses a write of this size if Redis might evict keys without a TTL to make room for it.
    /// Buffers count towards its limit too, so an eighth is left for those.
    pub(crate) async fn check_room(&self, bytes: usize) -> Result<(), Error> {
        let Some((policy, info)) = self.eviction_policy().await? else { return Ok(()) };
        let [used, limit] =
            ["used_memory", "maxmemory"].map(|key| info.get::<u64>(key).unwrap_or(0));
        if policy.starts_with("allkeys") && limit > 0 && used + 4 * bytes as u64 > limit / 8 * 7 {
            return Err(Error::Full);
        }
        Ok(())
    }

    /// The eviction policy of Redis, with the rest of its `INFO memory`, or `None` if it does not
    /// tell. Many ACLs forbid `INFO` as dangerous, and some services rename it or leave the policy
    /// out.
    async fn eviction_policy(&self) -> Result<Option<(String, InfoDict)>, Error> {
        if self.policy_hidden.load(Relaxed) {
            return Ok(None);
        }
        let (reply,): (Value,) =
            self.run(redis::pipe().ignore_errors().cmd("INFO").arg("memory")).await?;
        let cause = match reply {
            Value::ServerError(error) if matches!(error.code(), "NOPERM" | "ERR") => {
                error.to_string()
            }
            Value::ServerError(error) => return Err(Error::Redis(error.to_string())),
            reply => {
                let info = InfoDict::from_redis_value(reply).ok();
                match info.and_then(|info| Some((info.get("maxmemory_policy")?, info))) {
                    None => "INFO does not have it".to_owned(),
                    found => return Ok(found),
                }
            }
        };
        if !self.policy_hidden.swap(true, Relaxed) {
            tracing::warn!(
                redis = %self.client.get_connection_info().addr(),
                cause,
                "cannot read the eviction policy of Redis; under an `allkeys` one, writes can evict bases"
            );
        }
        Ok(None)
    }

    /// A client with the latest certificates.
    fn client(&self) -> Result<Client, Error> {
        let Some(tls) = self.tls.get() else { return Ok(self.client.clone()) };
        let (info, certificates) = (self.client.get_connection_info(), tls.borrow().0.clone());
        Client::build_with_tls(info.clone(), certificates)
            .map_err(|error| Error::Redis(error.to_string()))
    }

    async fn connection(&self) -> Result<MultiplexedConnection, Error> {
        if let Some(open) = &*self.open.lock().await {
            return Ok(open.clone());
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let open = self.client()?.get_multiplexed_async_connection_with_config(&config).await;
        let open = open.map_err(|error| Error::Redis(error.to_string()))?;
        self.policy_hidden.store(false, Relaxed);
        Ok(self.open.lock().await.insert(open).clone())
    }
}
