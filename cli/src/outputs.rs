//! Writing a command's output files.
//!
//! No input, key or witness is overwritten, and a failure leaves the earlier outputs as they were.
//! Each output is written beside its file, and they are renamed only once all have been written.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

/// What a file holds is judged by this many of its first bytes.
const HEAD_BYTES: u64 = 4096;

/// The files that a command reads, each by its device and inode.
pub(crate) struct InputFiles(HashSet<(u64, u64)>);

impl InputFiles {
    pub(crate) fn new<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        Self(paths.into_iter().flat_map(fs::metadata).map(|file| identity(&file)).collect())
    }

    fn contains(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| self.0.contains(&identity(&file)))
    }
}

/// Output files that have been found safe to write.
pub(crate) struct OutputFiles<'a, const N: usize>(Vec<(&'a Path, Destination)>);

enum Destination {
    /// A regular file, or the place for a new one, by a path without links.
    File(PathBuf),
    /// The stdout or stderr of this process, which may be a file that the shell appends to.
    Standard(File),
    /// A device, a pipe or another inherited descriptor, which cannot be replaced.
    InPlace,
}

impl<'a, const N: usize> OutputFiles<'a, N> {
    /// Refuses outputs that would destroy something. It writes nothing, so it can come before the
    /// work. The first output is the proof.
    pub(crate) fn check(outputs: [&'a Path; N], inputs: &InputFiles) -> Result<Self> {
        let mut checked: Vec<(&Path, Destination)> = Vec::new();
        for path in outputs {
            let name = || path.display().to_string();
            let destination = Destination::find(path).with_context(name)?;
            let is_input = path.is_file() && inputs.contains(path);
            let is_output = checked.iter().any(|(other, earlier)| match (earlier, &destination) {
                (Destination::Standard(_), Destination::Standard(_)) => false,
                (Destination::File(a), Destination::File(b)) if a == b => true,
                _ => path.is_file() && same_file(other, path),
            });
            ensure!(!is_input && !is_output, "{} is named twice, and would be overwritten", name());
            if path.is_file()
                && let Some(content) =
                    protected(path, &destination, checked.is_empty()).with_context(name)?
            {
                bail!(
                    "{} holds {content}, and would be overwritten; name another output, or remove it",
                    name()
                );
            }
            checked.push((path, destination));
        }
        Ok(Self(checked))
    }

    /// Gives each file its content.
    pub(crate) fn write(self, contents: [&str; N]) -> Result<()> {
        let (mut staged, mut direct) = (Vec::new(), Vec::new());
        for ((path, destination), content) in self.0.iter().zip(contents) {
            let temporary = match destination {
                Destination::File(target) => stage(target, content),
                _ => Ok(None),
            };
            match temporary.with_context(|| path.display().to_string())?.zip(destination.target()) {
                Some((temporary, target)) => staged.push((temporary, target, content)),
                None => direct.push((path, destination, content)),
            }
        }
        // These can still fail, as a closed pipe does, so they come before any file is replaced.
        for (path, destination, content) in direct {
            let written = match destination {
                Destination::Standard(stream) => (&mut &*stream).write_all(content.as_bytes()),
                _ => fs::write(path, content),
            };
            written.with_context(|| path.display().to_string())?;
        }
        for (temporary, target, content) in staged {
            let replaced = match temporary.persist(target).map_err(io::Error::from) {
                // The file is a mount point, as in a container, or another user's in a shared folder.
                Err(error) if cannot_replace(&error) => fs::write(target, content),
                other => other.map(drop),
            };
            replaced.with_context(|| target.display().to_string())?;
        }
        Ok(())
    }
}

impl Destination {
    fn find(path: &Path) -> Result<Self> {
        let ends_with_slash = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!ends_with_slash && !path.is_dir(), "it names a directory");
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if let Some(existing) = &existing {
            for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
                let stream = File::from(stream.try_clone_to_owned()?);
                if identity(&stream.metadata()?) == identity(existing) {
                    return Ok(Self::Standard(stream));
                }
            }
            if !existing.is_file() {
                return Ok(Self::InPlace);
            }
            // A rename would ignore that the file is read-only.
            File::options().write(true).open(path)?;
        }
        // `canonicalize` cannot follow a link to a file that is yet to be made. The links end, or
        // `metadata` would have failed.
        let mut target = std::path::absolute(path)?;
        loop {
            let (folder, name) =
                target.parent().zip(target.file_name()).context("it names no file")?;
            let folder = folder.canonicalize()?;
            if folder.starts_with("/proc") || folder == Path::new("/dev/fd") {
                return Ok(Self::InPlace);
            }
            match fs::read_link(&target) {
                Ok(next) => target = folder.join(next),
                Err(_) => return Ok(Self::File(folder.join(name))),
            }
        }
    }

    fn target(&self) -> Option<&Path> {
        if let Self::File(target) = self { Some(target) } else { None }
    }
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

fn same_file(a: &Path, b: &Path) -> bool {
    matches!((fs::metadata(a), fs::metadata(b)), (Ok(a), Ok(b)) if identity(&a) == identity(&b))
}

/// What a file holds, if that may be a key or a witness. Most of their formats have no magic bytes,
/// so this goes by the kind of content.
fn protected(
    path: &Path,
    destination: &Destination,
    for_proof: bool,
) -> io::Result<Option<&'static str>> {
    // A standard stream is written where the shell left it, and nothing in it is replaced.
    if matches!(destination, Destination::Standard(_)) {
        return Ok(None);
    }
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    let head = String::from_utf8_lossy(&head);
    let text = head.trim_start_matches('\u{feff}').trim_start();
    // Some provers pad their JSON with zero bytes.
    let text = if text.starts_with(['{', '[']) { text.trim_end_matches('\0') } else { text };
    let is_binary =
        |c: char| c == char::REPLACEMENT_CHARACTER || c.is_control() && !c.is_whitespace();
    let word = text.split_whitespace().next().unwrap_or_default().trim_matches(['"', '\'']);
    let digits = word.trim_start_matches("0x").trim_start_matches("0X");
    // The fields of a proof of snarkjs, for Groth16, PLONK and FFLONK.
    let is_proof = ["\"pi_a\"", "\"Wxi\"", "\"polynomials\""].iter().any(|key| text.contains(key));
    // An exported witness is a list. So are the public inputs, whose output may therefore replace one.
    let guarded_json = if for_proof { &['{', '['][..] } else { &['{'] };
    Ok(if text.contains(is_binary) {
        Some("binary data, such as a key or a witness")
    } else if !digits.is_empty() && digits.chars().all(|digit| digit.is_ascii_hexdigit()) {
        Some("numbers, such as a setup or scalars")
    } else if text.starts_with(guarded_json)
        && text.contains(|c: char| c.is_ascii_digit())
        && !is_proof
    {
        Some("JSON that is no proof, such as a key, a witness or a circuit's inputs")
    } else {
        text.contains("-----BEGIN ").then_some("a key or a certificate")
    })
}

fn cannot_replace(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

/// Writes the content beside its target, with the target's permissions. There is no such file if
/// the target is writable and its folder is not.
fn stage(target: &Path, content: &str) -> io::Result<Option<NamedTempFile>> {
    let (folder, earlier) = (target.parent().unwrap_or(target), fs::metadata(target).ok());
    let made =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    let mut file = match made {
        Err(error) if cannot_replace(&error) && earlier.is_some() => return Ok(None),
        made => made?,
    };
    if let Some(earlier) = earlier {
        file.as_file().set_permissions(earlier.permissions())?;
    }
    file.write_all(content.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(Some(file))
}
