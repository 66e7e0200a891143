//! What a prover gets of an engine through `Provider`: tables, cancellation, a GPU and refusals.

use bucketworks_curves::reference::{self, KnownBases};

use super::*;
use crate::{Cancel, Group, Msm, PointEncoding::Raw, Scalars};

const GROUP: Group = Group::Bn254G1;
const KNOWN: KnownBases = KnownBases { group: GROUP, seed: 1 };
const COUNT: usize = 300;

fn engine() -> Engine {
    Engine::new(&Default::default()).unwrap()
}

fn register(provider: &dyn Provider) -> Result<Bases, Error> {
    let points = Points::from_bytes(GROUP, Raw, KNOWN.points(0..COUNT))?;
    provider.register_points(&points, Check::Subgroup)
}

fn scalars(group: Group) -> Scalars {
    Scalars::new(group, ScalarEncoding::Le, reference::uniform_scalars(group, 1, COUNT)).unwrap()
}

/// Runs an MSM on all the bases, and checks its sum if there is one.
fn checked_msm(provider: &dyn Provider, bases: &Bases) -> Result<(), Error> {
    let mut job = Job::default();
    let vector = job.vector(scalars(GROUP));
    job.msm(Msm::new(vector, bases.clone()));
    assert_eq!(provider.compute(job)?[0].point, KNOWN.msm(0, &scalars(GROUP).bytes));
    Ok(())
}

fn table_bytes(bases: &Bases) -> u64 {
    let BasesSource::Loaded(bases) = &bases.0 else { panic!("an engine loads its bases") };
    bases.table_bytes()
}

fn failure<T>(result: Result<T, Error>) -> Failure {
    let Err(Error::Failed(failure)) = result else { panic!("expected a failure") };
    failure
}

#[test]
fn registered_bases_get_a_table_within_its_memory() {
    let engine = engine();
    assert_eq!(table_bytes(&register(&engine).unwrap()), 0);
    let [small, large] = [100_000, 10_000_000].map(|memory| {
        let provider = engine.with_tables(memory);
        let bases = register(&provider).unwrap();
        checked_msm(&provider, &bases).unwrap();
        table_bytes(&bases)
    });
    assert!(0 < small && small <= 100_000 && 100_000 < large, "{small} and {large}");
}

#[test]
fn cancelling_stops_the_calls_of_one_provider() {
    let (engine, cancel) = (engine(), Cancel::default());
    let provider = engine.with_cancel(&cancel);
    let bases = register(&provider).unwrap();
    checked_msm(&provider, &bases).unwrap();

    // The flag goes up while the job reads its first batch, so it must never ask for the second.
    let points = Points::from_fn(GROUP, Raw, 1 << 22, move |range| {
        assert_eq!(range.start, 0);
        cancel.cancel();
        Ok(vec![0; range.end as usize * GROUP.point_bytes()].into())
    });
    let mut job = Job::default();
    let msm = Msm::new(job.vector(scalars(GROUP)), job.one_shot(points.unwrap(), Check::Subgroup));
    job.msm(msm);
    assert_eq!(failure(provider.compute(job)).reason, Reason::Cancelled);
    assert_eq!(failure(checked_msm(&provider, &bases)).reason, Reason::Cancelled);
    assert_eq!(failure(register(&provider)).reason, Reason::Cancelled);
    checked_msm(&engine, &bases).unwrap();
}

#[test]
#[cfg(feature = "gpu")]
fn a_provider_computes_on_opencl_with_and_without_a_table() {
    use std::io::Write;

    let mut options = crate::EngineOptions::default();
    options.backend = crate::BackendKind::OpenCl;
    options.device_memory = Some(64 << 20);
    options.kernel_cache = Some(std::env::current_exe().unwrap().with_file_name("kernels"));
    let gpu = match Engine::new(&options) {
        Ok(gpu) => gpu,
        Err(why) => {
            assert!(std::env::var_os("BUCKETWORKS_NO_SKIPS").is_none(), "{why}");
            return writeln!(std::io::stderr(), "skipped: the SDK on OpenCL: {why}").unwrap();
        }
    };
    assert_eq!(gpu.backend(), "opencl");
    for memory in [0, 1 << 20] {
        let bases = register(&gpu.with_tables(memory)).unwrap();
        assert_eq!(table_bytes(&bases) > 0, memory > 0);
        checked_msm(&gpu, &bases).unwrap();
        assert_eq!(failure(checked_msm(&engine(), &bases)).reason, Reason::InvalidRequest);
    }
}

#[test]
fn a_job_is_refused_by_the_rules_of_a_cluster() {
    let engine = engine();
    let bases = register(&engine).unwrap();
    let refusal = |group, change: &dyn Fn(&mut Job, Msm) -> Msm| {
        let mut job = Job::default();
        let msm = Msm::new(job.vector(scalars(group)), bases.clone());
        let msm = change(&mut job, msm);
        job.msm(msm);
        failure(engine.compute(job))
    };
    let empty = failure(engine.compute(Job::default()));
    assert_eq!(empty, Failure::invalid("a job needs at least one MSM"));
    let unused = refusal(GROUP, &|job, msm| {
        job.vector(scalars(GROUP));
        msm
    });
    assert_eq!(unused, Failure::invalid("no MSM uses vector 1"));
    let other_order = refusal(Group::Pallas, &|_, msm| msm);
    assert_eq!(other_order, Failure::invalid("scalars for pallas do not fit bn254-g1"));
    for past in [
        refusal(GROUP, &|_, msm| msm.base_offset(1)),
        refusal(GROUP, &|_, msm| msm.base_offset(u64::MAX)),
        refusal(GROUP, &|_, msm| msm.scalar_offset(1).length(COUNT as u64)),
    ] {
        assert_eq!((past.reason, past.index), (Reason::PastTheEnd, Some(COUNT as u64)));
    }
}
