//! The example in Go, built as its comment says and run against a cluster.

use std::process::Command;

use ark_bn254::{Fr, G1Affine};
use ark_ec::{AffineRepr, CurveGroup};

use crate::harness::{Dev, say_skipped, skip};

#[test]
fn the_go_example_needs_only_grpc_go_and_the_proto_files() {
    if Command::new("go").arg("version").output().is_err() {
        return say_skipped("it needs Go");
    }
    // The protoc that comes with grpcio-tools.
    let Ok(python) = std::env::var("BUCKETWORKS_PYTHON") else {
        return skip("it needs BUCKETWORKS_PYTHON");
    };
    let dev = Dev::start("");
    let run = |folder: &str, program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.env("PROTOC", format!("{python} -m grpc_tools.protoc"));
        let output = command.current_dir(dev.shell.path(folder)).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    // A copy, so that the generated code stays out of the checkout.
    let [examples, proto] =
        ["examples", "proto"].map(|folder| format!("{}/../{folder}", env!("CARGO_MANIFEST_DIR")));
    run("", "cp", &["-R", &examples, &proto, "."]);
    run("examples/grpc-go", "go", &["generate"]);
    run("examples/grpc-go", "go", &["vet"]);
    let sum = (G1Affine::generator() * Fr::from(5)).into_affine();
    let printed = run("examples/grpc-go", "go", &["run", ".", &dev.server.address]);
    assert_eq!(printed, format!("{} {}\n", sum.x, sum.y));
}
