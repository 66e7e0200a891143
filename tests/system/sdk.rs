//! The SDK in the types of arkworks, on a cluster and on the engine.

use std::{num::NonZero, process::Command};

use ark_bn254::{Fr, G1Affine, G1Projective, G2Affine, G2Projective};
use ark_ec::{AffineRepr, CurveGroup, VariableBaseMSM};
use ark_ff::{UniformRand, Zero};
use bucketworks_client::{
    Check, Client, ConnectOptions, Engine, Error, Job, Msm, PointEncoding, Points, Provider,
    Reason, ScalarEncoding, Scalars,
    ark::{Bases, Batch},
    blocking,
};
use bucketworks_curves::{CHUNK_POINTS, PointCodec, reference, typed};

use crate::{
    api::sparse_scalars,
    canary::{coordinator, worker},
    doubles::FakeBackend,
    harness::{BN254, Cluster, Dev, Shell, known, skip, wait_until},
};

fn random<T: UniformRand>(count: usize) -> Vec<T> {
    let rng = &mut ark_std::test_rng();
    (0..count).map(|_| T::rand(rng)).collect()
}

fn reason<T>(result: Result<T, Error>) -> Reason {
    let Err(Error::Failed(failure)) = result else { panic!("expected a refusal") };
    failure.reason
}

/// The README's example, word for word.
#[rustfmt::skip]
fn readme(address: &str) -> Result<(), Error> {
use ark_bn254::{Fr, G1Affine};
use ark_ec::AffineRepr;
use bucketworks_client::{Provider, blocking::Client};

let provider = Client::connect(address)?; // in this process: Engine::new(&Default::default())?
let point = G1Affine::generator();
let bases = provider.register(vec![point; 3])?; // sends nothing if the cluster has them
let sum = provider.msm(&bases.slice(1..)?, &[Fr::from(2), Fr::from(3)])?;
assert_eq!(sum, point * Fr::from(5));
    Ok(())
}

#[test]
fn the_readme_example_runs() {
    let example = include_str!("../../README.md").split("```rust\n").nth(1).unwrap();
    assert!(include_str!("sdk.rs").contains(example.split("```").next().unwrap()));
    let dev = Dev::start("");
    readme(&dev.server.address).unwrap();
}

#[test]
fn the_cluster_and_the_engine_are_interchangeable() {
    let dev = Dev::start("--workers 2");
    let providers: [Box<dyn Provider>; 2] = [
        Box::new(blocking::Client::connect(&dev.server.address).unwrap()),
        Box::new(Engine::new(&Default::default()).unwrap()),
    ];
    let (mut p, q, z) = (random::<G1Affine>(40), random::<G2Affine>(9), random::<Fr>(40));
    p[3] = G1Affine::identity();
    for (provider, other) in [(&providers[0], &providers[1]), (&providers[1], &providers[0])] {
        let (g1, g2) = (provider.register(&p[..]).unwrap(), provider.register(&q[..]).unwrap());
        assert_eq!(provider.msm(&g1, &z).unwrap(), G1Projective::msm(&p, &z).unwrap());

        let mut batch = Batch::default();
        let (vector, _unused) = (batch.vector(&z), batch.vector(&z));
        let nested = g1.slice(2..).unwrap().slice(1..=5).unwrap();
        let first = batch.msm(&nested, vector.slice(30..35).unwrap()).unwrap();
        let second = batch.msm(&g2, vector.slice(..9).unwrap()).unwrap();
        let one_shot = Bases::one_shot(&p[..]).slice(38..).unwrap();
        let third = batch.msm(&one_shot, vector.slice(1..3).unwrap()).unwrap();
        assert_eq!(reason(Batch::default().msm(&g1, vector)), Reason::InvalidRequest);
        let sums = provider.batch(batch).unwrap();
        assert_eq!(sums.get(first), G1Projective::msm(&p[3..8], &z[30..35]).unwrap());
        assert_eq!(sums.get(second), G2Projective::msm(&q, &z[..9]).unwrap());
        assert_eq!(sums.get(third), G1Projective::msm(&p[38..], &z[1..3]).unwrap());

        assert!(provider.msm(&provider.register(&p[..0]).unwrap(), &[]).unwrap().is_zero());
        assert_eq!(reason(provider.msm(&g1, &z[1..])), Reason::WrongLength);
        assert_eq!(reason(g1.slice(..41)), Reason::PastTheEnd);
        assert_eq!(reason(other.msm(&g1, &z)), Reason::InvalidRequest);
        let outside: G2Affine =
            typed::point(&reference::curve_point(bucketworks_curves::Group::Bn254G2, 1));
        assert_eq!(reason(provider.register([outside])), Reason::PointOffSubgroup);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn registering_sends_only_what_the_cluster_lacks_even_later() {
    let cluster = Cluster::start("");
    let sent = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let log = sent.clone();
    let client = cluster.client().await.with_progress(move |progress| {
        log.lock().unwrap().extend((progress.step == "sending points").then_some(progress.done));
    });
    let sent = || std::mem::take(&mut *sent.lock().unwrap());
    let (chunk, raw) = (CHUNK_POINTS as u64, known(BN254).points(0..CHUNK_POINTS + 5));
    let points: Vec<G1Affine> = raw.chunks(64).map(typed::point).collect();
    client.register(&points[..]).await.unwrap();
    assert_eq!(sent(), [chunk, chunk + 5]);
    let tail = client.register(&points[..]).await.unwrap().slice(CHUNK_POINTS..).unwrap();
    assert!(sent().is_empty());

    let (z, set) = (random::<Fr>(5), client.list_bases().await.unwrap().remove(0));
    let expected = G1Projective::msm(&points[CHUNK_POINTS..], &z).unwrap();
    std::fs::remove_file(&cluster.stored()[1]).unwrap();
    assert_eq!(client.msm(&tail, &z).await.unwrap(), expected);
    assert_eq!(sent(), [chunk + 5]);
    client.remove_bases(&set.id).await.unwrap();
    assert_eq!(client.msm(&tail, &z).await.unwrap(), expected);
    assert_eq!(sent(), [chunk, chunk + 5]);

    let stored = Bases::<ark_bn254::g1::Config>::stored(&set).unwrap().slice(CHUNK_POINTS..);
    assert_eq!(client.msm(&stored.unwrap(), &z).await.unwrap(), expected);
    assert_eq!(reason(Bases::<ark_bn254::g2::Config>::stored(&set)), Reason::InvalidRequest);
    // The blocking client must not panic on another runtime's thread.
    let listed = blocking::Client::connect(&cluster.coordinator.address).unwrap().list_bases();
    assert_eq!(listed.unwrap().into_iter().map(|set| set.id).collect::<Vec<_>>(), [set.id]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_job_is_spread_over_the_coordinators_that_are_up() {
    let (shell, a) = (Shell::new(), worker("a"));
    let store = format!("--store file://{}", shell.path("store").display());
    let mut fronts = [(); 3].map(|()| coordinator(&[&a.address], &store));
    let mut options = ConnectOptions::default();
    options.scalars_per_coordinator = NonZero::new(100).unwrap();
    let addresses = fronts.each_ref().map(|front| front.address.clone()).join(",");
    let client = Client::connect_with(&addresses, &options).await.unwrap();
    shell.write("points", known(BN254).points(0..1000));
    shell.ok(&format!(
        "bases add points --format raw --group bn254-g1 --name key --server {addresses}"
    ));

    // Each is a base offset, a scalar offset and a length.
    let run = async |scalars: &[u8], msms: &[(usize, usize, usize)]| {
        let mut job = Job::default();
        let vector = job.vector(Scalars::new(BN254, ScalarEncoding::Le, scalars.to_vec())?);
        for &(base, scalar, length) in msms {
            let msm = Msm::new(vector, "key").base_offset(base as u64).scalar_offset(scalar as u64);
            job.msm(msm.length(length as u64).output(PointEncoding::Evm));
        }
        let codec = PointCodec::new(BN254, PointEncoding::Evm)?;
        for (sum, &(base, scalar, length)) in client.compute(job).await?.iter().zip(msms) {
            let expected = known(BN254).msm(base, &scalars[32 * scalar..][..32 * length]);
            assert_eq!(sum.point, codec.encode(&expected));
        }
        Ok::<_, Error>(())
    };
    let (mut scalars, msms) =
        (sparse_scalars(901), [(99, 0, 901), (0, 299, 303), (995, 5, 5), (7, 901, 0)]);
    run(&scalars, &msms).await.unwrap();
    assert_eq!(fronts.each_ref().map(|front| front.metric("jobs_total", &["\"ok\""])), [1.0; 3]);
    fronts[1].kill();
    run(&scalars, &msms).await.unwrap();

    assert_eq!(reason(run(&scalars, &[(100, 0, 901)]).await), Reason::PastTheEnd);
    scalars[32 * 900..].fill(0xff);
    let refusal = run(&scalars, &msms).await.unwrap_err().to_string();
    assert!(refusal.starts_with("scalar 900 is not below the group order (job "), "{refusal}");
}

#[test]
fn the_python_example_needs_only_grpcio_and_the_proto_files() {
    let Some(python) = std::env::var_os("BUCKETWORKS_PYTHON") else {
        return skip("it needs BUCKETWORKS_PYTHON");
    };
    let dev = Dev::start("");
    let mut example = Command::new(python);
    example.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).env("PYTHONPATH", "proto");
    let output = example.args(["examples/msm.py", &dev.server.address]).output().unwrap();
    let sum = (G1Affine::generator() * Fr::from(5)).into_affine();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("{} {}\n", sum.x, sum.y),
        "{output:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_load_generator_counts_what_the_cluster_counts() {
    let dev = Dev::start("");
    let mut points = 0.0;
    for shape in ["uniform", "witness", "bits", "words"] {
        // On a busy machine, the time may be up before a job has started.
        wait_until("a job of each size has run", || {
            let report =
                dev.shell.json(&format!("bench --log-size 2,6 --duration 0.3 --shape {shape}"));
            points += report["points"].as_f64().unwrap();
            let [median, most] =
                ["p50_seconds", "max_seconds"].map(|key| report["sizes"][1][key].as_f64());
            assert!(median <= most, "{report}");
            median.is_some()
        });
    }
    assert_eq!(dev.server.metric("points_total", &[]), points);

    let liar = FakeBackend::new(|_, _| Ok(Default::default())).serve("liar").await;
    let front = coordinator(&[&liar], "");
    dev.shell.refuses(&format!("bench --log-size 2 --server {}", front.address), "a wrong point");
}

#[test]
fn every_thread_of_rayon_may_wait_for_the_blocking_client() {
    let dev = Dev::start("");
    let client = blocking::Client::connect(&dev.server.address).unwrap();
    let (sender, done) = std::sync::mpsc::channel();
    rayon::spawn_broadcast(move |_| {
        sender.send(client.register(vec![G1Affine::generator(); 5000]).is_ok()).unwrap();
    });
    for _ in 0..rayon::current_num_threads() {
        assert_eq!(done.recv_timeout(std::time::Duration::from_secs(60)), Ok(true));
    }
}

#[test]
fn parts_of_another_job_and_scalars_of_another_field_are_refused() {
    let dev = Dev::start("");
    let client = blocking::Client::connect(&dev.server.address).unwrap();
    let engine = Engine::new(&Default::default()).unwrap();
    let job = |group| {
        let (mut job, points) =
            (Job::default(), Points::from_bytes(BN254, PointEncoding::Raw, BN254.generator()));
        let vector =
            job.vector(Scalars::new(group, ScalarEncoding::Montgomery, vec![1; 32]).unwrap());
        let bases = job.one_shot(points.unwrap(), Check::Subgroup);
        (job, vector, bases)
    };
    for provider in [&client as &dyn Provider, &engine] {
        let ((mine, vector, bases), (_, other_vector, other_bases)) = (job(BN254), job(BN254));
        let run = |job: &Job, msm| provider.compute(job.clone().msm(msm).clone());
        run(&mine, Msm::new(vector, bases.clone())).unwrap();
        assert_eq!(
            reason(run(&mine, Msm::new(other_vector, bases.clone()))),
            Reason::InvalidRequest
        );
        assert_eq!(reason(run(&mine, Msm::new(vector, other_bases))), Reason::InvalidRequest);
        let (mut twin, mut other_twin) = (mine.clone(), mine.clone());
        let [_, theirs] = [(&mut twin, 2), (&mut other_twin, 3)].map(|(job, byte)| {
            job.vector(Scalars::new(BN254, ScalarEncoding::Le, vec![byte; 32]).unwrap())
        });
        assert_eq!(reason(run(&twin, Msm::new(theirs, bases))), Reason::InvalidRequest);
        let (foreign, vector, bases) = job(bucketworks_curves::Group::Pallas);
        let refusal = run(&foreign, Msm::new(vector, bases)).unwrap_err();
        let refusal = refusal.to_string();
        assert!(refusal.starts_with("scalars for pallas do not fit bn254-g1"), "{refusal}");
    }
}
