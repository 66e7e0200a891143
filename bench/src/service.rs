//! What the service adds to the engine, and how it scales over processes on this machine.

use std::{sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use bucketworks_backend::{Backend, Cancel, Column, Error, Outcome, Stripe, Task};
use bucketworks_client::{Job, Msm, ScalarEncoding, Scalars};
use bucketworks_curves::{Check, Group, PointCodec};
use bucketworks_worker::{Config, Worker};
use clap::ValueEnum;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    cluster::{self, Process, Session},
    input::{Input, Shape},
    race::{Spread, race},
    report::{Target, head_of_rows, pair, row},
    targets::{BLS12_381, BN254},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// Through gRPC against the engine alone
    Overhead,
    /// Two one-thread workers against one
    Scaling,
    /// A coordinator's throughput and memory, with a backend that does no arithmetic
    Relay,
    /// 2^24 points over two worker processes
    Large,
}

pub(crate) fn run(parts: &[Part], repeats: usize) -> Result<()> {
    head_of_rows();
    let mut notes = Vec::new();
    for part in crate::chosen(parts) {
        match part {
            Part::Overhead => notes.push(overhead(repeats)?),
            Part::Scaling => scaling(repeats)?,
            Part::Relay => notes.push(relay(repeats)?),
            Part::Large => notes.push(large()?),
        }
    }
    println!();
    notes.iter().for_each(|note| println!("- {note}"));
    Ok(())
}

fn overhead(repeats: usize) -> Result<String> {
    let mut added = None;
    for (log_size, repeats, target) in
        [(20, repeats, Target::AtMost(1.05)), (12, 10 * repeats, Target::None)]
    {
        let input = Input::new(BN254, log_size, Shape::Uniform)?;
        let contestants =
            [input.engine("engine", &crate::options())?, cluster::contestant(&input, "gRPC")?];
        let times = race(&contestants, repeats)?;
        row(&format!("bn254-g1, 2^{log_size}"), &times[0], &times[1], target);
        added = Some(times[1].millis_more(&times[0]));
    }
    Ok(format!(
        "At 2^12 the service adds {} ms; the target is 1.5.",
        added.expect("there were races")
    ))
}

/// A coordinator first, then its one-thread workers, which have no tables.
fn processes(workers: usize, input: &Input) -> Result<(Vec<Process>, Session)> {
    let start =
        |index| Process::server(&format!("worker --threads 1 --table-memory 0 --name {index}"));
    let (mut processes, addresses): (Vec<_>, Vec<_>) =
        (0..workers).map(start).collect::<Result<_>>()?;
    let (coordinator, address) =
        Process::server(&format!("coordinator --worker {}", addresses.join(",")))?;
    processes.insert(0, coordinator);
    let session = Session::new(&address, input)?;
    ensure!(
        session.runtime.block_on(session.client.status())?.workers.len() == workers,
        "a worker is missing"
    );
    Ok((processes, session))
}

fn scaling(repeats: usize) -> Result<()> {
    for (case, group, log_size, jobs) in
        [("bn254-g1, 2^20", BN254, 20, 1), ("64 blob-sized jobs, 8 at a time", BLS12_381, 12, 64)]
    {
        let input = &Input::new(group, log_size, Shape::Uniform)?;
        let [two, one] = [(2, "two workers"), (1, "one worker")].map(|(workers, name)| {
            let (processes, session) = processes(workers, input)?;
            anyhow::Ok(input.contestant(name, move || {
                let (_alive, Session { runtime, client, job, .. }) = (&processes, &session);
                let sums = stream::repeat_with(|| client.compute(job.clone()))
                    .take(jobs)
                    .buffer_unordered(8);
                let mut points: Vec<_> =
                    runtime.block_on(sums.map_ok(|mut sums| sums.remove(0).point).try_collect())?;
                points.dedup();
                Ok(points.concat())
            }))
        });
        pair(case, [two?, one?], Target::AtLeast(1.75), repeats)?;
    }
    Ok(())
}

/// Every sum is infinity, which is right for the zeros that it is sent.
struct Idle;

impl Backend for Idle {
    fn name(&self) -> &'static str {
        "idle"
    }

    fn threads(&self) -> usize {
        1
    }

    fn validate(
        &self,
        _: &PointCodec,
        points: &[u8],
        _: u64,
        _: Check,
        _: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        Ok(points.to_vec())
    }

    fn load(&self, group: Group, raw: &[u8], _: Check) -> Result<Stripe, Error> {
        Ok(Stripe { count: raw.len() / group.point_bytes(), bytes: 0, content: Box::new(()) })
    }

    fn save(&self, _: &Stripe) -> Result<Vec<u8>, Error> {
        Err(Error::Table("this backend holds no points"))
    }

    fn multiply(&self, _: Group, _: &[u8], _: Column, _: &Cancel) -> Result<Vec<u8>, Error> {
        Err(Error::Table("this backend does no arithmetic"))
    }

    fn msm(&self, _: &Task<'_>, _: &Cancel) -> Result<Outcome, Error> {
        Ok(Outcome::default())
    }
}

/// One vector of 2^26 scalars, as 16 MSMs on 2^22 bases. The worker shares the client's process.
fn relay(repeats: usize) -> Result<String> {
    let (runtime, store) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let flags =
        format!("--worker {} --store file://{}", listener.local_addr()?, store.path().display());
    let worker = Worker::new(Config::new("idle", Arc::new(Idle)), &Default::default())?;
    runtime.spawn(worker.run(listener, std::future::pending()));
    let (coordinator, address) =
        Process::server(&format!("coordinator --scalar-memory 256MiB {flags}"))?;

    let points = BN254.generator().repeat(1 << 22).into();
    let mut session = Session::new(
        &address,
        &Input { group: BN254, points, scalars: Default::default(), expected: Vec::new() },
    )?;
    session.job = Job::default();
    let vector = session.job.vector(Scalars::new(BN254, ScalarEncoding::Le, vec![0; 32 << 26])?);
    for part in 0..16 {
        session.job.msm(Msm::new(vector, &session.id).scalar_offset(part << 22).length(1 << 22));
    }
    let rates = (0..repeats).map(|_| {
        let start = Instant::now();
        ensure!(session.run()? == [0; 64], "the sum of zeros is not infinity");
        Ok((32u64 << 26) as f64 / 1e6 / start.elapsed().as_secs_f64())
    });
    Ok(format!(
        "A coordinator relays 2^26 scalars at {:.0} MB/s; the target is 600. With a budget of 256 MiB it peaks at {}; the target is 356 MiB.",
        Spread::of(rates.collect::<Result<Vec<_>>>()?),
        coordinator.peak_memory()?
    ))
}

fn large() -> Result<String> {
    let input = Input::new(BN254, 24, Shape::Uniform)?;
    let (processes, session) = processes(2, &input)?;
    let [cold, warm] = [(); 2].map(|()| {
        let start = Instant::now();
        ensure!(session.run()? == input.expected, "the cluster returned a wrong point");
        Ok(start.elapsed().as_secs_f64())
    });
    let peaks: Vec<_> = processes.iter().map(Process::peak_memory).collect::<Result<_>>()?;
    Ok(format!(
        "bn254-g1 at 2^24 on two one-thread workers is right in {:.1} s, or {:.1} s with the bases still to fetch. The coordinator, whose store is in memory, peaks at {}, and the workers at {} and {}.",
        warm?, cold?, peaks[0], peaks[1], peaks[2]
    ))
}
