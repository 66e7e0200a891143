//! Running a job so that each of its sums is verified, or is computed in this process.
//!
//! The cluster gets one job that has every MSM twice: first all of them on their bases, and then
//! all on their tags. The scalars still travel once. Meanwhile this process computes each MSM's
//! *mask sum*: its scalars times the secret masks in the tags, added up.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use bucketworks_curves::PointCodec;
use bucketworks_proto::{CheckedJob, CheckedMsm, KeptBases, MsmBases};
use bucketworks_tags::MaskSum;

use super::{TaggedSet, Verifier, in_background, unverified};
use crate::{
    Engine, EngineError, EngineOptions, Error, Failure, Job, Msm, PointEncoding, Provider, Scalars,
    Sum, job::BasesSource,
};

/// A set, with what a job calls it and its tags.
struct Sources {
    set: Arc<TaggedSet>,
    bases: BasesSource,
    tags: BasesSource,
}

/// What the check of one MSM needs, beside the cluster's two points.
struct Expectation {
    set: Arc<TaggedSet>,
    mask_sum: MaskSum,
    output: PointCodec,
    /// Its place in the caller's job.
    index: usize,
}

fn is_one_shot(msm: &Msm) -> bool {
    matches!(msm.source, BasesSource::OneShot(_))
}

impl Verifier {
    pub(crate) async fn compute(self, job: Job) -> Result<Vec<Sum>, Error> {
        let sources = self.sources(&job).await?;
        let msms = check(&job, &sources)?;
        let (on_cluster, in_process) = tokio::try_join!(
            self.on_cluster(&job, msms),
            in_process(job.with_msms(job.msms.iter().filter(|msm| is_one_shot(msm)).cloned())),
        )?;
        let (mut on_cluster, mut in_process) = (on_cluster.into_iter(), in_process.into_iter());
        let sum = |msm| if is_one_shot(msm) { in_process.next() } else { on_cluster.next() };
        Ok(job.msms.iter().filter_map(sum).collect())
    }

    /// The sources of each MSM that is not on one-shot bases. The cluster is given ids, and never a
    /// name.
    async fn sources(&self, job: &Job) -> Result<Vec<Arc<Sources>>, Error> {
        let (mut all, mut by_name) = (Vec::new(), HashMap::<_, Arc<Sources>>::new());
        for Msm { source, .. } in &job.msms {
            match source {
                BasesSource::Named(name) => {
                    if !by_name.contains_key(name) {
                        let set = Arc::new(self.get(name).await?);
                        let [bases, tags] =
                            [set.id, set.tags_id()].map(|id| BasesSource::Named(id.to_string()));
                        by_name.insert(name, Sources { set, bases, tags }.into());
                    }
                    all.push(by_name[name].clone());
                }
                BasesSource::Registered(bases) => {
                    // Bases without tags cannot be verified, and even their id may have come from
                    // the cluster.
                    let untagged = "the bases were registered without a verification key";
                    let tags = bases.tags.as_ref().ok_or_else(|| Failure::invalid(untagged))?;
                    let (set, tags) =
                        (tags.set.clone(), BasesSource::Registered(tags.registered.clone()));
                    all.push(Sources { set, bases: source.clone(), tags }.into());
                }
                BasesSource::Loaded(_) => {
                    return Err(Failure::invalid("the bases were registered with an engine").into());
                }
                BasesSource::OneShot(_) => {}
            }
        }
        Ok(all)
    }

    /// The verified sums of the MSMs that are not on one-shot bases.
    async fn on_cluster(
        &self,
        job: &Job,
        msms: Vec<CheckedMsm<Arc<Sources>>>,
    ) -> Result<Vec<Sum>, Error> {
        let on = |source: fn(&Sources) -> &BasesSource| {
            job.msms.iter().zip(&msms).filter_map(move |(msm, checked)| {
                let MsmBases::Stored(sources) = &checked.bases else { return None };
                Some(
                    Msm { source: source(sources).clone(), ..msm.clone() }
                        .output(PointEncoding::Raw),
                )
            })
        };
        let both = on(|sources| &sources.bases).chain(on(|sources| &sources.tags));
        let doubled = Job { one_shot: Vec::new(), ..job.with_msms(both) };
        if doubled.msms.is_empty() {
            return Ok(Vec::new());
        }
        let vectors = job.vectors.clone();
        let (mut sums, expectations) = tokio::try_join!(
            self.plain.compute_unverified(&doubled),
            in_background(move |_| Ok(expectations(&vectors, &msms))),
        )?;
        let tag_sums = sums.split_off(expectations.len());
        // Stop at the first failure, so that one job lets a cheating cluster rule out at most one
        // guess at one set's secret factor.
        let answers = expectations.into_iter().zip(sums).zip(tag_sums);
        let verified = answers.map(|((expected, sum), tag_sum)| expected.verify(sum, &tag_sum));
        in_background(move |_| verified.collect()).await
    }
}

/// Checks a job as a coordinator would, against the sizes that the key has.
fn check(job: &Job, sources: &[Arc<Sources>]) -> Result<Vec<CheckedMsm<Arc<Sources>>>, Failure> {
    // A header refers to sets by name, so each use of one gets its position as a name.
    let mut positions = 0usize..;
    let header = job.header(&mut |_| Ok(positions.next().unwrap_or_default().to_string()))?;
    let find = |position: &str| {
        let sources = &sources[position.parse::<usize>().expect("it was made from a number")];
        KeptBases { set: sources.clone(), group: sources.set.group, count: sources.set.count }
    };
    Ok(CheckedJob::new(&header, find)?.msms)
}

fn expectations(vectors: &[Scalars], msms: &[CheckedMsm<Arc<Sources>>]) -> Vec<Expectation> {
    let expectation = |(index, msm): (usize, &CheckedMsm<Arc<Sources>>)| {
        let MsmBases::Stored(sources) = &msm.bases else { return None };
        let (set, scalars) = (sources.set.clone(), vectors[msm.vector].slice(msm.scalars.clone()));
        let mask_sum =
            set.key.mask_sum(&set.infinities, msm.base_offset, scalars.encoding, &scalars.bytes);
        Some(Expectation { set, mask_sum, output: msm.output, index })
    };
    msms.iter().enumerate().filter_map(expectation).collect()
}

impl Expectation {
    fn verify(self, sum: Sum, tag_sum: &Sum) -> Result<Sum, Error> {
        let Self { set, mask_sum, output, index } = self;
        if !set.key.accepts(&mask_sum, &sum.point, &tag_sum.point) {
            let id = set.id;
            return Err(unverified(format!(
                "the cluster's answer to MSM {index}, on {id}, is wrong"
            )));
        }
        Ok(Sum { point: output.encode(&sum.point), ..sum })
    }
}

/// Computes MSMs on one-shot bases in this process. Tagging bases for one MSM would cost several
/// times as much as that MSM does.
async fn in_process(job: Job) -> Result<Vec<Sum>, Error> {
    static ENGINE: LazyLock<Result<Engine, EngineError>> =
        LazyLock::new(|| Engine::new(&EngineOptions::default()));
    if job.msms.is_empty() {
        return Ok(Vec::new());
    }
    in_background(move |cancel| ENGINE.clone()?.with_cancel(cancel).compute(job)).await
}

impl Job {
    /// The same job with other MSMs on its vectors, and without the vectors that none of them uses.
    fn with_msms(&self, msms: impl Iterator<Item = Msm>) -> Self {
        let mut msms: Vec<_> = msms.collect();
        let mut used: Vec<_> = msms.iter().map(|msm| msm.vector.index).collect();
        used.sort_unstable();
        used.dedup();
        for msm in &mut msms {
            msm.vector.index = used.partition_point(|&index| index < msm.vector.index);
        }
        let vectors = used.into_iter().map(|index| self.vectors[index].clone()).collect();
        Self { msms, vectors, ..self.clone() }
    }
}
