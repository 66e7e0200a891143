//! `bucketworks prove --witnesses`: many proofs with one key.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{Prover, Request};
use crate::outputs::InputFiles;

/// While one proof waits for the MSM of its quotient, the other finds its own quotient. A third
/// would only take memory.
const PROOFS_AT_ONCE: usize = 2;

/// What the threads share.
struct Queue<'a> {
    /// In the order of the command line, with their places in it.
    waiting: std::iter::Enumerate<std::vec::IntoIter<Request<'a>>>,
    finished: Vec<(usize, Result<Value>)>,
    has_failed: bool,
}

/// Checks every name, opens the key, and proves. It returns what `--json` prints.
pub(super) fn prove(
    witnesses: &[PathBuf],
    folder: &Path,
    inputs: &InputFiles,
    open: impl FnOnce() -> Result<(Prover, Duration)>,
) -> Result<Value> {
    let (start, outputs) = (Instant::now(), output_names(witnesses, folder)?);
    fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let pairs = witnesses.iter().zip(&outputs);
    let requests =
        pairs.map(|(witness, [proof, public])| Request::check(witness, [proof, public], inputs));
    let requests = requests.collect::<Result<Vec<_>>>()?;

    tracing::info!("reading the key");
    let (prover, key_time) = open()?;
    let proofs = prove_in_turn(&prover, requests)?.into_iter().zip(witnesses);
    let proofs = proofs.map(|(mut proof, witness)| {
        proof["witness"] = witness.to_string_lossy().into();
        proof
    });
    Ok(json!({
        "proofs": proofs.collect::<Value>(),
        "seconds": { "key": key_time.as_secs_f64(), "total": start.elapsed().as_secs_f64() },
    }))
}

/// The files for each witness's proof and public inputs, which no two witnesses may share.
fn output_names(witnesses: &[PathBuf], folder: &Path) -> Result<Vec<[PathBuf; 2]>> {
    let mut owners = HashMap::new();
    let names = witnesses.iter().map(|witness| {
        let name = witness.display();
        let stem = witness.file_stem().with_context(|| format!("{name}: it names no file"))?;
        let files = [".proof.json", ".public.json"].map(|ending| {
            let mut file = stem.to_owned();
            file.push(ending);
            folder.join(file)
        });
        if let Some(other) = owners.insert(stem, witness) {
            bail!("{} and {name} would both be proved to {}", other.display(), files[0].display());
        }
        Ok(files)
    });
    names.collect()
}

/// After a failure no further proof starts. The error is that of the earliest witness, so all those
/// before it have their files.
fn prove_in_turn(prover: &Prover, requests: Vec<Request<'_>>) -> Result<Vec<Value>> {
    let (total, waiting) = (requests.len(), requests.into_iter().enumerate());
    let queue = Mutex::new(Queue { waiting, finished: Vec::new(), has_failed: false });
    let lock = || -> MutexGuard<'_, _> { queue.lock().unwrap_or_else(PoisonError::into_inner) };
    let next = || {
        let mut queue = lock();
        if queue.has_failed { None } else { queue.waiting.next() }
    };
    let work = || {
        while let Some((place, request)) = next() {
            let (witness, result) = (request.witness, request.prove(prover));
            let mut queue = lock();
            queue.has_failed |= result.is_err();
            queue.finished.push((place, result));
            if !queue.has_failed {
                tracing::info!(?witness, "proved {} of {total}", queue.finished.len());
            }
        }
    };
    std::thread::scope(|scope| (0..PROOFS_AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    let mut finished = std::mem::take(&mut lock().finished);
    finished.sort_by_key(|&(place, _)| place);
    finished.into_iter().map(|(_, result)| result).collect()
}
