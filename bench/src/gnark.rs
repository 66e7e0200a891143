//! gnark-crypto as a peer. It runs in the Go program of `bench/gnark`, which gets its input before
//! the clock starts. A turn then costs it one byte and one point through pipes.

use std::{
    io::{Read, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use bucketworks_curves::{Check, Group, PointCodec, PointEncoding};

use crate::{cluster::Process, input::Input, race::Contestant};

pub(crate) const NAME: &str = "gnark-crypto";

/// Where `scripts/bench` builds the program, on a machine that has Go.
pub(crate) fn program() -> Option<PathBuf> {
    built("gnark-peer")
}

/// The same program as a CPU without AVX-512 would run it.
pub(crate) fn program_without_avx512() -> Option<PathBuf> {
    built("gnark-peer-noavx")
}

/// A peer that `scripts/bench` has built beside this program.
pub(crate) fn built(name: &str) -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.with_file_name(name)).filter(|path| path.exists())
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
    let (program, size) = (program().context("gnark-crypto needs Go")?, group.point_bytes());
    let codec = PointCodec::new(group, PointEncoding::Montgomery)?;
    let (arguments, points) = ((operation, group, points.len() / size), codec.encode(points));
    let run = serve(&program, arguments, &[&points, scalars], size)?;
    Ok(move || Ok(codec.decode(&run()?, 0, Check::Curve)?))
}

/// Starts a build of the program on this input, and returns what asks it for one answer.
pub(crate) fn serve(
    program: &Path,
    (operation, group, count): (&str, Group, usize),
    input: &[&[u8]],
    answer_bytes: usize,
) -> Result<impl Fn() -> Result<Vec<u8>> + use<>> {
    let ((requests, mut ask), (answers, answer)) = (std::io::pipe()?, std::io::pipe()?);
    let child = Command::new(program)
        .args([operation, group.name(), &count.to_string()])
        .stdin(Stdio::from(requests))
        .stdout(answer)
        .spawn();
    let process = Process(child.context("cannot run gnark-crypto")?);
    input.iter().try_for_each(|part| ask.write_all(part))?;
    Ok(move || {
        let (_alive, mut answer) = (&process, vec![0; answer_bytes]);
        (&ask).write_all(&[0])?;
        (&answers).read_exact(&mut answer).context("gnark-crypto gave no answer")?;
        Ok(answer)
    })
}
