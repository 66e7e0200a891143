//! Running a job: scalars come in waves, each wave becomes tasks, and their sums are combined.
//!
//! A wave's tasks start as soon as it is in, while the next is read. It gives its memory back when
//! its last task ends, so a job may be far larger than the budget.

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc, time::Instant};

use bucketworks_curves::{CHUNK_POINTS, Partial, ScalarCodec, ScalarEncoding, chunk_count};
use bucketworks_proto::{
    Failure, Item, Reader, piece_items,
    v1::{self, ComputeHeader, ComputeRequest, MsmResult, Points},
};
use bytes::Bytes;
use futures::TryStreamExt;
use tokio::task::{JoinSet, spawn_blocking};

use crate::{
    State,
    budget::Reservation,
    exchange::Source,
    fleet::Member,
    job::{Bases, Job, among},
    manifest::Manifest,
    placement::{affinity, spans},
    split,
    task::{Done, Task},
    validate,
};

/// Scalars per wave and worker. Longer tasks would save next to nothing, and would start later.
const TASK_POINTS: u64 = 1 << 22;

/// Consecutive scalars of a vector, canonical and little-endian.
struct Wave {
    range: Range<u64>,
    size: usize,
    /// All but the last have [`piece_items`] scalars.
    pieces: Vec<Bytes>,
    reservation: Arc<Reservation>,
}

impl Wave {
    /// The scalars at these positions in the vector.
    fn slice(&self, range: Range<u64>) -> impl Iterator<Item = Bytes> {
        let (step, offset) = (piece_items(self.size) * self.size, |index| {
            (index - self.range.start) as usize * self.size
        });
        let (start, end) = (offset(range.start), offset(range.end));
        (start / step..end.div_ceil(step)).map(move |piece| {
            self.pieces[piece]
                .slice(start.saturating_sub(piece * step)..(end - piece * step).min(step))
        })
    }
}

/// Counts a job when it is dropped, which is all that happens to one whose client has gone.
struct Tally<'a> {
    state: &'a State,
    group: &'static str,
    outcome: &'static str,
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.state.metrics.jobs.with_label_values(&[self.group, self.outcome]).inc();
    }
}

pub(crate) async fn compute(
    state: &Arc<State>,
    header: ComputeHeader,
    reader: Reader<ComputeRequest>,
) -> Result<Vec<MsmResult>, Failure> {
    let (start, mut tally) =
        (Instant::now(), Tally { state, group: "unknown", outcome: "cancelled" });
    let results = async {
        let job = Job::new(state, header).await?;
        tally.group = job.msms[0].output.group().name();
        let results = run(state, &job, reader).await?;
        for msm in &job.msms {
            state
                .metrics
                .points
                .with_label_values(&[msm.output.group().name()])
                .inc_by(msm.scalars.end - msm.scalars.start);
        }
        state.metrics.job_duration.observe(start.elapsed().as_secs_f64());
        Ok::<_, Failure>(results)
    }
    .await;
    tally.outcome = match &results {
        Ok(_) => "ok",
        Err(failure) if failure.reason.is_callers() => "refused",
        Err(_) => "failed",
    };
    results
}

async fn run(
    state: &Arc<State>,
    job: &Job,
    mut reader: Reader<ComputeRequest>,
) -> Result<Vec<MsmResult>, Failure> {
    let _reservation = state.one_shot.reserve(job.one_shot_bytes).await;
    let mut one_shot = Vec::new();
    for (index, points) in job.one_shot.iter().enumerate() {
        one_shot.push(read_bases(state, &mut reader, points).await.map_err(among(
            "one-shot set",
            index,
            job.one_shot.len(),
        ))?);
    }
    let sources = job.msms.iter().map(|msm| match &msm.bases {
        Bases::Stored(manifest) => Source { manifest: manifest.clone(), one_shot: None },
        Bases::OneShot(index) => one_shot[*index].clone(),
    });
    let sources: Vec<_> = sources.collect();

    // Dropping the set cancels its tasks, on the workers too.
    let (mut tasks, mut done) = (JoinSet::new(), Vec::new());
    for (vector, &(codec, count)) in job.vectors.iter().enumerate() {
        let mut next = 0;
        while next < count {
            let wave = read_wave(state, &mut reader, codec, next..count).await.map_err(among(
                "vector",
                vector,
                job.vectors.len(),
            ))?;
            next = wave.range.end;
            for (index, _) in job.msms.iter().enumerate().filter(|(_, msm)| msm.vector == vector) {
                for task in cut(state, job, index, &sources[index], &wave).await? {
                    tasks.spawn(task.run(state.clone()));
                }
            }
            while let Some(task) = tasks.try_join_next() {
                done.push(task??);
            }
        }
    }
    reader.finish().await?;
    while let Some(task) = tasks.join_next().await {
        done.push(task??);
    }
    let outputs: Vec<_> = job.msms.iter().map(|msm| msm.output).collect();
    Ok(spawn_blocking(move || combine(&outputs, done)).await?)
}

async fn read_bases(
    state: &State,
    reader: &mut Reader<ComputeRequest>,
    points: &Points,
) -> Result<Source, Failure> {
    let chunks =
        validate::chunks(&state.fleet, reader, points, (0..chunk_count(points.count)).collect())?;
    let (digests, raw): (Vec<_>, Vec<_>) =
        chunks.map_ok(|chunk| (chunk.digest, chunk.raw)).try_collect().await?;
    let manifest = Manifest::new(points.codec()?.group(), points.count, points.check()?, digests);
    Ok(Source { manifest: Arc::new(manifest), one_shot: Some(raw.into()) })
}

/// The scalars of this size in a wave. A quarter of the budget leaves room for the job's next wave,
/// and for other jobs.
fn wave_length(state: &State, size: usize, workers: usize) -> u64 {
    let most = (state.limits.scalar_memory / 4 / size as u64).min(workers as u64 * TASK_POINTS);
    let step = piece_items(size) as u64;
    (most / step).max(1) * step
}

/// The points that each worker may get of a job on a whole set. A job too small for the fleet goes
/// to whichever workers are idle, so then that is all of them.
pub(crate) async fn usual_spans(
    state: &State,
    manifest: &Manifest,
) -> Result<Vec<(Arc<Member>, Vec<Range<u64>>)>, Failure> {
    let members = state.fleet.ready().await?;
    let length = wave_length(state, manifest.group.scalar_bytes(), members.len());
    let mut held = vec![Vec::new(); members.len()];
    for start in (0..manifest.count).step_by(length as usize) {
        let wave = start..manifest.count.min(start + length);
        let shares = shares(&members, manifest, wave.clone(), v1::Split::Unspecified);
        if shares.len() < members.len() {
            held.iter_mut().for_each(|held| held.extend(spans(wave.clone())));
        } else {
            shares.into_iter().for_each(|share| held[share.worker].extend(share.spans));
        }
    }
    Ok(members.into_iter().zip(held).collect())
}

fn shares(
    members: &[Arc<Member>],
    manifest: &Manifest,
    bases: Range<u64>,
    split: v1::Split,
) -> Vec<split::Share> {
    let (names, threads): (Vec<_>, Vec<_>) = members
        .iter()
        .map(|member| (member.about.name.as_str(), member.about.threads.max(1)))
        .unzip();
    split::shares(manifest, bases, split, &names, &threads)
}

/// Reads the next wave from the start of `left`.
async fn read_wave(
    state: &State,
    reader: &mut Reader<ComputeRequest>,
    codec: ScalarCodec,
    left: Range<u64>,
) -> Result<Wave, Failure> {
    let (size, workers) = (codec.group.scalar_bytes(), state.fleet.ready().await?.len());
    let step = piece_items(size) as u64;
    let range = left.start..left.end.min(left.start + wave_length(state, size, workers));
    let reservation =
        Arc::new(state.scalars.reserve((range.end - range.start) * size as u64).await);
    let mut pieces = Vec::new();
    for first in range.clone().step_by(step as usize) {
        let piece =
            reader.take(Item::Scalar, size, first, step.min(range.end - first) as usize).await?;
        let decode = move || {
            let changed = match codec.decode(&piece, first)? {
                Cow::Owned(changed) => Some(changed.into()),
                Cow::Borrowed(_) => None,
            };
            Ok::<_, Failure>(changed.unwrap_or(piece))
        };
        // A range check alone takes less time than moving to another thread.
        let plain = codec.encoding == ScalarEncoding::Le && !codec.reduce;
        pieces.push(if plain { decode()? } else { spawn_blocking(decode).await?? });
    }
    Ok(Wave { range, size, pieces, reservation })
}

/// The tasks for the part of an MSM that is in this wave.
async fn cut(
    state: &State,
    job: &Job,
    index: usize,
    source: &Source,
    wave: &Wave,
) -> Result<Vec<Task>, Failure> {
    let msm = &job.msms[index];
    let scalars = msm.scalars.start.max(wave.range.start)..msm.scalars.end.min(wave.range.end);
    if scalars.is_empty() {
        return Ok(Vec::new());
    }
    let first = msm.base_offset + (scalars.start - msm.scalars.start);
    let bases = first..first + (scalars.end - scalars.start);

    // A job that needs few workers takes idle ones, and among those the ones likely to be warm.
    let mut members = state.fleet.ready().await?;
    let chunk = &source.manifest.digests[first as usize / CHUNK_POINTS];
    members.sort_by_cached_key(|member| {
        (member.load(), std::cmp::Reverse(affinity(chunk, &member.about.name)))
    });

    let tasks = shares(&members, &source.manifest, bases, job.split).into_iter().map(|share| {
        let position = |base: u64| base - first + scalars.start;
        Task {
            msm: index,
            source: source.clone(),
            scalars: share
                .spans
                .iter()
                .flat_map(|span| wave.slice(position(span.start)..position(span.end)))
                .collect(),
            preferred: members[share.worker].clone(),
            spans: share.spans,
            bits: share.bits,
            _reservation: wave.reservation.clone(),
        }
    });
    Ok(tasks.collect())
}

fn combine(outputs: &[bucketworks_curves::PointCodec], done: Vec<Done>) -> Vec<MsmResult> {
    let mut parts: Vec<(Vec<Partial>, BTreeMap<_, u64>)> = vec![Default::default(); outputs.len()];
    for Done { msm, partials, share } in done {
        parts[msm].0.extend(partials);
        *parts[msm].1.entry((share.low_bit, share.high_bit, share.worker)).or_default() +=
            share.points;
    }
    let results = outputs.iter().zip(parts).map(|(output, (partials, shares))| MsmResult {
        point: output.encode(&output.group().combine(partials)).into(),
        shares: shares
            .into_iter()
            .map(|((low_bit, high_bit, worker), points)| v1::Share {
                worker,
                points,
                low_bit,
                high_bit,
            })
            .collect(),
    });
    results.collect()
}
