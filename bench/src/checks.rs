//! What it costs to take a key in: adding bases, the subgroup test, decompression and a first proof.

use std::{cell::RefCell, process::Command};

use anyhow::{Result, ensure};
use bucketworks_backend::{Backend, Cancel, Cpu};
use bucketworks_client::blocking::Client;
use bucketworks_curves::{Check, Group, PointCodec, PointEncoding, reference::KnownBases};
use clap::ValueEnum;
use tempfile::{NamedTempFile, TempDir};

use crate::{
    cluster::{self, Process},
    gnark,
    input::{Input, Shape},
    race::{Contestant, Times, millis, race},
    report::head,
    zkey,
};

const SERVER: &str = "dev --workers 1 --table-memory 0";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only these parts
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// Only these groups, separated by commas
    #[arg(long, value_delimiter = ',')]
    group: Vec<Group>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// A checked `bases add` of `raw` points against an MSM of that size
    Add,
    /// The subgroup test beside that of gnark-crypto
    Subgroup,
    /// Decompression beside that of gnark-crypto
    Decompress,
    /// Adding a compressed file a second time against the first
    Again,
    /// The first `prove` of a key of 2^19 constraints on a cluster against a later one
    FirstProof,
}

impl Args {
    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        let chosen = |group: &Group| self.group.is_empty() || self.group.contains(group);
        let groups = || Group::ALL.iter().copied().filter(chosen);
        let shared = || groups().filter(|&group| gnark::has(group));
        let against_gnark = ["Group", "Size", "Bucketworks, ms", "gnark-crypto, ms", "Speed-up"];
        for part in crate::chosen(&self.parts) {
            match part {
                Part::Add => {
                    head(&["Group", "Size", "One MSM, ms", "`bases add`, ms", "In MSMs"]);
                    groups().try_for_each(|group| add(group, repeats))?;
                }
                Part::Subgroup => {
                    head(&against_gnark);
                    let mut groups = shared().filter(|group| !group.parameters().prime_order);
                    groups.try_for_each(|group| validate(group, "subgroup", repeats))?;
                }
                Part::Decompress => {
                    head(&against_gnark);
                    shared().try_for_each(|group| validate(group, "decompress", repeats))?;
                }
                Part::Again => again(repeats)?,
                Part::FirstProof => first_proof(repeats)?,
            }
            println!();
        }
        Ok(())
    }
}

/// The large fields, whose elements have more than 512 bits, get fewer points.
fn log_size(group: Group) -> u32 {
    if group.point_bytes() > 128 { 16 } else { 20 }
}

fn print_row(case: impl std::fmt::Display, log_size: u32, times: &[Times]) {
    let [first, second] = [0, 1].map(|index| millis(times[index].median()));
    println!("| {case} | 2^{log_size} | {first} | {second} | {} |", times[1].over(&times[0]));
}

/// Something that is timed and returns no point.
fn step<'a>(run: impl Fn() -> Result<()> + 'a) -> Contestant<'a> {
    Contestant {
        name: String::new(),
        run: Box::new(move || run().map(|()| Vec::new())),
        expected: &[],
    }
}

/// Runs the command line against a server.
fn bucketworks(address: &str, arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
    let output =
        arguments(&mut Command::new(cluster::binary()?)).args(["--server", address]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// A file of points, and a cluster to add it to.
struct Adding {
    codec: PointCodec,
    file: NamedTempFile,
    address: String,
    client: Client,
    _server: Process,
}

impl Adding {
    fn new(codec: PointCodec, raw: &[u8]) -> Result<Self> {
        let (file, (_server, address)) = (NamedTempFile::new()?, Process::server(SERVER)?);
        match codec.encoding() {
            PointEncoding::Raw => std::fs::write(&file, raw)?,
            _ => std::fs::write(&file, codec.encode(raw))?,
        }
        Ok(Self { codec, file, client: Client::connect(&address)?, address, _server })
    }

    fn add(&self) -> Result<()> {
        bucketworks(&self.address, |command| {
            command.args(["bases", "add", "--name", "key", "--group", self.codec.group().name()]);
            command.args(["--format", self.codec.encoding().into()]).arg(self.file.path())
        })
    }

    fn remove(&self) -> Result<()> {
        ensure!(self.client.remove_bases("key")?.points_removed, "the set is still there");
        Ok(())
    }
}

/// The MSM goes through a cluster too, and the time of an add includes that of its removal.
fn add(group: Group, repeats: usize) -> Result<()> {
    let input = Input::new(group, log_size(group), Shape::Uniform)?;
    let adding = Adding::new(PointCodec::raw(group), &input.points)?;
    let add = step(|| adding.add().and_then(|()| adding.remove()));
    print_row(group, log_size(group), &race(&[cluster::contestant(&input, "MSM")?, add], repeats)?);
    Ok(())
}

/// Ours is what a worker does with each chunk, so it also checks the curve's equation and writes
/// `raw` points. gnark-crypto gets all the points at once, and does neither in its subgroup test.
fn validate(group: Group, operation: &str, repeats: usize) -> Result<()> {
    let raw = KnownBases { group, seed: 1 }.points(0..1 << log_size(group));
    let (codec, check) = match operation {
        "subgroup" => (PointCodec::raw(group), Check::Subgroup),
        _ => (PointCodec::new(group, PointEncoding::GnarkCompressed)?, Check::Curve),
    };
    let (cpu, points) = (Cpu::new(&crate::options())?, codec.encode(&raw));
    let batch = bucketworks_curves::CHUNK_POINTS * codec.point_bytes();
    let last = |raw: &[u8]| raw[raw.len() - group.point_bytes()..].to_vec();
    let ours = || {
        let validate = |chunk| cpu.validate(&codec, chunk, 0, check, &Cancel::default());
        Ok(points
            .chunks(batch)
            .try_fold(Vec::new(), |_, chunk| validate(chunk).map(|raw| last(&raw)))?)
    };
    let expected = &last(&raw);
    let theirs = gnark::start(operation, group, &raw, &[])?;
    let contestants = [
        Contestant { name: "ours".to_owned(), run: Box::new(ours), expected },
        Contestant { name: gnark::NAME.to_owned(), run: Box::new(theirs), expected },
    ];
    print_row(group, log_size(group), &race(&contestants, repeats)?);
    Ok(())
}

fn again(repeats: usize) -> Result<()> {
    let (group, log_size) = (Group::Bls12_377G1, 18);
    let codec = PointCodec::new(group, PointEncoding::GnarkCompressed)?;
    let adding = Adding::new(codec, &KnownBases { group, seed: 1 }.points(0..1 << log_size))?;
    adding.add()?;
    let contestants = [step(|| adding.add()), step(|| adding.remove().and_then(|()| adding.add()))];
    head(&["Compressed points", "Size", "Added again, ms", "Added first, ms", "Times as long"]);
    print_row(group, log_size, &race(&contestants, repeats)?);
    Ok(())
}

/// Each first proof starts a new cluster, whose start it is charged for.
fn first_proof(repeats: usize) -> Result<()> {
    let (log_size, folder) = (19, TempDir::new()?);
    zkey::files(zkey::Circuit::Products, log_size)?.write(folder.path())?;
    // The command verifies its proof.
    let prove = |address: &str| {
        bucketworks(address, |command| {
            command.current_dir(&folder).args(["prove", "key", "witness", "proof", "public"])
        })
    };
    let cluster = RefCell::new(Process::server(SERVER)?);
    let first = || {
        cluster.replace(Process::server(SERVER)?);
        prove(&cluster.borrow().1)
    };
    head(&["Proof", "Constraints", "A later one, ms", "The first, ms", "Times as long"]);
    let times = race(&[step(|| prove(&cluster.borrow().1)), step(first)], repeats)?;
    print_row("Groth16, BN254", log_size, &times);
    Ok(())
}
