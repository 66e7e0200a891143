//! What it takes to pass scalars through a coordinator: its CPU and throughput beside `socat`, and the
//! bytes on each of its legs.
//!
//! Only the coordinator and `socat` are processes of their own. The client and the workers are in this
//! one, and the workers do no arithmetic. Everything runs on loopback.

use std::{
    io::{ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use bucketworks_client::{ConnectOptions, Job, Msm, ScalarEncoding, Scalars};
use bucketworks_curves::{CHUNK_POINTS, reference::KnownBases};
use bucketworks_proto::transport::ServerTls;
use bucketworks_worker::{Config, Worker};
use bytes::Bytes;
use tokio::runtime::Runtime;

use crate::{
    cluster::{Process, Session},
    input::{Input, Shape},
    race::Spread,
    report::{Target, head},
    sleeper::Sleeper,
    targets::BN254,
};

/// A job of the relay's benchmark has so many vectors of so many scalars, which is 2 GiB.
const VECTORS: usize = 16;
const VECTOR_SCALARS: usize = 1 << 22;

/// Returns its address.
fn idle_worker(runtime: &Runtime, name: usize, tls: Option<ServerTls>) -> Result<String> {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let (address, config) =
        (listener.local_addr()?, Config::new(&name.to_string(), Arc::new(Sleeper(None))));
    let tls = tls.map(|tls| tokio::sync::watch::channel(tls).1);
    let worker = Worker::new(Config { tls, ..config }, &Default::default())?;
    runtime.spawn(worker.run(listener, std::future::pending()));
    Ok(address.to_string())
}

/// Each chunk repeats a point of its own, so that the chunks are placed as real ones are.
fn with_cheap_bases(scalars: Bytes) -> Input {
    let chunks = scalars.len() / BN254.scalar_bytes() / CHUNK_POINTS;
    let points = KnownBases { group: BN254, seed: 1 }.points(0..chunks);
    let points: Vec<_> =
        points.chunks(BN254.point_bytes()).map(|point| point.repeat(CHUNK_POINTS)).collect();
    Input { group: BN254, points: points.concat().into(), scalars, expected: Vec::new() }
}

/// A process that passes bytes on, and a way to send them through it once.
struct Relay<'a> {
    name: &'static str,
    process: Process,
    pass: Box<dyn FnMut() -> Result<()> + 'a>,
}

/// It has a worker for every two cores, so that the workers' connections are not the limit.
fn coordinator<'a>(runtime: &Runtime, input: &Input, secure: bool) -> Result<Relay<'a>> {
    let (folder, mut options) = (tempfile::tempdir()?, ConnectOptions::default());
    let (path, mut tls) = (folder.path().display(), None);
    let mut flags = format!("--scalar-memory 256MiB --store file://{path}/store");
    if secure {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let (chain, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        std::fs::write(folder.path().join("cert"), &chain)?;
        std::fs::write(folder.path().join("key"), &key)?;
        flags += &format!(" --tls-cert {path}/cert --tls-key {path}/key --worker-ca {path}/cert");
        tls = Some(ServerTls::new(&chain, &key, None).map_err(anyhow::Error::from_boxed)?);
        options.ca = Some(chain.into_bytes());
    }
    let workers = 0..thread::available_parallelism()?.get().div_ceil(2);
    let workers: Vec<_> =
        workers.map(|name| idle_worker(runtime, name, tls.clone())).collect::<Result<_>>()?;
    let (process, address) =
        Process::server(&format!("coordinator --worker {} {flags}", workers.join(",")))?;

    let mut session = Session::with_options(&address, &options, input)?;
    session.job = Job::default();
    for _ in 0..VECTORS {
        let scalars = Scalars::new(BN254, ScalarEncoding::Le, input.scalars.clone())?;
        let vector = session.job.vector(scalars);
        session.job.msm(Msm::new(vector, &session.id));
    }
    let pass = Box::new(move || {
        let _kept = &folder;
        session.run().map(drop)
    });
    let name = if secure { "A coordinator, with TLS on both legs" } else { "A coordinator" };
    Ok(Relay { name, process, pass })
}

/// None if it is not installed.
fn socat(scalars: &[u8]) -> Result<Option<Relay<'_>>> {
    let (near, far) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    let ends = [near.local_addr()?, far.local_addr()?].map(|address| format!("TCP:{address}"));
    let process = match Command::new("socat").arg("-b1048576").args(ends).spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        child => Process(child.context("cannot run socat")?),
    };
    let (mut near, mut far, mut buffer) = (near.accept()?.0, far.accept()?.0, vec![0; 1 << 20]);
    let pass = Box::new(move || {
        thread::scope(|scope| {
            scope.spawn(|| (0..VECTORS).try_for_each(|_| near.write_all(scalars)));
            let reads = VECTORS * scalars.len() / buffer.len();
            Ok((0..reads).try_for_each(|_| far.read_exact(&mut buffer))?)
        })
    });
    Ok(Some(Relay { name: "`socat -b1048576`", process, pass }))
}

/// Prints each relay's CPU time and throughput. They take turns, after one each to warm up.
pub(crate) fn cost(repeats: usize) -> Result<()> {
    let scalars = crate::input::scalars(BN254, VECTOR_SCALARS, 8 * BN254.scalar_bytes());
    let (runtime, input) = (Runtime::new()?, with_cheap_bases(scalars.into()));
    let mut relays =
        vec![coordinator(&runtime, &input, false)?, coordinator(&runtime, &input, true)?];
    relays.extend(socat(&input.scalars)?);

    let bytes = (VECTORS * input.scalars.len()) as f64;
    let (mut nanos, mut rates) = (vec![Vec::new(); relays.len()], vec![Vec::new(); relays.len()]);
    relays.iter_mut().try_for_each(|relay| (relay.pass)())?;
    for _ in 0..repeats {
        for (index, Relay { process, pass, .. }) in relays.iter_mut().enumerate() {
            let (before, start) = (process.cpu_time()?, Instant::now());
            pass()?;
            rates[index].push(bytes / 1e6 / start.elapsed().as_secs_f64());
            nanos[index].push((process.cpu_time()? - before).as_nanos() as f64 / bytes);
        }
    }

    println!(
        "Relaying 2^26 uniform scalars. The sender and the receivers share the relay's cores.\n"
    );
    head(&["Relay", "MB/s", "CPU, ns a byte", "Times socat's", "Target"]);
    let targets = [Target::AtMost(2.5), Target::None, Target::None];
    for (index, (relay, target)) in relays.iter().zip(targets).enumerate() {
        let ratios =
            |socat: &Vec<f64>| Spread::of(nanos[index].iter().zip(socat).map(|(a, b)| a / b));
        let ratio =
            nanos.get(2).map(ratios).map(|ratio| (ratio.to_string(), target.verdict(ratio.median)));
        let (ratio, verdict) = ratio.unwrap_or_default();
        let [rate, nanos] =
            [&rates, &nanos].map(|values| Spread::of(values[index].iter().copied()));
        println!("| {} | {rate:.0} | {nanos} | {ratio} | {verdict} |", relay.name);
    }
    println!();
    if relays.len() < 3 {
        println!("- socat is not installed, so the coordinator is not compared with it.");
    }
    let peak = relays[0].process.peak_memory()?;
    println!("- With a budget of 256 MiB the coordinator peaks at {peak}; the target is 356 MiB.");
    Ok(())
}

/// Forwards connections to `target`. Returns its own address, and a count of the bytes sent there.
fn counting_proxy(target: String) -> Result<(String, Arc<AtomicU64>)> {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0")?, Arc::<AtomicU64>::default());
    let (address, counted) = (listener.local_addr()?.to_string(), count.clone());
    let pump = |mut from: TcpStream, mut to: TcpStream, count: Arc<AtomicU64>| {
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                count.fetch_add(length as u64, Relaxed);
                to.write_all(&buffer[..length])?;
            }
            to.shutdown(std::net::Shutdown::Both)
        })
    };
    thread::spawn(move || {
        listener.incoming().try_for_each(|near| {
            let (near, far) = (near?, TcpStream::connect(&target)?);
            pump(near.try_clone()?, far.try_clone()?, counted.clone());
            pump(far, near, Arc::default());
            std::io::Result::Ok(())
        })
    });
    Ok((address, count))
}

/// Prints the bytes that each scalar takes in TCP's stream, with all that HTTP/2 and gRPC add.
pub(crate) fn sizes() -> Result<()> {
    const COUNT: usize = 1 << 20;
    let runtime = Runtime::new()?;
    let (worker, outgoing) = counting_proxy(idle_worker(&runtime, 0, None)?)?;
    let (_coordinator, address) = Process::server(&format!("coordinator --worker {worker}"))?;
    let (address, incoming) = counting_proxy(address)?;

    head(&["2^20 scalars", "To the coordinator, bytes each", "To the worker", "Target"]);
    for (name, shape, target) in [
        ("Uniform", Shape::Uniform, Target::AtMost(32.32)),
        ("A Penumbra witness", Shape::Witness, Target::AtMost(16.0)),
        ("Of 32 bits", Shape::Words, Target::None),
        ("Bits", Shape::Bits, Target::AtMost(0.5)),
    ] {
        let scalars = match shape.scalars(BN254, COUNT) {
            Ok(scalars) => scalars,
            Err(error) => {
                println!("| {name} | Skipped: {error} | | |");
                continue;
            }
        };
        let session = Session::new(&address, &with_cheap_bases(scalars.into()))?;
        // The first job also sends the worker its bases.
        let legs = [(); 2].map(|()| {
            let before = [&incoming, &outgoing].map(|count| count.load(Relaxed));
            ensure!(session.run()? == [0; 64], "an idle worker's sum is not infinity");
            Ok([incoming.load(Relaxed) - before[0], outgoing.load(Relaxed) - before[1]])
        });
        let [_, warm] = legs;
        let [near, far] = warm?.map(|bytes| bytes as f64 / COUNT as f64);
        println!("| {name} | {near:.3} | {far:.3} | {} |", target.verdict(near.max(far)));
    }
    println!();
    Ok(())
}
