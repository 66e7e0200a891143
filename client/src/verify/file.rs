//! The file of a verification key: its format, and changing it so that no crash or race damages it.
//!
//! A file is a line with the version, then [`Contents`] as protobuf, then the BLAKE3 hash of both.
//! It is only ever replaced whole, by a rename, so a reader needs no lock. Writers take turns by
//! locking a second file, since a rename would take a lock on the first one away with it.

use std::{
    collections::BTreeMap,
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use prost::Message;
use tempfile::NamedTempFile;

/// The start of every version's first line, and the rest of this version's.
const MAGIC: &[u8] = b"bucketworks verify key ";
const VERSION: &[u8] = b"1\n";

type Checksum = [u8; blake3::OUT_LEN];

/// All that a key holds. It has the secret, so it cannot be printed.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(super) struct Contents {
    /// 32 random bytes, or none until the first set is tagged.
    #[prost(bytes = "vec", tag = "1")]
    pub(super) secret: Vec<u8>,
    /// The tagged sets, by id.
    #[prost(btree_map = "string, message", tag = "2")]
    pub(super) sets: BTreeMap<String, SetRecord>,
    /// The id that each name stands for.
    #[prost(btree_map = "string, string", tag = "3")]
    pub(super) names: BTreeMap<String, String>,
}

/// A set whose points have been found to be in the subgroup, and have been tagged.
#[derive(Clone, PartialEq, Message)]
pub(super) struct SetRecord {
    #[prost(string, tag = "1")]
    pub(super) group: String,
    #[prost(uint64, tag = "2")]
    pub(super) count: u64,
    /// The digest of each chunk of the tags.
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) tag_digests: Bytes,
    /// As in [`bucketworks_tags::Infinities`].
    #[prost(bytes = "bytes", tag = "4")]
    pub(super) infinities: Bytes,
}

/// A key's file, and the contents that it had when it was last read or written.
pub(super) struct VerifyKeyFile {
    path: PathBuf,
    contents: Contents,
    /// None while the file is missing or empty.
    checksum: Option<Checksum>,
}

fn invalid(problem: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem)
}

impl VerifyKeyFile {
    /// Reads nothing yet. A link is followed, so that its target is what gets replaced.
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        Ok(Self { path, contents: Contents::default(), checksum: None })
    }

    /// What the file holds now. If it has not changed, only its two ends are read.
    pub(super) fn read(&mut self) -> io::Result<&Contents> {
        let Some(mut file) = self.open()? else {
            (self.contents, self.checksum) = (Contents::default(), None);
            return Ok(&self.contents);
        };
        let damaged = || invalid("the file is damaged or cut off");
        let mut checksum = Checksum::default();
        file.seek(SeekFrom::End(-(checksum.len() as i64))).map_err(|_| damaged())?;
        file.read_exact(&mut checksum)?;
        if self.checksum != Some(checksum) {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.read_to_end(&mut bytes)?;
            let body = bytes.strip_suffix(&checksum).filter(|body| blake3::hash(body) == checksum);
            let message = body.and_then(|body| body.get(MAGIC.len() + VERSION.len()..));
            let contents = message.and_then(|message| Contents::decode(message).ok());
            self.contents = contents.filter(|one| one.secret.len() == 32).ok_or_else(damaged)?;
            self.checksum = Some(checksum);
        }
        Ok(&self.contents)
    }

    /// Changes the contents, and returns once that is on disk. If `change` changes nothing, nothing
    /// is written, so a file that has all it needs may be read-only.
    pub(super) fn update(&mut self, change: impl Fn(&mut Contents)) -> io::Result<()> {
        let changed = |old: &Contents| {
            let mut new = old.clone();
            change(&mut new);
            (new != *old).then_some(new)
        };
        if changed(self.read()?).is_none() {
            return Ok(());
        }
        let _lock = self.lock()?;
        // Another process may have written since, so the change is made to the file as it is now.
        changed(self.read()?).map_or(Ok(()), |contents| self.write(&contents))
    }

    /// The file, unless it is missing or empty. It must be private, and a key of this version.
    fn open(&self) -> io::Result<Option<File>> {
        let metadata = match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            metadata => metadata?,
        };
        if !metadata.is_file() {
            return Err(invalid("it is not a regular file"));
        }
        if metadata.len() == 0 {
            return Ok(None);
        }
        let (file, mut line) = (File::open(&self.path)?, Vec::new());
        (&file).take((MAGIC.len() + VERSION.len()) as u64).read_to_end(&mut line)?;
        match line.strip_prefix(MAGIC) {
            Some(VERSION) => {}
            Some(_) => return Err(invalid("it has a version that this release cannot read")),
            None => return Err(invalid("the file holds something else")),
        }
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0 {
            let problem = "other users have access to it; make it private with `chmod 600`";
            return Err(io::Error::new(ErrorKind::PermissionDenied, problem));
        }
        Ok(Some(file))
    }

    /// The lock lasts until the file is dropped, or the process ends.
    fn lock(&self) -> io::Result<File> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let lock =
            options.create(true).append(true).open(self.path.with_added_extension("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    fn write(&self, contents: &Contents) -> io::Result<()> {
        let folder = self.path.parent().ok_or_else(|| invalid("it names no file"))?;
        let body = [MAGIC, VERSION, &contents.encode_to_vec()].concat();
        // A temporary file is private from the start.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(&body)?;
        file.write_all(blake3::hash(&body).as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tempfile::TempDir;

    use super::*;

    fn add_name(path: &Path, name: &str) -> io::Result<()> {
        VerifyKeyFile::new(path)?.update(|contents| {
            contents.secret = vec![7; 32];
            contents.names.insert(name.to_owned(), "id".to_owned());
        })
    }

    fn names(path: &Path) -> Result<usize, String> {
        let mut file = VerifyKeyFile::new(path).unwrap();
        file.read().map(|contents| contents.names.len()).map_err(|error| error.to_string())
    }

    #[test]
    fn concurrent_writers_lose_nothing_and_a_reader_never_sees_half_a_file() {
        let folder = TempDir::new().unwrap();
        let path = &folder.path().join("key");
        std::thread::scope(|scope| {
            let write = |writer| (0..10).try_for_each(|n| add_name(path, &format!("{writer}-{n}")));
            let writers = [0, 1, 2, 3].map(|writer| scope.spawn(move || write(writer).unwrap()));
            while !writers.iter().all(|writer| writer.is_finished()) {
                names(path).unwrap();
            }
        });
        assert_eq!(names(path), Ok(40));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }

    #[test]
    fn the_first_version_has_these_bytes_and_any_damage_to_them_is_refused() {
        let folder = TempDir::new().unwrap();
        let path = &folder.path().join("key");
        add_name(path, "a").unwrap();
        let sound = fs::read(path).unwrap();
        let body =
            [&b"bucketworks verify key 1\n\x0a\x20"[..], &[7; 32], b"\x1a\x07\x0a\x01a\x12\x02id"];
        assert_eq!(sound, [&body.concat()[..], blake3::hash(&body.concat()).as_bytes()].concat());
        for at in 1..sound.len() {
            let mut changed = sound.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &sound[..at]] {
                fs::write(path, damaged).unwrap();
                assert!(add_name(path, "b").is_err(), "{at}");
                assert_eq!(fs::read(path).unwrap(), damaged);
            }
        }
        fs::write(path, b"bucketworks verify key 12\n").unwrap();
        assert!(names(path).unwrap_err().contains("version"));
    }

    #[test]
    fn a_key_is_private_even_if_it_replaces_an_empty_file_behind_a_link() {
        let folder = TempDir::new().unwrap();
        let [path, link] = ["key", "link"].map(|name| folder.path().join(name));
        let share = || fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        fs::write(&path, "").and_then(|()| symlink(&path, &link)).unwrap();
        share();
        add_name(&link, "a").unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(names(&path), Ok(1));
        share();
        assert!(names(&link).unwrap_err().contains("chmod 600"));
        assert!(names(folder.path()).unwrap_err().contains("not a regular file"));
    }
}
