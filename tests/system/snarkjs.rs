//! Real snarkjs sets keys up, and verifies the proofs that we make with them.

use std::{
    path::PathBuf,
    process::{Command, Output},
};

use serde_json::Value;

use crate::{
    c_driver::{repository, stdout_of},
    groth16::{read_json, verifies},
    harness::{Dev, say_skipped, skip},
    rapidsnark::prove_in_c,
};

/// The folder in which `scripts/test --all` has installed the packages of `tests/snarkjs`.
fn installation() -> Option<PathBuf> {
    if Command::new("npm").arg("--version").output().is_err() {
        say_skipped("it needs Node and npm");
        return None;
    }
    let folder = std::env::var_os("BUCKETWORKS_SNARKJS");
    if folder.is_none() {
        skip("it needs BUCKETWORKS_SNARKJS");
    }
    folder.map(PathBuf::from)
}

fn accepts_our_proofs(curve: &str) {
    let Some(modules) = installation().map(|folder| folder.join("node_modules")) else { return };
    let Dev { shell, server: _server } = &Dev::start("");
    let node = || {
        let mut node = Command::new("node");
        node.current_dir(shell.path(""));
        node
    };
    // Node looks for packages beside the script.
    std::os::unix::fs::symlink(&modules, shell.path("node_modules")).unwrap();
    std::fs::copy(repository().join("tests/snarkjs/setup.js"), shell.path("setup.mjs")).unwrap();
    stdout_of(node().args(["setup.mjs", curve]));
    let verdict = |public: &str, proof: &str| {
        let mut verify = node();
        verify.arg(modules.join(".bin/snarkjs"));
        verify.args(["groth16", "verify", "verification_key.json", public, proof]);
        let Output { status, stdout, .. } = verify.output().unwrap();
        let said = String::from_utf8(stdout).unwrap();
        assert!(said.contains(if status.success() { "OK!" } else { "Invalid proof" }), "{said}");
        assert_eq!(verifies(shell, public, proof), status.success());
        status.success()
    };

    shell.ok("prove circuit.zkey witness.wtns proof.json public.json");
    let mut public = read_json(shell.path("public.json"));
    assert_eq!(public, read_json(shell.path("their_public.json")));
    assert!(verdict("public.json", "proof.json"));
    assert!(verifies(shell, "public.json", "their_proof.json"));
    prove_in_c(shell, "BUCKETWORKS_BACKEND=portable").unwrap();
    assert!(verdict("c_public.json", "c_proof.json"));

    public[1] = Value::from("3");
    shell.write("other.json", public.to_string());
    assert!(!verdict("other.json", "proof.json"));
}

#[test]
fn snarkjs_accepts_our_proofs_on_bn254() {
    accepts_our_proofs("bn128");
}

#[test]
fn snarkjs_accepts_our_proofs_on_bls12_381() {
    accepts_our_proofs("bls12381");
}
