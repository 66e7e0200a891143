//! Naming sets that are already stored, which is how a proving key is made of its sections.

use std::collections::HashMap;

use bucketworks_proto::{
    Failure, Reason,
    v1::{Key, KeySection},
};

use super::{
    Catalog, check_name, chunks_missing,
    names::{Name, Target, name_key},
    set_key, unknown,
};
use crate::manifest::Manifest;

/// A key's sets are all changed under one lock, which may be held only briefly.
const MOST_SECTIONS: usize = 16;

impl Name {
    /// The name of a proving key, from a client's map of section names to ids.
    pub(crate) fn of_key(text: &str, sections: HashMap<String, String>) -> Result<Self, Failure> {
        check_name(text)?;
        if !(1..=MOST_SECTIONS).contains(&sections.len()) {
            return Err(Failure::invalid(format!("a key has 1 to {MOST_SECTIONS} sections")));
        }
        let parse = |(section, id): (String, String)| {
            check_name(&section).map_err(|failure| failure.within("a section"))?;
            let no_id = |_| Failure::invalid(format!("the section `{section}` needs a whole id"));
            let id = id.parse().map_err(no_id)?;
            Ok((section, id))
        };
        let sections = sections.into_iter().map(parse).collect::<Result<_, Failure>>()?;
        Ok(Self { text: text.to_owned(), target: Target::Key(sections) })
    }
}

impl Catalog {
    /// Binds a name if all its sets are there and whole, and stores them for good. It takes locks, so
    /// it must not be cancelled.
    pub(crate) async fn name_stored(&self, name: &Name, replace: bool) -> Result<(), Failure> {
        let keys: Vec<_> = name.ids().map(set_key).chain([name_key(&name.text)]).collect();
        let lock = self.locks.acquire(&keys).await?;
        let work = async {
            if !replace {
                self.check_unclaimed(name).await?;
            }
            let mut sets = Vec::new();
            for id in name.ids() {
                let set = self.manifest(id).await?.ok_or_else(|| unknown(&id.to_string()))?;
                match &self.missing(&set).await?[..] {
                    [] => sets.push(Manifest { leased: false, ..set }),
                    missing => return Err(chunks_missing(&set, missing)),
                }
            }
            for set in &sets {
                let mut notes = self.notes(set.id).await?;
                self.confirm_names(set.id, &mut notes).await?;
                notes.add_name(&name.text);
                self.write_manifest(&lock, set, notes).await?;
            }
            self.bind(&lock, name).await.map(|()| sets)
        };
        for set in lock.release_after(work).await? {
            self.drop_idle_lease(set.id, Some(&set)).await;
        }
        Ok(())
    }

    pub(crate) async fn get_key(&self, text: &str) -> Result<Key, Failure> {
        match self.named(text).await? {
            Some(Name { target: Target::Key(ids), .. }) => {
                let mut sections = Vec::new();
                for (name, id) in ids {
                    let set = self.manifest(id).await?;
                    let set = set.ok_or_else(|| unknown(&format!("{text}/{name}")))?;
                    sections.push(KeySection { name, bases: Some(self.describe(&set).await?) });
                }
                Ok(Key { name: text.to_owned(), sections })
            }
            _ => {
                let message = format!("unknown bases: no key has the name {text:?}");
                Err(Failure::new(Reason::UnknownBases, message))
            }
        }
    }
}
