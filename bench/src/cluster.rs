//! Contestants that go through gRPC to `bucketworks` processes.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bucketworks_backend::Runner;
use bucketworks_client::{
    Client, ConnectOptions, Job, Msm, PointEncoding, Points, ScalarEncoding, Scalars, Upload,
};
use bytesize::ByteSize;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::runtime::Runtime;

use crate::{input::Input, race::Contestant};

/// Killed when dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// The peak resident memory of a process, by its id or as `self`.
pub(crate) fn peak_memory(process: impl std::fmt::Display) -> Result<ByteSize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(ByteSize::kib(peak.context("no peak memory in /proc")?.parse()?))
}

/// `BUCKETWORKS_BINARY`, or the binary beside this one.
pub(crate) fn binary() -> Result<std::path::PathBuf> {
    let beside = std::env::current_exe()?.with_file_name("bucketworks");
    Ok(std::env::var_os("BUCKETWORKS_BINARY").map_or(beside, Into::into))
}

impl Process {
    /// Starts a server, and returns its gRPC address.
    pub(crate) fn server(arguments: &str) -> Result<(Self, String)> {
        let binary = binary()?;
        let mut command = Command::new(&binary);
        command.args(arguments.split_whitespace());
        command.args(["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]);
        command.env("BUCKETWORKS_BACKEND", Runner::cpu(&crate::options())?.backend());
        let child = command.env("BUCKETWORKS_LOG", "info").stderr(Stdio::piped()).spawn();
        let mut server = Self(child.with_context(|| format!("cannot run {}", binary.display()))?);
        let mut log =
            BufReader::new(server.0.stderr.take().context("no log")?).lines().map_while(Result::ok);
        let role = if arguments.starts_with("worker") { "worker" } else { "coordinator" };
        let marker = format!("{role} listening on ");
        let address = log.find_map(|line| Some(line.split_once(&marker)?.1.to_owned()));
        std::thread::spawn(move || log.count());
        Ok((server, address.context("the server did not start")?))
    }

    pub(crate) fn peak_memory(&self) -> Result<ByteSize> {
        peak_memory(self.0.id())
    }

    /// That of all its threads so far, in the kernel too.
    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let (mut system, id) = (System::new()?, Pid::from_u32(self.0.id()));
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
        let process = system.process(id).context("the process has ended")?;
        Ok(Duration::from_millis(process.accumulated_cpu_time()))
    }
}

/// A client of a cluster that has an input's bases.
pub(crate) struct Session {
    pub(crate) runtime: Runtime,
    pub(crate) client: Client,
    pub(crate) job: Job,
    pub(crate) id: String,
}

impl Session {
    pub(crate) fn new(address: &str, input: &Input) -> Result<Self> {
        Self::with_options(address, &ConnectOptions::default(), input)
    }

    pub(crate) fn with_options(
        address: &str,
        options: &ConnectOptions,
        input: &Input,
    ) -> Result<Self> {
        let runtime = Runtime::new()?;
        let client = runtime.block_on(Client::connect_with(address, options))?;
        let points = Points::from_bytes(input.group, PointEncoding::Raw, input.points.clone())?;
        let id = runtime.block_on(client.add_bases(&points, &Upload::default()))?.id;
        let mut job = Job::default();
        let vector =
            job.vector(Scalars::new(input.group, ScalarEncoding::Le, input.scalars.clone())?);
        job.msm(Msm::new(vector, id.clone()));
        Ok(Self { runtime, client, job, id })
    }

    /// Sends the scalars and waits for the point.
    pub(crate) fn run(&self) -> Result<Vec<u8>> {
        Ok(self.runtime.block_on(self.client.compute(self.job.clone()))?.remove(0).point)
    }
}

/// A coordinator and its workers, each a process, with a client.
pub(crate) struct Fleet {
    /// The coordinator is first.
    pub(crate) processes: Vec<Process>,
    pub(crate) session: Session,
}

impl Fleet {
    /// The workers have no tables.
    pub(crate) fn start(
        workers: usize,
        worker_flags: &str,
        coordinator_flags: &str,
        input: &Input,
    ) -> Result<Self> {
        let start = |index| {
            Process::server(&format!("worker --table-memory 0 --name {index} {worker_flags}"))
        };
        let (mut processes, addresses): (Vec<_>, Vec<_>) =
            (0..workers).map(start).collect::<Result<_>>()?;
        let addresses = addresses.join(",");
        let (coordinator, address) =
            Process::server(&format!("coordinator --worker {addresses} {coordinator_flags}"))?;
        processes.insert(0, coordinator);
        let session = Session::new(&address, input)?;
        ensure!(
            session.runtime.block_on(session.client.status())?.workers.len() == workers,
            "a worker is missing"
        );
        Ok(Self { processes, session })
    }

    pub(crate) fn contestant<'a>(self, input: &'a Input, name: &str) -> Contestant<'a> {
        input.contestant(name, move || {
            let _alive = &self.processes;
            self.session.run()
        })
    }
}

/// One process, whose one worker has every core and no tables.
pub(crate) fn contestant<'a>(input: &'a Input, name: &str) -> Result<Contestant<'a>> {
    let (server, address) = Process::server("dev --workers 1 --table-memory 0")?;
    let session = Session::new(&address, input)?;
    Ok(input.contestant(name, move || {
        let _alive = &server;
        session.run()
    }))
}

/// Times `bases prepare` on a new worker with an empty Redis, and then on another.
pub(crate) fn warming(input: &Input) -> Result<()> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    let mut redis = Command::new("redis-server");
    redis.args(["--bind", "127.0.0.1", "--save", "", "--port", &port]).stdout(Stdio::null());
    let _redis = Process(redis.spawn().context("cannot run redis-server")?);
    let mut seconds = Vec::new();
    println!();
    for source in ["Building", "Loading from Redis"] {
        let (worker, address) =
            Process::server(&format!("worker --redis redis://127.0.0.1:{port}"))?;
        let (_coordinator, address) = Process::server(&format!("coordinator --worker {address}"))?;
        let (session, start) = (Session::new(&address, input)?, Instant::now());
        let warmth = session.runtime.block_on(session.client.prepare_bases(&session.id))?.remove(0);
        seconds.push(start.elapsed().as_secs_f64());
        ensure!(session.run()? == input.expected, "the table gave a wrong point");
        // The scratch is what the operations page states for this job.
        let bases = session.runtime.block_on(session.client.status())?.workers[0].base_bytes;
        let (peak, stated) = (worker.peak_memory()?.0, bases + warmth.table_bytes + (82 << 20));
        println!(
            "- {source}: {:.1} s for {}. With a job, the worker peaks at {} MiB, which is {:.2} times its bases, table and scratch; the target is 1.1.",
            seconds[seconds.len() - 1],
            warmth.layout,
            peak >> 20,
            peak as f64 / stated as f64
        );
    }
    println!("- Loading is {:.1} times as fast; the target is 4.", seconds[0] / seconds[1]);
    Ok(())
}
