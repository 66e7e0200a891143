//! The prover of the last key, for the functions that take a key with every proof.
//!
//! Reading a key can take as long as a proof, and hashing it a small part of that. The key is known
//! by its content alone, since a caller may reuse an address or a file's name.

use std::{
    borrow::Cow,
    sync::{Arc, Mutex, PoisonError},
};

use bucketworks_provers::groth16::ZkeyFile;
use rayon::prelude::*;

use crate::{error::Result, prover::Prover};

/// The bytes that one thread hashes at a time.
const PIECE_BYTES: usize = 1 << 22;

/// The hash of each piece of the key, and its prover.
static LAST: Mutex<Option<(Vec<blake3::Hash>, Arc<Prover>)>> = Mutex::new(None);

/// Threads that bring the same new key at once wait for one of them to read it.
pub(crate) fn prover(key: Cow<'_, [u8]>) -> Result<Arc<Prover>> {
    let hashes: Vec<_> = key.par_chunks(PIECE_BYTES).map(blake3::hash).collect();
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    // Another key's memory is freed before this one takes any.
    let prover = match last.take().filter(|(known, _)| *known == hashes) {
        Some((_, prover)) => prover,
        None => Arc::new(Prover::new(ZkeyFile::from_bytes(key.into_owned())?)?),
    };
    *last = Some((hashes, prover.clone()));
    Ok(prover)
}
