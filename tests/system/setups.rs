//! Powers of tau and Lagrange bases in each format that holds them, and files that mix them up.

use std::fs;

use bucketworks_curves::{
    Group, PointCodec,
    PointEncoding::{Gnark, GnarkCompressed, Raw, Zcash, ZcashCompressed},
    reference,
};
use num_bigint::BigUint;
use serde_json::json;

use crate::{
    harness::{Shell, vectors},
    key_files::section,
    synthetic::{Ceremony, as_json, multiples},
};

const MONOMIAL: &str =
    "are not a Lagrange basis: they start with the generator, as monomial points do";
const WRONG_SUM: &str = "are not a Lagrange basis: they do not sum to the first power of tau";
const WRONG_ORDER: &str = "are not a Lagrange basis: they are out of order";
const NOT_POWERS: &str = "are not the powers of tau: they do not start with the generator";

/// The command for an MSM of the points in `file` with the text in `scalars`.
fn msm(flags: &str) -> String {
    format!("msm --local --points file --format {flags} --scalars scalars --scalar-format text")
}

/// Checks that these flags read these multiples of the generator, in this order, and no more.
#[track_caller]
pub(crate) fn holds(shell: &Shell, flags: &str, group: Group, factors: &[BigUint]) {
    let scalar =
        |index: usize| BigUint::from(999u32).modpow(&index.into(), &group.parameters().order);
    let scalars: Vec<_> = (1..=factors.len()).map(scalar).collect();
    shell.write("scalars", scalars.iter().map(|scalar| format!("{scalar}\n")).collect::<String>());
    let sum = scalars.iter().zip(factors).map(|(scalar, factor)| scalar * factor).sum();
    assert_eq!(shell.ok(&msm(flags)), hex::encode(multiples(group, Raw, &[sum])), "{flags}");
}

#[track_caller]
pub(crate) fn refused(shell: &Shell, flags: &str, cause: &str) {
    shell.write("scalars", "1");
    shell.refuses(&msm(&format!("{flags} --offset 0 --trusted")), cause);
}

fn bit_reversed(eight: &[BigUint]) -> [BigUint; 8] {
    [0, 4, 2, 6, 1, 5, 3, 7].map(|index| eight[index].clone())
}

#[test]
fn a_blob_commits_to_its_polynomial() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bls12_381());
    let (basis, powers) = (ceremony.lagrange(7, 8), ceremony.powers(8));
    let polynomial = |x: &BigUint| (x.pow(7) * 3u8 + x + 5u8) % &ceremony.g1.parameters().order;
    let blob =
        bit_reversed(&ceremony.domain(7, 8)).map(|root| format!("{:064x}", polynomial(&root)));
    shell.write("blob", format!("0x{}", blob.concat()));
    let commitment =
        hex::encode(multiples(ceremony.g1, ZcashCompressed, &[polynomial(&ceremony.tau)]));
    let commit = "msm --local --points file --format eth-setup --scalars blob --scalar-format hex --output-format zcash-compressed";

    let whole = ceremony.eth_setup(&basis, &powers);
    let saved = format!("\u{feff}{}", whole.to_uppercase().replace('\n', "\r\n\r\n"));
    let json = as_json(&whole);
    let saved_json = format!("\u{feff}\r\n{json:#}").replace('\n', "\r\n");
    let short = ceremony.eth_setup(&basis, &[]);
    for file in [as_json(&short).to_string(), short, saved, saved_json, whole] {
        shell.write("file", file);
        assert_eq!(shell.ok(commit), commitment);
        holds(&shell, "eth-setup --group bls12-381-g2", ceremony.g2, &powers[..2]);
    }
    holds(&shell, "eth-setup --section monomial", ceremony.g1, &powers);
    shell.write("file", json.to_string());
    holds(&shell, "eth-setup --section monomial", ceremony.g1, &powers);
}

#[test]
fn a_json_setup_is_checked_like_the_text_and_its_bad_lines_are_named() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bls12_381());
    let (basis, powers) = (ceremony.lagrange(7, 8), ceremony.powers(8));
    shell.write("file", as_json(&ceremony.eth_setup(&bit_reversed(&basis), &powers)).to_string());
    refused(&shell, "eth-setup", WRONG_ORDER);

    let good = as_json(&ceremony.eth_setup(&basis, &powers));
    let off_curve = format!("0x80{}01", "00".repeat(46));
    // The arrays are in alphabetical order, with a line for each point.
    for (pointer, value, cause) in [
        ("/g1_lagrange/1", json!(off_curve), "line 4: point 4 is not on the curve"),
        ("/g1_monomial/7", json!("12".repeat(49)), "line 20: expected a point of 96 hex digits"),
        ("/g1_monomial/6", json!("0x12"), "line 19: expected JSON with arrays of points"),
        ("/g1_lagrange/1", json!(1), "line 4: expected JSON with arrays of points"),
        ("/g1_lagrange", json!([]), "but found 0 and 8"),
        ("/g2_monomial", json!(null), "no array of strings `g2_monomial`"),
    ] {
        let mut json = good.clone();
        *json.pointer_mut(pointer).unwrap() = value;
        shell.write("file", format!("{json:#}"));
        refused(&shell, "eth-setup", cause);
    }
    shell.write("file", &format!("{good:#}")[..200]);
    refused(
        &shell,
        "eth-setup",
        "line 4: expected JSON with arrays of points in hex, but the file ends",
    );
}

#[test]
fn midnight_parameters_need_their_encoding() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bls12_381());
    let (basis, powers) = (ceremony.lagrange(7, 8), ceremony.powers(8));
    shell.write("file", ceremony.halo2_in(Zcash, &powers, &basis));
    holds(&shell, "halo2-params --encoding zcash", ceremony.g1, &powers);
    let lagrange = "halo2-params --encoding zcash --group bls12-381-g1 --section lagrange";
    holds(&shell, lagrange, ceremony.g1, &basis);
    for flags in ["halo2-params", "halo2-params --group bls12-381-g1"] {
        refused(&shell, flags, "try `--group bls12-381-g1 --encoding zcash`");
    }
    shell.write("file", ceremony.halo2(&powers, &basis));
    refused(&shell, lagrange, "leave `--encoding` out");
}

#[test]
fn ipa_parameters_give_their_bases_on_both_pasta_curves() {
    let shell = Shell::new();
    for (group, other) in [(Group::Vesta, Group::Pallas), (Group::Pallas, Group::Vesta)] {
        let (ceremony, flags) = (Ceremony::pasta(group), format!("halo2-params --group {group}"));
        let (basis, powers) = (ceremony.lagrange(5, 32), ceremony.powers(32));
        shell.write("file", ceremony.ipa(&powers, &basis));
        holds(&shell, &flags, group, &powers);
        holds(&shell, &format!("{flags} --section lagrange"), group, &basis);
        for wrong in ["halo2-params".to_owned(), format!("halo2-params --group {other}")] {
            refused(&shell, &wrong, &format!("try `--group {group}`"));
        }
        refused(&shell, &format!("{flags} --encoding raw"), "leave `--encoding` out");

        let mut with_infinity = powers.clone();
        with_infinity[5] = BigUint::ZERO;
        let mut file = ceremony.ipa(&with_infinity, &basis);
        shell.write("file", &file);
        holds(&shell, &flags, group, &with_infinity);
        // No point has x = 0, so a sign bit on infinity is an error.
        for (last_byte, cause) in [(0x80, "is not on the curve"), (0x7f, "has a coordinate that")] {
            file[4 + 32 * 5 + 31] = last_byte;
            shell.write("file", &file);
            shell.refuses(&msm(&flags), &format!("point 5 {cause}"));
        }
    }
}

/// The sum of `w^i L_i` commits to X, so it is the second point. A wrong sign anywhere would show.
#[test]
fn public_ipa_parameters_interpolate() {
    let (Some(folder), shell) = (vectors("key-files"), Shell::new()) else { return };
    shell.write("file", fs::read(folder.join("halo2_ipa_k8.bin")).unwrap());
    let roots = Ceremony::pasta(Group::Vesta).domain(5, 256);
    shell.write("scalars", roots.iter().map(|root| format!("{root}\n")).collect::<String>());
    let sum = shell.ok(&msm("halo2-params --group vesta --section lagrange"));
    shell.write("scalars", "1");
    assert_eq!(shell.ok(&msm("halo2-params --group vesta --offset 1")), sum);
    // The sums hold for the negated points too, so compare one's parity with its bit in the file.
    let (second, file) = (hex::decode(sum).unwrap(), fs::read(shell.path("file")).unwrap());
    assert_eq!(second[32] & 1, file[4 + 32 + 31] >> 7);
    refused(&shell, "halo2-params", "try `--group vesta`");
}

#[test]
fn an_ethereum_setup_with_the_wrong_basis_is_refused() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bls12_381());
    let (basis, powers) = (ceremony.lagrange(7, 8), ceremony.powers(8));
    for (first, last, cause) in [
        (&powers[..], &[][..], MONOMIAL),
        (&powers, &powers, MONOMIAL),
        (&basis[..4], &[], WRONG_SUM),
        (&bit_reversed(&basis), &powers, WRONG_ORDER),
        (&powers, &basis, NOT_POWERS),
    ] {
        shell.write("file", ceremony.eth_setup(first, last));
        refused(&shell, "eth-setup", cause);
    }
    refused(&shell, "eth-setup --section monomial", NOT_POWERS);

    let file = ceremony.eth_setup(&basis, &[]);
    let mut lines: Vec<_> = file.lines().collect();
    lines.swap(10, 11);
    shell.write("file", lines.join("\n"));
    refused(&shell, "eth-setup --group bls12-381-g2", NOT_POWERS);
}

#[test]
fn the_monomial_setup_of_c_kzg_is_refused_and_its_successor_is_read() {
    let (Some(folder), shell) = (vectors("key-files"), Shell::new()) else { return };
    shell.write("file", fs::read(folder.join("trusted_setup_4_old.txt")).unwrap());
    refused(&shell, "eth-setup", MONOMIAL);
    shell.write("file", fs::read(folder.join("trusted_setup_4.txt")).unwrap());
    shell.write("scalars", "1\n1\n1\n1");
    assert_eq!(shell.ok(&msm("eth-setup")), hex::encode(Group::Bls12_381G1.generator()));
}

#[test]
fn a_bad_line_of_a_setup_file_is_named() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bls12_381());
    let file = ceremony.eth_setup(&ceremony.lagrange(7, 4), &[]);
    let (msm, mut lines) = (msm("eth-setup"), file.lines().collect::<Vec<_>>());
    let write = |lines: &[&str]| shell.write("file", format!("\n{}", lines.join("\n")));
    shell.write("scalars", "0\n1\n0\n0");
    write(&lines);
    shell.refuses(&format!("{msm} --section monomial"), "no section \"monomial\"");
    write(&lines[..7]);
    shell.refuses(&msm, "wrong length");
    let codec = PointCodec::new(ceremony.g1, ZcashCompressed).unwrap();
    let stray = hex::encode(codec.encode(&reference::curve_point(ceremony.g1, 1)));
    lines[3] = &stray;
    write(&lines);
    shell.refuses(&msm, "file: line 5: point 2 is not in the prime-order subgroup");
    lines[3] = &stray[..94];
    write(&lines);
    shell.refuses(&msm, "line 5: expected a point of 96 hex digits");
}

#[test]
fn ptau_halo2_and_gnark_files_give_their_bases_on_both_curves() {
    let shell = Shell::new();
    for ceremony @ Ceremony { g1, g2, .. } in [Ceremony::bn254(), Ceremony::bls12_381()] {
        let (basis, powers) = (ceremony.lagrange(7, 8), ceremony.powers(8));
        shell.write("file", ceremony.ptau());
        holds(&shell, "ptau", g1, &ceremony.powers(15));
        holds(&shell, "ptau --section tau-g2", g2, &powers);
        for (level, group) in [(0, g1), (1, g1), (3, g1), (2, g2)] {
            let flags = format!("ptau --section lagrange-{level} --group {group}");
            holds(&shell, &flags, group, &ceremony.lagrange(5, 1 << level));
        }

        shell.write("file", ceremony.halo2(&powers, &basis));
        holds(&shell, &format!("halo2-params --group {g1}"), g1, &powers);
        holds(&shell, &format!("halo2-params --group {g1} --section lagrange"), g1, &basis);

        for encoding in [Gnark, GnarkCompressed] {
            shell.write("file", ceremony.gnark(encoding, &powers));
            holds(&shell, "gnark-srs", g1, &powers);
            shell.write("file", ceremony.gnark(encoding, &basis));
            holds(&shell, &format!("gnark-srs --group {g1}"), g1, &basis);
            refused(&shell, "gnark-srs", "add `--group`");
        }
    }
}

#[test]
fn unusual_but_valid_setups_are_read() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    // `snarkjs powersoftau new` starts with this tau, whose first Lagrange point is the generator.
    let fresh = Ceremony { tau: 1u8.into(), ..ceremony.clone() };
    shell.write("file", fresh.ptau());
    holds(&shell, "ptau --section lagrange-3", fresh.g1, &fresh.lagrange(5, 8));

    let [powers, basis] = [ceremony.powers(8), ceremony.lagrange(7, 8)]
        .map(|factors| factors.iter().map(|factor| factor * 9u8).collect::<Vec<_>>());
    shell.write("file", ceremony.halo2(&powers, &basis));
    holds(&shell, "halo2-params", ceremony.g1, &powers);
    holds(&shell, "halo2-params --section lagrange", ceremony.g1, &basis);
}

#[test]
fn halo2_parameters_with_the_wrong_basis_are_refused() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    let (basis, powers) = (ceremony.lagrange(7, 8), ceremony.powers(8));
    for (first, second, section, cause) in [
        (&powers[..], &powers[..], "lagrange", MONOMIAL),
        (&basis, &powers, "lagrange", MONOMIAL),
        (&basis, &powers, "monomial", MONOMIAL),
        (&powers[..4], &basis[..4], "lagrange", WRONG_SUM),
        (&powers, &bit_reversed(&basis), "lagrange", WRONG_ORDER),
    ] {
        shell.write("file", ceremony.halo2(first, second));
        refused(&shell, &format!("halo2-params --section {section}"), cause);
    }

    // This basis is too large to be summed.
    let mut large = 17u32.to_le_bytes().to_vec();
    let small = ceremony.halo2(&powers, &powers);
    large.extend(small[4..4 + 8 * 64].repeat(1 << 15));
    large.extend(&small[4 + 16 * 64..]);
    shell.write("file", large);
    refused(&shell, "halo2-params --section lagrange", MONOMIAL);
}

/// Writes `file`, in which the points of one section have moved up by one.
fn shift_section(shell: &Shell, original: &[u8], id: u8, group: Group) {
    let body = section(original, id);
    let (mut file, start) = (original.to_vec(), body.as_ptr().addr() - original.as_ptr().addr());
    file[start..][..body.len()].rotate_left(group.point_bytes());
    shell.write("file", file);
}

#[test]
fn files_of_snarkjs_whose_points_have_slipped_are_refused() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    let ptau = ceremony.ptau();
    for (id, group, name, cause) in [
        (2, ceremony.g1, "tau-g1", NOT_POWERS),
        (3, ceremony.g2, "tau-g2", NOT_POWERS),
        (12, ceremony.g1, "lagrange-2", WRONG_SUM),
        (13, ceremony.g2, "lagrange-0", WRONG_SUM),
    ] {
        shift_section(&shell, &ptau, id, group);
        refused(&shell, &format!("ptau --section {name} --group {group}"), cause);
    }
    ceremony.write_plonk(&shell);
    shift_section(&shell, &fs::read(shell.path("circuit.zkey")).unwrap(), 14, ceremony.g1);
    refused(&shell, "zkey", NOT_POWERS);
}
