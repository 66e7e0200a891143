//! Short audits and audits of validation, against workers that lie on purpose.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use bucketworks_client::{
    Check, Client, Job, Msm, PointEncoding, Points, Reason, ScalarEncoding::Le, Scalars, Split,
    Upload, WorkerState,
};
use bucketworks_curves::{Group, Partial, PointCodec, negate, reference};
use bucketworks_proto::{
    Failure,
    worker::v1::{CheckPointsResponse, PROTOCOL, Sum},
};
use bucketworks_store::Cache;
use bucketworks_worker::Config;
use bytes::Bytes;

use crate::{
    api::add,
    canary::{client, coordinator, drained},
    doubles::{FakeBackend, FakeWorker, Tampering, Verdict},
    harness::{BN254, Dev, Server, known},
    redis::Redis,
    stub::reason,
};

/// Its curve has points of order 3.
const GROUP: Group = Group::Bls12_381G1;
/// A fifth of these points, or a third of their bits, is still worth a short audit.
const COUNT: usize = 3000;
const SIZE: usize = 96;

fn honest() -> Tampering {
    Tampering::sums(|_| ())
}

/// Changes the points of a sum, if `chosen` says so of their number.
fn changing(
    chosen: fn(usize) -> bool,
    change: impl Fn(&mut [Vec<u8>]) + Send + Sync + 'static,
) -> Tampering {
    Tampering::sums(move |sum: &mut Sum| {
        let mut points: Vec<_> = sum.point.chunks(SIZE).map(<[u8]>::to_vec).collect();
        if chosen(points.len()) {
            change(&mut points);
        }
        sum.point = points.concat().into();
    })
}

/// It lies in its digit sums, and is honest when it audits.
fn lying(change: impl Fn(&mut [Vec<u8>]) + Send + Sync + 'static) -> Tampering {
    changing(|points| points > 1, change)
}

fn add_to(point: &mut Vec<u8>, shift: u32, error: &[u8]) {
    let terms = [(0, &point[..]), (shift, error)];
    *point =
        GROUP.combine(terms.map(|(shift, point)| Partial { shift, point: point.into() }).into());
}

fn generator(negative: bool) -> Vec<u8> {
    let mut point = GROUP.generator();
    if negative {
        negate(GROUP, &mut point);
    }
    point
}

/// Workers called 0, 1, ..., behind a coordinator of their own. Worker 0 says that it is a little faster,
/// so it is the first choice for a call that any could take.
struct Fleet {
    front: Server,
    client: Client,
}

impl Fleet {
    async fn start(rate: f64, workers: impl IntoIterator<Item = Tampering>) -> Self {
        let mut addresses = Vec::new();
        for (index, tampering) in workers.into_iter().enumerate() {
            let mut config = Config::new(&index.to_string(), Arc::new(FakeBackend::unmeasured()));
            config.speed = if index == 0 { 1.1 } else { 1.0 };
            addresses.push(FakeWorker::tampering(config, PROTOCOL, tampering).await);
        }
        let addresses: Vec<_> = addresses.iter().map(String::as_str).collect();
        let front = coordinator(&addresses, &format!("--audit-rate {rate}"));
        Self { client: client(&front.address).await, front }
    }

    async fn of_three(first: Tampering) -> Self {
        Self::start(1.0, [first, honest(), honest()]).await
    }

    async fn bases(&self) -> String {
        add(&self.client, GROUP, known(GROUP).points(0..COUNT)).await
    }

    /// Runs an MSM for each vector in one job, and checks the points if there are any.
    async fn run(&self, id: &str, vectors: &[Vec<u8>], split: Split) -> Result<(), Reason> {
        let mut job = Job::default();
        for scalars in vectors {
            let vector = job.vector(Scalars::new(GROUP, Le, scalars.clone()).unwrap());
            job.msm(Msm::new(vector, id)).split(split);
        }
        let sums = self.client.compute(job).await.map_err(reason)?;
        for (sum, scalars) in sums.iter().zip(vectors) {
            assert!(sum.point == known(GROUP).msm(0, scalars), "a wrong point");
        }
        Ok(())
    }

    async fn ejected(&self) -> Vec<String> {
        let workers = self.client.status().await.unwrap().workers.into_iter();
        workers.filter(|one| one.state == WorkerState::Ejected).map(|one| one.name).collect()
    }

    fn short_audits(&self) -> f64 {
        self.front.metric("short_audits_total", &[])
    }
}

fn uniform(seed: u64) -> Vec<u8> {
    reference::uniform_scalars(GROUP, seed, COUNT)
}

#[tokio::test(flavor = "multi_thread")]
async fn wrong_digit_sums_are_replaced_and_their_worker_is_ejected() {
    let torsion = reference::torsion(GROUP, 3).unwrap();
    let lies = [
        (lying(|sums| add_to(&mut sums[5], 0, &generator(false))), Split::Points),
        (lying(|sums| add_to(&mut sums[0], 0, &generator(false))), Split::Windows),
        (lying(move |sums| add_to(&mut sums[1], 0, &torsion)), Split::Points),
        // These errors cancel in the point.
        (
            lying(|sums| {
                let width = (8..=20).step_by(2).find(|width| 255 / width + 1 == sums.len());
                add_to(&mut sums[2], width.unwrap() as u32, &generator(false));
                add_to(&mut sums[3], 0, &generator(true));
            }),
            Split::Points,
        ),
        // It withholds its digit sums, as a worker with a table would, and so gets a repeat.
        (Tampering::sums(|sum| sum.point = generator(false).into()), Split::Points),
    ];
    for (lie, split) in lies {
        let fleet = Fleet::of_three(lie).await;
        fleet.run(&fleet.bases().await, &[uniform(1)], split).await.unwrap();
        assert_eq!(fleet.ejected().await, ["0"]);
        assert!(fleet.short_audits() >= 2.0);
        drained(&fleet.front);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_auditor_that_lies_is_ejected_and_not_the_worker_that_it_accuses() {
    let accusing = changing(|points| points == 1, |sum| add_to(&mut sum[0], 0, &generator(false)));
    let fleet = Fleet::of_three(accusing).await;
    // The job fails as unavailable if the liar's own task had passed by then.
    let outcome = fleet.run(&fleet.bases().await, &[uniform(1)], Split::Points).await;
    assert!(matches!(outcome, Ok(()) | Err(Reason::Unavailable)), "{outcome:?}");
    assert_eq!(fleet.ejected().await, ["0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replayed_answer_is_caught() {
    let first = Mutex::new(None);
    let replaying = lying(move |sums| {
        sums.clone_from_slice(first.lock().unwrap().get_or_insert(sums.to_vec()));
    });
    let fleet = Fleet::of_three(replaying).await;
    let id = fleet.bases().await;
    for (seed, ejected) in [(1, 0), (2, 1)] {
        fleet.run(&id, &[uniform(seed)], Split::Points).await.unwrap();
        assert_eq!(fleet.ejected().await.len(), ejected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_that_cancel_across_msms_or_tasks_are_caught() {
    let turn = AtomicUsize::new(0);
    let alternating =
        lying(move |sums| add_to(&mut sums[0], 0, &generator(turn.fetch_add(1, SeqCst) % 2 == 1)));
    let fleet = Fleet::of_three(alternating).await;
    fleet.run(&fleet.bases().await, &[uniform(1), uniform(1)], Split::Points).await.unwrap();
    assert_eq!(fleet.ejected().await, ["0"]);

    // The sum of these workers' points is right. Either may be asked to settle the other's dispute.
    let [plus, minus] =
        [false, true].map(|sign| lying(move |sums| add_to(&mut sums[0], 0, &generator(sign))));
    let fleet = Fleet::start(1.0, [honest(), plus, honest(), minus, honest()]).await;
    match fleet.run(&fleet.bases().await, &[uniform(1)], Split::Points).await {
        Ok(()) => assert_eq!(fleet.ejected().await, ["1", "3"]),
        Err(reason) => assert_eq!(reason, Reason::Internal),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_third_worker_a_lie_fails_the_job() {
    let liar = lying(|sums| add_to(&mut sums[1], 0, &generator(false)));
    let fleet = Fleet::start(1.0, [liar, honest()]).await;
    let outcome = fleet.run(&fleet.bases().await, &[uniform(1)], Split::Points).await;
    assert_eq!(outcome, Err(Reason::Internal));
    assert_eq!(fleet.front.metric("audits_total", &["unsettled"]), 1.0);
    assert!(fleet.ejected().await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_is_short_where_the_method_holds_and_a_repeat_elsewhere() {
    let fleet = Fleet::start(1.0, [honest(), honest()]).await;
    let outside = [reference::curve_point(GROUP, 1), known(GROUP).points(1..COUNT)].concat();
    let mut upload = Upload::default();
    upload.check = Check::Curve;
    let outside = Points::from_bytes(GROUP, PointEncoding::Raw, outside).unwrap();
    let trusted = fleet.client.add_bases(&outside, &upload).await.unwrap().id;
    let checked = fleet.bases().await;

    let changed = |change: fn(usize, &mut [u8])| {
        let mut scalars = uniform(1);
        scalars.chunks_mut(32).enumerate().for_each(|(index, scalar)| change(index, scalar));
        scalars
    };
    let packed = changed(|index, scalar| scalar[[0, 1, 32, 32][index % 4]..].fill(0));
    let short = changed(|_, scalar| scalar[4..].fill(0));
    let but_the_first = changed(|index, scalar| scalar[..32 * usize::from(index == 0)].fill(0));
    let counts = || [fleet.short_audits(), fleet.front.metric("audits_total", &["agreed"])];
    for (id, scalars, split, short_audits) in [
        (&checked, uniform(1), Split::Points, 2.0),
        (&checked, uniform(1), Split::Windows, 2.0),
        (&checked, packed, Split::Points, 2.0),
        (&checked, short, Split::Points, 0.0),
        (&trusted, but_the_first, Split::Points, 0.0),
    ] {
        let [short_before, before] = counts();
        fleet.run(id, &[scalars], split).await.unwrap();
        assert_eq!(counts(), [short_before + short_audits, before + 2.0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_task_is_asked_for_digit_sums_whether_it_is_audited_or_not() {
    let asked = Arc::new(AtomicUsize::new(0));
    let counting =
        [asked.clone(), asked.clone()].map(|asked| lying(move |_| _ = asked.fetch_add(1, SeqCst)));
    let fleet = Fleet::start(0.5, counting).await;
    let scalars = uniform(1)[..32 * 1600].to_vec();
    fleet.run(&fleet.bases().await, &vec![scalars; 16], Split::Points).await.unwrap();
    assert_eq!(asked.load(SeqCst), 32);
    // All or none are audited once in two billion runs.
    assert!((1.0..32.0).contains(&fleet.short_audits()));
}

/// A task that could have a short audit either uses no table, or is repeated without one.
#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_column_from_redis_is_not_used_or_is_caught() {
    let redis = Redis::start("");
    let warm = |rate: f64| {
        let tables = "--table-copies 2 --table-multipliers 1";
        let dev = Dev::start(&format!("--redis {} {tables} --audit-rate {rate}", redis.url()));
        dev.add("key", 0..COUNT);
        dev.shell.ok("bases prepare key");
        dev.shell.write("scalars", reference::uniform_scalars(BN254, 1, COUNT));
        dev
    };
    drop(warm(0.0));
    for key in redis.keys("*") {
        let key = key.strip_prefix("bucketworks:tables:v1:").unwrap().strip_suffix(":0").unwrap();
        let wrong = known(BN254).points(1..COUNT + 1);
        Cache::open(&redis.url()).unwrap().put(key, wrong.into()).await.unwrap();
    }
    let msm = "msm --bases key --scalars scalars --scalar-format le";
    let right = known(BN254).msm(0, &reference::uniform_scalars(BN254, 1, COUNT));
    let dev = warm(1.0);
    assert_eq!(dev.shell.ok(msm), hex::encode(right));
    assert_eq!(dev.server.metric("short_audits_total", &[]), 1.0);

    // Forty jobs all go unaudited once in twenty billion runs.
    let dev = warm(0.45);
    let refusal = (0..40).find_map(|_| dev.shell.run(msm).err()).unwrap();
    assert!(refusal.contains("an audit found two different answers"), "{refusal}");
}

fn judging(change: impl Fn(Verdict) -> Verdict + Send + Sync + 'static) -> Tampering {
    Tampering { verdict: Box::new(change), ..honest() }
}

/// A job that brings these points, and takes the first once.
async fn first_point(client: &Client, points: Points) -> Result<Vec<u8>, Reason> {
    let (mut job, mut one) = (Job::default(), vec![0; 32]);
    one[0] = 1;
    let bases = job.one_shot(points, Check::Subgroup);
    let vector = job.vector(Scalars::new(GROUP, Le, one).unwrap());
    job.msm(Msm::new(vector, bases));
    Ok(client.compute(job).await.map_err(reason)?.remove(0).point)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_conversion_does_not_become_the_bases() {
    let raw = known(GROUP).points(0..4);
    let encoding = PointEncoding::ArkworksCompressed;
    let encoded = PointCodec::new(GROUP, encoding).unwrap().encode(&raw);
    let points = Points::from_bytes(GROUP, encoding, encoded).unwrap();
    let other = Bytes::from(known(GROUP).points(1..5));
    let converting = judging(move |_| Ok(CheckPointsResponse { raw: other.clone() }));
    let fleet = Fleet::of_three(converting).await;
    assert_eq!(first_point(&fleet.client, points).await.unwrap(), raw[..SIZE]);
    assert_eq!(fleet.ejected().await, ["0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_verdict_on_an_upload_is_overruled_at_any_rate() {
    let good = known(GROUP).points(0..4);
    let bad = [good.clone(), reference::curve_point(GROUP, 1)].concat();
    let accepting = judging(|_| Ok(CheckPointsResponse::default()));
    let refusing = judging(|_| Err(Failure::new(Reason::PointOffSubgroup, "a lie").at(0).into()));
    for (liar, raw, expected) in
        [(accepting, bad, Err(Reason::PointOffSubgroup)), (refusing, good, Ok(()))]
    {
        let fleet = Fleet::start(1e-9, [liar, honest(), honest()]).await;
        let points = Points::from_bytes(GROUP, PointEncoding::Raw, raw).unwrap();
        let added = fleet.client.add_bases(&points, &Upload::default()).await;
        assert_eq!(added.map(drop).map_err(reason), expected);
        assert_eq!(fleet.ejected().await, ["0"]);
    }
}
