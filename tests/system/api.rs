//! Jobs through the SDK, and through gRPC as a client in any language would send them.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use bucketworks_client::{
    Check, Client, Error, Job, Msm, PointEncoding::Raw, Points, ScalarEncoding::Le, Scalars, Split,
    Sum, Upload,
};
use bucketworks_curves::{Group, reference};
use bucketworks_proto::{
    Failure, Reason,
    v1::{self, compute_request::Part, msm::Source, msm_service_client::MsmServiceClient},
};
use num_bigint::BigUint;
use tokio_stream::StreamExt;
use tonic::{Code, Status};
use tonic_reflection::pb::v1 as reflection;
use tonic_types::StatusExt;

use crate::{
    canary::{Canary, client, coordinator, drained},
    doubles::Latch,
    harness::{BN254, Cluster, known, le, wait_until},
};

const SPLITS: [Split; 3] = [Split::Auto, Split::Points, Split::Windows];

pub(crate) async fn add(client: &Client, group: Group, raw: Vec<u8>) -> String {
    client
        .add_bases(&Points::from_bytes(group, Raw, raw).unwrap(), &Upload::default())
        .await
        .unwrap()
        .id
}

pub(crate) async fn msm(
    client: &Client,
    bases: &str,
    offset: usize,
    scalars: &[u8],
    split: Split,
) -> Result<Sum, Error> {
    let mut job = Job::default();
    let vector =
        job.vector(Scalars::new(client.get_bases(bases).await?.group, Le, scalars.to_vec())?);
    job.msm(Msm::new(vector, bases).base_offset(offset as u64)).split(split);
    Ok(client.compute(job).await?.remove(0))
}

/// Scalars that are quick to compute with, and still reach both halves of a window split.
pub(crate) fn sparse_scalars(count: usize) -> Vec<u8> {
    le(
        BN254,
        (0..count).map(|index| BigUint::from(index % 251) << if index % 7 == 0 { 200 } else { 0 }),
    )
}

#[tokio::test]
async fn sub_ranges_and_waves_are_right_under_every_split() {
    // With this budget a wave is one message, and the longest job is larger than the budget.
    let cluster = Cluster::start("--scalar-memory 2MiB");
    let client = cluster.client().await;
    let id = add(&client, BN254, known(BN254).points(0..70_000)).await;
    for (offset, count) in
        [(0, 0), (70_000, 0), (0, 1), (69_999, 1), (16_383, 2), (16_384, 16_384), (3, 69_997)]
    {
        let scalars = if count < 10 {
            reference::uniform_scalars(BN254, 2, count)
        } else {
            sparse_scalars(count)
        };
        for split in SPLITS {
            let sum = msm(&client, &id, offset, &scalars, split).await.unwrap();
            assert_eq!(
                sum.point,
                known(BN254).msm(offset, &scalars),
                "{count} from {offset}, {split}"
            );
            assert_eq!(
                sum.shares.iter().map(|share| share.points * share.bits.len() as u64).sum::<u64>(),
                254 * count as u64
            );
            assert!(
                count < 100 || sum.shares.iter().any(|share| share.worker != sum.shares[0].worker)
            );
        }
    }
    assert_eq!(cluster.coordinator.metric("buffered_bytes", &[]), 0.0);
    assert_eq!(
        cluster.workers[0].metric("worker_chunks_loaded_total", &[]),
        cluster.workers[1].metric("worker_chunks_loaded_total", &[])
    );
}

#[tokio::test]
async fn hard_inputs_survive_every_split() {
    let cluster = Cluster::start("");
    let client = cluster.client().await;
    for group in [BN254, Group::Bls12_381G1, Group::Mnt4_298G1] {
        let (point, infinity) = (known(group).points(0..1), vec![0; group.point_bytes()]);
        let mut opposite = point.clone();
        bucketworks_curves::negate(group, &mut opposite);
        let points = [&point[..], &point, &infinity, &opposite, &point, &opposite].concat();
        let id = add(&client, group, points.clone()).await;

        // Two workers cut the bits in half, so these end and begin at the cut.
        let (order, cut) =
            (&group.parameters().order, BigUint::from(1u8) << (group.scalar_bits() / 2));
        let edges =
            [order - 1u8, &cut - 1u8, 1u8.into(), cut.clone(), (&cut << 100) - 1u8, BigUint::ZERO];
        let cancelling = [1u8, 1, 1, 1, 0, 1].map(|times| (order - 2u8) * times);
        for scalars in [le(group, edges), le(group, vec![order - 1u8; 6]), le(group, cancelling)] {
            for split in SPLITS {
                let sum = msm(&client, &id, 0, &scalars, split).await.unwrap();
                assert_eq!(
                    sum.point,
                    reference::double_and_add(group, &points, &scalars),
                    "{group}, {split}"
                );
            }
        }
    }
}

#[tokio::test]
async fn one_job_shares_vectors_among_sets_and_groups() {
    let cluster = Cluster::start("");
    let (client, g2) = (cluster.client().await, Group::Bn254G2);
    let (in_g1, in_g2) = (
        add(&client, BN254, known(BN254).points(0..50)).await,
        add(&client, g2, known(g2).points(0..50)).await,
    );
    let (witness, other) =
        (reference::uniform_scalars(BN254, 3, 40), reference::uniform_scalars(Group::Pallas, 4, 7));

    let mut job = Job::default();
    let first = job.vector(Scalars::new(BN254, Le, witness.clone()).unwrap());
    let second = job.vector(Scalars::new(Group::Pallas, Le, other.clone()).unwrap());
    let fresh = job.one_shot(
        Points::from_bytes(Group::Pallas, Raw, known(Group::Pallas).points(0..9)).unwrap(),
        Check::Subgroup,
    );
    job.msm(Msm::new(second, fresh.clone()).base_offset(2))
        .msm(Msm::new(first, &in_g1))
        .msm(Msm::new(first, &in_g2).scalar_offset(1).base_offset(11))
        .msm(Msm::new(first, &in_g1).scalar_offset(5).length(3).base_offset(47));
    let expected = [
        known(Group::Pallas).msm(2, &other),
        known(BN254).msm(0, &witness),
        known(g2).msm(11, &witness[32..]),
        known(BN254).msm(47, &witness[160..256]),
    ];
    let all = futures::future::try_join_all(
        SPLITS.repeat(3).into_iter().map(|split| client.compute(job.split(split).clone())),
    );
    for sums in all.await.unwrap() {
        assert_eq!(sums.into_iter().map(|sum| sum.point).collect::<Vec<_>>(), expected);
    }
    assert_eq!(cluster.coordinator.metric("points_total", &["bn254-g2"]), 9.0 * 39.0);
    assert_eq!(cluster.coordinator.metric("jobs_total", &["pallas", "\"ok\""]), 9.0);

    job.msm(Msm::new(first, fresh).length(1));
    assert!(
        client
            .compute(job)
            .await
            .unwrap_err()
            .to_string()
            .contains("bn254-g1 and pallas, whose orders differ")
    );
}

pub(crate) fn header(bases: &str, count: u64) -> v1::ComputeHeader {
    let msm = v1::Msm {
        source: Some(Source::Bases(bases.to_owned())),
        output_encoding: v1::PointEncoding::Raw.into(),
        ..Default::default()
    };
    let vector = v1::ScalarVector {
        encoding: v1::ScalarEncoding::Le.into(),
        count,
        reduce: false,
        ..Default::default()
    };
    v1::ComputeHeader { msms: vec![msm], vectors: vec![vector], ..Default::default() }
}

async fn compute(cluster: &Cluster, parts: Vec<Part>) -> Result<Vec<u8>, Status> {
    let requests = tokio_stream::iter(parts.into_iter().map(v1::ComputeRequest::from));
    let response = MsmServiceClient::new(cluster.channel().await).compute(requests).await?;
    Ok(response.into_inner().results.remove(0).point.into())
}

#[tokio::test]
async fn data_may_be_cut_anywhere_but_must_be_whole() {
    let cluster = Cluster::start("");
    let id = add(&cluster.client().await, BN254, known(BN254).points(0..9)).await;
    let scalars = reference::uniform_scalars(BN254, 5, 4);
    let send = |count, data: &[u8]| {
        let data = data.chunks(13).map(|piece| Part::Scalars(piece.to_vec().into()));
        compute(&cluster, [Part::Header(header(&id, count))].into_iter().chain(data).collect())
    };
    assert_eq!(send(4, &scalars).await.unwrap(), known(BN254).msm(0, &scalars));

    let status = send(4, &scalars[..96]).await.unwrap_err();
    let info = status.get_details_error_info().unwrap();
    assert_eq!(
        (status.code(), &*info.domain, &*info.reason, &*info.metadata["index"]),
        (Code::InvalidArgument, "bucketworks", "WRONG_LENGTH", "3")
    );
    assert!(
        send(3, &scalars).await.unwrap_err().message().contains("more scalars than were declared")
    );

    let secret = [0xab; 32];
    let status = send(5, &[&scalars[..], &secret].concat()).await.unwrap_err();
    let failure = Failure::from(status.clone());
    assert_eq!((failure.reason, failure.index), (Reason::ScalarOutOfRange, Some(4)));
    assert!(!format!("{status:?}{}", cluster.coordinator.log()).contains("abab"));
    assert_eq!(cluster.coordinator.metric("jobs_total", &["refused"]), 3.0);
}

#[tokio::test]
async fn bad_headers_are_refused_before_any_data() {
    let cluster = Cluster::start("");
    let id = add(&cluster.client().await, BN254, known(BN254).points(0..9)).await;
    let huge = v1::Points::new(BN254, Raw, 1 << 25, Check::Subgroup);
    type Change<'a> = &'a dyn Fn(&mut v1::ComputeHeader);
    let cases: [(Change<'_>, Reason); 13] = [
        (&|header| header.msms.clear(), Reason::InvalidRequest),
        (&|header| header.msms = vec![header.msms[0].clone(); 257], Reason::LimitExceeded),
        (&|header| header.msms[0].vector = 1, Reason::InvalidRequest),
        (&|header| header.msms[0].source = None, Reason::InvalidRequest),
        (&|header| header.msms[0].source = Some(Source::OneShotBases(0)), Reason::InvalidRequest),
        (
            &|header| header.msms[0].source = Some(Source::Bases("nobody".to_owned())),
            Reason::UnknownBases,
        ),
        (&|header| header.msms[0].output_encoding = 0, Reason::InvalidRequest),
        (&|header| header.msms[0].base_offset = u64::MAX, Reason::PastTheEnd),
        (&|header| header.msms[0].scalar_offset = 5, Reason::PastTheEnd),
        (&|header| header.vectors[0].encoding = 99, Reason::InvalidRequest),
        (&|header| header.vectors.push(header.vectors[0].clone()), Reason::InvalidRequest),
        (&|header| header.one_shot_bases.push(huge.clone()), Reason::LimitExceeded),
        (&|header| header.split = 99, Reason::InvalidRequest),
    ];
    for (index, (change, reason)) in cases.into_iter().enumerate() {
        let mut header = header(&id, 4);
        change(&mut header);
        let failure =
            Failure::from(compute(&cluster, vec![Part::Header(header)]).await.unwrap_err());
        assert_eq!(failure.reason, reason, "case {index}: {failure}");
    }
    for parts in
        [vec![], vec![Part::Scalars(vec![0; 32].into())], vec![Part::Header(header(&id, 1)); 2]]
    {
        assert_eq!(compute(&cluster, parts).await.unwrap_err().code(), Code::InvalidArgument);
    }
    let oversized = vec![Part::Header(header(&id, 1)), Part::Scalars(vec![0; 5 << 20].into())];
    assert_eq!(compute(&cluster, oversized).await.unwrap_err().code(), Code::OutOfRange);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_leaves_cancels_its_tasks() {
    let latches = [(); 2].map(|()| Arc::<Latch>::default());
    let (a, b) = (latches[0].backend().serve("a").await, latches[1].backend().serve("b").await);
    let front = coordinator(&[&a, &b], "");
    let call = Canary::small(client(&front.address).await).await.spawn(Split::Windows);
    wait_until("both compute", || latches.iter().all(|latch| latch.entered.load(SeqCst) == 1));
    call.abort();
    wait_until("both have stopped", || {
        latches.iter().all(|latch| latch.cancelled.load(SeqCst) == 1)
    });
    wait_until("the job is counted", || front.metric("jobs_total", &["cancelled"]) == 1.0);
    drained(&front);
}

#[tokio::test]
async fn health_and_reflection_answer() {
    let cluster = Cluster::start("");
    let mut health = tonic_health::pb::health_client::HealthClient::new(cluster.channel().await);
    let status = health
        .check(tonic_health::pb::HealthCheckRequest::default())
        .await
        .unwrap()
        .into_inner()
        .status();
    assert_eq!(status, tonic_health::ServingStatus::Serving.into());

    let message_request =
        Some(reflection::server_reflection_request::MessageRequest::ListServices(String::new()));
    let request = tokio_stream::once(reflection::ServerReflectionRequest {
        host: String::new(),
        message_request,
    });
    let mut client =
        reflection::server_reflection_client::ServerReflectionClient::new(cluster.channel().await);
    let listing = format!(
        "{:?}",
        client.server_reflection_info(request).await.unwrap().into_inner().next().await
    );
    assert!(
        listing.contains("bucketworks.v1.MsmService")
            && listing.contains("bucketworks.v1.BasesService"),
        "{listing}"
    );
}
