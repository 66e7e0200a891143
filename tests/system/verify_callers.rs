//! Verification from the CLI and the two C libraries, against a coordinator that lies.

use std::{fs, os::unix::fs::PermissionsExt};

use bucketworks_curves::{Group, reference};

use crate::{
    c_driver::{CDriver, assert_fails, code},
    groth16::verifies,
    harness::{BN254, Dev, Shell, known, le},
    lying_proxy::Liar,
    rapidsnark::prove_in_c,
    synthetic::Ceremony,
};

const ADD: &str = "bases add --format raw --group bn254-g1 --verify-key key";
const FAILED: &str = "verification failed";

fn set_count(shell: &Shell) -> usize {
    shell.json("bases list").as_array().unwrap().len()
}

#[test]
fn msm_prints_only_a_verified_sum() {
    let liar = Liar::start();
    let (dev, shell) = (&liar.dev, &liar.dev.shell);
    let msm = |bases: &str| dev.msm(&format!("{bases} --offset 2 --server {}", liar.address), 2..9);
    let refusal = |bases: &str, cause: &str| {
        let message = msm(bases).unwrap_err();
        assert!(message.contains(cause), "{message}");
    };
    let id = dev.add("a", 0..9);
    refusal("a --verify-key key", "the verification key key does not exist");
    assert_eq!(shell.ok(&format!("{ADD} points --name a")), id);
    assert_eq!(fs::metadata(shell.path("key")).unwrap().permissions().mode() & 0o777, 0o600);
    msm("a --verify-key key").and_then(|()| msm(&format!("{id} --verify-key key"))).unwrap();
    refusal("a --verify-key points", "verification key points: the file holds something else");

    liar.add_generator(BN254);
    refusal("a --verify-key key", FAILED);
    let one_shot = "msm --points points --format raw --group bn254-g1 --offset 2 --scalars scalars --scalar-format le";
    let sum = |flags: &str| shell.ok(&format!("{one_shot} --server {} {flags}", liar.address));
    assert_eq!(sum("--verify-key key"), sum("--local"));
    assert_ne!(sum(""), sum("--local"));
    liar.be_honest();

    dev.add("b", 1..10);
    refusal("b --verify-key key", "the verification key has no such set");
    dev.add("a --replace", 1..10);
    refusal("a --verify-key key", "the cluster has other points for \"a\"");
}

#[test]
fn commands_at_once_share_one_key_and_tags_go_with_their_set() {
    let dev = &Dev::start("");
    let shell = &dev.shell;
    std::thread::scope(|scope| {
        for (name, count) in [("a", 8), ("also-a", 8), ("b", 9), ("c", 10)] {
            shell.write(name, known(BN254).points(0..count));
            scope.spawn(move || shell.ok(&format!("{ADD} {name} --name {name}")));
        }
    });
    for name in ["a", "also-a", "b", "c"] {
        dev.check(&format!("{name} --verify-key key"), 0..8);
    }
    assert_eq!(set_count(shell), 6);
    shell.write("d", known(BN254).points(0..11));
    shell.refuses(&format!("{ADD} d --name a"), "`--replace` moves it");
    shell.ok("bases prepare a --verify-key key");
    for (command, left) in [
        ("bases remove a --verify-key key", 6),
        ("bases remove also-a --verify-key key", 4),
        ("bases remove b", 3),
        ("bases remove b --verify-key key", 2),
    ] {
        shell.ok(command);
        assert_eq!(set_count(shell), left, "{command}");
    }
    dev.check("c --verify-key key", 0..10);
}

#[test]
fn prove_and_librapidsnark_verify_and_keep_their_tags() {
    let liar = Liar::start();
    let (shell, server) = (&liar.dev.shell, &liar.address);
    Ceremony::bn254().write_groth16(shell);
    let prove = |proof: &str| {
        format!(
            "prove circuit.zkey witness.wtns {proof} public.json --verify-key key --server {server}"
        )
    };
    let in_c = |setting: &str| {
        let cluster = format!("BUCKETWORKS_SERVER={server} BUCKETWORKS_MIN_CLUSTER_TERMS=1");
        prove_in_c(shell, &format!("{cluster} {setting}"))
    };
    shell.ok(&prove("proof.json"));
    assert!(verifies(shell, "public.json", "proof.json"));
    shell.refuses(&prove("key"), "would be overwritten");
    in_c("BUCKETWORKS_VERIFY_KEY=key").unwrap();
    assert_eq!(set_count(shell), 10);
    in_c("BUCKETWORKS_VERIFY=1").unwrap();
    assert_eq!(set_count(shell), 15);

    liar.add_generator(BN254);
    shell.refuses(&prove("wrong.json"), FAILED);
    assert!(!shell.path("wrong.json").exists());
    let refusal = in_c("BUCKETWORKS_VERIFY=1").unwrap_err();
    assert!(refusal.contains(FAILED), "{refusal}");
}

#[test]
fn the_c_library_verifies_its_callers_memory_and_registered_bases() {
    let (liar, group) = (Liar::start(), Group::Bls12_381G1);
    let mut driver = CDriver::start(|program| {
        program.env("BUCKETWORKS_SERVER", &liar.address).env("BUCKETWORKS_MIN_CLUSTER_TERMS", "1");
        program.env("BUCKETWORKS_VERIFY", "1").env("BUCKETWORKS_VERBOSE", "1")
    });
    let (points, scalars) = (known(group).points(0..9), le(group, (1..10u8).map(Into::into)));
    let (on_memory, register) = ("points bls12-381-g1 raw le raw", "register bls12-381-g1 raw");
    driver.call(&format!("{register} 0"), &points, &[]).unwrap();
    // The second round follows the loss of the tags and the bases.
    for _ in 0..2 {
        for set in liar.dev.shell.json("bases list").as_array().unwrap() {
            liar.dev.shell.ok(&format!("bases remove {}", set["id"].as_str().unwrap()));
        }
        assert_eq!(
            driver.call(on_memory, &points, &scalars),
            Ok(vec![known(group).msm(0, &scalars)])
        );
        let sums = driver.call("batch le raw 0 0 9 0 3 4", &[], &scalars);
        assert_eq!(
            sums,
            Ok(vec![known(group).msm(0, &scalars), known(group).msm(3, &scalars[..128])])
        );
    }
    assert_eq!(driver.said("on the cluster"), 6);

    // A wrong answer is an error even though the provider may fall back.
    liar.add_generator(group);
    assert_fails(driver.call(on_memory, &points, &scalars), code::UNVERIFIED, FAILED);
    assert_fails(driver.call("batch le raw 0 0 9", &[], &scalars), code::UNVERIFIED, FAILED);

    // Points outside the subgroup can have no tags, so they never reach the liar.
    let outside = [&points[96..], &reference::curve_point(group, 1)].concat();
    let exact = Ok(vec![reference::double_and_add(group, &outside, &scalars)]);
    assert_eq!(driver.call(on_memory, &outside, &scalars), exact);
    assert_fails(
        driver.call(&format!("{register} 0"), &outside, &[]),
        code::INVALID_POINT,
        "point 8",
    );
    driver.call(&format!("{register} 1"), &outside, &[]).unwrap();
    assert_eq!(driver.call("batch le raw 1 0 9", &[], &scalars), exact);
    assert_eq!(driver.said("on the cluster"), 6);
}
