//! Public test vectors, from the folder that `BUCKETWORKS_VECTORS` names.

use std::{fs, path::PathBuf};

use bucketworks_curves::{Check, Group, PointCodec, PointEncoding};
use serde_json::Value;

use crate::harness::{Cluster, vectors};

#[test]
fn ethereum_blobs_give_their_published_commitments() {
    let Some(folder) = vectors("eth-kzg") else { return };
    let cluster = Cluster::start("");
    let shell = &cluster.shell;
    let setup = fs::read_to_string(folder.join("trusted_setup.txt")).unwrap();
    shell.write("trusted_setup.txt", &setup);
    let id = shell.ok("bases add trusted_setup.txt --format eth-setup --name eth");

    let output = |name: String| {
        let case = fs::read_to_string(folder.join(name)).unwrap();
        let mut quoted = case.split('\'').skip(1).step_by(2);
        shell.write("blob", quoted.next().unwrap());
        quoted.next().map(|commitment| commitment[2..].to_owned())
    };
    let msm = "msm --bases eth --scalars blob --scalar-format hex --output-format zcash-compressed";
    for index in [0, 1, 2, 5, 6] {
        let commitment = output(format!("valid_blob_{index}.yaml")).unwrap();
        assert_eq!(shell.ok(msm), commitment);
        for split in ["points", "windows"] {
            let finished = || {
                cluster
                    .workers
                    .each_ref()
                    .map(|worker| worker.metric("worker_tasks_total", &["\"ok\""]))
            };
            let before = finished();
            assert_eq!(shell.ok(&format!("{msm} --split {split}")), commitment);
            assert_eq!(
                finished(),
                before.map(|count| count + 1.0),
                "each worker returns a partial sum"
            );
        }
    }
    let causes = [
        "scalar 0 is not below",
        "scalar 2111 is not below",
        "scalar 4096 has only 1 of",
        "scalar 4095 has only 31 of",
    ];
    for (index, cause) in causes.into_iter().enumerate() {
        assert_eq!(output(format!("invalid_blob_{index}.yaml")), None);
        shell.refuses(msm, cause);
    }

    shell.write("saved.txt", format!("\u{feff}{}", setup.to_uppercase().replace('\n', "\r\n\r\n")));
    assert_eq!(shell.ok("bases add saved.txt --format eth-setup"), id);
    let points: Vec<_> = setup.lines().skip(2).map(|line| format!("0x{line}")).collect();
    let (lagrange, g2, g1) = (&points[..4096], &points[4096..][..65], &points[4096 + 65..]);
    let json = serde_json::json!({ "g1_lagrange": lagrange, "g2_monomial": g2, "g1_monomial": g1 });
    shell.write("setup.json", format!("{json:#}"));
    assert_eq!(shell.ok("bases add setup.json --format eth-setup"), id);
    shell.write("one", "1");
    for group in [Group::Bls12_381G1, Group::Bls12_381G2] {
        let first = format!(
            "msm --local --points saved.txt --format eth-setup --group {group} --section monomial --trusted --offset 0 --scalars one --scalar-format text"
        );
        assert_eq!(shell.ok(&first), hex::encode(group.generator()));
    }
}

/// Runs a file of precompile cases, whose input is (point, scalar) pairs, through the cluster and
/// in process. Scalars may be above the order, or wider than it, so they go as text.
fn precompile(cluster: &Cluster, file: PathBuf, group: Group) {
    let point_bytes = PointCodec::new(group, PointEncoding::Evm).unwrap().point_bytes();
    let pair_bytes = point_bytes + if group.scalar_bytes() > 32 { 64 } else { 32 };
    let cases: Vec<Value> = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    assert!(!cases.is_empty());
    for (index, case) in cases.iter().enumerate() {
        let field =
            |name: &str| case.get(name).or(case.get(name.to_lowercase())).and_then(Value::as_str);
        let input = hex::decode(field("Input").unwrap()).unwrap();
        // A pair that is cut off stays among the points, whose file then has the wrong length.
        let pairs = input.chunks_exact(pair_bytes);
        let points: Vec<u8> = pairs
            .clone()
            .flat_map(|pair| &pair[..point_bytes])
            .chain(pairs.remainder())
            .copied()
            .collect();
        cluster.shell.write("points", points);
        cluster.shell.write(
            "scalars",
            pairs
                .map(|pair| format!("0x{}\n", hex::encode(&pair[point_bytes..])))
                .collect::<String>(),
        );

        let msm = format!(
            "msm --points points --format evm --group {group} --scalars scalars --scalar-format text --reduce --output-format evm"
        );
        let mode = ["--split points", "--split windows", "--local"][index % 3];
        let (result, context) = (
            cluster.shell.run(&format!("{msm} {mode}")),
            format!("{} case {index}", file.display()),
        );
        match (field("Expected"), field("ExpectedError")) {
            (Some(expected), _) => assert_eq!(result.as_deref(), Ok(expected), "{context}"),
            // The precompiles refuse an empty input; here its sum is infinity.
            _ if input.is_empty() => assert_eq!(result, Ok("00".repeat(point_bytes)), "{context}"),
            (None, expected) => {
                let causes = [
                    ("length", "wrong length"),
                    ("subgroup", "subgroup"),
                    ("curve", "not on the curve"),
                    ("", "field modulus"),
                ];
                let (_, cause) = causes
                    .into_iter()
                    .find(|(theirs, _)| expected.unwrap().contains(theirs))
                    .unwrap();
                assert!(
                    result.as_ref().is_err_and(|error| error.contains(cause)),
                    "{context}: {result:?}"
                );
            }
        }
    }
}

/// Runs every file of a folder. Its name says whether it is about G1 or G2.
fn precompiles(name: &str, [g1, g2]: [Group; 2], count: usize) {
    let Some(folder) = vectors(name) else { return };
    let (cluster, files) =
        (Cluster::start(""), fs::read_dir(folder).unwrap().map(Result::unwrap).collect::<Vec<_>>());
    assert_eq!(files.len(), count);
    for file in files {
        precompile(
            &cluster,
            file.path(),
            if file.file_name().to_string_lossy().contains("G2") { g2 } else { g1 },
        );
    }
}

#[test]
fn eip_2537() {
    precompiles("eip2537", [Group::Bls12_381G1, Group::Bls12_381G2], 7);
}

#[test]
fn eip_2539() {
    precompiles("eip2539", [Group::Bls12_377G1, Group::Bls12_377G2], 4);
}

#[test]
fn eip_3026() {
    precompiles("eip3026-bw6", [Group::Bw6_761G1, Group::Bw6_761G2], 4);
}

#[test]
fn eip_196_and_the_g2_points_of_eip_197() {
    let Some(folder) = vectors("eip196") else { return };
    precompile(&Cluster::start(""), folder.join("bn256ScalarMul.json"), Group::Bn254G1);

    let cases: Vec<Value> =
        serde_json::from_slice(&fs::read(folder.join("bn256Pairing.json")).unwrap()).unwrap();
    let pairs: Vec<u8> = cases
        .iter()
        .flat_map(|case| hex::decode(case["Input"].as_str().unwrap()).unwrap())
        .collect();
    let points: Vec<u8> = pairs.chunks(192).flat_map(|pair| &pair[64..]).copied().collect();
    let codec = PointCodec::new(Group::Bn254G2, PointEncoding::Evm).unwrap();
    let raw = codec.decode(&points, 0, Check::Subgroup).unwrap();
    assert!(raw.chunks(128).any(|point| point == Group::Bn254G2.generator()));
    assert_eq!(codec.encode(&raw), points);
}
