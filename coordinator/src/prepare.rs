//! Having workers build their tables for a set before any job needs them, and asking for their
//! *warmth*: how many of the set's points have a table.

use std::{ops::Range, sync::Arc, time::Duration};

use bucketworks_proto::{
    Failure, Reason,
    v1::Warmth,
    worker::v1::{DescribeRequest, ForgetRequest, GetWarmthRequest},
};
use futures::{
    FutureExt, Stream,
    future::{join_all, try_join_all},
    stream,
};
use tokio::time::{sleep, timeout};

use crate::{
    State,
    exchange::ChunkSource,
    fleet::MemberEstimate,
    manifest::Manifest,
    member::Member,
    schedule::{self, BaseRange, Class, Party},
};

const POLL: Duration = Duration::from_millis(100);
/// The most chunks in one call. A worker holds them all at once, even beyond its memory for bases.
const CALL_CHUNKS: usize = 256;
/// A worker that takes longer to answer is left out of a report.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

async fn ask(member: &Member, manifest: &Manifest) -> Result<Warmth, Failure> {
    let request = GetWarmthRequest { set: manifest.id.to_string().into() };
    let warmth = member.client().get_warmth(request).await?.into_inner().warmth.unwrap_or_default();
    Ok(Warmth { worker: member.name.clone(), ..warmth })
}

/// The warmth of a worker that was given some of the set. A worker that has restarted since would
/// look finished, so that is reported as a failure, after which the SDK prepares the set again.
async fn progress(member: &Member, manifest: &Manifest) -> Result<Warmth, Failure> {
    let warmth = ask(member, manifest).await?;
    if !warmth.busy {
        let about = member.client().describe(DescribeRequest {}).await?.into_inner();
        if about.instance != member.instance || warmth.points == 0 {
            member.check_now.notify_one();
            let message = format!("worker {} lost these bases while it prepared them", member.name);
            return Err(Failure::new(Reason::Unavailable, message));
        }
    }
    Ok(warmth)
}

/// The warmth of each worker that holds some of the set.
pub(crate) async fn warmth(state: &State, manifest: &Manifest) -> Vec<Warmth> {
    let members = state.fleet.members();
    let answers =
        join_all(members.iter().map(|member| timeout(ANSWER_TIMEOUT, ask(member, manifest)))).await;
    let mut all: Vec<_> =
        answers.into_iter().flatten().flatten().filter(|warmth| warmth.points > 0).collect();
    all.sort_by(|a, b| a.worker.cmp(&b.worker));
    all
}

/// Tells every worker to free a set. One that misses this frees it when it needs the memory.
pub(crate) async fn forget(state: &State, request: ForgetRequest) {
    let request = &request;
    let forget = |member: Arc<Member>| async move { member.client().forget(request.clone()).await };
    let members = state.fleet.members().into_iter();
    join_all(members.map(|member| timeout(ANSWER_TIMEOUT, forget(member)))).await;
}

/// The spans that each member should have tables for.
async fn spans_to_warm(
    state: Arc<State>,
    manifest: Arc<Manifest>,
) -> Result<Vec<(Arc<Member>, Vec<Range<u64>>)>, Failure> {
    let usable = state.fleet.ready(manifest.group, Class::Upload).await?;
    let spans = tokio::task::spawn_blocking(move || {
        let bases = BaseRange {
            group: manifest.group,
            chunks: &manifest.digests,
            range: 0..manifest.count,
        };
        let workers: Vec<_> = usable.iter().map(MemberEstimate::worker).collect();
        let shares = schedule::spans_to_warm(&bases, &workers, &state.placements).into_iter();
        shares.map(|(worker, spans)| (usable[worker].member.clone(), spans)).collect()
    });
    Ok(spans.await?)
}

/// Gives each worker the stripes that a job on the whole set would, then reports until all are
/// done. The workers go on if the caller leaves.
pub(crate) async fn prepare(
    state: Arc<State>,
    party: Party,
    manifest: Arc<Manifest>,
) -> Result<impl Stream<Item = Result<Vec<Warmth>, Failure>>, Failure> {
    let source = ChunkSource { manifest: manifest.clone(), one_shot: None };
    let shares = spans_to_warm(state.clone(), manifest.clone()).await?;
    let (state, source) = (&*state, &source);
    let handovers = shares.iter().map(|(member, spans)| {
        let handover = async move {
            for spans in spans.chunks(CALL_CHUNKS) {
                source.prepare(state, party, member, spans).await?;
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
            let all =
                try_join_all(members.iter().map(|member| progress(member, &manifest))).await?;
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
