//! The project's speed targets, each as a ratio from one race.

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use bucketworks_backend::{BackendKind, Cancel, Cpu, Form, Group, Options, Runner};
use clap::ValueEnum;

use crate::{
    cluster,
    input::{Input, Shape},
    race::{Contestant, Spread, Times, race},
    report::{
        Target::{self, AtLeast, AtMost},
        head_of_rows, pair, row,
    },
};

pub(crate) const BN254: Group = Group::Bn254G1;
pub(crate) const BLS12_381: Group = Group::Bls12_381G1;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    Grpc,
    Headline,
    Groups,
    Shapes,
    Portable,
    Edwards,
    /// Two threads against one, the floor of six multiplications, and cancellation
    Anatomy,
}

pub(crate) fn peer<'a>(input: &'a Input, name: &str) -> Result<Contestant<'a>> {
    input.peers(Some(name))?.pop().with_context(|| format!("{name} has no {}", input.group))
}

fn ours(input: &Input) -> Result<Contestant<'_>> {
    input.engine("ours", &crate::options())
}

pub(crate) fn with(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = crate::options();
    change(&mut options);
    options
}

/// Our times and those of the peer that was fastest.
pub(crate) fn against_the_fastest(input: &Input, repeats: usize) -> Result<(Times, Times)> {
    let contestants: Vec<_> = [ours(input)?].into_iter().chain(input.peers(None)?).collect();
    let mut times = race(&contestants, repeats)?;
    let ours = times.remove(0);
    Ok((
        ours,
        times.into_iter().min_by(|a, b| a.median().total_cmp(&b.median())).context("no peer")?,
    ))
}

pub(crate) fn run(parts: &[Part], repeats: usize) -> Result<()> {
    head_of_rows();
    let mut notes = Vec::new();
    for part in crate::chosen(parts) {
        match part {
            Part::Grpc => grpc(repeats)?,
            Part::Headline => headline(repeats)?,
            Part::Groups => groups(repeats)?,
            Part::Shapes => shapes(repeats)?,
            Part::Portable => portable(repeats)?,
            Part::Edwards => edwards(repeats)?,
            Part::Anatomy => notes.extend([
                floor(BN254, repeats)?,
                floor(BLS12_381, repeats)?,
                cancellation(repeats)?,
            ]),
        }
    }
    println!();
    notes.iter().for_each(|note| println!("- {note}"));
    Ok(())
}

fn grpc(repeats: usize) -> Result<()> {
    for (group, name, target) in [
        (BN254, "halo2curves", 2.0),
        (BLS12_381, "blst", 1.8),
        (Group::Mnt4_298G1, "arkworks", 2.5),
    ] {
        let input = Input::new(group, 20, Shape::Uniform)?;
        pair(
            &format!("{group}, 2^20, through gRPC"),
            [cluster::contestant(&input, "ours")?, peer(&input, name)?],
            AtLeast(target),
            repeats,
        )?;
    }
    Ok(())
}

fn headline(repeats: usize) -> Result<()> {
    for (group, name, target) in [(BN254, "halo2curves", 2.8), (BLS12_381, "blst", 2.5)] {
        let input = Input::new(group, 20, Shape::Uniform)?;
        pair(
            &format!("{group}, 2^20"),
            [ours(&input)?, peer(&input, name)?],
            AtLeast(target),
            repeats,
        )?;
        let (ours, fastest) =
            against_the_fastest(&Input::new(group, 12, Shape::Uniform)?, repeats)?;
        row(&format!("{group}, 2^12, fastest peer"), &ours, &fastest, AtLeast(1.8));
    }
    Ok(())
}

fn groups(repeats: usize) -> Result<()> {
    Group::ALL.iter().try_for_each(|&group| {
        let log_size = if group.parameters().field_words > 6 { 16 } else { 18 };
        let input = Input::new(group, log_size, Shape::Uniform)?;
        pair(
            &format!("{group}, 2^{log_size}"),
            [ours(&input)?, peer(&input, "arkworks")?],
            AtLeast(2.7),
            repeats,
        )
    })
}

fn shapes(repeats: usize) -> Result<()> {
    for (name, shape) in [
        ("a real witness", Shape::Witness),
        ("all 0 or 1", Shape::Bits),
        ("all 32-bit", Shape::Words),
    ] {
        match Input::new(BN254, 20, shape) {
            Ok(input) => pair(
                &format!("bn254-g1, 2^20, {name}"),
                [ours(&input)?, peer(&input, "arkworks")?],
                AtLeast(2.0),
                repeats,
            )?,
            Err(error) => println!("| bn254-g1, 2^20, {name} | skipped: {error} | | | |"),
        }
    }
    let uniform = Input::new(BN254, 20, Shape::Uniform)?;
    for (name, shape) in
        [("equal scalars", Shape::EqualScalars), ("equal bases", Shape::EqualBases)]
    {
        let (input, options) = (Input::new(BN254, 20, shape)?, crate::options());
        pair(
            "bn254-g1, 2^20, skew",
            [uniform.engine("uniform", &options)?, input.engine(name, &options)?],
            AtMost(1.5),
            repeats,
        )?;
    }
    Ok(())
}

fn portable(repeats: usize) -> Result<()> {
    let options = with(|options| options.backend = BackendKind::Portable);
    [BN254, BLS12_381, Group::Mnt4_298G1].into_iter().try_for_each(|group| {
        let input = Input::new(group, 18, Shape::Uniform)?;
        pair(
            &format!("{group}, 2^18"),
            [input.engine("portable", &options)?, peer(&input, "arkworks")?],
            AtLeast(1.0),
            repeats,
        )
    })
}

fn edwards(repeats: usize) -> Result<()> {
    [2, 6, 12, 18].into_iter().try_for_each(|log_size| {
        let input = Input::new(Group::Bls12_377G1, log_size, Shape::Uniform)?;
        let [affine, edwards] = [Form::Weierstrass, Form::Edwards]
            .map(|form| input.engine(&form.to_string(), &with(|options| options.form = form)));
        pair(&format!("bls12-377-g1, 2^{log_size}"), [affine?, edwards?], Target::None, repeats)
    })
}

/// Also prints the row for two threads against one.
fn floor(group: Group, repeats: usize) -> Result<String> {
    let input = Input::new(group, 20, Shape::Uniform)?;
    let [one, two] = [1, 2].map(|count| with(|options| options.threads = NonZeroUsize::new(count)));
    let times =
        race(&[input.engine("two threads", &two)?, input.engine("one thread", &one)?], repeats)?;
    row(&format!("{group}, 2^20"), &times[0], &times[1], Target::None);

    let (engine, cpu) = (Runner::cpu(&one)?, Cpu::new(&one)?);
    let additions = engine
        .run(&engine.load_unchecked(group, &input.points)?, 0, &input.scalars)?
        .additions as f64;
    let multiplication = Spread::of(
        (0..repeats).map(|_| cpu.multiplication_nanos(group)).collect::<Result<Vec<_>, _>>()?,
    )
    .median;
    let addition = 1e9 * times[1].median() / additions;
    Ok(format!(
        "{group} at 2^20 on one thread: {:.1} million additions at {addition:.1} ns, all included. That is {:.2} times the floor of six multiplications at {multiplication:.1} ns.",
        additions / 1e6,
        addition / (6.0 * multiplication)
    ))
}

/// The group with the longest batches is the slowest to notice.
fn cancellation(repeats: usize) -> Result<String> {
    let (input, engine) =
        (Input::new(Group::Mnt6_753G2, 16, Shape::Uniform)?, Runner::cpu(&crate::options())?);
    let bases = engine.load_unchecked(input.group, &input.points)?;
    let delays = (0..4 * repeats as u64).map(|turn| {
        let cancel = Cancel::default();
        std::thread::scope(|scope| {
            let run =
                scope.spawn(|| engine.with_cancel(&cancel).run(&bases, 0, &input.scalars).is_err());
            std::thread::sleep(Duration::from_millis(1 + 23 * turn));
            let start = Instant::now();
            cancel.cancel();
            run.join().is_ok_and(|stopped| stopped).then(|| 1e3 * start.elapsed().as_secs_f64())
        })
    });
    let delays: Vec<_> =
        delays.collect::<Option<_>>().context("the MSM ended before it was cancelled")?;
    Ok(format!(
        "Cancelling {}, the slowest group, takes {} ms; the target is 100.",
        input.group,
        Spread::of(delays)
    ))
}
