//! Replacing one circuit's key with the next: whole keys, listings, pruning, and what a removal frees.

use std::{fs, io::Write, process::Stdio};

use bucketworks_client::{Check, blocking::Client};
use bucketworks_curves::{CHUNK_POINTS, PointCodec, PointEncoding};
use bucketworks_provers::{KeyFile, PointFormat, PointOptions};
use serde_json::{Value, json};

use crate::{
    gnark_keys,
    groth16::verifies,
    harness::{BN254, Dev, Shell, known, wait_until},
    key_files::arkworks_key,
    redis::Redis,
    synthetic::Ceremony,
};

const PROVE: &str = "prove circuit.zkey witness.wtns proof.json public.json";

/// One field of each set, in the order of the listing.
fn listed(shell: &Shell, field: &str) -> Vec<Value> {
    shell.json("bases list").as_array().unwrap().iter().map(|set| set[field].clone()).collect()
}

#[test]
fn each_tools_key_is_stored_and_removed_whole() {
    let Dev { shell, server } = &Dev::start("");
    Ceremony::bn254().write_groth16(shell);
    shell.write("gnark.pk", gnark_keys::groth16(&Ceremony::bn254(), PointEncoding::Gnark, false));
    arkworks_key(shell);
    for (file, sections) in [
        ("circuit.zkey", ["a", "b1", "b2", "c", "h"]),
        ("gnark.pk --format gnark-groth16", ["a", "b1", "b2", "k", "z"]),
        ("compressed --format arkworks-groth16", ["a", "b1", "b2", "h", "l"]),
    ] {
        let key = shell.json(&format!("bases add {file} --group bn254-g1 --name v7"));
        let mut lines = Vec::new();
        for section in sections {
            let group = if section == "b2" { "bn254-g2" } else { "bn254-g1" };
            let id = shell.ok(&format!("bases add {file} --group {group} --section {section}"));
            assert_eq!(key["sections"][section]["id"], id);
            assert_eq!(shell.json(&format!("bases show v7/{section}"))["id"], id);
            lines.push(format!("{id}  v7/{section}"));
        }
        assert_eq!(
            shell.ok(&format!("bases add {file} --group bn254-g2 --name v7")),
            lines.join("\n")
        );
        assert_eq!(shell.json("bases show v7")["sections"].as_object().unwrap().len(), 5);
        assert_eq!(shell.json("bases verify v7")["sets"], listed(shell, "id").len());

        shell.refuses("bases remove v7/a", "goes only as a whole");
        shell.refuses(&format!("bases remove {}", &lines[0][..64]), "part of the key \"v7\"");
        shell.refuses("bases show v7/x", "unknown bases");
        shell.ok("bases remove v7");
        assert_eq!(shell.ok("bases list"), "");
        server.wait_for_log(&format!("removed bases id={}", &lines[0][..64]));
    }
    assert!(server.log().contains("change{label=\"default\"}: removed a name name=\"v7\""));
}

#[test]
fn a_piped_file_is_added_under_a_name_as_the_file_itself_is() {
    let Dev { shell, .. } = &Dev::start("");
    Ceremony::bn254().write_groth16(shell);
    shell.write("gnark.pk", gnark_keys::groth16(&Ceremony::bn254(), PointEncoding::Gnark, false));
    shell.write("points", known(BN254).points(0..4));
    for (file, format) in
        [("circuit.zkey", "zkey"), ("gnark.pk", "gnark-groth16"), ("points", "raw")]
    {
        let flags = format!("--format {format} --group bn254-g1 --name {format}");
        let mut command = shell.command(&format!("bases add /dev/stdin {flags}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&fs::read(shell.path(file)).unwrap()).unwrap();
        let piped = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(piped.trim_end(), shell.ok(&format!("bases add {file} {flags}")));
    }
}

#[test]
fn a_whole_key_is_tagged_proved_with_and_removed_under_a_verification_key() {
    let Dev { shell, server: _server } = &Dev::start("");
    Ceremony::bn254().write_groth16(shell);
    let run = |command: &str| shell.ok(&format!("{command} --verify-key secret"));
    shell.ok("bases add circuit.zkey --name v7");
    let plain = listed(shell, "id").len();
    shell.refuses(&format!("{PROVE} --bases v7 --verify-key secret"), "cannot verify \"v7/a\"");

    run("bases add circuit.zkey --name v7");
    assert_eq!(listed(shell, "id").len(), 2 * plain);
    assert_eq!(run("bases show v7").matches("section ").count(), 5);
    run(&format!("{PROVE} --bases v7"));
    assert!(verifies(shell, "public.json", "proof.json"));

    // The tags go with their sets, whether those are pruned or removed.
    arkworks_key(shell);
    run("bases add compressed --format arkworks-groth16 --group bn254-g1 --name v7 --replace");
    run("bases prune");
    run("bases remove v7");
    assert_eq!(shell.ok("bases list"), "");
}

#[test]
fn prove_uses_a_stored_key_and_the_old_one_is_pruned_after_a_rotation() {
    let Dev { shell, server: _server } = &Dev::start("");
    Ceremony::bn254().write_groth16(shell);
    shell.ok("bases add circuit.zkey --name live");
    let old = listed(shell, "id");
    for flags in ["", "--bases live"] {
        shell.ok(&format!("{PROVE} {flags}"));
        assert!(verifies(shell, "public.json", "proof.json"));
        assert_eq!(listed(shell, "id"), old);
    }
    assert_eq!(shell.ok("bases prepare live").matches("section ").count(), 5);
    shell.write("scalars", "1");
    let msm = "msm --scalars scalars --scalar-format text --bases";
    shell.ok(&format!("{msm} live/h"));
    shell.refuses(&format!("{msm} live"), "is a key; its sets are live/a, live/b1");

    Ceremony { tau: 99u8.into(), ..Ceremony::bn254() }.write_groth16(shell);
    shell.refuses(&format!("{PROVE} --bases live"), "the proof does not verify");
    shell.refuses("bases add circuit.zkey --name live", "`--replace` moves it");
    assert_eq!(listed(shell, "id"), old, "a refused key stores nothing");
    shell.ok("bases add circuit.zkey --name live --replace --trusted");
    shell.refuses(&format!("{PROVE} --bases live"), "has had no subgroup check");
    assert_eq!(shell.ok("bases list --long").matches("(orphaned)").count(), 5);
    assert_eq!(shell.ok("bases prune").lines().count(), 5);
    assert!(listed(shell, "id").iter().all(|id| !old.contains(id)));
    shell.ok(&format!("{PROVE} --bases live --trusted"));
    assert!(verifies(shell, "public.json", "proof.json"));

    Ceremony::bls12_381().write_groth16(shell);
    shell.refuses(&format!("{PROVE} --bases live"), "section `a`: the stored key \"live\" lacks");
}

#[test]
fn removing_a_key_spares_what_a_name_or_a_lease_uses() {
    let Dev { shell, server } = &Dev::start("");
    Ceremony::bn254().write_groth16(shell);
    let (path, options) = (shell.path("circuit.zkey"), PointOptions::default());
    let Ok(KeyFile::Sections(sections)) = KeyFile::open(&path, PointFormat::Zkey, &options) else {
        panic!("it is a Groth16 key")
    };
    let client = Client::connect(&server.address).unwrap();
    let leased = client.lease_points(&sections[0].1, Check::Subgroup).unwrap();
    shell.ok("bases add circuit.zkey --name v7");
    let named = shell.ok("bases add circuit.zkey --section h --name other");
    assert_eq!(listed(shell, "leased"), [false; 5]);

    assert_eq!(shell.json("bases remove v7")["removed"].as_array().unwrap().len(), 3);
    assert_eq!(listed(shell, "id"), [leased.id().unwrap(), &named]);
    assert_eq!(listed(shell, "leased"), [true, false]);
}

#[test]
fn a_listing_tells_what_can_go_and_pruning_takes_only_that() {
    let dev = Dev::start("");
    let (shell, orphan) = (&dev.shell, dev.add("key", 0..50));
    let named = dev.add("key --replace", 1..3);
    shell.write("points", known(BN254).points(0..1));
    let unnamed = shell.ok("bases add points --format raw --group bn254-g1");
    let show = |id: &str| shell.json(&format!("bases show {}", &id[..8]));
    assert_eq!(
        [&orphan, &named, &unnamed].map(|id| show(id)["orphaned"] == true),
        [true, false, false]
    );

    assert_eq!(show(&orphan)["last_used"], Value::Null);
    dev.check(&orphan[..6], 0..50);
    wait_until("the use is noted", || show(&orphan)["last_used"].is_string());
    let [added, used] =
        ["added", "last_used"].map(|time| show(&orphan)[time].as_str().unwrap().to_owned());
    assert!(added.starts_with("20") && added <= used);
    let row = shell.ok("bases prune --dry-run");
    let columns = [&*orphan, "bn254-g1", "50", "3.1KiB", &added, &used, "(orphaned)"];
    assert_eq!(row.split_whitespace().collect::<Vec<_>>(), columns);
    assert!(shell.ok("bases list --long").contains(&row));

    assert_eq!(shell.ok("bases prune"), row);
    assert_eq!(listed(shell, "id"), [&*unnamed, &named]);
    assert_eq!(shell.json("bases prune --unnamed")[0]["id"], unnamed);
    assert_eq!(shell.json(&format!("bases remove {}", &named[..6]))["removed"], json!([named]));
    shell.refuses("bases show key", "unknown bases");
}

#[test]
fn a_removal_frees_bases_and_cached_tables_but_not_those_of_a_shared_chunk() {
    let redis = Redis::start("");
    let dev =
        Dev::start(&format!("--redis {} --table-copies 2 --table-multipliers 1", redis.url()));
    let held = || (dev.server.metric("worker_base_bytes", &[]), redis.keys("*tables*[0-9]"));
    let prepare = |name, count| {
        dev.add(name, 0..count);
        dev.shell.ok(&format!("bases prepare {name}"));
        held()
    };
    let (short, both) = (prepare("short", CHUNK_POINTS), prepare("long", CHUNK_POINTS + 9));
    assert!(short.0 < both.0 && !short.1.is_empty() && short.1.len() < both.1.len());
    dev.shell.ok("bases remove long");
    assert_eq!(held(), short);
    dev.shell.ok("bases remove short");
    assert_eq!(held(), (0.0, vec![]));
}

/// Without `SCAN`, nothing in the store can be listed. The catalog's own tests count the other calls.
#[test]
fn adding_showing_and_computing_list_nothing() {
    let redis = Redis::start("--rename-command SCAN NO-SCAN");
    let dev = Dev::start(&format!("--store {}", redis.url()));
    dev.shell.refuses("bases list", "SCAN");
    let (count, encoding) = (CHUNK_POINTS + 1, PointEncoding::GnarkCompressed);
    let id = dev.add("key", 0..count);
    let compressed =
        PointCodec::new(BN254, encoding).unwrap().encode(&known(BN254).points(0..count));
    let points = bucketworks_client::Points::from_bytes(BN254, encoding, compressed).unwrap();
    let client = Client::connect(&dev.server.address).unwrap();
    let client = client.with_progress(|progress| assert_ne!(progress.step, "hashing points"));
    assert_eq!(client.add_bases(&points, &Default::default()).unwrap().id, id);
    assert_eq!(dev.shell.json("bases show key")["names"], json!(["key"]));
    dev.check("key", 0..50);
    Ceremony::bn254().write_groth16(&dev.shell);
    dev.shell.ok("bases add circuit.zkey --name v7");
    dev.shell.ok("bases show v7");
    assert!(!dev.server.log().contains("cannot remove the unused chunks"));
}
