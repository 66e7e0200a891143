//! Copying every set and name of one store to another.
//!
//! The source is only read. The target is written as an upload would write it, under the same locks,
//! so it may be in use, and a copy that is cut off leaves no half of a set visible. Each chunk is
//! compared with its digest in the source, and again once the target has it. One that the target
//! already has, and that passes, is not written, so a second run resumes the first.

use std::collections::HashSet;

use bucketworks_curves::chunk_range;
use bucketworks_proto::{Failure, Reason};
use bucketworks_store::Store;
use futures::future::join_all;

use super::{Catalog, Draft, Name, chunks::ChunkRead, survey::SurveyedSet};
use crate::manifest::Manifest;

/// The chunks that are being copied at a time.
const IN_FLIGHT: usize = 4;

/// What a copy has done so far.
#[derive(Debug, Default)]
pub struct CopyReport {
    /// The number of sets that are complete in the target.
    pub sets: u64,
    /// The number of names, of sets and of proving keys, that now mean the same in both stores.
    pub names: u64,
    /// The bytes of points that were written.
    pub copied_bytes: u64,
    /// The bytes of points that the target had already.
    pub present_bytes: u64,
    /// What could not be copied, and why. The rest is copied all the same.
    pub faults: Vec<Failure>,
}

struct StoreCopy<'a> {
    source: Catalog,
    target: Catalog,
    report: CopyReport,
    progress: &'a (dyn Fn(&CopyReport) + Sync),
}

/// Copies all that `source` holds. With `replace`, a name may move from other points in the target.
/// It fails only if one of the stores does, or if the target is full.
pub async fn copy_store(
    [source, target]: [Store; 2],
    replace: bool,
    progress: &(dyn Fn(&CopyReport) + Sync),
) -> Result<CopyReport, Failure> {
    let [source, target] = [source, target].map(Catalog::new);
    let survey = source.survey().await.map_err(in_source)?;
    let faults = survey.damaged_names.into_iter().map(in_source).collect();
    let report = CopyReport { faults, ..Default::default() };
    let (mut copy, mut whole) = (StoreCopy { source, target, report, progress }, HashSet::new());
    let mut gone = HashSet::new();
    for set in &survey.sets {
        let copied = copy.copy_set(set).await;
        match copy.set_fault_aside(copied)? {
            Some(true) => whole.insert(set.id),
            Some(false) => gone.insert(set.id),
            None => continue,
        };
        copy.report.sets = whole.len() as u64;
    }
    // A name that outlives its set has moved to one that the survey may not have seen.
    for Name { text, .. } in
        survey.names.iter().filter(|name| name.ids().any(|id| gone.contains(&id)))
    {
        if copy.source.named(text).await.map_err(in_source)?.is_some() {
            let message = format!("the name {text:?} moved during the copy; run it again");
            copy.report.faults.push(in_source(Failure::new(Reason::Internal, message)));
        }
    }
    for name in survey.names.iter().filter(|name| name.ids().all(|id| whole.contains(&id))) {
        let named = copy.target.name_stored(name, replace).await.map_err(in_target);
        copy.report.names += u64::from(copy.set_fault_aside(named)?.is_some());
    }
    Ok(copy.report)
}

fn in_source(failure: Failure) -> Failure {
    failure.within("the source")
}

fn in_target(failure: Failure) -> Failure {
    failure.within("the target")
}

impl StoreCopy<'_> {
    /// Reports a failure that concerns one set or name, and passes on one that ends the copy.
    fn set_fault_aside<T>(&mut self, result: Result<T, Failure>) -> Result<Option<T>, Failure> {
        use Reason::{StoreFull, StoreUnavailable, Unavailable};
        match result {
            Err(fault) if !matches!(fault.reason, StoreFull | StoreUnavailable | Unavailable) => {
                self.report.faults.push(fault);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// False if the set has been removed since the survey.
    async fn copy_set(&mut self, set: &SurveyedSet) -> Result<bool, Failure> {
        let (source, target) = (&self.source.clone(), &self.target.clone());
        let Some(manifest) = source.surveyed_manifest(set).await.map_err(in_source)? else {
            return Ok(false);
        };
        let mut notes = source.notes(set.id).await.map_err(in_source)?;
        // Its names are bound last. With them noted already, a pruning would take it for an orphan.
        if !set.name.is_empty() {
            notes.names.clear();
        }
        let used_at = source.used_at(set.id).await.map_err(in_source)?;

        let draft = async { target.draft(target.with_known_check(manifest.clone()).await?).await };
        let mut draft = draft.await.map_err(in_target)?.with_notes(notes);
        let copied = self.copy_chunks(&manifest, &mut draft).await;
        let finished = draft.finish(copied.clone(), None, false).await;
        copied.and(finished.map_err(in_target))?;
        if used_at > target.used_at(set.id).await.map_err(in_target)? {
            target.set_used_at(set.id, used_at).await.map_err(in_target)?;
        }
        Ok(true)
    }

    async fn copy_chunks(&mut self, set: &Manifest, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let chunks: Vec<_> = (0..set.digests.len()).collect();
        for batch in chunks.chunks(IN_FLIGHT) {
            draft.renew_pin().await.map_err(in_target)?;
            // All writes of a batch are awaited even if one fails. A write that was dropped halfway
            // could land after the set's unused chunks have been deleted.
            let copies = batch.iter().map(|&index| self.copy_chunk([set, draft.manifest()], index));
            for (&index, written) in batch.iter().zip(join_all(copies).await) {
                let range = chunk_range(index, set.count);
                let bytes = (range.end - range.start) * set.group.point_bytes() as u64;
                match written? {
                    true => self.report.copied_bytes += bytes,
                    false => self.report.present_bytes += bytes,
                }
            }
            (self.progress)(&self.report);
        }
        Ok(())
    }

    /// Copies one chunk unless the target has it intact, and returns whether it was written.
    async fn copy_chunk(&self, [from, to]: [&Manifest; 2], index: usize) -> Result<bool, Failure> {
        let in_place = || async {
            let read = self.target.check_chunk(to, index).await.map_err(in_target)?;
            Ok::<_, Failure>(matches!(read, ChunkRead::Sound(_)))
        };
        let fault =
            |what| Failure::new(Reason::Internal, format!("chunk {index} of {} {what}", from.id));
        if in_place().await? {
            return Ok(false);
        }
        let raw = match self.source.check_chunk(from, index).await.map_err(in_source)? {
            ChunkRead::Sound(raw) => raw,
            ChunkRead::Missing => return Err(in_source(fault("is missing"))),
            ChunkRead::Damaged => return Err(in_source(fault("is damaged"))),
        };
        self.target.put_chunk(&to.id.to_string(), index, to.check, raw).await.map_err(in_target)?;
        match in_place().await? {
            true => Ok(true),
            false => Err(in_target(fault("does not read back as it was written"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use bucketworks_curves::{Check, Digest, Group};
    use tokio::{runtime::Handle, task::block_in_place};

    use super::*;

    /// Stores a set of one point under a name.
    async fn add(catalog: &Catalog, tag: u8, name: &str) {
        let raw = vec![tag; Group::Pallas.point_bytes()];
        let set = Manifest::new(Group::Pallas, 1, Check::Subgroup, vec![Digest::of(&raw)]);
        let mut draft = catalog.draft(set).await.unwrap();
        draft.put_chunk(0, raw.into()).await.unwrap();
        draft.finish(Ok(()), Some(name), true).await.unwrap();
    }

    /// Copies the sets `a` and `b`. `meanwhile` gets the source and the target just before the set
    /// with this position in the copy is finished.
    async fn copy_with(
        position: usize,
        meanwhile: impl AsyncFn([Catalog; 2]) + Sync,
    ) -> CopyReport {
        let stores = [(); 2].map(|()| Store::open("memory:").unwrap());
        let (catalogs, sets) = (stores.clone().map(Catalog::new), AtomicUsize::new(0));
        add(&catalogs[0], 0, "a").await;
        add(&catalogs[0], 1, "b").await;
        let progress = |_: &CopyReport| {
            if sets.fetch_add(1, Relaxed) == position {
                block_in_place(|| Handle::current().block_on(meanwhile(catalogs.clone())));
            }
        };
        copy_store(stores, false, &progress).await.unwrap()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_pruning_of_the_target_spares_a_set_whose_name_is_still_to_come() {
        let prune = async |[_, target]: [Catalog; 2]| {
            assert_eq!(target.list().await.unwrap().len(), 1);
            assert_eq!(target.prune(false, false).await.unwrap().0, []);
        };
        let report = copy_with(1, prune).await;
        assert_eq!((report.sets, report.names, report.faults), (2, 2, vec![]));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_name_that_moves_to_a_new_set_during_the_copy_is_reported() {
        let replace = async |[source, _]: [Catalog; 2]| {
            add(&source, 2, "a").await;
            add(&source, 3, "b").await;
            assert_eq!(source.prune(false, false).await.unwrap().0.len(), 2);
        };
        let report = copy_with(0, replace).await;
        assert_eq!((report.sets, report.names, report.faults.len()), (1, 1, 1));
        assert!(report.faults[0].to_string().contains("moved during the copy"), "{report:?}");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_set_that_is_removed_during_the_copy_is_no_fault() {
        let remove = async |[source, _]: [Catalog; 2]| {
            source.remove("a").await.unwrap();
            source.remove("b").await.unwrap();
        };
        let report = copy_with(0, remove).await;
        assert_eq!((report.sets, report.names, report.faults), (1, 1, vec![]));
    }
}
