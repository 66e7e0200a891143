//! One worker process behind coordinator processes, and what can be seen of them from outside.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bucketworks_client::{Client, ConnectOptions};
use bucketworks_proto::{
    transport,
    worker::v1::{DescribeRequest, worker_service_client::WorkerServiceClient},
};
use tokio::time::sleep;

use crate::cluster::Process;

/// CPU time is sampled this often, for a second.
const SAMPLE: Duration = Duration::from_millis(20);
/// Linux counts CPU time in hundredths of a second. Idle servers use no more than this in a second.
const IDLE_TICKS: u64 = 2;

pub(super) struct Fleet {
    pub(super) worker: Process,
    pub(super) coordinator: Process,
    worker_address: String,
    address: String,
    others: Vec<Process>,
}

/// A client that makes every call once, so that it hides no refusal.
pub(super) async fn client(address: &str, token: Option<&str>) -> Result<Client> {
    let mut options = ConnectOptions::default();
    (options.token, options.retries) = (token.map(str::to_owned), 0);
    Ok(Client::connect_with(address, &options).await?)
}

impl Fleet {
    pub(super) fn start(worker_flags: &str, coordinator_flags: &str) -> Result<Self> {
        let (worker, worker_address) = Process::server(&format!("worker {worker_flags}"))?;
        let (coordinator, address) =
            Process::server(&format!("coordinator --worker {worker_address} {coordinator_flags}"))?;
        Ok(Self { worker, coordinator, worker_address, address, others: Vec::new() })
    }

    /// Each client has a connection of its own.
    pub(super) async fn client(&self) -> Result<Client> {
        self.client_with(None).await
    }

    pub(super) async fn client_with(&self, token: Option<&str>) -> Result<Client> {
        client(&self.address, token).await
    }

    /// A client of one more coordinator.
    pub(super) async fn another(&mut self, flags: &str) -> Result<Client> {
        let (coordinator, address) =
            Process::server(&format!("coordinator --worker {} {flags}", self.worker_address))?;
        self.others.push(coordinator);
        client(&address, None).await
    }

    /// The seconds that the worker takes to accept a connection and describe itself.
    pub(super) async fn time_to_answer(&self) -> Result<f64> {
        let start = Instant::now();
        let channel =
            transport::endpoint(format!("http://{}", self.worker_address))?.connect().await?;
        WorkerServiceClient::new(channel).describe(DescribeRequest {}).await?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// The seconds from now after which the worker and the coordinator use no more CPU.
    pub(super) async fn time_until_idle(&self) -> Result<f64> {
        let (start, mut samples) = (Instant::now(), Vec::new());
        loop {
            let now = start.elapsed().as_secs_f64();
            let ticks = cpu_ticks(&self.worker)? + cpu_ticks(&self.coordinator)?;
            samples.push((now, ticks));
            let quiet = samples.iter().find(|(_, then)| ticks - then <= IDLE_TICKS);
            if let Some(&(since, _)) = quiet.filter(|(since, _)| now - since >= 1.0) {
                return Ok(since);
            }
            ensure!(now < 60.0, "the servers are still busy a minute after a cancellation");
            sleep(SAMPLE).await;
        }
    }
}

/// The user and system time of a process, which are the 14th and 15th fields of its `stat`.
fn cpu_ticks(process: &Process) -> Result<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.0.id()))?;
    let after_name = stat.rsplit_once(')').context("no name in /proc")?.1;
    after_name.split_whitespace().skip(11).take(2).map(|ticks| Ok(ticks.parse::<u64>()?)).sum()
}
