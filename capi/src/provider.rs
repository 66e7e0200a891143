//! Decides where each MSM runs: on the cluster if there is one and the MSM is large, and otherwise,
//! or if the cluster fails, in this process. All sums here are `raw` points.

use std::{
    sync::{
        Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use bucketworks_client::{
    self as client, Check, Engine, EngineError, Group, Job, Msm, PointEncoding, Points,
};
use bucketworks_curves::Partial;
use bucketworks_embedding::{OUTAGE_PAUSE, Settings, log};
use bytes::Bytes;

use crate::{
    cancel::CancelFlag,
    cluster::{Cluster, ClusterPart},
    error::{Error, ErrorCode, Result},
    terms::{PointSlice, ScalarSlice},
    transforms::Transforms,
};

/// `bucketworks_provider`.
pub(crate) struct MsmProvider {
    /// Tells its bases from those of other providers.
    number: u64,
    engine: Engine,
    cluster: Option<Cluster>,
    min_cluster_terms: usize,
    fallback: bool,
    /// Whether the cluster's sums are verified.
    verifies: bool,
    last_outage: Mutex<Option<Instant>>,
    fallback_notice: Once,
    verbose: bool,
    pub(crate) transforms: Transforms,
}

/// `bucketworks_bases`.
pub(crate) struct RegisteredBases {
    provider: u64,
    pub(crate) group: Group,
    count: usize,
    storage: BaseStorage,
}

enum BaseStorage {
    Loaded(bucketworks_backend::Bases),
    /// The copy serves small MSMs, a failure of the cluster, and the SDK when it sends them again.
    Leased {
        set: client::Bases,
        encoding: PointEncoding,
        copy: Bytes,
    },
}

/// One MSM of a batch.
pub(crate) struct RangeMsm<'a> {
    pub(crate) bases: &'a RegisteredBases,
    pub(crate) offset: usize,
    pub(crate) scalars: ScalarSlice<'a>,
}

impl MsmProvider {
    pub(crate) fn open(settings: Settings) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        log::show_warnings();
        let verifies = settings.connect.verify_key.is_some();
        let cluster = |url| Cluster::new(url, settings.connect, settings.engine.threads);
        let provider = Self {
            number: OPENED.fetch_add(1, Relaxed),
            engine: Engine::new(&settings.engine)?,
            cluster: settings.server.map(cluster).transpose()?,
            min_cluster_terms: settings.min_cluster_terms.max(1),
            fallback: settings.fallback,
            verifies,
            last_outage: Mutex::default(),
            fallback_notice: Once::new(),
            verbose: settings.verbose,
            transforms: Transforms::new(settings.engine.threads, settings.verbose),
        };
        let never = &CancelFlag::default();
        match provider.cluster.as_ref().map(|cluster| cluster.connect(never)) {
            Some(Err(error)) if error.code == ErrorCode::InvalidArgument => return Err(error),
            Some(Err(error)) => provider.fall_back(error)?,
            _ => {}
        }
        Ok(provider)
    }

    pub(crate) fn msm_points(
        &self,
        cancel: &CancelFlag,
        points: PointSlice<'_>,
        scalars: ScalarSlice<'_>,
    ) -> Result<Vec<u8>> {
        let (start, group, count) = (Instant::now(), points.group, points.count());
        if count != scalars.count() {
            return Err(Error::invalid(format!(
                "there are {count} points and {} scalars",
                scalars.count()
            )));
        }
        let remote =
            self.on_cluster(cancel, count, |cluster| cluster.msm_points(cancel, points, scalars));
        let Some(ClusterPart { mut sums, left_over }) = self.unless_untaggable(remote)? else {
            let sum = self.in_process(cancel, points, scalars)?;
            self.report(start, group, count, false);
            return Ok(sum);
        };
        let (mut other_points, mut other_scalars) = (Vec::new(), Vec::new());
        for range in &left_over {
            other_points.extend_from_slice(points.range(range.clone()).bytes);
            other_scalars.extend_from_slice(scalars.range(range.clone()).bytes);
        }
        let (points, scalars) = (
            PointSlice { bytes: &other_points, ..points },
            ScalarSlice { bytes: &other_scalars, ..scalars },
        );
        sums.push(self.in_process(cancel, points, scalars).map_err(|mut error| {
            // A point's position counts among those left over, and the caller needs its own.
            if let EngineError::Input(client::InputError::Point { index, .. }) = &mut error {
                let position = left_over.into_iter().flatten().nth(*index as usize);
                *index = position.map_or(*index, |position| position as u64);
            }
            error
        })?);
        self.report(start, group, count, true);
        Ok(group.combine(sums.into_iter().map(|point| Partial { shift: 0, point }).collect()))
    }

    pub(crate) fn register(
        &self,
        cancel: &CancelFlag,
        points: PointSlice<'_>,
        check: Check,
    ) -> Result<RegisteredBases> {
        let PointSlice { group, encoding, bytes, .. } = points;
        let leased = self.on_cluster(cancel, points.count(), |cluster| {
            let copy = Bytes::copy_from_slice(bytes);
            let set = cluster.lease(
                cancel,
                &Points::from_bytes(group, encoding, copy.clone())?,
                check,
            )?;
            Ok(BaseStorage::Leased { set, encoding, copy })
        });
        let storage = match self.unless_untaggable(leased)? {
            Some(leased) => leased,
            None => BaseStorage::Loaded(self.engine(cancel).bases(group, encoding, bytes, check)?),
        };
        Ok(RegisteredBases { provider: self.number, group, count: points.count(), storage })
    }

    /// The sum of each MSM. Those on leased bases are one job.
    pub(crate) fn batch(&self, cancel: &CancelFlag, msms: &[RangeMsm<'_>]) -> Result<Vec<Vec<u8>>> {
        let mut leased = Vec::new();
        for (index, msm) in msms.iter().enumerate() {
            self.check_range(msm).map_err(|error| error.in_batch(index, msms.len()))?;
            if let BaseStorage::Leased { set, .. } = &msm.bases.storage {
                leased.push((index, set));
            }
        }
        let (start, mut sums) = (Instant::now(), vec![None; msms.len()]);
        let terms = leased.iter().map(|&(index, _)| msms[index].scalars.count()).sum();
        let remote = self.on_cluster(cancel, terms, |cluster| {
            let groups: Vec<_> = leased.iter().map(|&(index, _)| msms[index].bases.group).collect();
            cluster.compute(cancel, job(cluster, msms, &leased)?, &groups)
        })?;
        for (&(index, _), sum) in leased.iter().zip(remote.into_iter().flatten()) {
            self.report(start, msms[index].bases.group, msms[index].scalars.count(), true);
            sums[index] = Some(sum);
        }
        let finish = |(index, sum): (usize, Option<Vec<u8>>)| match sum {
            Some(sum) => Ok(sum),
            None => self
                .range_in_process(cancel, &msms[index])
                .map_err(|error| error.in_batch(index, msms.len())),
        };
        sums.into_iter().enumerate().map(finish).collect()
    }

    fn check_range(&self, &RangeMsm { bases, offset, scalars }: &RangeMsm<'_>) -> Result<()> {
        if bases.provider != self.number {
            return Err(Error::invalid("the bases were registered with another provider"));
        }
        if offset.saturating_add(scalars.count()) > bases.count {
            let [offset, length, count] = [offset, scalars.count(), bases.count].map(|n| n as u64);
            return Err(EngineError::PastTheEnd { offset, length, count }.into());
        }
        Ok(())
    }

    fn engine(&self, cancel: &CancelFlag) -> Engine {
        self.engine.with_cancel(cancel.for_engine())
    }

    fn in_process(
        &self,
        cancel: &CancelFlag,
        points: PointSlice<'_>,
        scalars: ScalarSlice<'_>,
    ) -> std::result::Result<Vec<u8>, EngineError> {
        let PointSlice { group, encoding, bytes, .. } = points;
        self.engine(cancel).msm_points(group, encoding, bytes, scalars.encoding, scalars.bytes)
    }

    fn range_in_process(&self, cancel: &CancelFlag, msm: &RangeMsm<'_>) -> Result<Vec<u8>> {
        let (start, &RangeMsm { bases, offset, scalars }) = (Instant::now(), msm);
        let sum = match &bases.storage {
            BaseStorage::Loaded(loaded) => {
                self.engine(cancel).msm_bytes(loaded, offset, scalars.encoding, scalars.bytes)?
            }
            BaseStorage::Leased { encoding, copy, .. } => {
                let points = PointSlice::new(bases.group, *encoding, copy)?;
                self.in_process(cancel, points.range(offset..offset + scalars.count()), scalars)?
            }
        };
        self.report(start, bases.group, scalars.count(), false);
        Ok(sum)
    }

    /// Makes a call of this many terms on the cluster. `None` leaves the work to this process.
    fn on_cluster<T>(
        &self,
        cancel: &CancelFlag,
        terms: usize,
        call: impl FnOnce(&Cluster) -> Result<T>,
    ) -> Result<Option<T>> {
        let paused = self.last_outage().is_some_and(|outage| outage.elapsed() < OUTAGE_PAUSE);
        match self.cluster.as_ref().filter(|_| terms >= self.min_cluster_terms && !paused).map(call)
        {
            Some(Err(error)) => cancel.check().and_then(|()| self.fall_back(error)).map(|()| None),
            done => done.transpose(),
        }
    }

    /// Points outside the subgroup can have no tags, so verification leaves them to this process.
    /// That refuses them in turn if they are off the curve, or if the call does not allow them.
    fn unless_untaggable<T>(&self, on_cluster: Result<Option<T>>) -> Result<Option<T>> {
        match on_cluster {
            Err(error) if self.verifies && error.code == ErrorCode::InvalidPoint => Ok(None),
            other => other,
        }
    }

    fn last_outage(&self) -> MutexGuard<'_, Option<Instant>> {
        self.last_outage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Succeeds if this process should do what the cluster has failed to.
    fn fall_back(&self, error: Error) -> Result<()> {
        use ErrorCode::*;
        if !self.fallback || matches!(error.code, InvalidPoint | InvalidScalar | Unverified) {
            return Err(error);
        }
        if error.code.is_outage() {
            *self.last_outage() = Some(Instant::now());
        }
        self.fallback_notice.call_once(|| {
            log::line(format_args!("computing in process, because the cluster failed: {error}"));
        });
        Ok(())
    }

    fn report(&self, start: Instant, group: Group, terms: usize, on_cluster: bool) {
        if self.verbose {
            let place = match on_cluster {
                true => "on the cluster".to_owned(),
                false => format!("in process ({})", self.engine.backend()),
            };
            let millis = start.elapsed().as_secs_f64() * 1e3;
            log::line(format_args!("{group} MSM of {terms} terms {place}, {millis:.2} ms"));
        }
    }
}

/// The job for the MSMs at these positions of a batch. It has each vector once.
fn job(
    cluster: &Cluster,
    msms: &[RangeMsm<'_>],
    leased: &[(usize, &client::Bases)],
) -> Result<Job> {
    let (mut job, mut vectors) = (Job::default(), Vec::<(ScalarSlice<'_>, _)>::new());
    for &(index, set) in leased {
        let RangeMsm { offset, scalars, .. } = msms[index];
        let vector = match vectors.iter().find(|(known, _)| known.is(&scalars)) {
            Some(&(_, vector)) => vector,
            None => {
                let copy = cluster.copy_scalars(scalars);
                let vector = job.vector(copy.map_err(|error| error.in_batch(index, msms.len()))?);
                vectors.push((scalars, vector));
                vector
            }
        };
        job.msm(Msm::new(vector, set.clone()).base_offset(offset as u64));
    }
    Ok(job)
}
