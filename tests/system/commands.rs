//! The command line, as users type it.

use bucketworks_curves::{Group, PointCodec, PointEncoding, reference};
use num_bigint::BigUint;
use serde_json::json;
use strum::VariantArray;

use crate::harness::{BN254, Cluster, Shell, known, le};

/// Writes `points` and `scalars`, and returns their MSM in hex.
fn sample(shell: &Shell, group: Group, count: usize) -> String {
    let scalars = reference::uniform_scalars(group, 1, count);
    shell.write("points", known(group).points(0..count));
    shell.write("scalars", &scalars);
    hex::encode(known(group).msm(0, &scalars))
}

#[test]
fn every_group_works_stored_one_shot_and_local() {
    let Cluster { shell, .. } = &Cluster::start("");
    assert_eq!(shell.json("groups").as_array().unwrap().len(), 19);
    for &group in Group::ALL {
        let expected = sample(shell, group, 5);
        let id = shell.ok(&format!("bases add points --format raw --group {group}"));
        let file = format!("--points points --format raw --group {group} --trusted");
        for source in [
            format!("--bases {id} --split windows"),
            format!("{file} --split points"),
            format!("{file} --local"),
        ] {
            assert_eq!(
                shell.ok(&format!("msm {source} --scalars scalars --scalar-format le")),
                expected,
                "{group}"
            );
        }
    }
}

#[test]
fn the_edwards_form_can_be_selected() {
    let shell = Shell::new();
    let expected = sample(&shell, Group::Bls12_377G1, 20);
    let msm = "msm --local --form edwards --points points --format raw --group bls12-377-g1 --scalars scalars --scalar-format le";
    assert_eq!(shell.ok(msm), expected);
}

#[test]
fn every_format_gives_the_same_id_and_sum() {
    let (Cluster { shell, .. }, group) = (&Cluster::start(""), Group::Bls12_381G1);
    let (values, order) = ([3u64, 0, u64::MAX].map(BigUint::from), &group.parameters().order);
    let (points, sum) =
        (known(group).points(0..3), known(group).msm(0, &le(group, values.clone())));
    let be: Vec<u8> = le(group, values.clone())
        .chunks(32)
        .flat_map(|scalar| scalar.iter().rev())
        .copied()
        .collect();
    let scalar_files = [
        ("le", le(group, values.clone())),
        ("montgomery", le(group, values.clone().map(|value| (value << 256) % order))),
        ("hex", format!("0x{}\n", hex::encode(&be)).into()),
        ("text", "3\n0\n0xffffffffffffffff\n".into()),
        ("be", be),
    ];
    for (encoding, (format, content)) in
        PointEncoding::VARIANTS.iter().zip(scalar_files.iter().cycle())
    {
        let codec = PointCodec::new(group, *encoding).unwrap();
        shell.write("points", codec.encode(&points));
        shell.write("scalars", content);
        // The same name is accepted again only for the same id.
        shell.ok(&format!("bases add points --format {encoding} --group {group} --name same"));
        for source in [
            "--bases same".to_owned(),
            format!("--points points --format {encoding} --group {group}"),
        ] {
            let msm = format!(
                "msm {source} --scalars scalars --scalar-format {format} --output-format {encoding}"
            );
            assert_eq!(shell.ok(&msm), hex::encode(codec.encode(&sum)));
        }
    }
}

#[test]
fn names_are_aliases() {
    let cluster = Cluster::start("");
    let (shell, add) = (&cluster.shell, "bases add points --format raw --group bn254-g1");
    sample(shell, BN254, 2);
    let first = shell.ok(&format!("{add} --name .."));
    assert_eq!(shell.ok(&format!("{add} --name Key")), first);
    let described = json!({ "id": first, "group": "bn254-g1", "count": 2, "subgroup_checked": true, "names": ["..", "Key"], "leased": false, "bytes": 128, "added": shell.json("bases show Key")["added"], "last_used": null, "orphaned": false });
    assert_eq!(shell.json("bases list"), json!([described]));
    assert!(shell.ok("bases show Key").contains(&first));
    shell.refuses("bases show key", "unknown bases");

    sample(shell, BN254, 3);
    shell.refuses(&format!("{add} --name Key"), "--replace");
    for name in ["a/b", &"n".repeat(129), &first] {
        shell.refuses(&format!("{add} --name {name}"), "a name ");
    }
    assert_eq!(shell.ok("bases list").lines().count(), 1);
    let second = shell.ok(&format!("{add} --name Key --replace"));
    shell.ok(&format!("{add} --name spare"));
    assert_eq!(shell.json("bases show Key")["id"], second);

    let stays = json!({ "points_removed": false, "removed": [], "kept": [second] });
    assert_eq!(shell.json("bases remove spare"), stays);
    let goes = json!({ "points_removed": true, "removed": [first], "kept": [] });
    assert_eq!(shell.json("bases remove .."), goes);
    shell.ok(&format!("bases remove {second}"));
    shell.refuses("bases remove Key", "unknown bases");
    assert!(cluster.stored().is_empty());
}

#[test]
fn bad_input_is_refused_by_cause_and_index() {
    let cluster = Cluster::start("--max-points 100");
    let (shell, group) = (&cluster.shell, Group::Bls12_381G1);
    let (good, file) = (known(group).points(0..4), "--format raw --group bls12-381-g1");
    sample(shell, group, 4);
    let with_third = |point: &[u8]| [&good[..192], point, &good[288..]].concat();
    for (points, cause) in [
        (with_third(&[1; 96]), "point 2 is not on the curve"),
        (with_third(&[0xff; 96]), "point 2 has a coordinate that is not below"),
        (
            with_third(&reference::curve_point(group, 1)),
            "point 2 is not in the prime-order subgroup",
        ),
        (good[..300].to_vec(), "point 3 has only 12 of its 96 bytes"),
    ] {
        shell.write("bad", points);
        shell.refuses(&format!("bases add bad {file} --name bad"), cause);
        for place in ["", "--local"] {
            shell.refuses(
                &format!("msm --points bad {file} --scalars scalars --scalar-format le {place}"),
                cause,
            );
        }
    }
    shell.write("bad", good.repeat(26));
    shell.refuses(&format!("bases add bad {file}"), "104 points are more than the limit of 100");
    shell.write("bad", "");
    shell.refuses(&format!("bases add bad {file}"), "at least one point");
    shell.refuses(&format!("bases add absent {file}"), "absent: No such file");
    shell.refuses("bases add points --format raw", "--group");
    shell.refuses(
        "bases add points --format zcash --group bn254-g1",
        "bn254-g1 has no `zcash` encoding",
    );
    assert!(cluster.stored().is_empty());

    shell.ok(&format!("bases add points {file} --name four"));
    shell.write("large", le(group, [1u8.into(), group.parameters().order.clone()]));
    let one_shot = format!("--points points {file}");
    for source in ["--bases four".to_owned(), format!("{one_shot} --local"), one_shot.clone()] {
        let msm = format!("msm {source} --scalar-format le");
        shell.refuses(
            &format!("{msm} --scalars scalars --offset 1"),
            "from offset 1 run past the end of 4 bases",
        );
        shell.refuses(&format!("{msm} --scalars scalars --offset {}", u64::MAX), "past the end");
        shell.refuses(
            &format!("{msm} --scalars large --offset 0"),
            "scalar 1 is not below the group order",
        );
        assert_eq!(
            shell.ok(&format!("{msm} --scalars large --offset 1 --reduce")),
            hex::encode(&good[96..192])
        );
    }
    shell.refuses(
        &format!("msm {one_shot} --scalars large --scalar-format le"),
        "4 points but 2 scalars",
    );
    shell.refuses(
        "msm --bases five --scalars scalars --scalar-format le",
        "no set has the name or id \"five\"",
    );
}

#[test]
fn the_demo_checks_itself_and_shows_the_split() {
    let shell = Shell::new();
    let text = shell.ok("demo --log-size 10");
    assert!(
        ["equals that of arkworks", "worker-0", "worker-1", "x as long"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
    let log = shell.command("demo --log-size 2").output().unwrap().stderr;
    assert!(!String::from_utf8(log).unwrap().contains("worker left"));
    assert_eq!(shell.json("demo --group mnt6-298-g2 --log-size 2")["points"], 4);
}

#[test]
fn the_doctor_chooses_the_first_usable_backend() {
    let report = Shell::new().json("doctor");
    let backends = report["backends"].as_array().unwrap();
    // OpenCL's device may be the CPU, which is passed over.
    let mut candidates = backends
        .iter()
        .filter(|backend| backend["name"] != "opencl" || report["chosen"] == "opencl");
    assert_eq!(
        candidates.find(|backend| backend["usable"] == true).unwrap()["name"],
        report["chosen"]
    );
    assert!(backends.iter().all(|backend| !backend["detail"].as_str().unwrap().contains("failed")));
}

#[test]
fn a_missing_server_is_named() {
    Shell::new().refuses("bases list", "cannot reach a coordinator at http://127.0.0.1:0");
}
