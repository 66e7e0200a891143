//! A connection to Redis that mends itself, and writes that never push other keys out.
//!
//! The `redis` crate's own manager reconnects neither after a timeout nor after `READONLY`, so it
//! can stay on a black hole or a demoted primary for good.

use std::time::Duration;

use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, InfoDict, IntoConnectionInfo, Pipeline,
    aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use tokio::sync::Mutex;

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

/// Calls share one socket, so small ones that are urgent need a connection of their own.
pub(crate) struct RedisConnection {
    client: Client,
    open: Mutex<Option<MultiplexedConnection>>,
}

impl RedisConnection {
    /// Connects at the first call. An error never repeats the URL, which may hold a password.
    pub(crate) fn new(url: &str) -> Result<Self, Error> {
        let info = url.into_connection_info().map_err(|_| Error::RedisUrl)?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self {
            client: Client::open(info).map_err(|_| Error::RedisUrl)?,
            open: Mutex::default(),
        })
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
        let (info,): (InfoDict,) = self.run(redis::pipe().cmd("INFO").arg("memory")).await?;
        let [used, limit] =
            ["used_memory", "maxmemory"].map(|key| info.get::<u64>(key).unwrap_or(0));
        let policy = info.get::<String>("maxmemory_policy").unwrap_or_default();
        if policy.starts_with("allkeys") && limit > 0 && used + 4 * bytes as u64 > limit / 8 * 7 {
            return Err(Error::Full);
        }
        Ok(())
    }

    async fn connection(&self) -> Result<MultiplexedConnection, Error> {
        if let Some(open) = &*self.open.lock().await {
            return Ok(open.clone());
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let open = self.client.get_multiplexed_async_connection_with_config(&config).await;
        let open = open.map_err(|error| Error::Redis(error.to_string()))?;
        Ok(self.open.lock().await.insert(open).clone())
    }
}
