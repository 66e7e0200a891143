//! A worker that does no arithmetic, for tests of the coordinator alone. It takes only `raw` points, and
//! its every sum is infinity, which is right for the zero scalars that these tests send.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use bucketworks_client::{
    Bases, Check, Client, Error, Job, Msm, PointEncoding, Points, Reason, ScalarEncoding, Scalars,
};
use bucketworks_proto::{
    transport,
    v1::{Priority, Warmth},
    worker::v1::{
        run_task_response::Part,
        worker_service_server::{WorkerService, WorkerServiceServer},
        *,
    },
};
use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{net::TcpListener, sync::Semaphore, task::JoinHandle};
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::harness::{BN254, known, wait_until};

pub(crate) struct StubState {
    pub(crate) address: String,
    pub(crate) about: Mutex<DescribeResponse>,
    pub(crate) warmth: Mutex<Warmth>,
    /// It asks for the first chunk of every task.
    pub(crate) cold: AtomicBool,
    /// The seconds that it reports for each term. With none, a task takes a millisecond.
    pub(crate) pace: Mutex<Option<f64>>,
    /// Calls of these priorities end only when they get one of `releases`. An upload's is unspecified.
    held: Mutex<Vec<Priority>>,
    pub(crate) releases: Semaphore,
    pub(crate) holding: AtomicUsize,
    /// The priority and the terms of each task, in order of arrival.
    pub(crate) tasks: Mutex<Vec<(Priority, u32)>>,
    /// Those of all messages of tasks, but for their headers.
    pub(crate) received_bytes: AtomicUsize,
    pub(crate) describes: AtomicUsize,
    pub(crate) warmth_calls: AtomicUsize,
}

struct StubWorker(Arc<StubState>);

/// Counts a call for as long as it is held.
struct Holding<'a>(&'a AtomicUsize);

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl StubState {
    /// Serves until the test's runtime ends. It is so slow on paper that every task is large.
    pub(crate) async fn serve(name: &str) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let about = DescribeResponse {
            name: name.to_owned(),
            instance: name.to_owned(),
            protocol: PROTOCOL,
            groups: vec![BN254.to_string()],
            speed: 1e5,
            ..Default::default()
        };
        let state = Arc::new(Self {
            address: listener.local_addr().unwrap().to_string(),
            about: about.into(),
            warmth: Mutex::default(),
            cold: false.into(),
            pace: Mutex::default(),
            held: Mutex::default(),
            releases: Semaphore::new(0),
            holding: 0.into(),
            tasks: Mutex::default(),
            received_bytes: 0.into(),
            describes: 0.into(),
            warmth_calls: 0.into(),
        });
        let service = WorkerServiceServer::new(StubWorker(state.clone()));
        let routes = Routes::new(service.max_decoding_message_size(MAX_MESSAGE_BYTES));
        tokio::spawn(transport::serve(listener, None, routes, DESCRIPTORS, std::future::pending()));
        state
    }

    pub(crate) fn hold(&self, priorities: &[Priority]) {
        *self.held.lock().unwrap() = priorities.to_vec();
    }

    pub(crate) fn release_all(&self) {
        self.releases.close();
    }

    pub(crate) fn wait_for_held(&self, count: usize) {
        let what = format!("the worker holds {count} calls");
        wait_until(&what, || self.holding.load(SeqCst) == count);
    }

    /// After two more health checks, the coordinator has acted on what the worker says of itself now.
    pub(crate) fn wait_for_checks(&self, count: usize) {
        let target = self.describes.load(SeqCst) + count;
        wait_until("the worker has been checked", || self.describes.load(SeqCst) >= target);
    }

    async fn pass(&self, priority: Priority) {
        if self.held.lock().unwrap().contains(&priority) {
            self.holding.fetch_add(1, SeqCst);
            let _holding = Holding(&self.holding);
            if let Ok(release) = self.releases.acquire().await {
                release.forget();
            }
        }
    }
}

#[tonic::async_trait]
impl WorkerService for StubWorker {
    type RunTaskStream = BoxStream<'static, Result<RunTaskResponse, Status>>;

    async fn describe(
        &self,
        _: Request<DescribeRequest>,
    ) -> Result<Response<DescribeResponse>, Status> {
        self.0.describes.fetch_add(1, SeqCst);
        Ok(self.0.about.lock().unwrap().clone().into())
    }

    async fn run_task(
        &self,
        request: Request<Streaming<RunTaskRequest>>,
    ) -> Result<Response<Self::RunTaskStream>, Status> {
        let (state, mut messages) = (self.0.clone(), request.into_inner());
        let first = messages.message().await?.and_then(|message| message.part);
        let Some(run_task_request::Part::Header(header)) = first else {
            return Err(Status::cancelled("no header"));
        };
        let terms = header.spans.iter().map(|span| span.length).sum();
        state.tasks.lock().unwrap().push((header.priority(), terms));
        let missing = Missing { spans: state.cold.load(SeqCst).then_some(0).into_iter().collect() };
        let sum = async move {
            while let Ok(Some(message)) = messages.message().await {
                state.received_bytes.fetch_add(prost::Message::encoded_len(&message), SeqCst);
            }
            state.pass(header.priority()).await;
            let point = vec![0; BN254.point_bytes()].into();
            let seconds = state.pace.lock().unwrap().map_or(0.001, |pace| pace * f64::from(terms));
            Part::Sum(Sum { task: header.task, point, seconds, additions: terms.into() })
        };
        let parts = stream::iter([Part::Missing(missing)]).chain(stream::once(sum));
        Ok(parts.map(|part| Ok(RunTaskResponse { part: Some(part) })).boxed().into())
    }

    async fn check_points(
        &self,
        request: Request<CheckPointsRequest>,
    ) -> Result<Response<CheckPointsResponse>, Status> {
        self.0.pass(request.get_ref().priority()).await;
        Ok(CheckPointsResponse::default().into())
    }

    async fn get_warmth(
        &self,
        _: Request<GetWarmthRequest>,
    ) -> Result<Response<GetWarmthResponse>, Status> {
        self.0.warmth_calls.fetch_add(1, SeqCst);
        Ok(GetWarmthResponse { warmth: Some(self.0.warmth.lock().unwrap().clone()) }.into())
    }

    async fn forget(&self, _: Request<ForgetRequest>) -> Result<Response<ForgetResponse>, Status> {
        Ok(ForgetResponse::default().into())
    }

    /// As a worker of the first release answers.
    async fn compile(
        &self,
        _: Request<CompileRequest>,
    ) -> Result<Response<CompileResponse>, Status> {
        Err(Status::unimplemented(""))
    }
}

/// One of the known points, this many times over.
pub(crate) fn repeated_points(which: usize, count: usize) -> Points {
    let raw = known(BN254).points(which..which + 1).repeat(count);
    Points::from_bytes(BN254, PointEncoding::Raw, raw).unwrap()
}

fn add_zeros(mut job: Job, bases: Bases, count: usize) -> Job {
    let zeros = Scalars::new(BN254, ScalarEncoding::Le, Bytes::from(vec![0; 32 * count]));
    let vector = job.vector(zeros.unwrap());
    job.msm(Msm::new(vector, bases));
    job
}

/// A job of this many zero scalars.
pub(crate) fn zeros(bases: impl Into<Bases>, count: usize) -> Job {
    add_zeros(Job::default(), bases.into(), count)
}

pub(crate) fn one_shot_zeros(count: usize) -> Job {
    let mut job = Job::default();
    let bases = job.one_shot(repeated_points(0, count), Check::Curve);
    add_zeros(job, bases, count)
}

pub(crate) fn reason(error: Error) -> Reason {
    let Error::Failed(failure) = error else { panic!("an untyped error: {error}") };
    failure.reason
}

/// Runs a job in the background.
pub(crate) fn submit(client: &Client, job: &Job) -> JoinHandle<Result<(), Reason>> {
    let (client, job) = (client.clone(), job.clone());
    tokio::spawn(async move { client.compute(job).await.map(drop).map_err(reason) })
}
