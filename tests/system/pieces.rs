//! Jobs in pieces: packed scalars, further streams, and what a client can get wrong about both.

use bucketworks_client::{
    Client, ConnectOptions, Error, Job, Msm, Reason, ScalarEncoding, Scalars, Split,
};
use bucketworks_curves::{CHUNK_POINTS, reference};
use bucketworks_proto::{
    Failure,
    v1::{
        self, Packing, ScalarPiece, compute_in_pieces_request::Part,
        msm_service_client::MsmServiceClient, send_pieces_request::Part as FurtherPart,
    },
};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use num_bigint::BigUint;
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Streaming, transport::Channel};

use crate::{
    api::{add, header},
    canary::{Canary, client, coordinator, drained, worker},
    harness::{BN254, Cluster, Server, Shell, known, le, wait_until},
    stub::{StubState, repeated_points},
};

/// The scalars in a piece.
const PIECE: usize = 1 << 15;
const KEY: [u8; 16] = [7; 16];

/// A call of `ComputeInPieces` whose pieces the test sends.
struct OpenJob {
    pieces: mpsc::UnboundedSender<ScalarPiece>,
    sum: JoinHandle<Result<Vec<u8>, Failure>>,
}

/// An accepted call of `SendPieces`.
struct FurtherStream {
    pieces: mpsc::UnboundedSender<ScalarPiece>,
    _replies: Streaming<v1::SendPiecesResponse>,
}

fn authorised<T>(messages: T, label: &str) -> tonic::Request<T> {
    let mut request = tonic::Request::new(messages);
    let token = format!("Bearer {label}-0123456789abcdef");
    request.metadata_mut().insert("authorization", token.parse().unwrap());
    request
}

impl OpenJob {
    fn start(front: &Server, label: &str, header: v1::ComputeHeader, key: &[u8]) -> Self {
        let header = v1::ComputeHeader { join_key: key.to_vec().into(), ..header };
        let (pieces, queued) = mpsc::unbounded_channel();
        let parts = UnboundedReceiverStream::new(queued).map(Part::Piece);
        let parts = stream::iter([Part::Header(header)]).chain(parts);
        let request = authorised(parts.map(v1::ComputeInPiecesRequest::from).boxed(), label);
        let mut service = MsmServiceClient::new(front.channel());
        let sum = tokio::spawn(async move {
            let reply = service.compute_in_pieces(request).boxed().await?.into_inner();
            Ok(reply.response.unwrap().results[0].point.to_vec())
        });
        Self { pieces, sum }
    }

    /// Waits until the coordinator has this many jobs, so that streams can find this one.
    fn admitted(self, front: &Server, jobs: usize) -> Self {
        wait_until("the job is admitted", || front.metric("active_jobs", &[]) == jobs as f64);
        self
    }

    async fn finish(self, last: impl IntoIterator<Item = ScalarPiece>) -> Result<Vec<u8>, Failure> {
        last.into_iter().for_each(|piece| drop(self.pieces.send(piece)));
        drop(self.pieces);
        self.sum.await.unwrap()
    }
}

async fn join(channel: Channel, label: &str, key: &[u8]) -> Result<FurtherStream, Reason> {
    let (pieces, queued) = mpsc::unbounded_channel();
    let header = FurtherPart::Header(v1::SendPiecesHeader { join_key: key.to_vec().into() });
    let parts =
        stream::iter([header]).chain(UnboundedReceiverStream::new(queued).map(FurtherPart::Piece));
    let request = authorised(parts.map(v1::SendPiecesRequest::from).boxed(), label);
    let replies = MsmServiceClient::new(channel).send_pieces(request).boxed().await;
    let mut replies = replies.map_err(|status| Failure::from(status).reason)?.into_inner();
    replies.message().await.unwrap().unwrap();
    Ok(FurtherStream { pieces, _replies: replies })
}

impl Canary {
    fn header(&self) -> v1::ComputeHeader {
        header(&self.id, self.scalars.len() as u64 / 32)
    }

    fn piece(&self, number: usize) -> ScalarPiece {
        let scalars = self.scalars.slice(32 * PIECE * number..32 * PIECE * (number + 1));
        ScalarPiece { number: number as u64, scalars, ..Default::default() }
    }
}

/// Every kind of scalar, and few that are slow to compute with.
fn witness(count: usize) -> Vec<BigUint> {
    let order = &BN254.parameters().order;
    let scalar = |index: usize| match index % 1009 {
        0 => order / (index + 2),
        1 => order - index,
        2 => BigUint::from(index) << 100,
        _ => BigUint::from(u8::from(index.is_multiple_of(3))),
    };
    (0..count).map(scalar).collect()
}

fn encoded(scalars: &[BigUint], encoding: ScalarEncoding) -> Vec<u8> {
    if encoding == ScalarEncoding::Montgomery {
        let order = &BN254.parameters().order;
        return le(BN254, scalars.iter().map(|scalar| (scalar << 256u32) % order));
    }
    let mut bytes = le(BN254, scalars.iter().cloned());
    if encoding == ScalarEncoding::Be {
        bytes.chunks_mut(32).for_each(<[u8]>::reverse);
    }
    bytes
}

#[tokio::test(flavor = "multi_thread")]
async fn packed_scalars_give_the_right_sums_on_any_range_split_and_encoding() {
    let (cluster, count) = (Cluster::start(""), PIECE + 3001);
    let id = add(&cluster.client().await, BN254, known(BN254).points(0..count)).await;
    let values = witness(count);
    let plain = encoded(&values, ScalarEncoding::Le);
    // Each is a base offset, a scalar offset and a length. None starts a byte of kinds but the first.
    let msms = [(0, 0, count), (CHUNK_POINTS - 3, 1, 2000), (5, PIECE - 1002, 3003)];
    let expected = msms
        .map(|(base, first, length)| known(BN254).msm(base, &plain[32 * first..][..32 * length]));
    for (encoding, split, pack) in [
        (ScalarEncoding::Le, Split::Points, true),
        (ScalarEncoding::Be, Split::Windows, true),
        (ScalarEncoding::Montgomery, Split::Auto, true),
        (ScalarEncoding::Montgomery, Split::Points, false),
    ] {
        let (mut options, mut job) = (ConnectOptions::default(), Job::default());
        options.pack_scalars = pack;
        let client = Client::connect_with(&cluster.coordinator.address, &options).await.unwrap();
        let vector = job.vector(Scalars::new(BN254, encoding, encoded(&values, encoding)).unwrap());
        for (base, first, length) in msms {
            let msm = Msm::new(vector, &id).base_offset(base as u64).scalar_offset(first as u64);
            job.msm(msm.length(length as u64)).split(split);
        }
        let sums = client.compute(job).await.unwrap();
        assert!(sums.iter().map(|sum| &sum.point).eq(&expected), "{encoding}, {split}, {pack}");
    }
    drained(&cluster.coordinator);
}

#[tokio::test(flavor = "multi_thread")]
async fn packing_shrinks_both_legs_unless_it_is_turned_off() {
    let (worker, shell) = (StubState::serve("a").await, Shell::new());
    let front = coordinator(&[&worker.address], "");
    let upload = Default::default();
    let set = client(&front.address).await.add_bases(&repeated_points(0, PIECE), &upload).await;
    shell.write("zeros", vec![0; 32 * PIECE]);
    let msm = format!(
        "msm --server {} --bases {} --scalars zeros --scalar-format le",
        front.address,
        set.unwrap().id
    );
    // The coordinator relays what it gets, so a task shows what the client has sent.
    let [packed, plain] = ["", "--pack-scalars false"].map(|flag| {
        tokio::task::block_in_place(|| shell.ok(&format!("{msm} {flag}")));
        worker.received_bytes.swap(0, std::sync::atomic::Ordering::SeqCst)
    });
    assert!(packed < PIECE / 3 && plain >= 32 * PIECE, "{packed} {plain}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scalar_out_of_range_is_named_by_its_index_in_its_vector_or_reduced() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "");
    let canary = Canary::wide(client(&front.address).await, 4).await;
    let (order, index) = (&BN254.parameters().order, PIECE + CHUNK_POINTS + 5);
    for encoding in [ScalarEncoding::Le, ScalarEncoding::Be] {
        let mut scalars = canary.scalars.to_vec();
        for index in [index, index + 9] {
            scalars[32 * index..][..32].copy_from_slice(&le(BN254, [order.clone()]));
        }
        if encoding == ScalarEncoding::Be {
            scalars.chunks_mut(32).for_each(<[u8]>::reverse);
        }
        let run = |reduce| {
            let mut job = Job::default();
            let sound = Scalars::new(BN254, ScalarEncoding::Le, canary.scalars.clone()).unwrap();
            let faulty = Scalars::new(BN254, encoding, scalars.clone()).unwrap().reduce(reduce);
            for vector in [sound, faulty].map(|scalars| job.vector(scalars)) {
                job.msm(Msm::new(vector, &canary.id));
            }
            canary.client.compute(job)
        };
        let Err(Error::Failed(failure)) = run(false).await else { panic!("it was accepted") };
        assert_eq!(
            failure.message,
            format!("vector 1: scalar {index} is not below the group order")
        );
        assert_eq!((failure.reason, failure.index), (Reason::ScalarOutOfRange, Some(index as u64)));
        assert_eq!(run(true).await.unwrap()[1].point, canary.expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_of_the_specification_is_computed_and_its_corruptions_are_refused() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "");
    let id = add(&client(&front.address).await, BN254, known(BN254).points(0..5)).await;
    let [zero, one, short] = [0u32, 1, 300].map(BigUint::from);
    let values = [zero, one.clone(), short, one << 200u32, &BN254.parameters().order - 5u8];
    let [kinds, lengths, magnitudes] =
        [&[0xe4, 0x02][..], &[0x02, 0x81], &[0x2c, 0x01, 0x05]].map(Bytes::from_static);
    let example = ScalarPiece {
        number: 0,
        encoding: v1::ScalarEncoding::Montgomery.into(),
        scalars: encoded(&values[3..4], ScalarEncoding::Montgomery).into(),
        packing: Some(Packing { count: 5, kinds, lengths, magnitudes }),
    };
    let run = |pieces| OpenJob::start(&front, "any", header(&id, 5), &[]).finish(pieces);
    assert_eq!(run(vec![example.clone()]).await, Ok(known(BN254).msm(0, &le(BN254, values))));

    fn packing(piece: &mut ScalarPiece) -> &mut Packing {
        piece.packing.as_mut().unwrap()
    }
    /// This many zeros, which would take 128 times the room once unpacked.
    fn zeros(piece: &mut ScalarPiece, count: u32) {
        let kinds = vec![0; count as usize / 4].into();
        (piece.scalars, piece.packing) =
            (Bytes::new(), Some(Packing { count, kinds, ..Default::default() }));
    }
    type Change = fn(&mut ScalarPiece);
    let cases: [(Change, Reason, &str); 9] = [
        (|piece| packing(piece).count = u32::MAX, Reason::InvalidRequest, "piece 0: `kinds`"),
        (|piece| packing(piece).lengths.clear(), Reason::InvalidRequest, "piece 0: `lengths`"),
        (|piece| piece.scalars.clear(), Reason::InvalidRequest, "piece 0: `scalars`"),
        (|piece| piece.encoding = 99, Reason::InvalidRequest, "encoding is missing or unknown"),
        (|piece| piece.scalars = vec![0xff; 32].into(), Reason::ScalarOutOfRange, "scalar 3 is"),
        (|piece| piece.number = u64::MAX, Reason::WrongLength, "more scalars than were declared"),
        (|piece| zeros(piece, 0), Reason::InvalidRequest, "a piece has no scalars"),
        (|piece| zeros(piece, 4), Reason::WrongLength, "it has 4 scalars, not 5"),
        (|piece| zeros(piece, 16_000_000), Reason::InvalidRequest, "more than a piece's 32768"),
    ];
    for (change, reason, cause) in cases {
        let mut piece = example.clone();
        change(&mut piece);
        let failure = run(vec![piece]).await.unwrap_err();
        assert!(failure.reason == reason && failure.message.contains(cause), "{cause}: {failure}");
    }
    assert_eq!(run(vec![example; 2]).await.unwrap_err().message, "piece 0 has come twice");
    assert_eq!(run(Vec::new()).await.unwrap_err().reason, Reason::WrongLength);
    drained(&front);
}

/// The budget holds one piece, and each stream has more than it reads ahead.
#[tokio::test(flavor = "multi_thread")]
async fn pieces_on_three_connections_make_one_job_whichever_comes_first() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "--max-jobs 1 --scalar-memory 1MiB");
    let canary = Canary::wide(client(&front.address).await, 24).await;
    let job = OpenJob::start(&front, "any", canary.header(), &KEY).admitted(&front, 1);
    // They stay open, and the job does not wait for their end.
    let mut streams = Vec::new();
    for numbers in [[2, 5, 10, 11], [1, 3, 4, 9]] {
        let stream = join(front.channel(), "any", &KEY).await.unwrap();
        numbers.into_iter().for_each(|number| stream.pieces.send(canary.piece(number)).unwrap());
        streams.push(stream);
    }
    let sum = job.finish([0, 6, 7, 8].map(|number| canary.piece(number))).await;
    assert_eq!(sum, Ok(canary.expected));
    front.wait_for_log("streams=3");
    assert_eq!(front.metric("jobs_total", &[]), 1.0);
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_fails_if_a_piece_is_lost_out_of_order_or_on_a_broken_connection() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "");
    let canary = Canary::wide(client(&front.address).await, 6).await;
    let start = || {
        drained(&front);
        OpenJob::start(&front, "any", canary.header(), &KEY).admitted(&front, 1)
    };
    for numbers in [&[0, 2][..], &[0, 2, 1]] {
        let job = start();
        let FurtherStream { pieces, _replies } = join(front.channel(), "any", &KEY).await.unwrap();
        drop(pieces);
        let failure = job.finish(numbers.iter().map(|&number| canary.piece(number))).await;
        let Failure { reason, index, .. } = failure.unwrap_err();
        assert_eq!((reason, index), (Reason::WrongLength, Some(PIECE as u64)));
    }

    // Its connection lives on a runtime of its own, and closes with that.
    let (job, doomed) = (start(), tokio::runtime::Runtime::new().unwrap());
    let channel = {
        let _entered = doomed.enter();
        front.channel()
    };
    let _stream = join(channel, "any", &KEY).await.unwrap();
    doomed.shutdown_background();
    assert_eq!(job.finish([canary.piece(0)]).await.unwrap_err().reason, Reason::Cancelled);
    drained(&front);
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_join_only_their_labels_jobs_and_within_its_own_limits() {
    let (worker, shell) = (StubState::serve("a").await, Shell::new());
    let tokens = "compute one-0123456789abcdef label=one
        compute two-0123456789abcdef label=two
        manage admin-0123456789abcdef";
    shell.write("tokens", tokens);
    let flags = format!("--tokens {}", shell.path("tokens").display());
    let (front, mut options) = (coordinator(&[&worker.address], &flags), ConnectOptions::default());
    options.token = Some("admin-0123456789abcdef".to_owned());
    let admin = Client::connect_with(&front.address, &options).await.unwrap();
    let id = admin.add_bases(&repeated_points(0, 1), &Default::default()).await.unwrap().id;
    let start = |label, key: &[u8]| OpenJob::start(&front, label, header(&id, 1), key);
    let channel = front.channel();
    let offer = async |label, key: u8, count| {
        let streams =
            stream::iter(0..count).then(async |_| join(channel.clone(), label, &[key; 16]).await);
        streams.collect::<Vec<_>>().await
    };
    let refusals = |streams: &[Result<FurtherStream, Reason>]| -> Vec<_> {
        streams.iter().filter_map(|stream| stream.as_ref().err().copied()).collect()
    };

    drained(&front);
    let jobs = [1, 2, 3].map(|key| start("one", &[key; 16]).admitted(&front, key.into()));
    assert_eq!(refusals(&offer("one", 9, 1).await), [Reason::Unavailable]);
    assert_eq!(refusals(&offer("two", 1, 1).await), [Reason::Unavailable]);
    assert_eq!(refusals(&offer("admin", 1, 1).await), [Reason::PermissionDenied]);
    // A job has 15 further streams, and a label 32.
    let held = [offer("one", 1, 16).await, offer("one", 2, 15).await, offer("one", 3, 4).await];
    assert_eq!(held.each_ref().map(|streams| refusals(streams).len()), [1, 0, 2]);
    assert_eq!(refusals(&held[2]), [Reason::Overloaded; 2]);
    let _other = start("two", &[1; 16]).admitted(&front, 4);
    assert_eq!(refusals(&offer("two", 1, 15).await), []);
    for key in [&[1; 16][..], &[1; 15]] {
        assert_eq!(start("one", key).finish([]).await.unwrap_err().reason, Reason::InvalidRequest);
    }

    let [first, _second, _third] = jobs;
    let zero = ScalarPiece { scalars: vec![0; 32].into(), ..Default::default() };
    first.finish([zero]).await.unwrap();
    assert_eq!(refusals(&offer("one", 3, 13).await), [], "those of the first job are free");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sdk_sends_a_large_job_over_several_connections() {
    let a = worker("a");
    let front = coordinator(&[&a.address], "");
    let canary = Canary::wide(client(&front.address).await, 2).await;
    // It is 128 MiB, and only the last scalars of each vector are used.
    let mut job = Job::default();
    let unused = reference::uniform_scalars(BN254, 2, PIECE).repeat(15);
    let scalars = Bytes::from([&unused[..], &canary.scalars].concat());
    for _ in 0..8 {
        let vector = job.vector(Scalars::new(BN254, ScalarEncoding::Le, scalars.clone()).unwrap());
        job.msm(Msm::new(vector, &canary.id).scalar_offset(15 * PIECE as u64));
    }
    // On a busy machine, a job may be too slow for further streams, or end before they have joined.
    wait_until("a job has had four streams", || {
        let run = || tokio::runtime::Handle::current().block_on(canary.client.compute(job.clone()));
        let sums = tokio::task::block_in_place(run).unwrap();
        assert!(sums.iter().all(|sum| sum.point == canary.expected && sum.jobs.len() == 1));
        front.log().contains("streams=4")
    });
    drained(&front);
}
