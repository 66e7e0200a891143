//! An SDK client that verifies, against a coordinator that lies.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use bucketworks_client::{
    Bases, Check, ConnectOptions, Error, Group, Job, Msm, PointEncoding, Points, Provider, Reason,
    ScalarEncoding, Scalars, Upload, VerifyKey, blocking::Client,
};
use bucketworks_curves::{
    CHUNK_POINTS, Digest, PointCodec, negate,
    reference::{self, KnownBases},
};
use bucketworks_proto::v1;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    harness::{BN254, Dev, known, le},
    lying_proxy::{Liar, add},
    stub::reason,
};

fn verifying(address: &str, key: VerifyKey) -> Client {
    let mut options = ConnectOptions::default();
    options.verify_key = Some(key);
    Client::connect_with(address, &options).unwrap()
}

fn raw(group: Group, points: Vec<u8>) -> Points {
    Points::from_bytes(group, PointEncoding::Raw, points).unwrap()
}

fn named(name: &str) -> Upload {
    let mut upload = Upload::default();
    (upload.name, upload.replace) = (Some(name.to_owned()), true);
    upload
}

fn points_of(client: &Client, job: Job) -> Result<Vec<Vec<u8>>, Error> {
    Ok(client.compute(job)?.into_iter().map(|sum| sum.point).collect())
}

/// An MSM of short scalars on a range of the known bases of BN254, whose sum must be right.
fn check(client: &Client, bases: impl Into<Bases>, range: Range<usize>) -> Result<(), Error> {
    let (mut job, scalars) = (Job::default(), le(BN254, (1..=range.len()).map(Into::into)));
    let vector = job.vector(Scalars::new(BN254, ScalarEncoding::Le, scalars.clone())?);
    job.msm(Msm::new(vector, bases).base_offset(range.start as u64));
    assert_eq!(points_of(client, job)?, [known(BN254).msm(range.start, &scalars)]);
    Ok(())
}

#[track_caller]
fn assert_unverified<T>(result: Result<T, Error>) {
    let error = result.err().expect("a lie got through");
    assert!(matches!(error, Error::Unverified { .. }), "{error}");
}

/// Changes the four points of a job of two MSMs, in one of nine ways. `earlier` is the right reply to
/// another job, and `torsion` has small order unless the curve has no such point.
fn lie(round: u64, group: Group, [earlier, sums]: [&mut [Vec<u8>]; 2], torsion: &[u8]) {
    let random = &mut StdRng::seed_from_u64(round);
    let (which, error) =
        (random.random_range(0..2), KnownBases { group, seed: round }.points(0..1));
    let mut shift = |index: usize, by: &[u8]| sums[index] = add(group, [&sums[index], by]);
    match round % 9 {
        0 => shift(which, &error),
        // The same error in the sum and its tag sum, which is a guess that the factor is one.
        1 => [which, which + 2].into_iter().for_each(|index| shift(index, &error)),
        // A guess at the factor modulo the order of the torsion.
        2 => {
            shift(which, torsion);
            (0..random.random_range(0..3)).for_each(|_| shift(which + 2, torsion));
        }
        // Errors that cancel in the total of the batch.
        3 => {
            let mut opposite = error.clone();
            negate(group, &mut opposite);
            shift(0, &error);
            shift(1, &opposite);
        }
        4 => sums.clone_from_slice(earlier),
        // Each MSM gets the other's answer, with its tag sum.
        5 => sums.chunks_mut(2).for_each(<[_]>::reverse),
        6 => [which, which + 2].into_iter().for_each(|index| negate(group, &mut sums[index])),
        7 => [which, which + 2].into_iter().for_each(|index| sums[index].fill(0)),
        _ => sums[which][random.random_range(0..group.point_bytes())] ^= 1,
    }
}

/// A job takes tens of milliseconds in a debug build, so the thousand lies are in `bucketworks-tags`.
#[test]
fn no_kind_of_lie_gets_through_and_no_honest_job_is_refused() {
    const BASES: usize = 12;
    let liar = Liar::start();
    let client = verifying(&liar.address, VerifyKey::in_memory());
    let groups = [(BN254, 1, 36), (Group::Bls12_381G1, 3, 27), (Group::Bls12_377G1, 2, 18)];
    for (group, order, rounds) in groups.into_iter().chain([(Group::Bls12_381G2, 13, 9)]) {
        let points = raw(group, known(group).points(0..BASES));
        let bases = client.register_points(&points, Check::Subgroup).unwrap();
        let torsion =
            if order == 1 { Some(group.generator()) } else { reference::torsion(group, order) };
        let job = |seed: u64| {
            let (mut job, random) = (Job::default(), &mut StdRng::seed_from_u64(seed));
            let count = random.random_range(1..=4);
            let scalars = le(group, (0..count).map(|_| random.random_range(1..=u16::MAX).into()));
            let vector =
                job.vector(Scalars::new(group, ScalarEncoding::Le, scalars.clone()).unwrap());
            let first = random.random_range(0..BASES - count);
            let offsets = [first, random.random_range(first + 1..=BASES - count)];
            for offset in offsets {
                job.msm(Msm::new(vector, bases.clone()).base_offset(offset as u64));
            }
            (job, offsets.map(|offset| known(group).msm(offset, &scalars)))
        };
        for round in 0..rounds {
            let ((honest, expected), earlier) = (job(2 * round), Arc::new(Mutex::new(Vec::new())));
            let (recorded, torsion) = (earlier.clone(), torsion.clone().unwrap());
            liar.rewrite_sums(move |sums| *recorded.lock().unwrap() = sums.to_vec());
            assert_eq!(points_of(&client, honest).unwrap(), expected);
            liar.rewrite_sums(move |sums| {
                lie(round, group, [&mut earlier.lock().unwrap(), sums], &torsion);
            });
            assert_unverified(client.compute(job(2 * round + 1).0));
        }
    }
}

#[test]
fn a_batch_mixes_groups_encodings_ranges_and_one_shot_bases() {
    let (liar, g2) = (Liar::start(), Group::Bn254G2);
    let client = verifying(&liar.address, VerifyKey::in_memory());
    // The long set has two chunks, and infinity where the batch has scalar 4.
    let (first, mut long) = (CHUNK_POINTS - 600, known(BN254).points(0..CHUNK_POINTS + 600));
    long[64 * (first + 4)..][..64].fill(0);
    client.add_bases(&raw(BN254, long), &named("long")).unwrap();
    let in_g2 = client.register_points(&raw(g2, known(g2).points(0..9)), Check::Curve).unwrap();

    let mut scalars = le(BN254, (1..=1100u32).map(Into::into));
    let (mut job, few) = (Job::default(), reference::uniform_scalars(BN254, 1, 3));
    let big_endian: Vec<u8> = few.chunks(32).flat_map(|one| one.iter().rev().copied()).collect();
    let [alone, many, reversed] = [
        (ScalarEncoding::Le, &few),
        (ScalarEncoding::Le, &scalars),
        (ScalarEncoding::Be, &big_endian),
    ]
    .map(|(encoding, bytes)| job.vector(Scalars::new(BN254, encoding, bytes.clone()).unwrap()));
    let one_shot = job.one_shot(raw(BN254, known(BN254).points(0..3)), Check::Subgroup);
    job.msm(Msm::new(many, "long").base_offset(first as u64));
    job.msm(Msm::new(alone, one_shot));
    job.msm(
        Msm::new(reversed, in_g2.clone())
            .scalar_offset(1)
            .base_offset(7)
            .output(PointEncoding::Evm),
    );
    job.msm(Msm::new(many, in_g2).length(0));

    scalars[32 * 4..][..32].fill(0);
    let evm = PointCodec::new(g2, PointEncoding::Evm).unwrap();
    let expected = [
        known(BN254).msm(first, &scalars),
        known(BN254).msm(0, &few),
        evm.encode(&known(g2).msm(7, &few[32..])),
        vec![0; 128],
    ];
    assert_eq!(points_of(&client, job.clone()).unwrap(), expected);
    assert_eq!(liar.dev.server.metric("points_total", &["bn254-g1"]), 2200.0);

    liar.rewrite_sums(move |sums| sums[1] = add(g2, [&sums[1], &g2.generator()]));
    let id =
        client.list_bases().unwrap().into_iter().filter(|set| set.group == g2).map(|set| set.id);
    let mut messages = id.map(|id| format!("the cluster's answer to MSM 2, on {id}, is wrong"));
    let error = client.compute(job).unwrap_err();
    assert!(messages.any(|problem| format!("{error:?}") == format!("Unverified {{ problem: {problem:?} }}")));
}

#[test]
fn a_name_means_what_the_key_says_whatever_the_cluster_does_with_it() {
    let liar = Liar::start();
    let [client, plain] =
        [verifying(&liar.address, VerifyKey::in_memory()), Client::connect(&liar.address).unwrap()];
    let [mine, other] = [0..8, 8..16].map(|range| raw(BN254, known(BN254).points(range)));
    let id = client.add_bases(&mine, &named("mine")).unwrap().id;
    client.add_bases(&mine, &named("kept")).unwrap();
    let tagged = client.add_bases(&other, &named("other")).unwrap();

    // The other set has tags too, so its sums would pass a check of their own.
    plain.add_bases(&other, &named("mine")).unwrap();
    assert_unverified(client.get_bases("mine"));
    check(&client, "mine", 0..8).unwrap();
    check(&client, id.to_uppercase(), 0..8).unwrap();

    plain.add_bases(&other, &named("new")).unwrap();
    assert_eq!(reason(client.get_bases("new").unwrap_err()), Reason::UnknownBases);
    assert_eq!(reason(check(&client, "new", 0..8).unwrap_err()), Reason::UnknownBases);
    let untagged = plain.register_points(&mine, Check::Subgroup).unwrap();
    assert_eq!(reason(check(&client, untagged, 0..8).unwrap_err()), Reason::InvalidRequest);
    assert_eq!(reason(check(&client, "mine", 1..9).unwrap_err()), Reason::PastTheEnd);

    liar.rewrite("UploadBases", move |reply: &mut v1::UploadBasesResponse| {
        reply.bases.as_mut().unwrap().id.clone_from(&tagged.id);
    });
    assert_unverified(client.add_bases(&mine, &Upload::default()));
}

#[test]
fn a_name_that_passes_between_a_set_and_a_proving_key_keeps_no_old_meaning() {
    let dev = Dev::start("");
    let client = verifying(&dev.server.address, VerifyKey::in_memory());
    let (points, upload) = (|range| raw(BN254, known(BN254).points(range)), named("v"));
    let is_unknown = |name: &str, range| matches!(check(&client, name, range), Err(Error::Failed(failure)) if failure.reason == Reason::UnknownBases);
    client.add_bases(&points(0..4), &upload).unwrap();
    client.add_key(&[("a", points(0..8))], &upload).unwrap();
    check(&client, "v/a", 0..8).unwrap();
    assert!(is_unknown("v", 0..4));
    client.add_bases(&points(0..4), &upload).unwrap();
    check(&client, "v", 0..4).unwrap();
    assert!(is_unknown("v/a", 0..8));
}

#[test]
fn the_cluster_cannot_pass_other_points_off_as_those_of_a_compressed_file() {
    let liar = Liar::start();
    let [client, plain] =
        [verifying(&liar.address, VerifyKey::in_memory()), Client::connect(&liar.address).unwrap()];
    // The cluster is asked only about a file of several chunks. These two differ in their second.
    let first = known(BN254).points(0..8).repeat(CHUNK_POINTS / 8);
    let [mine, other] = [0..8, 8..16].map(|range| known(BN254).points(range));
    let digests = [Digest::of(&first).0, Digest::of(&other).0].concat();
    let [mine, other] = [mine, other].map(|second| [&first[..], &second].concat());
    let encoding = PointEncoding::ArkworksCompressed;
    let other = client.add_bases(&raw(BN254, other), &Upload::default()).unwrap();
    liar.rewrite("RecogniseBases", move |reply: &mut v1::RecogniseBasesResponse| {
        reply.chunk_digests = digests.clone().into();
    });
    let compressed = PointCodec::new(BN254, encoding).unwrap().encode(&mine);
    let points = Points::from_bytes(BN254, encoding, compressed).unwrap();
    assert_eq!(plain.register_points(&points, Check::Subgroup).unwrap().id(), Some(&*other.id));
    let registered = client.register_points(&points, Check::Subgroup).unwrap();
    let own = plain.add_bases(&raw(BN254, mine), &Upload::default()).unwrap().id;
    assert_eq!(registered.id(), Some(&*own));
    assert_eq!(client.add_bases(&points, &Upload::default()).unwrap().id, own);
    check(&client, registered, 0..8).unwrap();
}

#[test]
fn points_that_would_give_the_factor_away_get_no_tags() {
    let (dev, group) = (Dev::start(""), Group::Bls12_381G1);
    let client = verifying(&dev.server.address, VerifyKey::in_memory());
    let outside = [known(group).points(0..100), reference::curve_point(group, 1)].concat();
    let error = client.register_points(&raw(group, outside), Check::Curve).err().unwrap();
    assert_eq!(reason(error), Reason::PointOffSubgroup);

    // These change between the reading for their id and that for their tags.
    let reads = AtomicUsize::new(0);
    let read = move |_| {
        let first = reads.fetch_add(1, SeqCst);
        Ok(known(BN254).points(first..first + 8).into())
    };
    let changing = Points::from_fn(BN254, PointEncoding::Raw, 8, read).unwrap();
    let error = client.register_points(&changing, Check::Subgroup).err().unwrap();
    assert!(
        matches!(&error, Error::Read(cause) if cause.to_string().contains("changed")),
        "{error}"
    );
    assert_eq!(client.list_bases().unwrap(), []);
}

#[test]
fn lost_tags_are_made_again_but_never_from_other_points() {
    let dev = Dev::start("");
    let client = verifying(&dev.server.address, VerifyKey::in_memory());
    let changed = Arc::new(AtomicBool::new(false));
    let (is_changed, count) = (changed.clone(), CHUNK_POINTS + 5);
    let read = move |range: Range<u64>| {
        let bases = KnownBases { seed: 1 + u64::from(is_changed.load(SeqCst)), ..known(BN254) };
        Ok(bases.points(range.start as usize..range.end as usize).into())
    };
    let points = Points::from_fn(BN254, PointEncoding::Raw, count as u64, read).unwrap();
    let bases = client.lease_points(&points, Check::Subgroup).unwrap();
    let sets = client.list_bases().unwrap();
    assert_eq!(sets.iter().map(|set| set.leased).collect::<Vec<_>>(), [true; 2]);

    for set in &sets {
        dev.shell.ok(&format!("bases remove {}", set.id));
    }
    check(&client, bases.clone(), count - 9..count).unwrap();
    let again = client.list_bases().unwrap().into_iter().map(|set| (set.id, set.leased));
    assert!(again.eq(sets.iter().map(|set| (set.id.clone(), true))));

    let tags = sets.iter().find(|set| Some(&*set.id) != bases.id()).unwrap();
    dev.shell.ok(&format!("bases remove {}", tags.id));
    changed.store(true, SeqCst);
    assert!(matches!(check(&client, bases, 0..8), Err(Error::Read(_))));
}

#[test]
fn a_client_sees_what_another_process_adds_to_its_key() {
    let Dev { server, shell } = &Dev::start("");
    let client = verifying(&server.address, VerifyKey::open(shell.path("key")).unwrap());
    for seed in [2, 1] {
        shell.write("points", KnownBases { group: BN254, seed }.points(0..8));
        shell.ok(
            "bases add points --format raw --group bn254-g1 --name a --replace --verify-key key",
        );
        client.get_bases("a").unwrap();
    }
    check(&client, "a", 0..8).unwrap();
}
