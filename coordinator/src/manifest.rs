//! The manifest of a base set: its group, size, check and chunk digests, and how those are stored.

use bucketworks_curves::{BasesId, Check, Digest, Group, chunk_count};
use bucketworks_proto::Failure;
use bytes::Bytes;
use prost::Message;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Manifest {
    pub(crate) id: BasesId,
    pub(crate) group: Group,
    pub(crate) count: u64,
    pub(crate) check: Check,
    pub(crate) digests: Vec<Digest>,
    /// Whether the set may be collected. In an upload, whether that is asked for.
    pub(crate) leased: bool,
}

/// The stored form of a manifest. Fields may be added, but never changed. The catalog keeps its notes
/// in field 6.
#[derive(Message)]
struct StoredManifest {
    #[prost(string, tag = 1)]
    group: String,
    #[prost(uint64, tag = 2)]
    count: u64,
    #[prost(bool, tag = 3)]
    subgroup_checked: bool,
    #[prost(bytes, tag = 4)]
    digests: Vec<u8>,
    #[prost(bool, tag = 5)]
    leased: bool,
}

impl Manifest {
    pub(crate) fn new(group: Group, count: u64, check: Check, digests: Vec<Digest>) -> Self {
        Self {
            id: BasesId::new(group, count, &digests),
            group,
            count,
            check,
            digests,
            leased: false,
        }
    }

    /// From digests that are laid end to end.
    pub(crate) fn from_digest_bytes(
        group: Group,
        count: u64,
        check: Check,
        bytes: &[u8],
    ) -> Result<Self, Failure> {
        let (digests, rest) = bytes.as_chunks();
        if digests.len() != chunk_count(count) || !rest.is_empty() {
            return Err(Failure::invalid(format!(
                "{count} points need {} chunk digests of 32 bytes",
                chunk_count(count)
            )));
        }
        Ok(Self::new(group, count, check, digests.iter().copied().map(Digest).collect()))
    }

    pub(crate) fn encode(&self) -> Bytes {
        let digests = self.digests.iter().flat_map(|digest| digest.0).collect();
        let subgroup_checked = self.check == Check::Subgroup;
        StoredManifest {
            group: self.group.to_string(),
            count: self.count,
            subgroup_checked,
            digests,
            leased: self.leased,
        }
        .encode_to_vec()
        .into()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let stored = StoredManifest::decode(bytes).ok()?;
        let check = if stored.subgroup_checked { Check::Subgroup } else { Check::Curve };
        let group = stored.group.parse().ok()?;
        let manifest = Self::from_digest_bytes(group, stored.count, check, &stored.digests).ok()?;
        Some(Self { leased: stored.leased, ..manifest })
    }
}
