//! What a prover sees: a whole proof, and the size at which a cluster pays.

use anyhow::Result;
use ark_bn254::{Bn254, Fr};
use bucketworks_backend::{EncodedTerms, Runner};
use bucketworks_client::{Bases, Check, Error, Job, Points, Provider, Sum, blocking::Client};
use bucketworks_curves::{Group, PointCodec, PointEncoding, ScalarEncoding};
use bucketworks_peers::groth16::{self, Chain};
use bucketworks_provers::groth16::Prover;
use clap::ValueEnum;

use crate::{
    cluster::{self, Process},
    input::{Input, Shape},
    race::{Contestant, millis, race},
    report::{Target, head, head_of_rows, row},
    targets::BN254,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// A proof of 2^18 constraints through a warm cluster, against ark-groth16
    Groth16,
    /// The engine in process against a cluster, by size
    Crossover,
    /// An MSM on points in the caller's memory against one on registered bases
    Memory,
}

pub(crate) fn run(parts: &[Part], repeats: usize) -> Result<()> {
    crate::chosen(parts).try_for_each(|part| match part {
        Part::Groth16 => proof(repeats),
        Part::Crossover => crossover(repeats),
        Part::Memory => memory(repeats),
    })
}

/// Keeps the jobs that it is given, so that they can be timed by themselves.
struct Recorder<'a>(&'a Client, &'a std::sync::Mutex<Vec<Job>>);

impl Provider for Recorder<'_> {
    fn register_points(&self, points: &Points, check: Check) -> Result<Bases, Error> {
        self.0.register_points(points, check)
    }

    fn compute(&self, job: Job) -> Result<Vec<Sum>, Error> {
        let mut jobs = self.1.lock().expect("nothing panics under the lock");
        if jobs.len() < 2 {
            jobs.push(job.clone());
        }
        drop(jobs);
        self.0.compute(job)
    }
}

fn proof(repeats: usize) -> Result<()> {
    // With its two public variables, this fills a domain of 2^18.
    let (circuit, r, s) = (Chain((1 << 18) - 2), Fr::from(5), Fr::from(7));
    let (_server, address) = Process::server("dev --workers 1 --table-memory 0")?;
    let (key, client, jobs) =
        (groth16::key(circuit)?, Client::connect(&address)?, Default::default());
    let prover = Prover::<Bn254, _>::new(Recorder(&client, &jobs), &key)?;
    let theirs = || Ok(format!("{:?}", groth16::prove(circuit, &key, r, s)?).into_bytes());
    let ours = || Ok(format!("{:?}", prover.prove_with(circuit, r, s)?).into_bytes());
    let msms = || {
        let jobs: Vec<Job> = jobs.lock().expect("nothing panics under the lock").clone();
        jobs.into_iter().try_for_each(|job| client.compute(job).map(drop))?;
        Ok(Vec::new())
    };
    let expected = &theirs()?;
    let contestants = [
        Contestant { name: "ours".to_owned(), run: Box::new(ours), expected },
        Contestant { name: "ark-groth16".to_owned(), run: Box::new(theirs), expected },
        Contestant { name: "its MSMs alone".to_owned(), run: Box::new(msms), expected: &[] },
    ];
    let times = race(&contestants, repeats)?;
    head_of_rows();
    row("Groth16, BN254, 2^18 constraints", &times[0], &times[1], Target::AtLeast(1.8));
    row("The share of MSM", &times[0], &times[2], Target::None);
    Ok(())
}

fn crossover(repeats: usize) -> Result<()> {
    println!();
    head(&["Size", "Engine on one thread, ms", "Cluster on all cores, ms", "Cluster / engine"]);
    let mut options = crate::options();
    options.threads = Some(std::num::NonZeroUsize::MIN);
    for log_size in (6..=14).step_by(2) {
        let input = Input::new(BN254, log_size, Shape::Uniform)?;
        let contestants =
            [input.engine("engine", &options)?, cluster::contestant(&input, "cluster")?];
        let times = race(&contestants, 3 * repeats)?;
        let [engine, cluster] = [0, 1].map(|index| millis(times[index].median()));
        println!("| 2^{log_size} | {engine} | {cluster} | {} |", times[1].over(&times[0]));
    }
    Ok(())
}

/// Points and scalars are in Montgomery form, as gnark holds them.
fn memory(repeats: usize) -> Result<()> {
    println!();
    head(&["Group", "Size", "Caller's memory, ms", "Registered, ms", "Times as long"]);
    let runner = Runner::cpu(&crate::options())?;
    for (group, log_size) in
        [(BN254, 16), (BN254, 20), (Group::Bls12_377G1, 20), (Group::Bn254G2, 18)]
    {
        let input = Input::new(group, log_size, Shape::Uniform)?;
        let points = PointCodec::new(group, PointEncoding::Montgomery)?.encode(&input.points);
        let (size, order) = (group.scalar_bytes(), &group.parameters().order);
        let scalars = input.scalars.chunks(size).flat_map(|scalar| {
            let scalar = (num_bigint::BigUint::from_bytes_le(scalar) << (8 * size)) % order;
            scalar.to_bytes_le().into_iter().chain(std::iter::repeat(0)).take(size)
        });
        let (scalars, encoding) = (scalars.collect::<Vec<_>>(), ScalarEncoding::Montgomery);
        let terms =
            EncodedTerms::new(group, (PointEncoding::Montgomery, &points), (encoding, &scalars))?;
        let bases = runner.load_unchecked(group, &input.points)?;
        let contestants = [
            input.contestant("memory", || Ok(runner.msm_encoded(terms)?)),
            input.contestant("registered", || Ok(runner.msm_bytes(&bases, 0, encoding, &scalars)?)),
        ];
        let times = race(&contestants, repeats)?;
        let [memory, registered] = [0, 1].map(|index| millis(times[index].median()));
        println!(
            "| {group} | 2^{log_size} | {memory} | {registered} | {} |",
            times[0].over(&times[1])
        );
    }
    Ok(())
}
