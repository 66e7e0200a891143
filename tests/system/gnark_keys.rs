//! gnark's dumps and proving keys, without Go. `tests/gnark/keys.rs` has gnark itself write them.

use std::fs;

use bucketworks_curves::{
    Group,
    PointEncoding::{self, Gnark, GnarkCompressed, Montgomery},
};
use num_bigint::BigUint;

use crate::{
    harness::{BN254, Shell, le, vectors},
    setups::{holds, refused},
    synthetic::{Ceremony, multiples},
};

const MARKER: [u8; 8] = [0xef, 0xbe, 0xad, 0xde, 0, 0, 0, 0];

fn list(group: Group, encoding: PointEncoding, factors: &[BigUint]) -> Vec<u8> {
    let count = match encoding {
        Montgomery => (factors.len() as u64).to_le_bytes().to_vec(),
        _ => (factors.len() as u32).to_be_bytes().to_vec(),
    };
    [count, multiples(group, encoding, factors)].concat()
}

/// Nothing reads the lines of a verifying key.
fn lines(ceremony: &Ceremony) -> Vec<u8> {
    vec![0; 4 * ceremony.g2.point_bytes() * if ceremony.g1 == BN254 { 66 } else { 63 }]
}

/// The size 4, its inverse, and these powers of its root of unity.
fn domain(ceremony: &Ceremony, powers: &[usize]) -> Vec<u8> {
    let (roots, order) = (ceremony.domain(7, 4), &ceremony.g1.parameters().order);
    let inverse = BigUint::from(4u8).modinv(order).unwrap();
    let scalars = [inverse].into_iter().chain(powers.iter().map(|&power| roots[power].clone()));
    let be = |scalar| le(ceremony.g1, [scalar]).into_iter().rev();
    4u64.to_be_bytes().into_iter().chain(scalars.flat_map(be)).collect()
}

pub(crate) fn srs_dump(ceremony: &Ceremony, factors: &[BigUint]) -> Vec<u8> {
    let key = [(ceremony.g2, 2), (ceremony.g1, 1)]
        .map(|(group, count)| multiples(group, Gnark, &ceremony.powers(count)));
    [key.concat(), lines(ceremony), MARKER.into(), list(ceremony.g1, Montgomery, factors)].concat()
}

/// A key with one commitment. Its lists A, B, Z and K are the first 2, 3, 4 and 5 powers of tau.
pub(crate) fn groth16(ceremony: &Ceremony, encoding: PointEncoding, dump: bool) -> Vec<u8> {
    let Ceremony { g1, g2, .. } = *ceremony;
    let list = |group, count| {
        list(group, if dump { Montgomery } else { encoding }, &ceremony.powers(count))
    };
    let single = |group, count| multiples(group, encoding, &ceremony.powers(count));
    let start = [domain(ceremony, &[1, 3, 0, 0]), vec![1], single(g1, 3)].concat();
    let in_g1 = [2, 3, 4, 5].map(|count| list(g1, count)).concat();
    let counts = [3u64, 1, 0].map(u64::to_be_bytes).concat();
    let wires = [counts, vec![1, 0, 0, 0, 0, 0], 1u32.to_be_bytes().into()].concat();
    let commitment = list(g1, 1).repeat(2);
    match dump {
        true => {
            [MARKER.into(), start, single(g2, 2), wires, in_g1, list(g2, 3), commitment].concat()
        }
        false => [start, in_g1, single(g2, 2), list(g2, 3), wires, commitment].concat(),
    }
}

/// A key of version 1, with 7 powers of tau and a Lagrange basis of 4.
pub(crate) fn plonk(ceremony: &Ceremony, encoding: PointEncoding) -> Vec<u8> {
    let Ceremony { g1, g2, .. } = *ceremony;
    let single = |group, count| multiples(group, encoding, &ceremony.powers(count));
    let parts = [
        1u128.to_be_bytes().into(),
        domain(ceremony, &[1]),
        vec![0; 8 + g1.scalar_bytes()],
        single(g1, 8),
        list(g1, encoding, &[]),
        single(g1, 1),
        single(g2, 2),
        lines(ceremony),
        vec![0; 4],
        list(g1, encoding, &ceremony.powers(7)),
        list(g1, encoding, &ceremony.lagrange(7, 4)),
    ];
    parts.concat()
}

#[test]
fn dumps_and_proving_keys_give_each_section() {
    let shell = Shell::new();
    for ceremony @ Ceremony { g1, g2, .. } in [Ceremony::bn254(), Ceremony::bls12_381()] {
        shell.write("file", srs_dump(&ceremony, &ceremony.lagrange(7, 4)));
        holds(&shell, "gnark-srs", g1, &ceremony.lagrange(7, 4));
        for (encoding, dump) in [(GnarkCompressed, false), (Gnark, false), (Gnark, true)] {
            shell.write("file", groth16(&ceremony, encoding, dump));
            for (name, group, count) in
                [("a", g1, 2), ("b1", g1, 3), ("b2", g2, 3), ("z", g1, 4), ("K", g1, 5)]
            {
                let flags = format!("gnark-groth16 --section {name}");
                holds(&shell, &flags, group, &ceremony.powers(count));
            }
        }
        for encoding in [Gnark, GnarkCompressed] {
            shell.write("file", plonk(&ceremony, encoding));
            holds(&shell, "gnark-plonk", g1, &ceremony.powers(7));
            holds(&shell, "gnark-plonk --section lagrange", g1, &ceremony.lagrange(7, 4));
        }
    }
}

#[test]
fn keys_that_do_not_fit_say_what_was_expected() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    let (key, a) = (groth16(&ceremony, GnarkCompressed, false), "gnark-groth16 --section a");
    shell.write("file", &key);
    refused(&shell, "gnark-groth16", "the file has `a`, `b1`, `b2`, `k`, `z`; add `--section`");
    refused(&shell, &format!("{a} --group bls12-381-g1"), "try `--group bn254-g1`");
    shell.write("file", &key[..300]);
    let expected = "as a gnark Groth16 proving key in bn254-g1: wrong length: the points of `a` would take 64 bytes from byte 269, but only 31 are left";
    refused(&shell, a, expected);
    shell.write("file", [&key[..], &[0]].concat());
    refused(&shell, a, "has 1 bytes too many");
    shell.write("file", &key[1..]);
    refused(&shell, a, "does not start with a domain of BN254");
    refused(&shell, "gnark-srs --group bn254-g1", "a count of no points");

    let mut key = plonk(&ceremony, Gnark);
    let basis = key.len() - 4 * 64;
    key[basis..].rotate_left(64);
    shell.write("file", &key);
    refused(&shell, "gnark-plonk --section lagrange", "they are out of order");
    key[15] = 2;
    shell.write("file", &key);
    refused(&shell, "gnark-plonk", "but found version 2");

    let dump = srs_dump(&ceremony, &ceremony.powers(4));
    shell.write("file", &dump[..dump.len() - 1]);
    refused(&shell, "gnark-srs", "would take 256 bytes from byte 34128, but only 255 are left");
}

#[test]
fn a_bad_point_near_the_start_of_an_srs_is_named_by_its_index() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bls12_381());
    let msm = "msm --local --points file --format gnark-srs --scalars scalars --scalar-format text";
    shell.write("scalars", "1\n".repeat(4));
    let powers = ceremony.powers(4);
    let (dump, list) = (srs_dump(&ceremony, &powers), list(ceremony.g1, Gnark, &powers));
    for (file, index) in [(&dump, 0), (&dump, 2), (&list, 2)] {
        let mut file = file.clone();
        let point = file.len() - (4 - index) * 96;
        file[point + 20] ^= 1;
        shell.write("file", file);
        shell.refuses(msm, &format!("point {index} is not on the curve"));
    }
    shell.write("file", [&dump[..dump.len() - 4 * 96], &[1; 4 * 96]].concat());
    shell.refuses(msm, "its first points are not in bls12-381-g1 or bls12-377-g1");
}

#[test]
fn a_public_dump_and_a_public_key_are_read() {
    let (Some(folder), shell) = (vectors("key-files"), Shell::new()) else { return };
    let msm = |flags: &str, count| {
        shell.write("scalars", (1..=count).map(|scalar| format!("{scalar}\n")).collect::<String>());
        shell.ok(&format!("msm --local --scalars scalars --scalar-format text --points {flags}"))
    };
    let dump = fs::read(folder.join("kzg_srs_canonical_259_bn254_aztec.memdump")).unwrap();
    shell.write("dump", &dump);
    shell.write("bare", &dump[dump.len() - 259 * 64..]);
    let bare = msm("bare --format montgomery --group bn254-g1", 259);
    assert_eq!(msm("dump --format gnark-srs", 259), bare);
    // These powers do not start with the generator. The verifying key repeats their first.
    let first = msm("dump --format gnark-srs --offset 0 --output-format gnark", 1);
    assert_eq!(first, hex::encode(&dump[256..320]));

    // The circuit has five wires, two of them public, and a domain of 4. A and B each leave out two.
    shell.write("key", fs::read(folder.join("cubic_circuit.pk")).unwrap());
    for (section, count) in [("a", 3), ("b1", 3), ("b2", 3), ("k", 3), ("z", 3)] {
        msm(&format!("key --format gnark-groth16 --section {section}"), count);
    }
    shell.refuses("bases add key --format gnark-srs", "try `--format gnark-groth16`");
}
