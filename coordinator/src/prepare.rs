//! Warming the workers' tables for a set, and asking how warm they are.

use std::{ops::Range, sync::Arc, time::Duration};

use bucketworks_curves::BasesId;
use bucketworks_proto::{
    Failure, Reason,
    v1::{Split, Warmth},
    worker::v1::{ForgetRequest, GetWarmthRequest},
};
use futures::{
    FutureExt, Stream,
    future::{join_all, try_join_all},
    stream,
};
use tokio::time::{sleep, timeout};

use crate::{
    State,
    exchange::Source,
    fleet::View,
    manifest::Manifest,
    member::Member,
    schedule::{self, Target, Worker},
};

const POLL: Duration = Duration::from_millis(100);
/// A larger job that leaves a worker out does so for its slowness, and so does it every time.
const SPREAD_POINTS: u64 = 1 << 21;
/// A worker holds all the chunks of one call at once, whatever its memory for bases.
const CALL_CHUNKS: usize = 256;
/// A worker that takes longer to answer is left out of a report.
const PATIENCE: Duration = Duration::from_secs(5);

async fn ask(member: &Member, manifest: &Manifest) -> Result<Warmth, Failure> {
    let request = GetWarmthRequest { set: manifest.id.to_string().into() };
    let warmth = member.client().get_warmth(request).await?.into_inner().warmth.unwrap_or_default();
    Ok(Warmth { worker: member.about.name.clone(), ..warmth })
}

/// Of the workers that hold some of the set.
pub(crate) async fn warmth(state: &State, manifest: &Manifest) -> Vec<Warmth> {
    let members = state.fleet.members();
    let answers =
        join_all(members.iter().map(|member| timeout(PATIENCE, ask(member, manifest)))).await;
    let mut all: Vec<_> =
        answers.into_iter().flatten().flatten().filter(|warmth| warmth.points > 0).collect();
    all.sort_by(|a, b| a.worker.cmp(&b.worker));
    all
}

/// Frees a set's tables. A worker that misses this frees them when it needs the memory.
pub(crate) async fn forget(state: &State, id: BasesId) {
    let forget = |member: Arc<Member>| async move {
        member.client().forget(ForgetRequest { set: id.to_string().into() }).await
    };
    join_all(state.fleet.members().into_iter().map(|member| timeout(PATIENCE, forget(member))))
        .await;
}

/// The points that each worker may get of a job on a whole set. A job that is small, or too small
/// for the fleet, goes to whichever workers are idle, so then that is all of them.
async fn usual_spans(
    state: &State,
    manifest: &Manifest,
) -> Result<Vec<(Arc<Member>, Vec<Range<u64>>)>, Failure> {
    let (views, range) = (state.fleet.ready(manifest.group).await?, 0..manifest.count);
    let target = Target { group: manifest.group, chunks: &manifest.digests, range: range.clone() };
    // Any backlog makes a small job stay whole.
    let workers: Vec<_> =
        views.iter().map(|view| Worker { backlog: 1.0, ..View::worker(view) }).collect();
    let shares = schedule::shares(&target, Split::Unspecified, &workers);
    Ok(match shares.len() < views.len() && manifest.count <= SPREAD_POINTS {
        true => views
            .into_iter()
            .map(|view| (view.member, schedule::spans(range.clone()).collect()))
            .collect(),
        false => shares
            .into_iter()
            .map(|share| (views[share.worker].member.clone(), share.spans))
            .collect(),
    })
}

/// Gives each worker the stripes that a job on the whole set would, then reports until all are
/// done. The workers go on if the caller leaves.
pub(crate) async fn prepare(
    state: Arc<State>,
    manifest: Arc<Manifest>,
) -> Result<impl Stream<Item = Result<Vec<Warmth>, Failure>>, Failure> {
    let source = Source { manifest: manifest.clone(), one_shot: None };
    let shares = usual_spans(&state, &manifest).await?;
    let (state, source) = (&*state, &source);
    let handovers = shares.iter().map(|(member, spans)| {
        let handover = async move {
            for spans in spans.chunks(CALL_CHUNKS) {
                source.prepare(state, member, spans).await?;
            }
            Ok::<_, Failure>(())
        };
        handover.boxed()
    });
    try_join_all(handovers.collect::<Vec<_>>()).await?;

    let members: Arc<[_]> = shares.into_iter().map(|(member, _)| member).collect();
    Ok(stream::try_unfold(Some(Duration::ZERO), move |pause| {
        let (members, manifest) = (members.clone(), manifest.clone());
        async move {
            let Some(pause) = pause else { return Ok(None) };
            sleep(pause).await;
            let all = try_join_all(members.iter().map(|member| ask(member, &manifest))).await?;
            if let Some(Warmth { worker, failure, .. }) =
                all.iter().find(|one| !one.failure.is_empty())
            {
                return Err(Failure::new(Reason::Internal, format!("worker {worker}: {failure}")));
            }
            let pause = all.iter().any(|warmth| warmth.busy).then_some(POLL);
            Ok(Some((all, pause)))
        }
    }))
}
