//! What circom's users see: the NTT beside gnark-crypto's, and `prove` beside rapidsnark.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use ark_bn254::Fr;
use ark_ff::{FftField, PrimeField};
use bucketworks_backend::Runner;
use bucketworks_curves::reference::uniform_scalars;
use bucketworks_ntt::{Coset, Element, Ntt};
use clap::ValueEnum;
use tempfile::TempDir;

use crate::{
    cluster, gnark,
    race::{Contestant, millis, race},
    report::{Target, head, head_of_rows, row},
    targets::BN254,
    zkey::{self, Circuit},
};

/// A turn of rapidsnark takes seconds, so more would make the run long.
const MOST_PROOF_REPEATS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only these parts
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// rapidsnark's `prover`, or another program that takes the same four files. By default it is the
    /// one that go-rapidsnark ships, if there is Go
    #[arg(long, value_name = "PROGRAM")]
    rapidsnark: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// An NTT of 2^20 elements on BN254, against that of gnark-crypto
    Ntt,
    /// The whole `prove --local` process at 2^19 constraints, against rapidsnark
    Prove,
}

impl Args {
    pub(crate) fn run(self, repeats: usize) -> Result<()> {
        let backend = Runner::cpu(&crate::options())?.backend();
        let peer = self.rapidsnark.as_deref().map(std::path::absolute).transpose()?;
        let peer = peer.or_else(|| gnark::built("rapidsnark-peer"));
        crate::chosen(&self.parts).try_for_each(|part| match part {
            Part::Ntt => ntt(backend, 3 * repeats),
            Part::Prove => proofs(backend, peer.as_deref(), repeats.min(MOST_PROOF_REPEATS)),
        })
    }
}

fn target(backend: &str, ifma: f64, avx2: f64) -> Target {
    match backend {
        "ifma" => Target::AtLeast(ifma),
        "avx2" => Target::AtLeast(avx2),
        _ => Target::None,
    }
}

fn contestant<'a, T>(name: &str, run: impl Fn() -> Result<T> + 'a) -> Contestant<'a> {
    let run = Box::new(move || run().map(|_| Vec::new()));
    Contestant { name: name.to_owned(), run, expected: &[] }
}

/// Each takes the coefficients in the order that suits it, to values in their natural order, in
/// place. Their first results are compared, and later turns transform whatever those left.
fn ntt(backend: &str, repeats: usize) -> Result<()> {
    let (log_size, size) = (20, 1 << 20);
    let (build, name) = match backend {
        "ifma" => (gnark::program(), gnark::NAME),
        _ => (gnark::program_without_avx512(), "gnark-crypto without AVX-512"),
    };
    let Some(build) = build else { return Ok(()) };
    let coefficients = uniform_scalars(BN254, 1, size);
    let theirs =
        gnark::serve(&build, ("ntt", BN254, size), &[&coefficients], size_of::<Element>())?;

    let root = Fr::get_root_of_unity(size as u64).context("the field has no such root")?.into();
    let domain = Coset { modulus: Fr::MODULUS.into(), log_size, root, shift: 1u8.into() };
    let ntt = Ntt::new(&domain, backend.parse()?).context("this CPU cannot run that NTT")?;
    let elements = RefCell::new(vec![Element::default(); size]);
    for (degree, coefficient) in coefficients.as_chunks().0.iter().enumerate() {
        elements.borrow_mut()[ntt.position(degree)] = *coefficient;
    }
    let ours = || {
        ntt.evaluate(&mut elements.borrow_mut());
        Ok(elements.borrow()[size - 1])
    };
    ensure!(ours()?[..] == theirs()?, "the two NTTs differ");

    let times = race(&[contestant("ours", ours), contestant(name, theirs)], repeats)?;
    head_of_rows();
    row("NTT, BN254, 2^20", &times[0], &times[1], target(backend, 2.0, 1.2));
    println!();
    Ok(())
}

/// Each process reads the key and the witness from files, and writes the proof. Only ours checks the
/// key's points and verifies the proof. `--trusted` leaves out the subgroup test alone.
fn proofs(backend: &str, rapidsnark: Option<&Path>, repeats: usize) -> Result<()> {
    if rapidsnark.is_some() {
        head_of_rows();
    } else {
        println!(
            "Skipped rapidsnark as a peer: it needs Go, or `--rapidsnark` to name its program.\n"
        );
        head(&["Case", "Ours, ms", "With `--trusted`, ms"]);
    }
    for (circuit, case, target) in [
        (Circuit::Xors, "2^19 XOR gates", target(backend, 4.0, 2.2)),
        (Circuit::Products, "2^19 products", target(backend, 4.5, 2.2)),
    ] {
        let folder = TempDir::new()?;
        zkey::files(circuit, 19)?.write(folder.path())?;
        let prove = |command: &mut Command| {
            command.current_dir(&folder).args(["key", "witness", "proof", "public"]);
            let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        };
        let ours = |flags: &[&str]| {
            let arguments = ["prove", "--local", "--backend", backend];
            prove(Command::new(cluster::binary()?).args(arguments).args(flags))
        };
        let mut contestants = vec![
            contestant("ours", || ours(&[])),
            contestant("`--trusted`", || ours(&["--trusted"])),
        ];
        let theirs = |program| contestant("rapidsnark", move || prove(&mut Command::new(program)));
        contestants.extend(rapidsnark.map(theirs));
        let times = race(&contestants, repeats)?;
        if let Some(theirs) = times.get(2) {
            row(case, &times[0], theirs, target);
            row(case, &times[1], theirs, Target::None);
        } else {
            println!("| {case} | {} | {} |", millis(times[0].median()), millis(times[1].median()));
        }
    }
    Ok(())
}
