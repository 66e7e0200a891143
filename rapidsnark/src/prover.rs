//! Proves with one key: on the cluster if there is one and the key is large, and otherwise, or if the
//! cluster fails, in this process.
//!
//! As in rapidsnark, the key's points get no subgroup check. Those of each proof do, as it is verified.

use std::{
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError},
    time::Instant,
};

use bucketworks_client::{
    self as client, Bases, Check, Engine, Group, Job, Points, Provider, Reason, Sum, blocking,
};
use bucketworks_embedding::{OUTAGE_PAUSE, Settings, block_sigpipe, log};
use bucketworks_provers::{
    self as provers, ScalarFormat,
    groth16::{SnarkjsProof, ZkeyFile, ZkeyOptions, ZkeyProver},
    read_scalars,
};

use crate::error::{Error, Result};

/// What `prover_object` points to.
pub(crate) struct Prover {
    pub(crate) group: Group,
    variables: usize,
    verbose: bool,
    place: Route,
}

enum Route {
    InProcess(ZkeyProver<Engine>),
    Cluster(Box<WithFallback>),
}

/// Each of the two provers is made when it is first needed.
struct WithFallback {
    url: String,
    settings: Settings,
    key: ZkeyFile,
    on_cluster: Mutex<Option<Arc<ZkeyProver<Leasing>>>>,
    in_process: Mutex<Option<Arc<ZkeyProver<Engine>>>>,
    last_failure: Mutex<Option<Instant>>,
    notice: Once,
}

/// A cluster that keeps a key only while it is in use, since no caller here can remove one.
struct Leasing(blocking::Client);

impl Provider for Leasing {
    fn register_points(&self, points: &Points, check: Check) -> ClientResult<Bases> {
        self.0.lease_points(points, check)
    }

    fn compute(&self, job: Job) -> ClientResult<Vec<Sum>> {
        self.0.compute(job)
    }
}

type ClientResult<T> = std::result::Result<T, client::Error>;
type ProverResult<T> = std::result::Result<T, provers::Error>;

impl Prover {
    /// Reads the settings from the environment, and takes the key in.
    pub(crate) fn new(key: ZkeyFile) -> Result<Self> {
        log::show_warnings();
        let mut settings = Settings::from_env().map_err(Error::other)?;
        let (group, variables, verbose) = (key.group(), key.variables(), settings.verbose);
        let place = match settings.server.take().filter(|_| variables >= settings.min_cluster_terms)
        {
            None => Route::InProcess(in_process(&key, &settings)?),
            Some(url) => {
                let both = Box::new(WithFallback {
                    url,
                    settings,
                    key,
                    on_cluster: Mutex::default(),
                    in_process: Mutex::default(),
                    last_failure: Mutex::default(),
                    notice: Once::new(),
                });
                if both.on_cluster(|_| Ok(()))?.is_none() {
                    both.in_process()?;
                }
                Route::Cluster(both)
            }
        };
        Ok(Self { group, variables, verbose, place })
    }

    pub(crate) fn prove(&self, wtns: &[u8]) -> Result<SnarkjsProof> {
        let start = Instant::now();
        let made = match &self.place {
            Route::InProcess(prover) => prover.prove(wtns.to_vec()),
            Route::Cluster(both) => both.prove(wtns),
        };
        let made = made.map_err(|error| match self.has_other_length(wtns) {
            true => Error::witness_length(error),
            false => error.into(),
        })?;
        if self.verbose {
            let is_local = made.report.witness_job.ids.is_empty();
            let place = if is_local { "in process" } else { "on the cluster" };
            let (variables, millis) = (self.variables, start.elapsed().as_secs_f64() * 1e3);
            log::line(format_args!(
                "Groth16 proof of {variables} variables {place}, {millis:.2} ms"
            ));
        }
        Ok(made)
    }

    /// Whether this is a sound witness for a circuit of another size.
    fn has_other_length(&self, wtns: &[u8]) -> bool {
        let witness = read_scalars(wtns.to_vec(), ScalarFormat::Wtns, self.group, false);
        witness.is_ok_and(|witness| witness.count() != self.variables as u64)
    }
}

impl WithFallback {
    fn prove(&self, wtns: &[u8]) -> ProverResult<SnarkjsProof> {
        match self.on_cluster(|prover| prover.prove(wtns.to_vec()))? {
            Some(made) => Ok(made),
            None => self.in_process()?.prove(wtns.to_vec()),
        }
    }

    fn in_process(&self) -> ProverResult<Arc<ZkeyProver<Engine>>> {
        get_or_make(&self.in_process, || in_process(&self.key, &self.settings))
    }

    /// Makes a call on the cluster. `None` leaves the work to this process.
    fn on_cluster<T>(
        &self,
        call: impl FnOnce(&ZkeyProver<Leasing>) -> ProverResult<T>,
    ) -> ProverResult<Option<T>> {
        if lock(&self.last_failure).is_some_and(|failure| failure.elapsed() < OUTAGE_PAUSE) {
            return Ok(None);
        }
        let open = || ZkeyProver::new(self.connect()?, &self.key, &options(&self.settings));
        match get_or_make(&self.on_cluster, open).and_then(|prover| call(&prover)) {
            Err(error) if self.settings.fallback && is_the_clusters(&error) => {
                *lock(&self.last_failure) = Some(Instant::now());
                let cause = Error::from(error).message;
                self.notice.call_once(|| {
                    log::line(format_args!(
                        "proving in process, because the cluster failed: {cause}"
                    ));
                });
                Ok(None)
            }
            settled => settled.map(Some),
        }
    }

    /// The client's threads inherit the signal mask of the thread that starts them.
    fn connect(&self) -> ClientResult<Leasing> {
        let connect = || {
            block_sigpipe();
            blocking::Client::connect_with(&self.url, &self.settings.connect).map(Leasing)
        };
        let connected = std::thread::scope(|scope| scope.spawn(connect).join());
        connected.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn in_process(key: &ZkeyFile, settings: &Settings) -> ProverResult<ZkeyProver<Engine>> {
    let engine = Engine::new(&settings.engine).map_err(client::Error::from)?;
    ZkeyProver::new(engine, key, &options(settings))
}

fn options(settings: &Settings) -> ZkeyOptions {
    let mut options = ZkeyOptions::default();
    options.check = Check::Curve;
    // A GPU is no multiplier, and leaves the quotient to the CPU's fastest.
    options.multiplier = settings.engine.backend.to_string().parse().unwrap_or_default();
    options
}

/// Whether the cluster has failed or refused, and not the key, the witness or a setting.
fn is_the_clusters(error: &provers::Error) -> bool {
    use Reason::*;
    match error {
        provers::Error::Content(client::Error::Connect { .. }) => true,
        provers::Error::Content(client::Error::Failed(failure)) => !matches!(
            failure.reason,
            InvalidRequest | WrongLength | MalformedPoint | PointOffCurve | ScalarOutOfRange
        ),
        _ => false,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// After a failure, the next call tries again.
fn get_or_make<T>(
    slot: &Mutex<Option<Arc<T>>>,
    make: impl FnOnce() -> ProverResult<T>,
) -> ProverResult<Arc<T>> {
    let mut slot = lock(slot);
    match &*slot {
        Some(made) => Ok(made.clone()),
        None => Ok(slot.insert(Arc::new(make()?)).clone()),
    }
}
