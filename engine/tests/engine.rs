//! The engine as a user has it. The arithmetic has its tests in `bucketworks-backend`.

use std::panic::{RefUnwindSafe, UnwindSafe};

use bucketworks_curves::{
    CHUNK_POINTS,
    reference::{self, KnownBases},
};
use bucketworks_engine::{
    BackendKind, Bases, Cancel, Check, Engine, Error, Form, Group, InputError, Options,
    PointEncoding::Raw, PointFault, ScalarEncoding::Le,
};

const GROUP: Group = Group::Bn254G1;
const KNOWN: KnownBases = KnownBases { group: GROUP, seed: 1 };

// A program may rely on these, so a new field must not take one away.
const _: () = {
    const fn shared<T: Send + Sync + Unpin>() {}
    const fn plain<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone>() {}
    shared::<(Engine, Bases)>();
    plain::<(Options, BackendKind, Form, Error, Cancel)>();
};

fn engine() -> Engine {
    Engine::new(&Options::default()).unwrap()
}

#[test]
fn a_gpu_that_is_named_must_be_there_and_one_that_is_preferred_need_not() {
    let cpu = engine().backend();
    assert!(["ifma", "avx2", "portable"].contains(&cpu), "{cpu}");
    let mut options = Options::default();
    (options.prefer_gpu, options.device) = (true, 99);
    assert_eq!(Engine::new(&options).unwrap().backend(), cpu);
    for name in ["cuda", "opencl"] {
        options.backend = name.parse().unwrap();
        let refusal = Engine::new(&options).err();
        assert!(matches!(refusal, Some(Error::Device(_))), "{name}: {refusal:?}");
    }
}

#[test]
fn points_are_read_by_ranges_and_a_bad_range_is_refused() {
    let (engine, count) = (engine(), CHUNK_POINTS + 3);
    let read = |points: &[u8]| {
        engine.read_bases(GROUP, Raw, count as u64, Check::Subgroup, |range| {
            let end = points.len().min(64 * range.end as usize);
            Ok::<_, Error>(points[64 * range.start as usize..end].to_vec())
        })
    };
    let (mut points, scalars) = (KNOWN.points(0..count), reference::uniform_scalars(GROUP, 1, 5));
    let sum = engine.msm_bytes(&read(&points).unwrap(), count - 5, Le, &scalars);
    assert_eq!(sum, Ok(KNOWN.msm(count - 5, &scalars)));

    assert!(matches!(read(&points[..64 * (count - 1)]).err(), Some(Error::Invalid(_))));
    points[64 * (count - 1)] ^= 1;
    let off_curve = InputError::Point { index: count as u64 - 1, fault: PointFault::OffCurve };
    assert_eq!(read(&points).err(), Some(off_curve.into()));
}

#[test]
fn a_cancelled_call_leaves_the_bases_of_use() {
    let (engine, cancel) = (engine().with_tables(1 << 20), Cancel::default());
    let (stoppable, scalars) =
        (engine.with_cancel(&cancel), reference::uniform_scalars(GROUP, 1, 64));
    let mut bases = stoppable.bases(GROUP, Raw, &KNOWN.points(0..64), Check::Subgroup).unwrap();
    cancel.cancel();
    assert_eq!(stoppable.msm_bytes(&bases, 0, Le, &scalars), Err(Error::Cancelled));
    assert_eq!(stoppable.prepare(&mut bases, u64::MAX), Err(Error::Cancelled));
    assert!(bases.table_bytes() > 0);
    assert_eq!(engine.msm_bytes(&bases, 0, Le, &scalars), Ok(KNOWN.msm(0, &scalars)));
}

#[test]
fn bases_that_can_have_no_table_are_loaded_without() {
    // (-1, 0) has order two, so its multiples are infinity.
    let (engine, group) = (engine().with_tables(u64::MAX), Group::Bls12_377G1);
    let mut point = (&group.parameters().modulus - 1u8).to_bytes_le();
    point.resize(group.point_bytes(), 0);
    let mut bases = engine.bases(group, Raw, &point.repeat(64), Check::Curve).unwrap();
    assert_eq!(bases.table_bytes(), 0);
    assert!(matches!(engine.prepare(&mut bases, u64::MAX), Err(Error::Table(_))));
    let three = [&[3][..], &[0; 31]].concat();
    assert_eq!(engine.msm_bytes(&bases, 0, Le, &three), Ok(point));
}
