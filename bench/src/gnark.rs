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

/// Whether there is a program, and gnark-crypto has the group.
pub(crate) fn has(group: Group) -> bool {
    use Group::*;
    let groups = [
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
    program().is_some() && groups.contains(&group)
}

/// Its MSM, unless it has no such group.
pub(crate) fn contestant(input: &Input) -> Result<Option<Contestant<'_>>> {
    let msm = has(input.group).then(|| start("msm", input.group, &input.points, &input.scalars));
    Ok(msm.transpose()?.map(|msm| input.contestant(NAME, msm)))
}

/// Gives the program one of its operations on `raw` points, and returns what runs that once.
pub(crate) fn start(
    operation: &str,
    group: Group,
    points: &[u8],
    scalars: &[u8],
) -> Result<impl Fn() -> Result<Vec<u8>> + use<>> {
    let count = points.len() / group.point_bytes();
    let ((requests, mut ask), (answers, answer)) = (std::io::pipe()?, std::io::pipe()?);
    let child = Command::new(program().context("gnark-crypto needs Go")?)
        .args([operation, group.name(), &count.to_string()])
        .stdin(Stdio::from(requests))
        .stdout(answer)
        .spawn();
    let process = Process(child.context("cannot run gnark-crypto")?);
    let codec = PointCodec::new(group, PointEncoding::Montgomery)?;
    ask.write_all(&codec.encode(points))?;
    ask.write_all(scalars)?;
    Ok(move || {
        let (_alive, mut point) = (&process, vec![0; group.point_bytes()]);
        (&ask).write_all(&[0])?;
        (&answers).read_exact(&mut point).context("gnark-crypto gave no answer")?;
        Ok(codec.decode(&point, 0, Check::Curve)?)
    })
}
