//! The notes that are stored with a manifest: when its set was added, and which names it has.
//!
//! They let a call describe one set without reading every name in the store. A name is noted before
//! it is bound, under the set's lock, and nothing is done to the notes when it goes. So the noted
//! names include the real ones, and reading each tells which those are. A set whose noted names have
//! all gone is *orphaned*.
//!
//! A coordinator of a release that has no notes rewrites a manifest whenever it names its set, and
//! leaves the notes out. Whoever finds no notes, or finds the manifest damaged, therefore reads all
//! the names. If a manifest is lost and the set is added again, its notes lack the earlier names
//! until the next sweep. **No set is deleted on the word of its notes alone**: a removal first reads
//! all the names.

use std::time::{SystemTime, UNIX_EPOCH};

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, Reason};
use prost::Message;

use super::{Catalog, failure, lock::Lock, names::Name, set_key};
use crate::manifest::Manifest;

/// What is stored beside a manifest. Fields may be added, but never changed.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Notes {
    /// When the set was added, in Unix seconds.
    #[prost(uint64, tag = 1)]
    pub(super) added_at: u64,
    /// The names that the set has been given, with those of proving keys that include it.
    #[prost(string, repeated, tag = 2)]
    pub(super) names: Vec<String>,
    /// An upload has asked to lease the set, whether or not it was stored for good.
    #[prost(bool, tag = 3)]
    pub(super) lease_wanted: bool,
}

/// The last field of a stored manifest. Protobuf messages that are laid end to end read as one, and a
/// reader skips the fields that it does not know.
#[derive(Message)]
struct NotesField {
    #[prost(message, optional, tag = 6)]
    notes: Option<Notes>,
}

/// All that the key `sets/<id>` holds.
pub(super) struct StoredSet {
    pub(super) manifest: Manifest,
    pub(super) notes: Option<Notes>,
}

pub(super) fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl Notes {
    /// Notes without names, for a manifest that was written at this time.
    pub(super) fn new(written: SystemTime, lease_wanted: bool) -> Self {
        Self { added_at: unix_seconds(written), names: Vec::new(), lease_wanted }
    }

    pub(super) fn add_name(&mut self, name: &str) {
        if !self.names.iter().any(|noted| noted == name) {
            self.names.push(name.to_owned());
        }
    }

    /// Takes in the notes that the same set has in another store.
    pub(super) fn merge(&mut self, other: &Self) {
        self.added_at = self.added_at.min(other.added_at);
        self.lease_wanted |= other.lease_wanted;
        other.names.iter().for_each(|name| self.add_name(name));
    }
}

impl Catalog {
    pub(super) async fn stored(&self, id: BasesId) -> Result<Option<StoredSet>, Failure> {
        let decode = |bytes: &[u8]| {
            let manifest = Manifest::decode(bytes).filter(|manifest| manifest.id == id)?;
            Some(StoredSet { manifest, notes: NotesField::decode(bytes).ok()?.notes })
        };
        self.read(&set_key(id), decode).await
    }

    /// Writes a manifest with its notes. `lock` covers the set.
    pub(super) async fn write_manifest(
        &self,
        lock: &Lock<'_>,
        manifest: &Manifest,
        notes: Notes,
    ) -> Result<(), Failure> {
        let fields = [manifest.encode().into(), NotesField { notes: Some(notes) }.encode_to_vec()];
        lock.write(self.store.put(&set_key(manifest.id), fields.concat().into())).await
    }

    /// The notes of a set, which are fresh ones if it is not stored. If its manifest has none or is
    /// damaged, this reads all the names.
    pub(super) async fn notes(&self, id: BasesId) -> Result<Notes, Failure> {
        let leased = match self.stored(id).await {
            Ok(None) => return Ok(Notes::new(SystemTime::now(), false)),
            Ok(Some(StoredSet { notes: Some(notes), .. })) => return Ok(notes),
            Ok(Some(StoredSet { manifest, .. })) => manifest.leased,
            Err(Failure { reason: Reason::Internal, .. }) => false,
            Err(failure) => return Err(failure),
        };
        let written = self.set_ids().await?.into_iter().find(|&(listed, _)| listed == id);
        let mut notes = Notes::new(written.map_or_else(SystemTime::now, |(_, time)| time), leased);
        self.names_by_set().await?.of(id).iter().for_each(|name| notes.add_name(&name.text));
        Ok(notes)
    }

    /// Drops the noted names that no longer stand for the set, and returns those that do. One that is
    /// too damaged to tell stays noted, so that its set does not pass for an orphan.
    pub(super) async fn confirm_names(
        &self,
        id: BasesId,
        notes: &mut Notes,
    ) -> Result<Vec<Name>, Failure> {
        let mut confirmed = Vec::new();
        for text in std::mem::take(&mut notes.names) {
            match self.named(&text).await {
                Ok(Some(name)) if name.ids().any(|other| other == id) => confirmed.push(name),
                Ok(_) => continue,
                Err(Failure { reason: Reason::Internal, .. }) => {}
                Err(failure) => return Err(failure),
            }
            notes.names.push(text);
        }
        Ok(confirmed)
    }

    /// Every set that has a manifest, sound or damaged, and when that was written.
    pub(super) async fn set_ids(&self) -> Result<Vec<(BasesId, SystemTime)>, Failure> {
        let entries = self.store.list("sets").await.map_err(failure)?.into_iter();
        let parse = |key: &str| key.strip_prefix("sets/")?.parse().ok();
        Ok(entries.filter_map(|entry| Some((parse(&entry.key)?, entry.written))).collect())
    }
}
