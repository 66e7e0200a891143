//! Compiles the `.proto` files, with no need for `protoc`.

use std::{env, error::Error, fs, path::Path};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=bucketworks");
    let public =
        ["bucketworks/v1/bases.proto", "bucketworks/v1/cluster.proto", "bucketworks/v1/msm.proto"];
    let worker = ["bucketworks/worker/v1/worker.proto"];
    for (name, files) in [("public.bin", &public[..]), ("worker.bin", &worker)] {
        let descriptors = protox::compile(files, ["."])?.encode_to_vec();
        fs::write(Path::new(&env::var("OUT_DIR")?).join(name), descriptors)?;
    }
    tonic_prost_build::configure()
        .bytes(".")
        // These carry scalars, which must never reach a log.
        .skip_debug([
            ".bucketworks.v1.ComputeRequest",
            ".bucketworks.v1.ComputeInPiecesRequest",
            ".bucketworks.v1.SendPiecesRequest",
            ".bucketworks.v1.ScalarPiece",
            ".bucketworks.v1.Packing",
            ".bucketworks.worker.v1.RunTaskRequest",
        ])
        .compile_fds(protox::compile([&public[..], &worker].concat(), ["."])?)?;
    Ok(())
}
