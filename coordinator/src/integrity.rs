//! Reading stored chunks to learn whether they are sound. Nothing here changes the store: an upload
//! mends a set by writing over its damaged chunks.

use std::{collections::VecDeque, sync::Arc};

use bucketworks_curves::chunk_range;
use bucketworks_proto::{Failure, Reason, v1::VerifyBasesResponse};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::{
    State,
    admission::Place,
    catalog::{ChunkRead, SurveyedSet, timed_read},
    manifest::Manifest,
    schedule::Party,
};

/// The chunks that are being read at a time.
const IN_FLIGHT: usize = 4;
/// A verification reports after this many chunks. Between reports it holds no memory, so a client
/// that reads them slowly blocks nobody.
const CHUNKS_PER_REPORT: usize = 64;

/// The indices of missing and of damaged chunks, in rising order.
#[derive(Default)]
struct BadChunks {
    missing: Vec<u32>,
    damaged: Vec<u32>,
}

async fn read_chunks(
    (state, party): (&State, Party),
    set: &Manifest,
    indices: Vec<u32>,
) -> Result<BadChunks, Failure> {
    let read = |index: u32| async move {
        // Redis's reply is buffered once, and then copied.
        let range = chunk_range(index as usize, set.count);
        let bytes = 2 * (range.end - range.start) * set.group.point_bytes() as u64;
        let _memory = state.chunk_memory.reserve(party, bytes).await?;
        Ok::<_, Failure>(match timed_read(state.catalog.check_chunk(set, index as usize)).await? {
            ChunkRead::Sound(_) => (None, None),
            ChunkRead::Missing => (Some(index), None),
            ChunkRead::Damaged => (None, Some(index)),
        })
    };
    let (mut reads, mut bad) =
        (stream::iter(indices).map(read).buffered(IN_FLIGHT), BadChunks::default());
    while let Some((missing, damaged)) = reads.try_next().await? {
        bad.missing.extend(missing);
        bad.damaged.extend(damaged);
    }
    Ok(bad)
}

/// The chunks that an upload must send for its set to be sound, in rising order.
pub(crate) async fn unsound_chunks(
    reader: (&State, Party),
    set: &Manifest,
) -> Result<Vec<u32>, Failure> {
    let absent = reader.0.catalog.missing(set).await?;
    let all = (0..).take(set.digests.len());
    let present = all.filter(|index| absent.binary_search(index).is_err()).collect();
    let BadChunks { missing, damaged } = read_chunks(reader, set, present).await?;
    if !damaged.is_empty() {
        tracing::warn!(id = %set.id, chunks = damaged.len(), "an upload will mend damaged chunks");
    }
    let mut unsound = [absent, missing, damaged].concat();
    unsound.sort_unstable();
    Ok(unsound)
}

/// A verification in progress.
struct Verification {
    state: Arc<State>,
    party: Party,
    place: Place,
    waiting: VecDeque<SurveyedSet>,
    /// The set that is being read, and its last report.
    current: Option<(Manifest, VerifyBasesResponse)>,
}

/// Verifies the sets that `bases` stands for, or all sets if it is empty.
pub(crate) async fn verify(
    state: Arc<State>,
    party: Party,
    bases: &str,
) -> Result<impl Stream<Item = Result<VerifyBasesResponse, Failure>> + use<>, Failure> {
    let survey = async {
        match bases {
            "" => state.catalog.survey().await,
            _ => state.catalog.survey_of(bases).await,
        }
    };
    let (place, survey) = Place::take(&state, party, survey).await?;
    let damaged_names = survey
        .damaged_names
        .into_iter()
        .map(|damage| Ok(VerifyBasesResponse { fault: damage.message, ..Default::default() }));
    let start = Verification { state, party, place, waiting: survey.sets.into(), current: None };
    let reports = stream::try_unfold(start, |mut verification| async move {
        let report = verification.advance().await?;
        Ok(report.map(|report| (report, verification)))
    });
    Ok(stream::iter(damaged_names).chain(reports))
}

impl Verification {
    async fn advance(&mut self) -> Result<Option<VerifyBasesResponse>, Failure> {
        let (set, last) = loop {
            if let Some(current) = self.current.take() {
                break current;
            }
            let Some(set) = self.waiting.pop_front() else { return Ok(None) };
            let (id, name) = (set.id.to_string(), set.name.clone());
            let report = VerifyBasesResponse { id, name, ..Default::default() };
            self.current = match timed_read(self.state.catalog.surveyed_manifest(&set)).await {
                Err(Failure { reason: Reason::Internal, message, .. }) => {
                    return Ok(Some(VerifyBasesResponse { fault: message, ..report }));
                }
                manifest => manifest?.map(|manifest| (manifest, report)),
            };
        };
        let chunks = set.digests.len() as u32;
        let batch: Vec<_> = (last.read_chunks..chunks).take(CHUNKS_PER_REPORT).collect();
        let read = last.read_chunks + batch.len() as u32;
        let bad = tokio::select! {
            bad = read_chunks((&self.state, self.party), &set, batch) => bad?,
            failure = self.place.displaced() => return Err(failure),
        };
        let report = VerifyBasesResponse {
            chunks,
            read_chunks: read,
            missing_chunks: bad.missing,
            damaged_chunks: bad.damaged,
            ..last
        };
        self.current = (read < chunks).then(|| (set, report.clone()));
        Ok(Some(report))
    }
}
