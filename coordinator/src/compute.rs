//! Running a job: admitting it, reading its data within the budget, and combining its sums.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bucketworks_curves::chunk_count;
use bucketworks_proto::{
    Failure, MsmBases, Reader, Request, among,
    v1::{ComputeHeader, ComputeResponse, MsmResult, Points, Timings},
};
use tokio::task::spawn_blocking;

use crate::{
    State,
    admission::Place,
    budget::Reservation,
    dispatch::{Dispatch, Tally},
    exchange::ChunkSource,
    intake::{Delivery, Intake},
    job::AdmittedJob,
    joining::Invitation,
    manifest::Manifest,
    record::{JobRecord, Phase},
    schedule::{CLIENT_IDLE_TIMEOUT, Party},
    task::HeldPiece,
    validate::{Chunk, Chunks, PointSource, UNRESERVED_ONE_SHOT_BYTES},
};

pub(crate) async fn compute<M: Request + 'static>(
    state: &Arc<State>,
    party: Party,
    header: ComputeHeader,
    stream: (Reader<M>, Delivery),
    record: &mut JobRecord<'_>,
) -> Result<ComputeResponse, Failure> {
    record.announced(party, &header);
    let key = Some(&header.join_key).filter(|key| !key.is_empty() && stream.1 == Delivery::Pieces);
    let invitation = key.map(|key| state.open_jobs.invite(party, key)).transpose()?;
    let check = AdmittedJob::new(state, record.id.clone(), party, header);
    let (place, job) = Place::take(state, party, check).await?;
    record.admitted(&job);
    let response = tokio::select! {
        done = run(state, &job, stream, invitation, record) => done?,
        failure = place.displaced() => return Err(failure),
    };
    for msm in &job.msms {
        let length = msm.scalars.end - msm.scalars.start;
        state.metrics.points.with_label_values(&[msm.output.group().name()]).inc_by(length);
    }
    Ok(response)
}

async fn run<M: Request + 'static>(
    state: &Arc<State>,
    job: &AdmittedJob,
    (mut reader, delivery): (Reader<M>, Delivery),
    invitation: Option<Invitation>,
    record: &mut JobRecord<'_>,
) -> Result<ComputeResponse, Failure> {
    reader.fill().await?;
    let admit_seconds = record.lap(Phase::Admit);

    let declared = Some(job.one_shot_bytes).filter(|&bytes| bytes > UNRESERVED_ONE_SHOT_BYTES);
    let reservation = state.one_shot_memory.open(job.party, declared.unwrap_or(0));
    let (mut source, mut one_shot) =
        (PointSource { reader, one_shot: Some(reservation) }, Vec::new());
    for (index, points) in job.one_shot.iter().enumerate() {
        let read = read_bases(state, job.party, source, points).await;
        let (rest, bases) = read.map_err(among("one-shot set", index, job.one_shot.len()))?;
        source = rest;
        one_shot.push(bases);
    }
    let PointSource { reader, one_shot: _reservation } = source;
    let sources = job.msms.iter().map(|msm| match &msm.bases {
        MsmBases::Stored(manifest) => ChunkSource { manifest: manifest.clone(), one_shot: None },
        MsmBases::OneShot(index) => one_shot[*index].clone(),
    });
    let mut dispatch = Dispatch::new(state, job, sources.collect());
    let intake = Intake::new(&job.vectors, (reader, delivery), invitation);
    record.streams = Some(read_scalars(state, job.party, intake, &mut dispatch).await?);
    let receive_seconds = record.lap(Phase::Receive);

    let (tallies, worker_seconds) = dispatch.finish().await?;
    let compute_seconds = record.lap(Phase::Compute);
    record.worker_seconds = Some(worker_seconds);

    let trivial = matches!(&tallies[..], [Tally { partials, .. }] if partials.len() == 1 && partials[0].shift == 0);
    let outputs: Vec<_> = job.msms.iter().map(|msm| msm.output).collect();
    let results = outputs.into_iter().zip(tallies).map(|(output, tally)| MsmResult {
        shares: tally.shares(),
        point: output.encode(&output.group().combine(tally.partials)).into(),
    });
    // A single unshifted partial sum needs no doublings, and is quicker to encode here than on
    // another thread.
    let results =
        if trivial { results.collect() } else { spawn_blocking(move || results.collect()).await? };
    let combine_seconds = record.lap(Phase::Combine);
    let timings = Timings {
        admit_seconds,
        receive_seconds,
        compute_seconds,
        combine_seconds,
        worker_seconds,
    };
    Ok(ComputeResponse { results, job: job.id.to_string(), timings: Some(timings) })
}

async fn read_bases<M: Request + 'static>(
    state: &Arc<State>,
    party: Party,
    source: PointSource<M>,
    points: &Points,
) -> Result<(PointSource<M>, ChunkSource), Failure> {
    let indices = (0..chunk_count(points.count)).collect();
    let mut chunks = Chunks::start(state, party, source, points, indices)?;
    let (mut digests, mut all) = (Vec::new(), Vec::new());
    while let Some(Chunk { digest, raw, .. }) = chunks.next().await? {
        digests.push(digest);
        all.push(raw);
    }
    let manifest = Manifest::new(points.codec()?.group(), points.count, points.check()?, digests);
    let bases = ChunkSource { manifest: Arc::new(manifest), one_shot: Some(all.into()) };
    Ok((chunks.finish().await?, bases))
}

/// Reads a job's scalars and hands them to `dispatch`. Returns the number of streams that they came
/// on.
///
/// Memory for a piece is reserved only once it has arrived, so a stalled client holds none for what
/// it has not sent. A packed piece counts at its unpacked size, because every label can see how
/// much memory jobs hold, and the packed size would tell something about the scalars.
async fn read_scalars(
    state: &State,
    party: Party,
    mut intake: Intake,
    dispatch: &mut Dispatch<'_>,
) -> Result<usize, Failure> {
    let (start, mut read) = (Instant::now(), 0);
    while let Some((slot, scalars)) = dispatch.during(intake.next(), CLIENT_IDLE_TIMEOUT).await?? {
        let bytes = if read == 0 { 0 } else { slot.count() * slot.codec.group.scalar_bytes() };
        let _reservation = reserve_scalars(state, party, bytes as u64, dispatch).await?;
        read += slot.count();
        let pace = start.elapsed().as_secs_f64() / read as f64;
        dispatch.arrived(&slot, HeldPiece { scalars, _reservation }, pace).await?;
    }
    Ok(intake.streams())
}

/// Reserves memory for scalars. A timeout is ignored while the job has tasks running, since they
/// will free memory.
async fn reserve_scalars(
    state: &State,
    party: Party,
    bytes: u64,
    dispatch: &mut Dispatch<'_>,
) -> Result<Reservation, Failure> {
    loop {
        let reserve = state.scalar_memory.reserve(party, bytes);
        match dispatch.during(reserve, Duration::ZERO).await? {
            Err(_) if dispatch.has_tasks() => {}
            settled => return settled,
        }
    }
}
