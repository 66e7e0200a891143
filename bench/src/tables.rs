//! Tables: their targets, the planner against forced layouts, and the papers' methods.

use std::{num::NonZeroUsize, path::Path, time::Instant};

use anyhow::{Context, Result};
use bucketworks_backend::{
    Bases, Check, Constraints, Copies, Layout, Multipliers, Options, Runner, ScalarEncoding, Tuning,
};
use bucketworks_curves::{PointCodec, PointEncoding, reference};
use bucketworks_provers::{PointFile, PointFormat};
use bytesize::ByteSize;
use clap::ValueEnum;
use strum::VariantArray;

use crate::{
    cluster,
    input::{Input, Shape},
    race::{Contestant, millis, race},
    report::{Target, head, head_of_rows, pair, row},
    targets::{BLS12_381, BN254, peer, with},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// The planner's best against no table
    Gains,
    /// An Ethereum blob against c-kzg. Needs BUCKETWORKS_VECTORS
    Blob,
    /// The planner against forced layouts, by memory, and on short ranges
    Planner,
    /// Building against loading from Redis, in worker processes. Needs redis-server
    Warming,
    /// The additions, time and memory of each published method
    Methods,
}

pub(crate) fn run(parts: &[Part], repeats: usize) -> Result<()> {
    if crate::chosen(parts).any(|part| !matches!(part, Part::Warming | Part::Methods)) {
        head_of_rows();
    }
    crate::chosen(parts).try_for_each(|part| match part {
        Part::Gains => gains(repeats),
        Part::Blob => blob(repeats),
        Part::Planner => planner(repeats),
        Part::Warming => cluster::warming(&Input::new(BN254, 20, Shape::Uniform)?),
        Part::Methods => methods(repeats),
    })
}

/// An engine and its bases, with the table that the planner picks within `factor` times their size.
fn prepared(
    input: &Input,
    options: &Options,
    constraints: Constraints,
    factor: u64,
) -> Result<(Runner, Bases, Layout)> {
    let engine = Runner::cpu(options)?;
    let mut bases = engine.load_unchecked(input.group, &input.points)?;
    let memory = bases.bytes().saturating_mul(factor - 1);
    let layout = engine.planner(&bases, constraints).within(memory).layout;
    engine.build(&mut bases, layout)?;
    Ok((engine, bases, layout))
}

fn planned(input: &Input, factor: u64) -> Result<Contestant<'_>> {
    let (engine, bases, layout) =
        prepared(input, &crate::options(), Constraints::default(), factor)?;
    Ok(input.loaded(&format!("{layout}:"), engine, bases))
}

fn gains(repeats: usize) -> Result<()> {
    for (log_size, target) in [(12, 1.3), (16, 1.2), (20, 1.12)] {
        for group in [BN254, BLS12_381] {
            let (input, case) =
                (Input::new(group, log_size, Shape::Uniform)?, format!("{group}, 2^{log_size}"));
            let mut contestants =
                vec![planned(&input, u64::MAX)?, input.engine("no table", &crate::options())?];
            if (group, log_size) == (BN254, 20) {
                contestants.push(peer(&input, "halo2curves")?);
            }
            let times = race(&contestants, repeats)?;
            for (second, target) in times[1..].iter().zip([target, 3.1]) {
                row(&case, &times[0], second, Target::AtLeast(target));
            }
        }
    }
    Ok(())
}

/// Both start from the blob's bytes and end with the compressed commitment.
fn blob(repeats: usize) -> Result<()> {
    let vectors =
        std::env::var_os("BUCKETWORKS_VECTORS").context("the blob needs BUCKETWORKS_VECTORS")?;
    let setup = Path::new(&vectors).join("eth-kzg/trusted_setup.txt");
    let file = PointFile::open(&setup, PointFormat::EthSetup, &Default::default())?;
    let (points, engine) =
        (file.points(), Runner::cpu(&with(|options| options.threads = NonZeroUsize::new(1)))?);
    let mut bases = engine.bases(
        BLS12_381,
        points.encoding(),
        &points.read(0..points.count())?,
        Check::Subgroup,
    )?;
    engine.prepare(&mut bases, u64::MAX)?;

    let mut scalars = reference::uniform_scalars(BLS12_381, 1, 4096);
    scalars.chunks_mut(32).for_each(<[u8]>::reverse);
    let (blob, settings) = (c_kzg::Blob::from_bytes(&scalars)?, c_kzg::ethereum_kzg_settings(0));
    let output = PointCodec::new(BLS12_381, PointEncoding::ZcashCompressed)?;
    let ours = || Ok(output.encode(&engine.msm_bytes(&bases, 0, ScalarEncoding::Be, &scalars)?));
    let theirs = || Ok(settings.blob_to_kzg_commitment(&blob)?.to_bytes().to_vec());
    let expected = &theirs()?;
    let contestants = [
        Contestant { name: "ours".to_owned(), run: Box::new(ours), expected },
        Contestant { name: "c-kzg".to_owned(), run: Box::new(theirs), expected },
    ];
    pair("A blob commitment, one thread", contestants, Target::AtLeast(2.7), repeats)
}

fn planner(repeats: usize) -> Result<()> {
    let input = Input::new(BN254, 14, Shape::Uniform)?;
    for factor in [1, 2, 4, 8, u64::MAX] {
        let memory = if factor == u64::MAX { "unlimited".to_owned() } else { format!("{factor}x") };
        let mut contestants =
            vec![planned(&input, factor)?, input.engine("no table", &crate::options())?];
        for &multipliers in Multipliers::VARIANTS {
            let per_copy = Layout::new(BN254, u32::MAX, multipliers).columns().count() as u64 + 1;
            let copies = match u32::try_from(factor / per_copy).map(std::num::NonZero::new) {
                Ok(None) => continue,
                Ok(Some(count)) => Copies::Count(count),
                Err(_) => Copies::All,
            };
            let constraints = Constraints { copies: Some(copies), multipliers: Some(multipliers) };
            let (engine, bases, layout) = prepared(&input, &crate::options(), constraints, factor)?;
            contestants.push(input.loaded(&format!("{layout}:"), engine, bases));
        }
        let times = race(&contestants, repeats)?;
        let best = times[1..]
            .iter()
            .min_by(|a, b| a.median().total_cmp(&b.median()))
            .context("no rival")?;
        row(
            &format!("Planned against the best forced, 2^14, {memory} memory"),
            &times[0],
            best,
            Target::None,
        );
    }

    let (engine, bases, _) = prepared(&input, &crate::options(), Constraints::default(), u64::MAX)?;
    [0, 4, 8, 12].into_iter().try_for_each(|log_size| {
        let short = Input::new(BN254, log_size, Shape::Uniform)?;
        let table = short.contestant("table", || {
            Ok(engine.msm_bytes(&bases, 0, ScalarEncoding::Le, &short.scalars)?)
        });
        let contestants = [table, short.engine("no table", &crate::options())?];
        pair(
            &format!("The first 2^{log_size} of those points"),
            contestants,
            Target::AtLeast(1.0),
            repeats,
        )
    })
}

/// GLV is off and there is one thread, as in the papers.
fn methods(repeats: usize) -> Result<()> {
    let options = with(|options| {
        let tuning = Tuning::of(options);
        (tuning.glv, tuning.whole_table) = (Some(false), true);
        options.threads = NonZeroUsize::new(1);
    });
    let methods = [
        ("Pippenger", "1", "1"),
        ("Elastic, 2 copies", "2", "1"),
        ("Elastic, 4 copies", "4", "1"),
        ("Elastic, 8 copies", "8", "1"),
        ("BGMW", "all", "1"),
        ("Luo II, Construction I", "1", "1,2,3"),
        ("Luo I, Construction I", "all", "1,2,3"),
        ("Luo I, Construction II", "all", "1,2"),
        ("Luo I, Construction III", "all", "1,3"),
    ];
    println!();
    head(&["Size", "Method", "Memory", "Build, ms", "Additions", "Saved", "ms", "Saved"]);
    for log_size in [12, 16] {
        let (input, mut contestants, mut facts) =
            (Input::new(BLS12_381, log_size, Shape::Uniform)?, Vec::new(), Vec::new());
        for (name, copies, multipliers) in methods {
            let constraints =
                Constraints { copies: copies.parse().ok(), multipliers: multipliers.parse().ok() };
            let start = Instant::now();
            let (engine, bases, layout) = prepared(&input, &options, constraints, u64::MAX)?;
            let (built, bytes) = (
                start.elapsed().as_secs_f64(),
                bases.bytes() * (layout.columns().count() as u64 + 1),
            );
            facts.push((bytes, built, engine.run(&bases, 0, &input.scalars)?.additions));
            contestants.push(input.loaded(name, engine, bases));
        }
        let times = race(&contestants, repeats)?;
        for (time, &(bytes, built, additions)) in times.iter().zip(&facts) {
            let saved = [additions as f64 / facts[0].2 as f64, time.over(&times[0]).median]
                .map(|ratio| 100.0 * (1.0 - ratio));
            println!(
                "| 2^{log_size} | {} | {} | {} | {additions} | {:.0}% | {} | {:.0}% |",
                time.name,
                ByteSize(bytes),
                millis(built),
                saved[0],
                millis(time.median()),
                saved[1]
            );
        }
    }
    Ok(())
}
