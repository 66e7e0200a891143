//! Names: which are allowed, and which sets each stands for.
//!
//! A name stands for one set, or for the sections of a proving key. Either way it is one object, so
//! it appears, moves and goes in one step.

use std::collections::{BTreeMap, HashMap};

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, Reason};
use bucketworks_store::Error;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;

use super::{Catalog, READS, failure, lock::Lock, skip_damaged};

const NAME_LIMIT: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Name {
    pub(crate) text: String,
    pub(crate) target: Target,
}

/// What a name stands for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    Set(BasesId),
    /// The set of each section of a proving key.
    Key(BTreeMap<String, BasesId>),
}

/// The stored form of a name, with either an id or sections. Fields may be added, but never changed.
#[derive(Message)]
struct StoredName {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    id: String,
    #[prost(btree_map = "string, string", tag = 3)]
    sections: BTreeMap<String, String>,
}

/// All the undamaged names of a store, by the sets that they stand for.
pub(super) struct NamesBySet(HashMap<BasesId, Vec<Name>>);

impl NamesBySet {
    pub(super) fn of(&self, id: BasesId) -> &[Name] {
        self.0.get(&id).map_or(&[], Vec::as_slice)
    }
}

impl Name {
    pub(crate) fn of_set(text: &str, id: BasesId) -> Self {
        Self { text: text.to_owned(), target: Target::Set(id) }
    }

    /// Its sets, each with what users call it: the name itself, or `<key>/<section>`.
    pub(super) fn sets(&self) -> Vec<(String, BasesId)> {
        match &self.target {
            Target::Set(id) => vec![(self.text.clone(), *id)],
            Target::Key(sections) => {
                sections.iter().map(|(name, &id)| (format!("{}/{name}", self.text), id)).collect()
            }
        }
    }

    /// The ids of its sets, each once even if two sections have the same points.
    pub(super) fn ids(&self) -> impl Iterator<Item = BasesId> + use<> {
        let by_text = self.sets().into_iter().map(|(_, id)| (id.to_string(), id));
        by_text.collect::<BTreeMap<_, _>>().into_values()
    }

    fn encode(&self) -> Vec<u8> {
        let mut stored = StoredName { name: self.text.clone(), ..Default::default() };
        match &self.target {
            Target::Set(id) => stored.id = id.to_string(),
            Target::Key(sections) => {
                stored.sections.extend(sections.iter().map(|(a, id)| (a.clone(), id.to_string())));
            }
        }
        stored.encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let StoredName { name, id, sections } = StoredName::decode(bytes).ok()?;
        let target = if sections.is_empty() {
            Target::Set(id.parse().ok()?)
        } else {
            let parsed =
                sections.into_iter().map(|(section, id)| Some((section, id.parse().ok()?)));
            Target::Key(parsed.collect::<Option<_>>()?)
        };
        Some(Self { text: name, target })
    }
}

/// Hashed, so that a name such as `..` is no path, and names may differ in case on any file system.
pub(super) fn name_key(name: &str) -> String {
    format!("names/{}", blake3::hash(name.as_bytes()))
}

pub(crate) fn check_name(name: &str) -> Result<(), Failure> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.is_empty() || name.len() > NAME_LIMIT || !name.bytes().all(allowed) {
        return Err(Failure::invalid(format!(
            "a name has 1 to {NAME_LIMIT} characters from A-Z, a-z, 0-9, '.', '_' and '-'"
        )));
    }
    if name.parse::<BasesId>().is_ok() {
        return Err(Failure::invalid("a name of 64 hex digits would be taken for an id"));
    }
    Ok(())
}

impl Catalog {
    /// Refuses a name that stands for something else. A damaged one stands for nothing, so that an
    /// upload mends it.
    pub(crate) async fn check_unclaimed(&self, name: &Name) -> Result<(), Failure> {
        let stored = match self.store.get(&name_key(&name.text)).await {
            Err(Error::Damaged(_)) => None,
            found => found.map_err(failure)?.and_then(|bytes| Name::decode(&bytes)),
        };
        let other = match stored.filter(|stored| stored != name).map(|stored| stored.target) {
            None => return Ok(()),
            Some(Target::Set(id)) => id.to_string(),
            Some(Target::Key(_)) => "a key".to_owned(),
        };
        let message = format!("the name {:?} stands for other points ({other})", name.text);
        Err(Failure::new(Reason::NameTaken, message))
    }

    /// Writes a name, over any that was there. `lock` covers it and its sets.
    pub(super) async fn bind(&self, lock: &Lock<'_>, name: &Name) -> Result<(), Failure> {
        lock.write(self.store.put(&name_key(&name.text), name.encode().into())).await
    }

    pub(super) async fn named(&self, text: &str) -> Result<Option<Name>, Failure> {
        check_name(text)?;
        self.read(&name_key(text), Name::decode).await
    }

    /// Every name in order, and for each that is damaged, the failure to read it.
    pub(super) async fn read_names(&self) -> Result<Vec<Result<Name, Failure>>, Failure> {
        let entries = self.store.list("names").await.map_err(failure)?;
        let reads = entries.into_iter().map(|entry| async move {
            match self.read(&entry.key, Name::decode).await {
                Err(failure) if failure.reason != Reason::Internal => Err(failure),
                read => Ok(read.transpose()),
            }
        });
        let names: Vec<_> = stream::iter(reads).buffer_unordered(READS).try_collect().await?;
        let mut names: Vec<_> = names.into_iter().flatten().collect();
        names.sort_by_cached_key(|name| name.as_ref().ok().map(|name| name.text.clone()));
        Ok(names)
    }

    pub(super) async fn names_by_set(&self) -> Result<NamesBySet, Failure> {
        let mut by_set = HashMap::<_, Vec<_>>::new();
        for read in self.read_names().await? {
            if let Some(name) = skip_damaged(read.map(Some))? {
                name.ids().for_each(|id| by_set.entry(id).or_default().push(name.clone()));
            }
        }
        Ok(NamesBySet(by_set))
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_store::Store;

    use super::*;
    use crate::catalog::interleavings::{add, set};

    #[tokio::test]
    async fn a_damaged_name_hides_only_itself_and_is_mended_by_an_upload() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        add(&catalog, set(0), "sound", false).await.unwrap();
        catalog.store.put(&name_key("damaged"), vec![0xff].into()).await.unwrap();
        assert_eq!(catalog.list().await.unwrap()[0].names, ["sound"]);
        assert_eq!(catalog.named("damaged").await.unwrap_err().reason, Reason::Internal);
        add(&catalog, set(0), "damaged", false).await.unwrap();
        assert_eq!(catalog.resolve("damaged").await, Ok(set(0)));
    }
}
