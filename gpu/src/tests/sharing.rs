//! Tasks of different sizes and groups on one card.

use std::{
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    thread,
};

use bucketworks_backend::{Backend, Cancel, Error, InputError, Pause, Runner, ScalarEncoding::Le};
use bucketworks_curves::{
    Group,
    cases::{self, Case},
};

use super::{BN254, cpu, options, spy::Spy, sum};
use crate::{Fallback, Gpu};

/// A card whose chunks have eight terms, and a task of ten such chunks.
fn short_chunks(spy: Spy) -> (Gpu, Case) {
    let mut gpu = spy.gpu(&options(16)).unwrap();
    (gpu.width, gpu.segment) = (Some(4), Some(2));
    (gpu, Case::distinct(BN254, cases::uniform(BN254, 1, 80)))
}

/// What happened to chunks and passes: `accumulate` adds a chunk, and `collect` ends a pass.
fn steps(diary: &Mutex<Vec<String>>) -> String {
    let steps = diary.lock().unwrap().clone().into_iter().filter_map(|event| match &*event {
        "accumulate" => Some('a'),
        "collect" => Some('.'),
        _ => None,
    });
    steps.collect()
}

fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::yield_now();
    }
}

#[test]
fn a_short_task_goes_between_the_chunks_of_a_long_one() {
    let Some(spy) = Spy::new() else { return };
    let (diary, adding) = (spy.diary.clone(), spy.adding.clone());
    let (gpu, long) = short_chunks(spy);
    let short = Case::distinct(BN254, cases::uniform(BN254, 2, 3));
    let (engine, mut wrong) = (Runner::on(Arc::new(gpu.clone())), long.scalars.clone());
    let bases = engine.load_unchecked(BN254, &long.points).unwrap();
    wrong[70 * 32..71 * 32].fill(0xff);
    let refusal = Err(InputError::Scalar { index: 70 }.into());
    for (scalars, expected) in [(&wrong, refusal), (&long.scalars, Ok(long.expected.clone()))] {
        diary.lock().unwrap().clear();
        thread::scope(|scope| {
            let held = adding.lock().unwrap();
            let first = scope.spawn(|| engine.msm_bytes(&bases, 0, Le, scalars));
            wait_until(|| steps(&diary) == "a");
            let second = scope.spawn(|| sum(Arc::new(gpu.clone()), &short));
            wait_until(|| gpu.queue().should_yield(72));
            drop(held);
            assert_eq!(first.join().unwrap(), expected);
            assert_eq!(second.join().unwrap().unwrap(), short.expected);
        });
    }
    let steps = steps(&diary);
    assert!(steps.starts_with("a.") && steps.matches('a').count() == 11, "{steps}");
}

#[test]
fn a_paused_task_leaves_the_card_to_others() {
    let Some(spy) = Spy::new() else { return };
    let (diary, adding) = (spy.diary.clone(), spy.adding.clone());
    let ((gpu, case), cancel) = (short_chunks(spy), Cancel::default());
    let engine = Runner::on(Arc::new(gpu.clone())).with_cancel(&cancel);
    let bases = engine.load_unchecked(BN254, &case.points).unwrap();
    diary.lock().unwrap().clear();
    thread::scope(|scope| {
        let held = adding.lock().unwrap();
        let paused = scope.spawn(|| engine.msm_bytes(&bases, 0, Le, &case.scalars));
        wait_until(|| steps(&diary) == "a");
        Pause(&cancel).set(true);
        drop(held);
        assert_eq!(sum(Arc::new(gpu.clone()), &case).unwrap(), case.expected);
        assert_eq!(steps(&diary), "a.aaaaaaaaaa.");
        Pause(&cancel).set(false);
        assert_eq!(paused.join().unwrap().unwrap(), case.expected);
    });
    assert_eq!(steps(&diary), "a.aaaaaaaaaa.aa.aaaa.aaa.");
}

#[test]
fn a_group_whose_stacks_do_not_fit_is_given_up_alone_and_not_compiled_again() {
    let Some(spy) = Spy::new() else { return };
    let [sound, unfit] = [BN254, Group::Pallas].map(|group| Case::random(group, 1));
    // This leaves the kernels in the cache.
    sum(Arc::new(spy.gpu(&options(16)).unwrap()), &unfit).unwrap();

    let spy = Spy::new().unwrap();
    let (diary, cramped) = (spy.diary.clone(), spy.cramped.clone());
    let gpu = Arc::new(spy.gpu(&options(16)).unwrap());
    cramped.store(true, Relaxed);
    let fallback = Arc::new(Fallback::new((*gpu).clone(), cpu()));
    assert_eq!(sum(fallback.clone(), &unfit).unwrap(), unfit.expected);
    assert_eq!((fallback.name(), fallback.groups()), ("opencl", Group::ALL));

    assert_eq!(sum(gpu.clone(), &unfit), Err(Error::Device("no room for stacks".to_owned())));
    assert_eq!(gpu.groups().len(), Group::ALL.len() - 1);
    assert!(!gpu.groups().contains(&Group::Pallas));
    assert_eq!(sum(gpu, &sound).unwrap(), sound.expected);
    assert!(!diary.lock().unwrap().contains(&"compile".to_owned()));
}
