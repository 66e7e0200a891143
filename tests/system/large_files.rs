//! Files of which a command needs only a part, or that it can refuse unread.
//!
//! The largest are sparse, and have a terabyte, so no machine could pass by reading them.

use std::{fs::File, io::Write, os::unix::fs::FileExt, process::Stdio};

use bucketworks_curves::{Group, PointEncoding::ZcashCompressed, reference};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::{
    harness::{BN254, Dev, Shell, known},
    synthetic::{Ceremony, multiples},
};

const TERABYTE: u64 = 1 << 40;

fn sparse(shell: &Shell, name: &str, length: u64, (offset, content): (u64, &[u8])) {
    let file = File::create(shell.path(name)).unwrap();
    file.set_len(length).unwrap();
    file.write_all_at(content, offset).unwrap();
}

#[test]
fn an_offset_reads_and_checks_only_the_points_that_are_used() {
    let (Dev { shell, server: _server }, group) = (&Dev::start(""), Group::Bls12_381G1);
    let (count, first) = (TERABYTE / 96, 5_000_000_000);
    let (stray, good) = (reference::curve_point(group, 1), known(group).points(0..2));
    let points = [&[0xff; 96][..], &good, &stray].concat();
    sparse(shell, "points", count * 96, ((first - 1) * 96, &points));
    shell.write("scalars", "0\n1");
    for place in ["--local", ""] {
        let msm = |offset| {
            format!(
                "msm {place} --points points --format raw --group {group} --scalars scalars --scalar-format text --offset {offset}"
            )
        };
        assert_eq!(shell.ok(&msm(first)), hex::encode(&good[96..]));
        shell.refuses(&msm(first - 2), "points: point 4999999999 has a coordinate that is not");
        shell.refuses(
            &msm(first + 1),
            "points: point 5000000002 is not in the prime-order subgroup",
        );
        assert_eq!(shell.ok(&format!("{} --trusted", msm(first + 1))), hex::encode(&stray));
        assert_eq!(shell.ok(&msm(count - 2)), "00".repeat(96));
        shell.refuses(&msm(count - 1), &format!("run past the end of {count} bases"));
    }
}

#[test]
fn a_bad_point_after_an_offset_has_its_own_line() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bls12_381());
    let setup = ceremony.eth_setup(&ceremony.lagrange(7, 4), &ceremony.powers(4));
    let (mut lines, off_curve) = (setup.lines().collect::<Vec<_>>(), format!("80{:094x}", 1));
    lines[11] = &off_curve;
    shell.write("setup", lines.join("\n"));
    shell.write("scalars", "1\n1");
    shell.refuses(
        "msm --local --points setup --format eth-setup --section monomial --offset 2 --scalars scalars --scalar-format text",
        "setup: line 12: point 3 is not on the curve",
    );
}

/// Each file has 8 or 12 MiB, and a record for each of its lines or values would take 64 MiB or more.
#[test]
fn a_setup_of_many_short_lines_or_values_is_read_within_a_limit_on_memory() {
    let (shell, ceremony, count) = (Shell::new(), Ceremony::bls12_381(), 1 << 22);
    let generator = hex::encode(multiples(ceremony.g1, ZcashCompressed, &ceremony.powers(1)));
    let (lines, zeros) = ("0\n".repeat(count), "0,".repeat(count));
    let arrays = format!(r#""g1_lagrange": ["{generator}"], "g2_monomial": []"#);
    shell.write("scalars", "1");
    for (setup, refusal) in [
        // Nothing looks at the points of G2 unless they are asked for.
        (format!("1\n{count}\n{generator}\n{lines}"), None),
        (format!("{count}\n0\n{lines}"), Some("line 3: ")),
        (format!(r#"{{"other": [{zeros}0], {arrays}}}"#), None),
        (format!(r#"{{"g1_lagrange": [{}""]}}"#, r#""","#.repeat(count)), Some("line 1: ")),
    ] {
        let msm = "msm --local --backend portable --threads 1 --points /dev/stdin --format eth-setup --scalars scalars --scalar-format text";
        let mut command = shell.command(msm);
        command.envs([("TOKIO_WORKER_THREADS", "1"), ("RAYON_NUM_THREADS", "1")]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, limit) = (command.spawn().unwrap(), Some(64 << 20));
        let limit = Rlimit { current: limit, maximum: limit };
        prlimit(Some(Pid::from_child(&child)), Resource::Data, limit).unwrap();
        child.stdin.take().unwrap().write_all(setup.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(refusal.is_some().into()), "{stderr}");
        assert!(stderr.contains(refusal.unwrap_or_default()), "{stderr}");
    }
}

#[test]
fn too_many_scalars_are_refused_unread() {
    let (dev, ceremony) = (Dev::start(""), Ceremony::bn254());
    let shell = &dev.shell;
    dev.add("four", 0..4);
    ceremony.write_groth16(shell);
    sparse(shell, "le", TERABYTE, (0, &[]));
    // The header of an empty witness, with the largest count.
    let (mut wtns, count) = (ceremony.wtns(&[]), u32::MAX);
    wtns[60..64].copy_from_slice(&count.to_le_bytes());
    wtns[68..76].copy_from_slice(&(32 * u64::from(count)).to_le_bytes());
    sparse(shell, "wtns", 76 + 32 * u64::from(count), (0, &wtns));
    for (name, start, item) in [("text", "", "1\n"), ("json", "[", "\"1\","), ("hex", "0x", "00")] {
        sparse(shell, name, TERABYTE, (0, (start.to_owned() + &item.repeat(1 << 20)).as_bytes()));
    }

    let (one_shot, more) = (format!("--points points --format raw --group {BN254}"), "more than 4");
    for (name, count) in [
        ("le", "34359738368"),
        ("wtns", "4294967295"),
        ("text", more),
        ("json", more),
        ("hex", more),
    ] {
        let msm = format!("msm --scalars {name} --scalar-format {name}");
        let past = format!("{count} terms from offset 0 run past the end of 4 bases");
        shell.refuses(&format!("{msm} --bases four"), &past);
        shell.refuses(&format!("{msm} {one_shot} --offset 0 --local"), &past);
        shell.refuses(&format!("{msm} {one_shot}"), &format!("4 points but {count} scalars"));
    }
    shell.refuses("msm --bases four --scalars le --scalar-format text", "le: line 1: ");
    for (name, count) in [("wtns", "4294967295"), ("json", "more than 7")] {
        let cause = format!("the witness has {count} variables, but the key is for 7");
        shell.refuses(&format!("prove --local circuit.zkey {name} proof public"), &cause);
    }
}
