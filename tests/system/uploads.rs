//! What the store holds after uploads that succeed, fail, stop halfway or repair.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use bucketworks_client::{Check, Client, Error, PointEncoding, Points, Split, Upload};
use bucketworks_curves::{CHUNK_POINTS, Digest, Group, PointCodec, reference};
use bucketworks_proto::{
    Failure, Reason,
    v1::{self, bases_service_client::BasesServiceClient, upload_bases_request::Part},
};
use tokio_stream::StreamExt;

use crate::{
    api::{add, msm, sparse_scalars},
    harness::{BN254, Cluster, known, wait_until},
};

/// Two chunks and a bit.
const COUNT: usize = 2 * CHUNK_POINTS + 5;
const CHUNK_BYTES: usize = 64 * CHUNK_POINTS;

fn header(encoding: PointEncoding) -> v1::UploadHeader {
    let points = Some(v1::Points::new(BN254, encoding, COUNT as u64, Check::Subgroup));
    v1::UploadHeader { points, name: "key".to_owned(), ..Default::default() }
}

fn with_digests(raw: &[u8]) -> v1::UploadHeader {
    v1::UploadHeader {
        chunk_digests: raw.chunks(CHUNK_BYTES).flat_map(|chunk| Digest::of(chunk).0).collect(),
        ..header(PointEncoding::Raw)
    }
}

fn messages(header: v1::UploadHeader, data: &[u8]) -> Vec<v1::UploadBasesRequest> {
    let data = data.chunks(100_001).map(|piece| Part::Points(piece.to_vec().into()));
    [Part::Header(header)].into_iter().chain(data).map(Into::into).collect()
}

async fn upload(
    cluster: &Cluster,
    header: v1::UploadHeader,
    data: &[u8],
) -> Result<String, Failure> {
    let mut service = BasesServiceClient::new(cluster.channel().await);
    Ok(service
        .upload_bases(tokio_stream::iter(messages(header, data)))
        .await?
        .into_inner()
        .bases
        .unwrap()
        .id)
}

/// Adds the points with the SDK, and returns the id and the end of each chunk that it sent.
async fn add_and_watch(client: &Client, raw: &[u8]) -> (String, Vec<u64>) {
    let sent = Arc::<Mutex<Vec<u64>>>::default();
    let record = sent.clone();
    let client = client.clone().with_progress(move |progress| {
        record.lock().unwrap().extend(progress.step.starts_with("sending").then_some(progress.done))
    });
    let id = add(&client, BN254, raw.to_vec()).await;
    (id, sent.lock().unwrap().clone())
}

#[tokio::test]
async fn a_plain_upload_gets_the_id_that_the_sdk_computes() {
    let (cluster, raw) = (Cluster::start(""), known(BN254).points(0..COUNT));
    let encoded = PointCodec::new(BN254, PointEncoding::Evm).unwrap().encode(&raw);
    let id = upload(&cluster, header(PointEncoding::Evm), &encoded).await.unwrap();
    assert_eq!(cluster.stored().len(), 6, "three chunks, a manifest, a name and a start");
    assert_eq!(add_and_watch(&cluster.client().await, &raw).await, (id, vec![]));
}

#[tokio::test]
async fn compressed_points_that_the_cluster_has_are_not_decompressed_again() {
    let (cluster, raw) = (Cluster::start(""), known(BN254).points(0..COUNT));
    let steps = Arc::<Mutex<Vec<&str>>>::default();
    let record = steps.clone();
    let client = cluster.client().await;
    let client = client.with_progress(move |progress| record.lock().unwrap().push(progress.step));
    // Gives the id, and whether the points were decompressed, which "hashing points" does.
    let add_compressed = async |raw: &[u8]| {
        let encoding = PointEncoding::GnarkCompressed;
        let bytes = PointCodec::new(BN254, encoding).unwrap().encode(raw);
        steps.lock().unwrap().clear();
        let points = Points::from_bytes(BN254, encoding, bytes).unwrap();
        let id = client.add_bases(&points, &Upload::default()).await.unwrap().id;
        (id, steps.lock().unwrap().contains(&"hashing points"))
    };
    let id = add(&client, BN254, raw.clone()).await;
    assert_eq!(add_compressed(&raw).await, (id.clone(), false));

    // These differ from that set only in the sign of their last point.
    let mut other = raw.clone();
    bucketworks_curves::negate(BN254, &mut other[64 * (COUNT - 1)..]);
    let (other_id, decompressed) = add_compressed(&other).await;
    assert!(decompressed && other_id != id);
    assert_eq!(add_compressed(&other).await, (other_id, false));
    assert_eq!(add_compressed(&raw).await, (id.clone(), false));

    // A set that has lost a chunk is not recognised, so adding it mends it.
    let lost = cluster.stored().into_iter().find(|path| path.ends_with(format!("{id}/1.subgroup")));
    fs::remove_file(lost.as_ref().unwrap()).unwrap();
    assert_eq!(add_compressed(&raw).await, (id, true));
    assert!(lost.unwrap().exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_upload_leaves_nothing() {
    let (cluster, raw) = (Cluster::start(""), known(BN254).points(0..COUNT));
    let mut bad = raw.clone();
    bad[2 * CHUNK_BYTES + 64] ^= 1;
    let mut swapped = raw.clone();
    swapped[2 * CHUNK_BYTES..].rotate_left(64);
    let (plain, last) = (header(PointEncoding::Raw), Some(2 * CHUNK_POINTS as u64 + 1));
    for (header, data, expected) in [
        (plain.clone(), &bad[..], (Reason::PointOffCurve, last)),
        (with_digests(&bad), &bad, (Reason::PointOffCurve, last)),
        (with_digests(&raw), &swapped, (Reason::InvalidRequest, None)),
        (plain.clone(), &raw[..2 * CHUNK_BYTES + 70], (Reason::WrongLength, last)),
        (plain.clone(), &[&raw[..], &[0]].concat(), (Reason::WrongLength, None)),
        (
            v1::UploadHeader { skipped_chunks: vec![0], ..plain.clone() },
            &raw,
            (Reason::InvalidRequest, None),
        ),
        (
            v1::UploadHeader { skipped_chunks: vec![0, 1, 2], ..with_digests(&raw) },
            &[],
            (Reason::ChunksMissing, None),
        ),
    ] {
        let failure = upload(&cluster, header, data).await.unwrap_err();
        assert_eq!((failure.reason, failure.index), expected, "{failure}");
        assert!(cluster.stored().is_empty(), "{failure}");
    }

    let mut service = BasesServiceClient::new(cluster.channel().await);
    let stalled =
        tokio_stream::iter(messages(plain, &raw[..CHUNK_BYTES])).chain(tokio_stream::pending());
    let call = tokio::spawn(async move { service.upload_bases(stalled).await });
    wait_until("a chunk is staged", || !cluster.stored().is_empty());
    call.abort();
    wait_until("the cancelled upload has gone", || cluster.stored().is_empty());
}

#[tokio::test]
async fn an_upload_resumes_and_repairs_with_only_what_is_missing() {
    let (mut cluster, raw) = (Cluster::start(""), known(BN254).points(0..COUNT));
    let failure =
        upload(&cluster, with_digests(&raw), &raw[..CHUNK_BYTES + 100]).await.unwrap_err();
    assert_eq!(failure.reason, Reason::WrongLength);
    assert_eq!(cluster.shell.ok("bases list"), "");

    cluster.restart_coordinator();
    let client = cluster.client().await;
    let (id, sent) = add_and_watch(&client, &raw).await;
    assert_eq!(sent, [2 * CHUNK_POINTS as u64, COUNT as u64]);

    let second = &cluster.stored()[1];
    fs::write(second, [&fs::read(second).unwrap()[..], b"!"].concat()).unwrap();
    let scalars = sparse_scalars(COUNT);
    let Err(Error::Failed(failure)) = msm(&client, &id, 0, &scalars, Split::Auto).await else {
        panic!("a damaged chunk was used")
    };
    assert!(
        failure.reason == Reason::ChunksMissing && failure.message.contains("[1]"),
        "{failure}"
    );
    assert_eq!(add_and_watch(&client, &raw).await.1, [2 * CHUNK_POINTS as u64]);
    assert_eq!(
        msm(&client, &id, 0, &scalars, Split::Auto).await.unwrap().point,
        known(BN254).msm(0, &scalars)
    );
}

#[tokio::test]
async fn chunks_that_go_during_an_upload_are_sent_again_a_few_times() {
    let (cluster, raw) = (Cluster::start(""), known(BN254).points(0..CHUNK_POINTS + 1));
    let client = cluster.client().await;
    add(&client, BN254, raw.clone()).await;
    let (chunks, points) =
        (cluster.stored(), Points::from_bytes(BN254, PointEncoding::Raw, raw).unwrap());
    for (losses, rounds, expected) in [(3, 4, None), (4, 4, Some(Reason::ChunksMissing))] {
        fs::remove_file(&chunks[0]).unwrap();
        let (sent, chunks) = (Arc::<Mutex<usize>>::default(), chunks.clone());
        let counter = sent.clone();
        // While one of the two chunks is being sent, the store loses the other.
        let client = client.clone().with_progress(move |progress| {
            let mut sent = counter.lock().unwrap();
            if progress.step.starts_with("sending") {
                *sent += 1;
                if *sent <= losses {
                    fs::remove_file(&chunks[usize::from(progress.done < progress.total)]).unwrap();
                }
            }
        });
        let reason = match client.add_bases(&points, &Upload::default()).await {
            Err(Error::Failed(failure)) => Some(failure.reason),
            added => added.map(|_| None).unwrap(),
        };
        assert_eq!((reason, *sent.lock().unwrap()), (expected, rounds));
    }
}

#[tokio::test]
async fn a_checked_upload_of_a_trusted_set_runs_the_check() {
    let (cluster, group) = (Cluster::start(""), Group::Bls12_381G1);
    let (client, checked, mut trusted) =
        (cluster.client().await, Upload::default(), Upload::default());
    trusted.check = bucketworks_client::Check::Curve;
    let points = |raw: &[u8]| Points::from_bytes(group, PointEncoding::Raw, raw.to_vec()).unwrap();

    let good = points(&known(group).points(0..3));
    for (upload, expected) in [(&trusted, false), (&checked, true), (&trusted, true)] {
        assert_eq!(client.add_bases(&good, upload).await.unwrap().subgroup_checked, expected);
        assert_eq!(cluster.stored().len(), 2);
    }

    let (stray, scalar) =
        (reference::curve_point(group, 1), reference::uniform_scalars(group, 1, 1));
    let id = client.add_bases(&points(&stray), &trusted).await.unwrap().id;
    assert!(
        client
            .add_bases(&points(&stray), &checked)
            .await
            .unwrap_err()
            .to_string()
            .contains("subgroup")
    );
    for split in [Split::Points, Split::Windows] {
        assert_eq!(
            msm(&client, &id, 0, &scalar, split).await.unwrap().point,
            reference::double_and_add(group, &stray, &scalar)
        );
    }
}
