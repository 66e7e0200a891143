//! A job's header, checked against itself, the limits and the store before any data is read.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use bucketworks_curves::ScalarCodec;
use bucketworks_proto::{
    CheckedJob, CheckedMsm, Failure, KeptBases,
    v1::{ComputeHeader, Points, Priority, Split, msm::Source},
};

use crate::{State, at_most, manifest::Manifest, schedule::Party};

pub(crate) struct AdmittedJob {
    pub(crate) id: Arc<str>,
    pub(crate) party: Party,
    pub(crate) msms: Vec<CheckedMsm<Arc<Manifest>>>,
    /// Each vector's codec and count.
    pub(crate) vectors: Vec<(ScalarCodec, u64)>,
    pub(crate) one_shot: Vec<Points>,
    /// The `raw` size of all the one-shot sets.
    pub(crate) one_shot_bytes: u64,
    pub(crate) split: Split,
}

impl AdmittedJob {
    pub(crate) async fn new(
        state: &State,
        id: Arc<str>,
        party: Party,
        header: ComputeHeader,
    ) -> Result<Self, Failure> {
        Priority::try_from(header.priority).map_err(|_| Failure::invalid("unknown priority"))?;
        let limits = &state.limits;
        for (what, count) in [
            ("MSMs", header.msms.len()),
            ("vectors", header.vectors.len()),
            ("one-shot sets", header.one_shot_bases.len()),
        ] {
            at_most(what, count as u64, limits.msms as u64)?;
        }
        let mut one_shot_bytes = 0u64;
        for points in &header.one_shot_bases {
            at_most("points", points.count, limits.points)?;
            one_shot_bytes = one_shot_bytes.saturating_add(
                points.count.saturating_mul(points.codec()?.group().point_bytes() as u64),
            );
        }
        at_most("bytes of one-shot bases", one_shot_bytes, limits.one_shot_memory)?;

        // Each name is resolved once, so a job never sees both sides of a rename.
        let mut stored = HashMap::new();
        for msm in &header.msms {
            if let Some(Source::Bases(name)) = &msm.source
                && let Entry::Vacant(entry) = stored.entry(name.as_str())
            {
                let set = entry.insert(state.catalog.resolve_for_job(name).await?);
                state.lease_timer.note_use(&state.catalog, set);
            }
        }
        let CheckedJob { msms, vectors, split } = CheckedJob::new(&header, |name| {
            let set = &stored[name];
            KeptBases { set: set.clone(), group: set.group, count: set.count }
        })?;
        vectors.iter().try_for_each(|&(_, count)| at_most("scalars", count, limits.points))?;
        Ok(Self {
            id,
            party,
            msms,
            vectors,
            one_shot: header.one_shot_bases,
            one_shot_bytes,
            split,
        })
    }
}
