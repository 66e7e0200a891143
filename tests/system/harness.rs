//! Starting servers on addresses of their own, running commands, and reading what they say.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpStream},
    ops::Range,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bucketworks_client::Client;
use bucketworks_curves::{Group, reference};
use num_bigint::BigUint;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_bucketworks-under-test");
pub(crate) const BN254: Group = Group::Bn254G1;

pub(crate) fn known(group: Group) -> reference::KnownBases {
    reference::KnownBases { group, seed: 1 }
}

/// Scalars in the `le` encoding.
pub(crate) fn le(group: Group, scalars: impl IntoIterator<Item = BigUint>) -> Vec<u8> {
    scalars.into_iter().flat_map(|scalar| bucketworks_curves::cases::le(group, &scalar)).collect()
}

/// Says so past the test harness's capture, in a line that `scripts/test` puts in its summary.
pub(crate) fn say_skipped(why: &str) {
    let test = std::thread::current();
    writeln!(std::io::stderr(), "skipped: {}: {why}", test.name().unwrap_or("a test")).ok();
}

/// Skips a test for want of something that `scripts/test --all` installs.
pub(crate) fn skip(why: &str) {
    assert!(std::env::var_os("BUCKETWORKS_NO_SKIPS").is_none(), "cannot skip: {why}");
    say_skipped(why);
}

/// A folder of the public test vectors, if they are at hand.
pub(crate) fn vectors(name: &str) -> Option<PathBuf> {
    let root = std::env::var_os("BUCKETWORKS_VECTORS");
    if root.is_none() {
        say_skipped("it needs BUCKETWORKS_VECTORS");
    }
    root.map(|root| PathBuf::from(root).join(name))
}

/// The sum of the series of a metric that have these labels, from Prometheus's text.
pub(crate) fn metric(text: &str, name: &str, labels: &[&str]) -> f64 {
    let name = format!("bucketworks_{name}");
    let series = text.lines().filter(|line| {
        line.split(['{', ' ']).next() == Some(&name)
            && labels.iter().all(|label| line.contains(label))
    });
    let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    values.reduce(|a, b| a + b).unwrap_or_else(|| panic!("no series {name} with {labels:?}"))
}

pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A loopback address that no other server of this run has. On a shared one, a port that a killed
/// server gives up could go to another test's server, which would then get its calls.
pub(crate) fn own_host() -> Ipv4Addr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let index = TAKEN.fetch_add(1, Relaxed);
    let [run, high, low] =
        [std::process::id(), index / 250, index].map(|part| (part % 250) as u8 + 1);
    Ipv4Addr::new(127, run, high, low)
}

/// The binary with these space-separated arguments, and none of the caller's settings.
fn command(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.arg0("bucketworks").args(arguments.split_whitespace()).env_clear();
    // PoCL looks for a linker, and would compile every kernel twice.
    command.env("PATH", "/usr/bin:/bin").env("POCL_WORK_GROUP_SPECIALIZATION", "0");
    command
}

/// A server process, killed when dropped.
pub(crate) struct Server {
    child: Child,
    pub(crate) address: String,
    metrics: String,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub(crate) fn start(arguments: &str) -> Self {
        Self::start_with(arguments, &[])
    }

    pub(crate) fn start_with(arguments: &str, variables: &[(&str, &str)]) -> Self {
        let (mut command, listen) = (command(arguments), format!("{}:0", own_host()));
        command.env("BUCKETWORKS_LISTEN", &listen).env("BUCKETWORKS_METRICS_LISTEN", &listen);
        command.envs(variables.iter().copied());
        Self::spawn(command)
    }

    /// Waits until the server that a command starts is listening.
    pub(crate) fn spawn(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (stderr, log) =
            (BufReader::new(child.stderr.take().unwrap()), Arc::<Mutex<String>>::default());
        let mut server =
            Self { child, address: String::new(), metrics: String::new(), log: log.clone() };
        std::thread::spawn(move || {
            stderr
                .lines()
                .map_while(Result::ok)
                .for_each(|line| *log.lock().unwrap() += &(line + "\n"))
        });

        wait_until("the server listens", || {
            assert_eq!(server.child.try_wait().unwrap(), None, "{}", server.log());
            server.log().contains("metrics listening on")
        });
        let log = server.log();
        let mut addresses = log.lines().rev().filter_map(|line| {
            Some(line.split_once("listening on ")?.1.split('"').next()?.to_owned())
        });
        (server.metrics, server.address) = (addresses.next().unwrap(), addresses.next().unwrap());
        server
    }

    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The log is read by another thread, so it may lag behind a reply.
    pub(crate) fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text:?}"), || self.log().contains(text));
    }

    /// The status code and the body.
    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        let (mut stream, mut response) =
            (TcpStream::connect(&self.metrics).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// The sum of a metric's series that have all these labels.
    pub(crate) fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        metric(&self.get("/metrics").1, name, labels)
    }

    pub(crate) fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub(crate) fn channel(&self) -> tonic::transport::Channel {
        bucketworks_proto::transport::endpoint(format!("http://{}", self.address))
            .unwrap()
            .connect_lazy()
    }

    /// `VmRSS` or `VmHWM`, in bytes.
    pub(crate) fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
    }

    /// From now on, an allocation that would take `VmData` beyond this many bytes fails.
    pub(crate) fn limit_memory(&self, bytes: u64) {
        use rustix::process::{Resource, Rlimit, prlimit};
        let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Data, limit).unwrap();
    }

    pub(crate) fn descriptors(&self) -> usize {
        // A server forbids core dumps, so only root may list them. Linux 6.2 tells anyone their number.
        let path = format!("/proc/{}/fd", self.child.id());
        let stated = |_| fs::metadata(&path).unwrap().len() as usize;
        let count = fs::read_dir(&path).map_or_else(stated, Iterator::count);
        if count == 0 {
            say_skipped("counting a server's descriptors needs root or Linux 6.2");
        }
        count
    }

    /// The soft and the hard limit on the size of its core dumps.
    pub(crate) fn core_limits(&self) -> Vec<String> {
        let limits = fs::read_to_string(format!("/proc/{}/limits", self.child.id())).unwrap();
        let line = limits.lines().find_map(|line| line.strip_prefix("Max core file size")).unwrap();
        line.split_whitespace().take(2).map(str::to_owned).collect()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        wait_until("the server exits", || self.child.try_wait().unwrap().is_some());
        wait_until("its whole log has been read", || Arc::strong_count(&self.log) == 1);
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// A directory in which commands run.
pub(crate) struct Shell {
    directory: TempDir,
    server: String,
}

impl Shell {
    /// With no cluster: nothing can listen on port 0.
    pub(crate) fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), server: "http://127.0.0.1:0".to_owned() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The text, in which `@` stands for this directory.
    pub(crate) fn with_paths(&self, text: &str) -> String {
        text.replace('@', &self.path("").display().to_string())
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// The binary in this directory, against this shell's cluster.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = command(arguments);
        command.current_dir(&self.directory);
        command.env("BUCKETWORKS_SERVER", &self.server).env("BUCKETWORKS_RETRIES", "2");
        command
    }

    /// Stdout on success, and stderr on a failure that is orderly and prints no result.
    pub(crate) fn run(&self, arguments: &str) -> Result<String, String> {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8(bytes).unwrap().trim_end().to_owned());
        if output.status.success() {
            return Ok(stdout);
        }
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && stdout.is_empty(),
            "{arguments}: {stdout}{stderr}"
        );
        Err(stderr)
    }

    #[track_caller]
    pub(crate) fn ok(&self, arguments: &str) -> String {
        self.run(arguments).expect(arguments)
    }

    pub(crate) fn json(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &str, cause: &str) {
        let message = self.run(arguments).expect_err(arguments);
        assert!(message.contains(cause), "{arguments}: expected {cause:?} in {message:?}");
    }
}

/// A coordinator with a store in a directory, and two workers.
pub(crate) struct Cluster {
    pub(crate) coordinator: Server,
    pub(crate) workers: [Server; 2],
    pub(crate) shell: Shell,
    flags: String,
}

impl Cluster {
    /// Worker `a` has the best backend and `b` the portable one, so forced splits check both.
    pub(crate) fn start(flags: &str) -> Self {
        let workers = ["a", "b --backend portable"]
            .map(|rest| Server::start(&format!("worker --threads 1 --name {rest}")));
        let mut shell = Shell::new();
        let flags = format!(
            "--worker {} --worker {} --store file://{} --hedge-after 600 {flags}",
            workers[0].address,
            workers[1].address,
            shell.path("store").display()
        );
        let coordinator = Self::coordinator(&flags, &mut shell);
        Self { coordinator, workers, shell, flags }
    }

    fn coordinator(flags: &str, shell: &mut Shell) -> Server {
        let coordinator = Server::start(&format!("coordinator {flags}"));
        wait_until("both workers have joined", || coordinator.metric("workers", &[]) == 2.0);
        shell.server = format!("http://{}", coordinator.address);
        coordinator
    }

    pub(crate) fn restart_coordinator(&mut self) {
        self.coordinator.kill();
        self.coordinator = Self::coordinator(&self.flags, &mut self.shell);
    }

    pub(crate) async fn client(&self) -> Client {
        Client::connect(&self.coordinator.address).await.unwrap()
    }

    pub(crate) async fn channel(&self) -> tonic::transport::Channel {
        tonic::transport::Endpoint::from_shared(self.shell.server.clone())
            .unwrap()
            .connect()
            .await
            .unwrap()
    }

    /// Every file in the store.
    pub(crate) fn stored(&self) -> Vec<PathBuf> {
        fn files(path: &Path) -> Vec<PathBuf> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
                Err(_) => vec![path.to_owned()],
            }
        }
        let mut files = files(&self.shell.path("store"));
        files.sort();
        files
    }
}

/// A coordinator and its workers in one process, and commands on BN254 against it.
pub(crate) struct Dev {
    pub(crate) server: Server,
    pub(crate) shell: Shell,
}

impl Dev {
    /// With one worker, unless the flags ask for more.
    pub(crate) fn start(flags: &str) -> Self {
        let workers = if flags.contains("--workers") { "" } else { "--workers 1" };
        Self::from(Server::start(&format!("dev {workers} --hedge-after 600 {flags}")))
    }

    pub(crate) fn from(server: Server) -> Self {
        let mut shell = Shell::new();
        wait_until("the cluster is ready", || server.get("/readyz").0 == 200);
        shell.server = format!("http://{}", server.address);
        Self { server, shell }
    }

    pub(crate) async fn client(&self) -> Client {
        Client::connect(&self.server.address).await.unwrap()
    }

    /// Stores these of the known bases, and returns their id.
    pub(crate) fn add(&self, name: &str, bases: Range<usize>) -> String {
        self.shell.write("points", known(BN254).points(bases));
        self.shell.ok(&format!("bases add points --format raw --group bn254-g1 --name {name}"))
    }

    /// Runs a job on a set that holds these of the known bases, and checks its result if it has one.
    pub(crate) fn msm(&self, arguments: &str, bases: Range<usize>) -> Result<(), String> {
        let mut scalars = reference::uniform_scalars(BN254, 7, bases.len());
        // A few hundred are enough to reach every window.
        let step = bases.len() / 300 + 1;
        scalars.chunks_mut(32 * step).for_each(|run| run[32..].fill(0));
        self.shell.write("scalars", &scalars);
        let point = self
            .shell
            .run(&format!("msm --scalars scalars --scalar-format le --bases {arguments}"))?;
        assert_eq!(point, hex::encode(known(BN254).msm(bases.start, &scalars)));
        Ok(())
    }

    #[track_caller]
    pub(crate) fn check(&self, arguments: &str, bases: Range<usize>) {
        self.msm(arguments, bases).unwrap();
    }
}
