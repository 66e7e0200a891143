//! What `prove` may overwrite, and what it leaves when it fails.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::Value;

use crate::{groth16::read_json, harness::Shell, synthetic::Ceremony};

const PROVE: &str = "prove --local circuit.zkey witness.wtns";

fn shell() -> Shell {
    let shell = Shell::new();
    Ceremony::bn254().write_groth16(&shell);
    shell
}

fn files(shell: &Shell) -> BTreeMap<OsString, Option<Vec<u8>>> {
    let entries = fs::read_dir(shell.path("")).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).ok())).collect()
}

#[track_caller]
fn changes_nothing(shell: &Shell, arguments: &str, cause: &str) {
    let before = files(shell);
    shell.refuses(arguments, cause);
    assert!(files(shell) == before, "{arguments} changed the files");
}

#[test]
fn a_glob_of_witnesses_overwrites_none() {
    let (shell, ceremony) = (shell(), Ceremony::bn254());
    for x in 1..=3 {
        shell.write(&format!("{x}.wtns"), ceremony.wtns(&ceremony.witness(x)));
    }
    let glob = "prove --local circuit.zkey 1.wtns 2.wtns 3.wtns";
    changes_nothing(&shell, glob, "2.wtns holds binary data, such as a key or a witness");
}

#[test]
fn no_key_or_witness_is_overwritten_in_any_format() {
    let (shell, ceremony) = (shell(), Ceremony::bls12_381());
    let (basis, powers) = (ceremony.lagrange(7, 2), ceremony.powers(2));
    for (content, kind) in [
        (fs::read(shell.path("circuit.zkey")).unwrap(), "binary data"),
        (ceremony.halo2(&powers, &basis), "binary data"),
        (ceremony.eth_setup(&basis, &powers).into(), "numbers"),
        ("\u{feff}\"0xAB01\"\r\n".into(), "numbers"),
        (fs::read(shell.path("verification_key.json")).unwrap(), "JSON that is no proof"),
        (r#"{ "x": "2" }"#.into(), "JSON that is no proof"),
        (rcgen::KeyPair::generate().unwrap().serialize_pem().into(), "a key or a certificate"),
    ] {
        shell.write("other", content);
        for outputs in ["other new", "new other"] {
            changes_nothing(&shell, &format!("{PROVE} {outputs}"), &format!("other holds {kind}"));
        }
    }
}

#[test]
fn a_glob_of_exported_witnesses_overwrites_none() {
    let shell = shell();
    ["2.json", "3.json"].iter().for_each(|name| shell.write(name, "[\n \"1\",\n \"33\"\n]"));
    changes_nothing(
        &shell,
        &format!("{PROVE} 2.json 3.json"),
        "2.json holds JSON that is no proof",
    );
}

#[test]
fn no_file_is_both_read_and_written_or_written_twice_by_any_path() {
    let shell = shell();
    fs::hard_link(shell.path("witness.wtns"), shell.path("hard")).unwrap();
    shell.write("earlier", "");
    fs::hard_link(shell.path("earlier"), shell.path("twin")).unwrap();
    for (target, link) in [("circuit.zkey", "soft"), ("new", "dangling"), (".", "here")] {
        symlink(target, shell.path(link)).unwrap();
    }
    for outputs in [
        "hard new",
        "new soft",
        "./circuit.zkey new",
        "new new",
        "new here/new",
        "dangling new",
        "earlier twin",
    ] {
        changes_nothing(&shell, &format!("{PROVE} {outputs}"), "named twice");
    }
    shell.write("token", "compute-0123456789");
    changes_nothing(&shell, &format!("{PROVE} token new --token-file token"), "named twice");
}

#[test]
fn a_failure_leaves_neither_output() {
    let shell = shell();
    shell.write("earlier", r#"{ "pi_a": [] }"#);
    for (public, cause) in [
        ("absent/public", "absent/public: No such file"),
        (".", "directory"),
        ("absent/", "directory"),
        ("/dev/full", "/dev/full: No space left"),
    ] {
        for proof in ["new", "earlier"] {
            changes_nothing(&shell, &format!("{PROVE} {proof} {public}"), cause);
        }
    }
}

#[test]
fn earlier_outputs_are_replaced_through_their_links_and_keep_their_mode() {
    let shell = shell();
    let public = read_json(shell.path("public.json"));
    symlink("proof.json", shell.path("link")).unwrap();
    let prove = || {
        shell.ok(&format!("{PROVE} link public.json"));
        assert_eq!(read_json(shell.path("public.json")), public);
        read_json(shell.path("proof.json"))["pi_a"].as_array().unwrap().clone()
    };
    let mode = |name| fs::metadata(shell.path(name)).unwrap().permissions().mode();
    let first = prove();
    assert_eq!(mode("proof.json"), mode("circuit.zkey"), "a new file has the usual mode");
    fs::set_permissions(shell.path("proof.json"), fs::Permissions::from_mode(0o600)).unwrap();
    let count = files(&shell).len();
    assert_ne!(prove(), first);
    for earlier in ["", "{}", "to do", "{\"pi_a\": [\"1", "{\"pi_a\": []}\0\0"] {
        shell.write("proof.json", earlier);
        prove();
    }
    assert_eq!((mode("proof.json") & 0o777, files(&shell).len()), (0o600, count));
    assert!(shell.path("link").is_symlink());
}

#[test]
fn stdout_and_devices_take_outputs() {
    let shell = shell();
    let public = read_json(shell.path("public.json"));
    let values = |text: &str| -> Vec<Value> {
        serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
    };
    assert_eq!(shell.ok(&format!("{PROVE} /dev/null /dev/null")), "");
    let both = format!("{PROVE} /dev/stdout /dev/stdout");
    let piped = values(&shell.ok(&both));
    assert!(piped[0]["pi_a"].is_array() && piped[1] == public, "{piped:?}");

    shell.write("log", "7\n");
    let log = fs::File::options().append(true).open(shell.path("log")).unwrap();
    assert!(shell.command(&both).stdout(log).status().unwrap().success());
    let logged = values(&fs::read_to_string(shell.path("log")).unwrap());
    assert!(logged[0] == 7 && logged[1]["pi_a"].is_array() && logged[2] == public, "{logged:?}");
}
