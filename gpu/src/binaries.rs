//! Compiled kernels, kept on disk. A file that is missing, damaged or unwritable costs time only.

use std::{fs, io::Write, path::Path};

use bucketworks_backend::Error;

use crate::device::{Compiler, Program};

/// A file is named by a hash of its compiler and its source, and starts with a hash of the rest.
pub(crate) fn load(
    compiler: &dyn Compiler,
    source: &str,
    directory: Option<&Path>,
    load: impl Fn(&[u8]) -> Result<Program, Error>,
) -> Result<Program, Error> {
    let name = blake3::hash(format!("{}\n{source}", compiler.name()).as_bytes()).to_hex();
    let path = directory.map(|directory| directory.join(name.as_str()));
    let stored = path.as_ref().and_then(|path| fs::read(path).ok()).unwrap_or_default();
    if let Some((hash, binary)) = stored.split_first_chunk()
        && blake3::hash(binary).as_bytes() == hash
        && let Ok(program) = load(binary)
    {
        return Ok(program);
    }
    tracing::info!("compiling kernels with {}", compiler.name());
    let binary = compiler.compile(source)?;
    if let Some((directory, path)) = directory.zip(path) {
        let written = fs::create_dir_all(directory).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(&[blake3::hash(&binary).as_bytes(), &binary[..]].concat())?;
            Ok(file.persist(path)?)
        });
        if let Err(error) = written {
            tracing::warn!(%error, "cannot keep compiled kernels in {}", directory.display());
        }
    }
    load(&binary)
}
