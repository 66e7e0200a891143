//! gnark-crypto as a peer. It runs in the Go program of `bench/gnark`, which gets its input before
//! the clock starts. A turn then costs it one byte and one point through pipes.

use std::{
    io::{Read, Write},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use bucketworks_curves::{Check, Group, PointCodec, PointEncoding};

use crate::{cluster::Process, input::Input, race::Contestant};

pub(crate) const NAME: &str = "gnark-crypto";

/// Where `scripts/bench` builds the program, on a machine that has Go.
pub(crate) fn program() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.with_file_name("gnark-peer")).filter(|path| path.exists())
}

/// `None` without the program, or in a group that gnark-crypto lacks.
pub(crate) fn contestant(input: &Input) -> Result<Option<Contestant<'_>>> {
    use Group::*;
    let group = input.group;
    let has = [
        Bn254G1,
        Bn254G2,
        Bls12_381G1,
        Bls12_381G2,
        Bls12_377G1,
        Bls12_377G2,
        Bw6_761G1,
        Bw6_761G2,
        Grumpkin,
    ];
    let Some(program) = program().filter(|_| has.contains(&group)) else { return Ok(None) };
    let count = input.points.len() / group.point_bytes();
    let ((requests, mut ask), (answers, answer)) = (std::io::pipe()?, std::io::pipe()?);
    let child = Command::new(program)
        .args([group.name(), &count.to_string()])
        .stdin(Stdio::from(requests))
        .stdout(answer)
        .spawn();
    let process = Process(child.context("cannot run gnark-crypto")?);
    let codec = PointCodec::new(group, PointEncoding::Montgomery)?;
    ask.write_all(&codec.encode(&input.points))?;
    ask.write_all(&input.scalars)?;
    Ok(Some(input.contestant(NAME, move || {
        let (_alive, mut sum) = (&process, vec![0; group.point_bytes()]);
        (&ask).write_all(&[0])?;
        (&answers).read_exact(&mut sum).context("gnark-crypto gave no answer")?;
        Ok(codec.decode(&sum, 0, Check::Curve)?)
    })))
}
