//! A verification key: one secret, and what the client knows of the sets that it has tagged.
//!
//! A set's tags are made with a secret factor and secret masks (see [`bucketworks_tags`]), which
//! are derived from the key's secret and the set's id. So processes that share a key make the same
//! tags, and one that was cut off makes them again and resumes their upload.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bucketworks_curves::{BasesId, Digest};
use bucketworks_tags::{Infinities, SetKey};

use super::file::{Contents, SetRecord, VerifyKeyFile};
use crate::{Error, Failure, Group, Reason};

/// The secret with which a client verifies a cluster's sums. Give it to
/// [`ConnectOptions::verify_key`](crate::ConnectOptions::verify_key). Clones share it, and it cannot
/// be printed.
///
/// A client that has one stores a second set, of *tags*, with each set of bases. It returns a sum
/// only once that has passed a check against the same MSM on the tags, which a wrong sum does with
/// probability below 2^-60. A wrong one is [`Error::Unverified`].
///
/// - The bases must be in the subgroup, whatever [`Check`](crate::Check) is asked for.
/// - A name or an id must be that of a set which was stored with this key.
/// - MSMs on one-shot bases are computed in this process.
///
/// ```no_run
/// # use bucketworks_client::{ConnectOptions, Error, Provider, VerifyKey, blocking::Client};
/// # fn example(points: Vec<ark_bn254::G1Affine>, scalars: &[ark_bn254::Fr]) -> Result<(), Error> {
/// let mut options = ConnectOptions::default();
/// options.verify_key = Some(VerifyKey::open("prover.key")?);
/// let client = Client::connect_with("http://127.0.0.1:7400", &options)?;
/// let bases = client.register(points)?;
/// let sum = client.msm(&bases, scalars)?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct VerifyKey(Arc<Mutex<Storage>>);

enum Storage {
    Memory(Contents),
    /// With its path as the caller gave it.
    File(VerifyKeyFile, PathBuf),
}

/// What it takes to verify MSMs on one set.
pub(super) struct TaggedSet {
    pub(super) id: BasesId,
    pub(super) group: Group,
    pub(super) count: u64,
    pub(super) tag_digests: Vec<Digest>,
    pub(super) infinities: Infinities,
    pub(super) key: SetKey,
}

impl TaggedSet {
    pub(super) fn tags_id(&self) -> BasesId {
        BasesId::new(self.group, self.count, &self.tag_digests)
    }
}

fn in_file(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::KeyFile { path: path.to_owned(), source }
}

impl Storage {
    fn read(&mut self) -> Result<&Contents, Error> {
        match self {
            Self::Memory(contents) => Ok(contents),
            Self::File(file, path) => file.read().map_err(in_file(path)),
        }
    }

    fn update(&mut self, change: impl Fn(&mut Contents)) -> Result<(), Error> {
        match self {
            Self::Memory(contents) => change(contents),
            Self::File(file, path) => file.update(change).map_err(in_file(path))?,
        }
        Ok(())
    }
}

impl VerifyKey {
    /// The key in this file, to which only its owner may have access. A file that is missing or empty
    /// gets a new key when the first set is tagged. Any number of processes may share one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut storage =
            Storage::File(VerifyKeyFile::new(path).map_err(in_file(path))?, path.to_owned());
        storage.read()?;
        Ok(Self(Arc::new(storage.into())))
    }

    /// A new key that is never saved. Its tags are of no use once it is dropped, so it suits bases
    /// that are [leased](crate::Client::lease_points).
    pub fn in_memory() -> Self {
        Self(Arc::new(Storage::Memory(Contents::default()).into()))
    }

    fn storage(&self) -> MutexGuard<'_, Storage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The secret. The first call draws it, and saves it before any tag is made with it.
    pub(super) fn secret(&self) -> Result<[u8; 32], Error> {
        let (mut storage, fresh) = (self.storage(), rand::random::<[u8; 32]>());
        storage.update(|contents| {
            if contents.secret.is_empty() {
                contents.secret = fresh.into();
            }
        })?;
        storage.read()?.secret[..].try_into().map_err(|_| replaced())
    }

    /// The set with this name or id, if the key has tagged it.
    pub(super) fn find(&self, name_or_id: &str) -> Result<Option<TaggedSet>, Error> {
        let mut storage = self.storage();
        let Contents { secret, sets, names } = storage.read()?;
        let find = || {
            let id: BasesId =
                name_or_id.parse().ok().or_else(|| names.get(name_or_id)?.parse().ok())?;
            let record = sets.get(&id.to_string())?;
            let group = record.group.parse().ok()?;
            Some(TaggedSet {
                id,
                group,
                count: record.count,
                tag_digests: record.tag_digests.as_chunks().0.iter().copied().map(Digest).collect(),
                infinities: Infinities(record.infinities.to_vec()),
                key: SetKey::new(secret[..].try_into().ok()?, group, id),
            })
        };
        Ok(find())
    }

    /// Like [`Self::find`], but a set that the key has not tagged is an error.
    pub(super) fn get(&self, name_or_id: &str) -> Result<TaggedSet, Error> {
        self.find(name_or_id)?.ok_or_else(|| {
            let cause = match &*self.storage() {
                Storage::File(_, path) if !path.exists() => {
                    format!("the verification key {} does not exist", path.display())
                }
                _ => "the verification key has no such set; add the points with it".to_owned(),
            };
            Failure::new(Reason::UnknownBases, format!("cannot verify {name_or_id:?}: {cause}"))
                .into()
        })
    }

    /// Remembers a set that was tagged with this secret.
    pub(super) fn record(&self, secret: [u8; 32], set: &TaggedSet) -> Result<(), Error> {
        let record = SetRecord {
            group: set.group.to_string(),
            count: set.count,
            tag_digests: set.tag_digests.iter().flat_map(|digest| digest.0).collect(),
            infinities: set.infinities.0.clone().into(),
        };
        let mut storage = self.storage();
        storage.update(|contents| {
            if contents.secret == secret {
                contents.sets.insert(set.id.to_string(), record.clone());
            }
        })?;
        (storage.read()?.secret == secret).then_some(()).ok_or_else(replaced)
    }

    /// Makes a name stand for a set that the key has, or for none.
    pub(super) fn name(&self, name: &str, id: Option<BasesId>) -> Result<(), Error> {
        self.storage().update(|Contents { sets, names, .. }| {
            names.retain(|other, _| !is_under(other, name));
            let id = id.map(|id| id.to_string()).filter(|id| sets.contains_key(id));
            names.extend(id.map(|id| (name.to_owned(), id)));
        })
    }

    /// The ids of a proving key's sections.
    pub(super) fn sections(&self, name: &str) -> Result<Vec<String>, Error> {
        let (mut storage, prefix) = (self.storage(), format!("{name}/"));
        let sections = storage.read()?.names.iter().filter(|(other, _)| other.starts_with(&prefix));
        Ok(sections.map(|(_, id)| id.clone()).collect())
    }

    /// Makes `name/section` stand for each of these sets, and forgets what the name stood for.
    pub(super) fn name_sections(&self, name: &str, ids: &[(String, BasesId)]) -> Result<(), Error> {
        let prefix = format!("{name}/");
        self.storage().update(|Contents { names, .. }| {
            names.retain(|other, _| !is_under(other, name));
            names
                .extend(ids.iter().map(|(section, id)| (prefix.clone() + section, id.to_string())));
        })
    }

    /// Forgets a set, and its names.
    pub(super) fn forget(&self, id: BasesId) -> Result<(), Error> {
        let id = id.to_string();
        self.storage().update(|contents| {
            contents.sets.remove(&id);
            contents.names.retain(|_, named| *named != id);
        })
    }
}

/// Whether `other` is this name, or a section of it. A name stands for a set or for a proving key,
/// never for both.
fn is_under(other: &str, name: &str) -> bool {
    other.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn replaced() -> Error {
    Failure::invalid("the verification key was removed or replaced while it was in use").into()
}
