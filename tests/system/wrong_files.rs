//! A sound file of another sort is named for what it is.

use std::fs;

use bucketworks_client::{Group, PointEncoding::*};
use bucketworks_provers::{PointFile, PointFormat, PointOptions, ScalarFormat, read_scalars};
use strum::VariantArray;

use crate::{
    gnark_keys,
    harness::{BN254, Shell, known},
    key_files::arkworks_key,
    synthetic::{Ceremony, as_json, container},
};

const LFS: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 12345\n";

/// The refusals of a file by each format but its own, with and without a group and a section.
fn refusals(shell: &Shell, content: &[u8], own: &str) -> Vec<String> {
    shell.write("file", content);
    let formats = PointFormat::all().filter(|format| format.to_string() != own);
    let refusals = formats.flat_map(|format| {
        [(None, None), (Some(BN254), None), (Some(BN254), Some("a"))].map(|(group, section)| {
            let mut options = PointOptions::default();
            (options.group, options.section) = (group, section.map(str::to_owned));
            let opened = PointFile::open(&shell.path("file"), format, &options);
            opened.err().unwrap_or_else(|| panic!("{own} is read as {format}")).to_string()
        })
    });
    refusals.collect()
}

#[test]
fn each_key_names_its_format_to_every_other() {
    let (shell, bn254, bls) = (Shell::new(), Ceremony::bn254(), Ceremony::bls12_381());
    let pasta = Ceremony::pasta(Group::Vesta);
    let file = |name| fs::read(shell.path(name)).unwrap();
    bn254.write_groth16(&shell);
    arkworks_key(&shell);
    let setup = bls.eth_setup(&bls.lagrange(7, 4), &bls.powers(4));
    let plonk = gnark_keys::plonk(&bn254, GnarkCompressed);
    for (format, content) in [
        ("ptau", bn254.ptau()),
        ("zkey", file("circuit.zkey")),
        ("eth-setup", as_json(&setup).to_string().into()),
        ("eth-setup", setup.into()),
        ("halo2-params", bn254.halo2(&bn254.powers(4), &bn254.lagrange(7, 4))),
        ("halo2-params", bls.halo2_in(Zcash, &bls.powers(4), &bls.lagrange(7, 4))),
        ("halo2-params", pasta.ipa(&pasta.powers(4), &pasta.lagrange(5, 4))),
        ("gnark-srs", bls.gnark(GnarkCompressed, &bls.powers(4))),
        ("gnark-srs", gnark_keys::srs_dump(&bn254, &bn254.powers(4))),
        ("gnark-groth16", gnark_keys::groth16(&bn254, GnarkCompressed, false)),
        ("gnark-groth16", gnark_keys::groth16(&bls, Gnark, true)),
        ("gnark-plonk", plonk[16..].into()),
        ("gnark-plonk", plonk),
        ("arkworks-groth16", file("compressed.arkzkey")),
        ("arkworks-groth16", file("whole")),
    ] {
        for refusal in refusals(&shell, &content, format) {
            assert!(refusal.ends_with(&format!("; try format `{format}`")), "{format}: {refusal}");
        }
    }
}

#[test]
fn a_plonk_verifying_key_is_not_taken_for_a_short_proving_key() {
    let (shell, key) = (Shell::new(), gnark_keys::plonk(&Ceremony::bn254(), Gnark));
    // Two lists, of 7 and 4 points, follow the verifying key. Older keys start with no version.
    for start in [0, 16] {
        for refusal in refusals(&shell, &key[start..key.len() - 2 * 4 - 11 * 64], "") {
            assert!(refusal.starts_with("this is a gnark PLONK verifying key, not "), "{refusal}");
        }
    }
}

#[test]
fn pointers_archives_and_web_pages_are_named_by_every_reader() {
    let shell = Shell::new();
    // The length suits points and scalars, so that it gives nothing away.
    let padded = |start: &[u8]| [start, &vec![0xf7; 1536 - start.len()]].concat();
    for (content, name) in [
        (LFS.into(), "a Git LFS pointer"),
        (padded(b"\x1f\x8b\x08\0"), "a gzip archive"),
        (padded(b"\x28\xb5\x2f\xfd"), "a zstd archive"),
        (padded(b"\xfd7zXZ\0"), "an xz archive"),
        (padded(b"BZh91AY&SY"), "a bzip2 archive"),
        (padded(b"PK\x03\x04"), "a zip archive"),
        (padded(&[&[0xf7; 257][..], b"ustar"].concat()), "a tar archive"),
        (padded(b"r1cs\x01\0\0\0"), "a constraint system of circom"),
        ("\n<!DOCTYPE html>\n<title>Caf\u{e9}</title>".into(), "a web page"),
    ] {
        let as_scalars = ScalarFormat::VARIANTS.iter().map(|&format| {
            read_scalars(content.clone(), format, BN254, false).err().unwrap().to_string()
        });
        for refusal in as_scalars.chain(refusals(&shell, &content, "")) {
            assert!(refusal.starts_with(&format!("this is {name}, not ")), "{name}: {refusal}");
        }
    }
}

#[test]
fn good_scalars_may_start_like_an_archive_but_not_like_a_pointer() {
    let read = |start: &[u8], reduce| {
        let mut content = start.to_vec();
        content.resize(128, 0);
        read_scalars(content, ScalarFormat::Le, BN254, reduce).map(|scalars| scalars.count())
    };
    assert_eq!(read(b"\x1f\x8b\x08", false).unwrap(), 4);
    assert!(read(LFS.as_bytes(), true).unwrap_err().to_string().contains("Git LFS pointer"));
}

#[test]
fn commands_say_what_they_found_and_what_to_do() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    ceremony.write_groth16(&shell);
    shell.write("lfs", LFS);
    shell.write("empty", "");
    shell.write("fflonk", container("zkey", 1, &[(1, vec![10, 0, 0, 0])]));
    shell.write("points", known(BN254).points(0..2));
    shell.write("hex", hex::encode(known(BN254).points(0..2)));
    shell.write("list", "[\n \"1\",\n \"0\"\n]");
    let msm = "msm --local --points points --format raw --group bn254-g1 --scalars";
    let first = hex::encode(known(BN254).points(0..1));
    assert_eq!(shell.ok(&format!("{msm} list --scalar-format json")), first);
    for (command, end) in [
        ("bases add lfs --format ptau", "not a ptau file; fetch its content with `git lfs pull`"),
        ("bases add empty --format zkey", "this is an empty file, not a zkey file"),
        ("bases add fflonk --format zkey", "this is an FFLONK key, not a Groth16 or a PLONK key"),
        ("bases add hex --format raw --group bn254-g1", "this is text, not a file of `raw` points"),
        ("bases add verification_key.json --format zkey", "this is JSON, not a zkey file"),
        ("bases add verification_key.json --format eth-setup", "no array of strings `g1_lagrange`"),
        ("prove --local fflonk witness.wtns a b", "not a Groth16 or a PLONK key"),
        ("prove --local lfs witness.wtns a b", "`git lfs pull`"),
        ("prove --local circuit.zkey lfs a b", "`git lfs pull`"),
        // These commands have no flag that would help.
        ("prove --local witness.wtns circuit.zkey a b", "this is a wtns file, not a zkey file"),
        (&format!("{msm} circuit.zkey --scalar-format wtns"), "a zkey file, not a wtns file"),
        (&format!("{msm} list --scalar-format text"), "try `--scalar-format json`"),
        (&format!("{msm} witness.wtns --scalar-format json"), "try `--scalar-format wtns`"),
    ] {
        let message = shell.run(command).unwrap_err();
        assert!(message.ends_with(end), "{command}: {message}");
    }
}
