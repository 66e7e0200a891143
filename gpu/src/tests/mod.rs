//! The backend on a CPU's OpenCL and under Oclgrind, and its kernels through NVRTC.

use std::{
    io::Write,
    path::PathBuf,
    process::Command,
    sync::{Arc, LazyLock, atomic::Ordering::Relaxed, mpsc},
    time::Duration,
};

use bucketworks_backend::{
    Backend, BackendKind, Cancel, Cpu, Error, Layout, Multipliers, Runner, ScalarEncoding::Le,
};
use bucketworks_curves::{
    CHUNK_POINTS, Group,
    cases::{self, Case},
};

use self::spy::Spy;
use crate::{
    Fallback, Gpu, Options,
    device::{Device, Queue, nvrtc::Nvrtc, opencl::OpenCl},
};

mod compiled;
mod sharing;
mod spy;

const BN254: Group = Group::Bn254G1;
/// A small MSM that takes this long is taken to be stuck.
const DEADLOCK: Duration = Duration::from_secs(300);

/// Says so past the harness's capture. With `BUCKETWORKS_NO_SKIPS`, a skip is a failure.
fn skip(why: impl std::fmt::Display) {
    assert!(std::env::var_os("BUCKETWORKS_NO_SKIPS").is_none(), "{why}");
    writeln!(std::io::stderr(), "skipped: {}: {why}", std::thread::current().name().unwrap())
        .unwrap();
}

pub(crate) fn nvrtc(capability: i32) -> Option<Nvrtc> {
    Nvrtc::open(i32::MAX, capability).map_err(skip).ok()
}

fn cpu() -> Arc<Cpu> {
    Arc::new(Cpu::new(&Default::default()).unwrap())
}

fn options(mebibytes: u64) -> Options {
    let cache = std::env::current_exe().unwrap().with_file_name("kernels");
    Options { memory: Some(mebibytes << 20), cache: Some(cache), ..Options::default() }
}

/// PoCL fails if two threads list its devices for the first time at once.
fn opencl() -> Option<OpenCl> {
    static FIRST: LazyLock<bool> = LazyLock::new(|| OpenCl::open(0).is_ok());
    LazyLock::force(&FIRST);
    OpenCl::open(0).map_err(skip).ok()
}

fn sum(backend: Arc<dyn Backend>, case: &Case) -> Result<Vec<u8>, Error> {
    let engine = Runner::on(backend);
    engine.msm_bytes(&engine.load_unchecked(case.group, &case.points)?, 0, Le, &case.scalars)
}

/// One group for each size and degree. `bucketworks selftest` takes them all.
macro_rules! shapes {
    ($($name:ident: $group:ident),*) => {$(
        #[test]
        fn $name() {
            let Some(device) = opencl() else { return };
            let gpu = Gpu::on(Box::new(device), BackendKind::OpenCl, &options(1024), cpu()).unwrap();
            assert!(gpu.check(Group::$group).unwrap() > 50);
        }
    )*};
}

shapes!(
    suite_on_pallas: Pallas, suite_on_bn254_g2: Bn254G2,
    suite_on_mnt4_298_g1: Mnt4_298G1, suite_on_mnt4_298_g2: Mnt4_298G2, suite_on_mnt6_298_g2: Mnt6_298G2,
    suite_on_bls12_377_g1: Bls12_377G1, suite_on_bls12_377_g2: Bls12_377G2,
    suite_on_bw6_761_g1: Bw6_761G1, suite_on_mnt4_753_g2: Mnt4_753G2, suite_on_mnt6_753_g2: Mnt6_753G2
);

#[test]
fn bases_stay_resident_and_a_larger_job_streams_behind_the_kernels() {
    let Some(spy) = Spy::new() else { return };
    let diary = spy.diary.clone();
    let gpu = spy.gpu(&options(16)).unwrap();
    let (engine, uploaded) =
        (Runner::on(Arc::new(gpu.clone())), || gpu.queue().take(0).arena.uploaded);
    let scalars = cases::uniform(BN254, 1, 15 * CHUNK_POINTS + 7).into_iter().zip(0..);
    let case = Case::distinct(
        BN254,
        scalars.map(|(scalar, at)| if at % 97 == 0 { scalar } else { 0u8.into() }),
    );
    let bases = engine.load_unchecked(BN254, &case.points).unwrap();
    assert!(bases.bytes() > gpu.resident_bytes());
    diary.lock().unwrap().clear();
    assert_eq!(engine.msm_bytes(&bases, 0, Le, &case.scalars).unwrap(), case.expected);
    let diary = diary.lock().unwrap().join(" ");
    assert_eq!(diary.matches("merge write").count(), diary.matches("accumulate").count() - 1);

    let before = uploaded();
    for _ in 0..3 {
        engine.msm_bytes(&bases, 5, Le, &case.scalars[..32 * CHUNK_POINTS]).unwrap();
    }
    assert_eq!(uploaded() - before, 2 * 64 * CHUNK_POINTS as u64);

    let cancel = Cancel::default();
    cancel.cancel();
    assert_eq!(
        engine.with_cancel(&cancel).run(&bases, 0, &case.scalars).err(),
        Some(Error::Cancelled)
    );
}

#[test]
fn a_table_saves_additions() {
    let Some(spy) = Spy::new() else { return };
    let engine = Runner::on(Arc::new(spy.gpu(&options(64)).unwrap()));
    let case = Case::distinct(BN254, cases::uniform(BN254, 1, 500));
    let mut bases = engine.load_unchecked(BN254, &case.points).unwrap();
    let plain = engine.run(&bases, 0, &case.scalars).unwrap();
    engine.prepare(&mut bases, u64::MAX).unwrap();
    let outcome = engine.run(&bases, 0, &case.scalars).unwrap();
    assert!(outcome.additions < plain.additions * 3 / 4);
    assert_eq!(BN254.combine(outcome.partials), case.expected);
}

#[test]
fn compiled_kernels_are_kept_and_a_damaged_one_is_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let compiles = || {
        let spy = Spy::new()?;
        let diary = spy.diary.clone();
        spy.gpu(&Options { cache: Some(directory.path().join("new")), ..options(16) }).unwrap();
        Some(diary.lock().unwrap().contains(&"compile".to_owned()))
    };
    let Some(first) = compiles() else { return };
    assert_eq!((first, compiles()), (true, Some(false)));
    let file =
        std::fs::read_dir(directory.path().join("new")).unwrap().next().unwrap().unwrap().path();
    std::fs::File::options().append(true).open(file).unwrap().write_all(b"!").unwrap();
    assert_eq!((compiles(), compiles()), (Some(true), Some(false)));
}

#[test]
fn tasks_go_on_while_another_group_compiles() {
    let Some(spy) = Spy::new() else { return };
    let (diary, gate) = (spy.diary.clone(), spy.gate.clone());
    let gpu = Arc::new(spy.gpu(&Options { cache: None, ..options(16) }).unwrap());
    let [ready, new] = [BN254, Group::Pallas].map(|group| Case::random(group, 1));
    diary.lock().unwrap().clear();
    std::thread::scope(|scope| {
        let closed = gate.lock().unwrap();
        let compiling = scope.spawn(|| sum(gpu.clone(), &new));
        while diary.lock().unwrap().is_empty() {
            std::thread::yield_now();
        }
        let (sender, receiver) = mpsc::channel();
        let (gpu, ready) = (&gpu, &ready);
        scope.spawn(move || sender.send(sum(gpu.clone(), ready)));
        let answer = receiver.recv_timeout(DEADLOCK);
        drop(closed);
        assert_eq!(answer.unwrap().unwrap(), ready.expected);
        assert_eq!(compiling.join().unwrap().unwrap(), new.expected);
    });
}

#[test]
fn a_task_never_waits_for_rayon_while_it_holds_the_card() {
    use rayon::prelude::*;
    let Some(spy) = Spy::new() else { return };
    let (gpu, (sender, receiver)) = (Arc::new(spy.gpu(&options(16)).unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
        let case = Case::random(BN254, 1);
        let right = |_| sum(gpu.clone(), &case).unwrap() == case.expected;
        sender.send(pool.install(|| (0..64).into_par_iter().with_max_len(1).all(right)))
    });
    assert_eq!(receiver.recv_timeout(DEADLOCK), Ok(true));
}

#[test]
fn a_card_is_preferred_only_to_a_slower_cpu_and_is_measured_once() {
    let Some(spy) = Spy::new() else { return };
    let diary = spy.diary.clone();
    let gpu = spy.gpu(&options(64)).unwrap();
    assert_eq!(gpu.outruns(1.0), Ok(()));
    let refusal = gpu.outruns(1e15).unwrap_err();
    assert!(refusal.to_string().ends_with("is slower than the CPU"), "{refusal}");
    diary.lock().unwrap().clear();
    assert!(gpu.speed() > 1.0);
    assert_eq!(*diary.lock().unwrap(), [""; 0]);
}

#[test]
fn a_card_that_is_wrong_or_fails_says_so_and_the_cpu_can_take_over() {
    for skipped in ["merge", "fold", "recode"] {
        let Some(spy) = Spy::new() else { return };
        let refusal = Spy { skipped, ..spy }.gpu(&options(16)).err().unwrap();
        assert!(refusal.to_string().contains("known-answer test on bn254-g1"), "{refusal}");
    }
    let refusal = Spy::new().unwrap().gpu(&options(1 << 30)).err().unwrap();
    assert!(refusal.to_string().contains("bytes of device memory"), "{refusal}");

    let (spy, case) = (Spy::new().unwrap(), Case::random(Group::Bls12_377G1, 1));
    let broken = spy.broken.clone();
    let gpu = spy.gpu(&options(16)).unwrap();
    let fallback = Arc::new(Fallback::new(gpu.clone(), cpu()));
    broken.store(true, Relaxed);
    assert_eq!(sum(Arc::new(gpu), &case), Err(Error::Device("out of memory".to_owned())));
    assert_eq!(fallback.name(), "opencl");
    assert_eq!(sum(fallback.clone(), &case).unwrap(), case.expected);
    assert_eq!(fallback.name(), cpu().name());
    assert_eq!(fallback.speed(), cpu().speed());
}

#[test]
#[ignore = "`oclgrind_finds_no_race_and_no_bad_access` runs it in another process"]
fn under_oclgrind() {
    let mut device = OpenCl::open(0).unwrap();
    assert!(device.about().name.contains("Oclgrind"));
    if std::env::var_os("RACE").is_some() {
        let binary = device
            .compiler()
            .compile("__kernel void race(__global uint *word) { *word += 1; }")
            .unwrap();
        let (program, buffer) = (device.load(&binary).unwrap(), device.allocate(4).unwrap());
        device.launch(Queue::Adding, program, "race", 1, &[buffer.into()]).unwrap();
        return device.finish(Queue::Adding).unwrap();
    }
    let mut gpu = Gpu::on(
        Box::new(device),
        BackendKind::OpenCl,
        &Options { cache: None, ..options(16) },
        cpu(),
    )
    .unwrap();
    // Chunks, trees of carries, a scan of two levels, and a table.
    (gpu.width, gpu.segment) = (Some(3), Some(2));
    let engine = Runner::on(Arc::new(gpu));
    let case = Case::distinct(
        BN254,
        (0..11u32).map(|at| (num_bigint::BigUint::from(1u8) << 127) + 1u8 + at / 9 * 50),
    );
    let mut bases = engine.load_unchecked(BN254, &case.points).unwrap();
    assert_eq!(engine.msm_bytes(&bases, 0, Le, &case.scalars).unwrap(), case.expected);
    engine.build(&mut bases, Layout::new(BN254, 127, Multipliers::One)).unwrap();
    assert_eq!(engine.msm_bytes(&bases, 0, Le, &case.scalars).unwrap(), case.expected);
}

#[test]
fn oclgrind_finds_no_race_and_no_bad_access() {
    let library = PathBuf::from("/usr/lib/oclgrind/liboclgrind-rt-icd.so");
    if !library.exists() {
        return skip("Oclgrind is not installed");
    }
    let findings = |variables: &[(&str, &str)]| {
        let mut test = Command::new(std::env::current_exe().unwrap());
        // Oclgrind does not know the marks that inlining leaves.
        test.env("OCLGRIND_BUILD_OPTIONS", "-Dalways_inline=noinline");
        test.args(["--ignored", "--exact", "tests::under_oclgrind"])
            .envs(variables.iter().copied());
        let output =
            test.env("OCL_ICD_VENDORS", &library).env("OCLGRIND_DATA_RACES", "1").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        String::from_utf8_lossy(&output.stderr).into_owned()
    };
    assert!(findings(&[("RACE", "1")]).contains("data race"));
    assert_eq!(findings(&[]), "");
}
