//! Stand-ins that misbehave on request: workers in this process, and a TCP proxy.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use bucketworks_backend::{Backend, Cancel, Column, Cpu, Error, Layout, Outcome, Stripe, Task};
use bucketworks_curves::{Check, Group, PointCodec};
use bucketworks_proto::{
    Buffers, ReadDirectly, transport,
    worker::v1::{
        run_task_response::Part,
        worker_service_client::WorkerServiceClient,
        worker_service_server::{WorkerService, WorkerServiceServer},
        *,
    },
};
use bucketworks_worker::{Config, Worker};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, tcp},
    runtime::Handle,
    task::block_in_place,
};
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::harness::wait_until;

type Hook = dyn Fn(Outcome, &Cancel) -> Result<Outcome, Error> + Send + Sync;

/// How much longer a [`FakeBackend`] takes over a sum without a table, one with, and a step of a build.
#[derive(Clone, Copy, Default)]
pub(crate) struct Delays {
    pub(crate) plain: Duration,
    pub(crate) with_table: Duration,
    pub(crate) building: Duration,
}

/// A real backend whose every sum then goes through a hook.
pub(crate) struct FakeBackend {
    cpu: Cpu,
    hook: Box<Hook>,
    pub(crate) name: Arc<Mutex<&'static str>>,
    pub(crate) groups: &'static [Group],
    /// The stripes that it has loaded.
    pub(crate) loads: Arc<AtomicUsize>,
    pub(crate) delays: Arc<Mutex<Delays>>,
}

impl FakeBackend {
    pub(crate) fn new(
        hook: impl Fn(Outcome, &Cancel) -> Result<Outcome, Error> + Send + Sync + 'static,
    ) -> Self {
        Self {
            cpu: Cpu::new(&Default::default()).unwrap(),
            hook: Box::new(hook),
            name: Arc::new("fake".into()),
            groups: Group::ALL,
            loads: Arc::default(),
            delays: Arc::default(),
        }
    }

    /// Each task takes this much longer, unless it is cancelled.
    pub(crate) fn paced(millis: u64) -> Self {
        Self::new(move |outcome, cancel| {
            let start = std::time::Instant::now();
            while start.elapsed() < Duration::from_millis(millis) {
                cancel.check()?;
                std::thread::sleep(Duration::from_millis(2));
            }
            Ok(outcome)
        })
    }

    /// It reports no additions, so a coordinator cannot measure it and goes by its stated speed.
    pub(crate) fn unmeasured() -> Self {
        Self::new(|mut outcome: Outcome, _| {
            outcome.additions = 0;
            Ok(outcome)
        })
    }

    pub(crate) async fn serve(self, name: &str) -> String {
        FakeWorker::serve(Config::new(name, Arc::new(self)), PROTOCOL, 0).await
    }
}

impl Backend for FakeBackend {
    fn name(&self) -> &'static str {
        *self.name.lock().unwrap()
    }

    fn threads(&self) -> usize {
        1
    }

    /// Every column helps, whatever the real kernels gain.
    fn cost(&self, _: Group, _: u64, _: usize, layout: Layout) -> f32 {
        1.0 / (1 + layout.columns().count()) as f32
    }

    fn groups(&self) -> &[Group] {
        self.groups
    }

    fn validate(
        &self,
        codec: &PointCodec,
        points: &[u8],
        first: u64,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        self.cpu.validate(codec, points, first, check, cancel)
    }

    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, Error> {
        self.loads.fetch_add(1, SeqCst);
        self.cpu.load(group, raw, check)
    }

    fn save(&self, stripe: &Stripe) -> Result<Vec<u8>, Error> {
        self.cpu.save(stripe)
    }

    fn multiply(
        &self,
        group: Group,
        raw: &[u8],
        column: Column,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        let delays = *self.delays.lock().unwrap();
        std::thread::sleep(delays.building);
        self.cpu.multiply(group, raw, column, cancel)
    }

    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        let Delays { plain, with_table, .. } = *self.delays.lock().unwrap();
        std::thread::sleep(if task.layout()? == Layout::NONE { plain } else { with_table });
        (self.hook)(self.cpu.msm(task, cancel)?, cancel)
    }

    fn msm_by_digits(
        &self,
        task: &Task<'_>,
        digit_bits: u32,
        cancel: &Cancel,
    ) -> Result<Option<Outcome>, Error> {
        let outcome = self.cpu.msm_by_digits(task, digit_bits, cancel)?;
        outcome.map(|outcome| (self.hook)(outcome, cancel)).transpose()
    }
}

/// Holds tasks until it is opened or they are cancelled.
#[derive(Default)]
pub(crate) struct Latch {
    pub(crate) open: AtomicBool,
    /// Lets this many of the first tasks through while it is closed.
    pub(crate) passes: AtomicUsize,
    pub(crate) entered: AtomicUsize,
    pub(crate) cancelled: AtomicUsize,
}

impl Latch {
    pub(crate) fn backend(self: &Arc<Self>) -> FakeBackend {
        let latch = self.clone();
        FakeBackend::new(move |outcome, cancel| {
            let earlier = latch.entered.fetch_add(1, SeqCst);
            while !latch.open.load(SeqCst) && earlier >= latch.passes.load(SeqCst) {
                cancel.check().inspect_err(|_| _ = latch.cancelled.fetch_add(1, SeqCst))?;
                std::thread::sleep(Duration::from_millis(2));
            }
            Ok(outcome)
        })
    }
}

/// Waits until the worker at an address holds this many tasks, running or queued.
pub(crate) fn wait_for_tasks(address: &str, count: u32) {
    let channel = transport::endpoint(format!("http://{address}")).unwrap().connect_lazy();
    let (mut worker, runtime) = (WorkerServiceClient::new(channel), Handle::current());
    wait_until(&format!("the worker holds {count} tasks"), || {
        let about = block_in_place(|| runtime.block_on(worker.describe(DescribeRequest {})));
        about.unwrap().get_ref().tasks == count
    });
}

/// What a worker replies when it has checked some points.
pub(crate) type Verdict = Result<CheckPointsResponse, Status>;

/// What a [`FakeWorker`] does to its replies.
pub(crate) struct Tampering {
    pub(crate) sum: Arc<dyn Fn(&mut Sum) + Send + Sync>,
    pub(crate) verdict: Box<dyn Fn(Verdict) -> Verdict + Send + Sync>,
}

impl Tampering {
    pub(crate) fn sums(change: impl Fn(&mut Sum) + Send + Sync + 'static) -> Self {
        Self { sum: Arc::new(change), verdict: Box::new(|verdict| verdict) }
    }
}

/// A real worker that states any protocol, and tampers with its replies.
pub(crate) struct FakeWorker {
    worker: Worker,
    protocol: u32,
    tampering: Tampering,
}

impl FakeWorker {
    /// One that adds `shift` to the task number in its sums.
    pub(crate) async fn serve(config: Config, protocol: u32, shift: u64) -> String {
        let shifting = Tampering::sums(move |sum| sum.task = sum.task.wrapping_add(shift));
        Self::tampering(config, protocol, shifting).await
    }

    /// Serves until the test's runtime ends, and returns the address.
    pub(crate) async fn tampering(config: Config, protocol: u32, tampering: Tampering) -> String {
        let worker = Worker::new(config, &Default::default()).unwrap();
        let service = WorkerServiceServer::new(Self { worker, protocol, tampering });
        let service = service.max_decoding_message_size(MAX_MESSAGE_BYTES);
        let routes = Routes::new(ReadDirectly::new(service, Buffers::new(0)));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(transport::serve(listener, None, routes, DESCRIPTORS, std::future::pending()));
        address
    }
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl WorkerService for FakeWorker {
    type RunTaskStream = BoxStream<'static, Result<RunTaskResponse, Status>>;

    async fn describe(&self, request: Request<DescribeRequest>) -> Reply<DescribeResponse> {
        let about = self.worker.describe(request).await?;
        Ok(about.map(|about| DescribeResponse { protocol: self.protocol, ..about }))
    }

    async fn run_task(
        &self,
        request: Request<Streaming<RunTaskRequest>>,
    ) -> Reply<Self::RunTaskStream> {
        let change = self.tampering.sum.clone();
        let changed = move |mut reply: RunTaskResponse| {
            if let Some(Part::Sum(sum)) = &mut reply.part {
                change(sum);
            }
            reply
        };
        Ok(self.worker.run_task(request).await?.map(|replies| replies.map_ok(changed).boxed()))
    }

    async fn check_points(
        &self,
        request: Request<CheckPointsRequest>,
    ) -> Reply<CheckPointsResponse> {
        let verdict = self.worker.check_points(request).await.map(Response::into_inner);
        (self.tampering.verdict)(verdict).map(Response::new)
    }

    async fn get_warmth(&self, request: Request<GetWarmthRequest>) -> Reply<GetWarmthResponse> {
        self.worker.get_warmth(request).await
    }

    async fn forget(&self, request: Request<ForgetRequest>) -> Reply<ForgetResponse> {
        self.worker.forget(request).await
    }

    async fn compile(&self, request: Request<CompileRequest>) -> Reply<CompileResponse> {
        self.worker.compile(request).await
    }
}

/// Forwards new connections to its target, and nothing at all while it is frozen.
pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    pub(crate) target: Mutex<String>,
    pub(crate) frozen: AtomicBool,
    /// The limit for each connection and direction. Zero means none.
    pub(crate) bytes_per_second: AtomicUsize,
}

impl Proxy {
    pub(crate) async fn start(target: &str) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, target) = (listener.local_addr().unwrap(), target.to_owned().into());
        let proxy =
            Arc::new(Self { address, target, frozen: false.into(), bytes_per_second: 0.into() });
        let accepting = proxy.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let target = accepting.target.lock().unwrap().clone();
                let Ok(far) = TcpStream::connect(target).await else { continue };
                let (near, far) = (near.into_split(), far.into_split());
                tokio::spawn(accepting.clone().pump(near.0, far.1));
                tokio::spawn(accepting.clone().pump(far.0, near.1));
            }
        });
        proxy
    }

    async fn pump(
        self: Arc<Self>,
        mut from: tcp::OwnedReadHalf,
        mut to: tcp::OwnedWriteHalf,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let count = from.read(&mut buffer).await?;
            while self.frozen.load(SeqCst) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            if count == 0 {
                return Ok(());
            }
            to.write_all(&buffer[..count]).await?;
            if let Some(micros) =
                (1_000_000 * count).checked_div(self.bytes_per_second.load(SeqCst))
            {
                tokio::time::sleep(Duration::from_micros(micros as u64)).await;
            }
        }
    }
}
