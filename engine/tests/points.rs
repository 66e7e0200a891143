//! MSMs on points that stay in the caller's memory. Each backend's conversion of them has its tests
//! in `bucketworks-backend`.

use std::sync::Arc;

use bucketworks_backend::{
    Backend, Column, Cpu, EncodedTerms, Outcome, Runner, Stripe, Task, decode_scalars,
};
use bucketworks_curves::{
    CHUNK_POINTS, PointCodec, ScalarCodec, cases,
    reference::{self, KnownBases},
};
use bucketworks_engine::{
    Cancel, Check, Engine, Error, Group, InputError, Options,
    PointEncoding::{self, ArkworksCompressed, Montgomery, Raw},
    PointFault,
    ScalarEncoding::{self, Le},
};

fn engine() -> Engine {
    Engine::new(&Options::default()).unwrap()
}

fn encode(group: Group, encoding: PointEncoding, raw: &[u8]) -> Vec<u8> {
    PointCodec::new(group, encoding).unwrap().encode(raw)
}

#[test]
fn hard_inputs_have_their_sums() {
    let (group, engine) = (Group::Bls12_377G1, engine());
    for (kind, cases) in cases::HARD {
        for case in cases(group) {
            let points = encode(group, Montgomery, &case.points);
            let sum = engine.msm_points(group, Montgomery, &points, Le, &case.scalars);
            assert_eq!(sum, Ok(case.expected), "{kind}");
        }
    }
}

/// A backend that has no path of its own for encoded terms, as a GPU has none.
struct Loading(Cpu);

impl Backend for Loading {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn threads(&self) -> usize {
        self.0.threads()
    }

    fn validate(
        &self,
        codec: &PointCodec,
        points: &[u8],
        at: u64,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        self.0.validate(codec, points, at, check, cancel)
    }

    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, Error> {
        self.0.load(group, raw, check)
    }

    fn save(&self, _: &Stripe) -> Result<Vec<u8>, Error> {
        Err(Error::Invalid("an MSM saves nothing"))
    }

    fn multiply(&self, _: Group, _: &[u8], _: Column, _: &Cancel) -> Result<Vec<u8>, Error> {
        Err(Error::Invalid("an MSM builds no table"))
    }

    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        self.0.msm(task, cancel)
    }
}

#[test]
fn passes_add_up_and_errors_count_from_the_first_term() {
    let (group, count) = (Group::Bn254G1, CHUNK_POINTS + 100);
    let known = KnownBases { group, seed: 5 };
    let points = encode(group, Montgomery, &known.points(0..count));
    let scalars = reference::uniform_scalars(group, 6, count);
    let codec = ScalarCodec { group, encoding: ScalarEncoding::Montgomery, reduce: false };
    let canonical = codec.decode(&scalars, 0).unwrap();
    assert_eq!(decode_scalars(&codec, &scalars, 0).unwrap(), &*canonical);
    let expected = known.msm(0, &canonical);

    let cpu = || Cpu::new(&Options::default()).unwrap();
    for runner in [Runner::on(Arc::new(cpu())), Runner::on(Arc::new(Loading(cpu())))] {
        for most in [count, 5000] {
            let sum = |points: &[u8], scalars: &[u8]| {
                let terms =
                    EncodedTerms::new(group, (Montgomery, points), (codec.encoding, scalars));
                runner.msm_in_passes(terms.unwrap(), most)
            };
            assert_eq!(sum(&points, &scalars).as_ref(), Ok(&expected));
            let (mut bad_points, mut bad_scalars) = (points.clone(), scalars.clone());
            let (at, index) = (count - 3, count as u64 - 3);
            bad_points[64 * at] ^= 1;
            bad_scalars[32 * at + 31] = 0xff;
            let off_curve = InputError::Point { index, fault: PointFault::OffCurve };
            assert_eq!(sum(&bad_points, &scalars), Err(off_curve.into()));
            assert_eq!(sum(&points, &bad_scalars), Err(InputError::Scalar { index }.into()));
        }
    }
}

#[test]
fn other_encodings_empty_input_unequal_counts_and_cancellation() {
    let (group, engine) = (Group::Bls12_381G1, engine());
    let points = [reference::curve_point(group, 1), vec![0; 96], group.generator()].concat();
    let scalars = reference::uniform_scalars(group, 2, 3);
    let compressed = encode(group, ArkworksCompressed, &points);
    let sum = engine.msm_points(group, ArkworksCompressed, &compressed, Le, &scalars);
    assert_eq!(sum, Ok(reference::double_and_add(group, &points, &scalars)));
    assert_eq!(engine.msm_points(group, Raw, &[], Le, &[]), Ok(vec![0; group.point_bytes()]));
    let unequal = engine.msm_points(group, Raw, &points, Le, &scalars[32..]);
    assert_eq!(unequal, Err(Error::Invalid("there must be as many points as scalars")));
    let cancel = Cancel::default();
    cancel.cancel();
    let cancelled = engine.with_cancel(&cancel).msm_points(group, Raw, &points, Le, &scalars);
    assert_eq!(cancelled, Err(Error::Cancelled));
}
