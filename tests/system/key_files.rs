//! Key files through the cluster, and what changed ones get.

use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    os::unix::fs::FileExt,
    path::Path,
};

use ark_groth16::{Groth16, ProvingKey};
use ark_serialize::{CanonicalSerialize, Compress};
use bucketworks_client::{
    Check, Engine, Group,
    PointEncoding::{self, Gnark, GnarkCompressed, Zcash},
    Provider,
};
use bucketworks_curves::{PointCodec, typed};
use bucketworks_provers::{
    PointFile, PointFormat, PointOptions, ScalarFormat, groth16::ZkeyProver, read_scalars,
};
use num_bigint::BigUint;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::{
    gnark_keys,
    groth16::{Squares, copy, read_json},
    harness::{BN254, Dev, Shell, known, le, vectors},
    soak::{lasting, mutate},
    synthetic::{Ceremony, as_json},
};

/// A point of snarkjs's JSON, affine or projective, as the hex of `raw`.
fn raw(group: Group, point: &Value) -> String {
    let mut bytes = vec![0; group.point_bytes()];
    let numbers =
        [&point[0], &point[1]].into_iter().filter(|_| !point.is_null() && point[2] != "0");
    let numbers =
        numbers.flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice));
    for (out, number) in bytes.chunks_mut(8 * group.parameters().field_words).zip(numbers) {
        let number = number.as_str().unwrap().parse::<BigUint>().unwrap().to_bytes_le();
        out[..number.len()].copy_from_slice(&number);
    }
    hex::encode(bytes)
}

/// The body of an iden3 container's section with this id.
pub(crate) fn section(file: &[u8], id: u8) -> &[u8] {
    let mut rest = &file[12..];
    loop {
        let length = u64::from_le_bytes(rest[4..12].try_into().unwrap()) as usize;
        if rest[0] == id {
            return &rest[12..][..length];
        }
        rest = &rest[12 + length..];
    }
}

const DERIVED: &str = "derived_expected_msm.json";

/// Checks the five MSMs of a shell's Groth16 key.
fn five_sums(shell: &Shell, name: &str) {
    let expected = read_json(shell.path(DERIVED));
    let witness = fs::read(shell.path("witness.wtns")).unwrap();
    shell.write(
        "private",
        &section(&witness, 2)[32 * (expected["nPublic"].as_u64().unwrap() as usize + 1)..],
    );
    let h = expected["h_scalars"].as_array().unwrap().iter().map(|one| one.as_str().unwrap());
    shell.write("h", h.collect::<Vec<_>>().join("\n"));
    for (section, scalars, sum) in [
        ("a", "witness.wtns --scalar-format wtns", "A_sec5_w"),
        ("b1", "witness.wtns --scalar-format wtns", "B1_sec6_w"),
        ("B2", "witness.wtns --scalar-format wtns", "B2_sec7_w"),
        ("c", "private --scalar-format le", "C_sec8_w_from_nPublic_plus_1"),
        ("h", "h --scalar-format text", "H_sec9_h"),
    ] {
        let set = shell.json(&format!("bases add circuit.zkey --format zkey --section {section}"));
        let (id, group) = (set["id"].as_str().unwrap(), set["group"].as_str().unwrap());
        let point = shell.ok(&format!("msm --bases {id} --scalars {scalars}"));
        assert_eq!(point, raw(group.parse().unwrap(), &expected[sum]), "{name} {section}");
    }
}

#[test]
fn public_groth16_keys_give_their_five_sums() {
    let Some(root) = vectors("groth16") else { return };
    let Dev { shell, server: _server } = &Dev::start("--workers 2");
    for name in ["multiplier2-bn254", "poseidon-bn254", "multiplier2-bls12_381"] {
        if root.join(name).join(DERIVED).exists() {
            copy(&root.join(name), shell);
            five_sums(shell, name);
        } else {
            crate::harness::say_skipped(&format!("the vectors lack {name}/{DERIVED}"));
        }
    }
}

#[test]
fn groth16_keys_give_their_five_sums() {
    let Dev { shell, server: _server } = &Dev::start("--workers 2");
    for ceremony in [Ceremony::bn254(), Ceremony::bls12_381()] {
        ceremony.write_groth16(shell);
        five_sums(shell, ceremony.g1.name());
    }
    shell.refuses(
        "bases add circuit.zkey --format zkey",
        "the file has `a`, `b1`, `b2`, `c`, `h`; add `--section`",
    );
    shell.refuses(
        "bases add circuit.zkey --format zkey --section a --group bn254-g1",
        "try `--group bls12-381-g1`",
    );
    shell.refuses("bases add circuit.zkey --format ptau", "try `--format zkey`");
    shell.refuses(
        "bases add witness.wtns --format raw --group pallas",
        "try `--scalar-format wtns`",
    );
}

/// Checks the commitments to the selectors of a shell's PLONK key.
fn selectors(shell: &Shell, group: Group) {
    let (key, file) = (
        read_json(shell.path("verification_key.json")),
        fs::read(shell.path("circuit.zkey")).unwrap(),
    );
    let id = shell.ok("bases add circuit.zkey --format zkey --section srs");
    for (selector, id_in_file) in ["Qm", "Ql", "Qr", "Qo", "Qc"].into_iter().zip(7..) {
        shell.write("scalars", &section(&file, id_in_file)[..32 << key["power"].as_u64().unwrap()]);
        let sum =
            shell.ok(&format!("msm --bases {id} --scalars scalars --scalar-format montgomery"));
        assert_eq!(sum, raw(group, &key[selector]), "{group} {selector}");
    }
}

#[test]
fn plonk_keys_give_their_selectors() {
    let Dev { shell, server: _server } = &Dev::start("--workers 2");
    for ceremony in [Ceremony::bn254(), Ceremony::bls12_381()] {
        ceremony.write_plonk(shell);
        selectors(shell, ceremony.g1);
    }
}

#[test]
fn public_plonk_keys_give_their_selectors() {
    let Some(root) = vectors("plonk-zkey") else { return };
    let Dev { shell, server: _server } = &Dev::start("--workers 2");
    for (name, group) in [("bn254", BN254), ("bls12_381", Group::Bls12_381G1)] {
        copy(&root.join(name), shell);
        selectors(shell, group);
    }
}

/// Checks that a BN254 Lagrange basis, on the roots from `generator`, interpolates 1 and X.
fn interpolates(
    shell: &Shell,
    file: &str,
    (lagrange, monomial): (&str, &str),
    k: u32,
    generator: u8,
) {
    let order = &BN254.parameters().order;
    let root = BigUint::from(generator).modpow(&((order - 1u8) >> k), order);
    shell.write("one", "1");
    for power in [0u32, 1] {
        shell.write(
            "values",
            le(BN254, (0..1u32 << k).map(|i| root.modpow(&(i * power).into(), order))),
        );
        let sum =
            format!("msm --points {file} --section {lagrange} --scalars values --scalar-format le");
        let tau = format!(
            "msm --points {file} --section {monomial} --offset {power} --scalars one --scalar-format text"
        );
        assert_eq!(shell.ok(&sum), shell.ok(&tau), "{file} {lagrange}");
    }
}

#[test]
fn public_lagrange_bases_of_ptau_and_halo2_interpolate() {
    let Some(root) = vectors("") else { return };
    let Dev { shell, server: _server } = &Dev::start("--workers 2");
    ["ptau", "halo2"].into_iter().for_each(|folder| copy(&root.join(folder), shell));
    let (ptau, halo2) = ("bn254_08.ptau --format ptau", "kzg_bn254_k6.srs --format halo2-params");
    interpolates(shell, ptau, ("lagrange-8", "tau-g1"), 8, 5);
    interpolates(shell, ptau, ("Lagrange-1", "tau-g1"), 1, 5);
    interpolates(shell, &format!("{ptau} --group bn254-g2"), ("lagrange-3", "tau-g2"), 3, 5);
    interpolates(shell, halo2, ("lagrange", "monomial"), 6, 7);
    assert_eq!(shell.json(&format!("bases add {ptau}"))["count"], 511);
}

#[test]
fn ptau_and_halo2_files_that_do_not_fit_their_flags_are_refused() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    let (mut file, parameters) =
        (ceremony.ptau(), ceremony.halo2(&ceremony.powers(8), &ceremony.lagrange(7, 8)));
    shell.write("powers", &file);
    shell.write("parameters", &parameters);
    let (ptau, halo2) = ("powers --format ptau", "parameters --format halo2-params");
    shell.refuses(&format!("bases add {ptau} --section lagrange-4"), "the last is `lagrange-3`");
    shell.refuses(&format!("bases add {ptau} --encoding raw"), "leave `--encoding` out");
    shell.refuses(&format!("bases add {halo2} --group bls12-381-g1"), "try `--group bn254-g1`");
    shell.write("cut", &file[..file.len() - 1]);
    shell.refuses("bases add cut --format ptau", "section 15 would take");
    file[8] = 7;
    shell.write("unprepared", &file);
    shell.refuses("bases add unprepared --format ptau --section lagrange-2", "prepare phase2");
    shell.write("cut", &parameters[..4 + 64 * 8 + 128]);
    shell.refuses("bases add cut --format halo2-params", "SerdeFormat::RawBytes");
}

#[test]
fn gnark_files_agree_with_ethereum_and_with_their_own_flags() {
    let Some(root) = vectors("") else { return };
    let Dev { shell, server: _server } = &Dev::start("--workers 2");
    copy(&root.join("gnark"), shell);
    let mut key = fs::read(shell.path("eth_ceremony_bls12381_pk.bin")).unwrap();
    let open =
        |name| PointFile::open(&shell.path(name), PointFormat::GnarkSrs, &Default::default());
    assert_eq!(open("eth_ceremony_bls12381_pk.bin").unwrap().points().count(), 1 << 15);
    key[2] = 1;
    shell.write("first", &key[..4 + 48 * 256]);
    shell.write("scalars", "1\n".repeat(256));
    let sum =
        shell.ok("msm --points first --format gnark-srs --scalars scalars --scalar-format text");
    shell.write("bare", &key[4..4 + 48 * 256]);
    let bare =
        "msm --points bare --group bls12-381-g1 --scalars scalars --scalar-format text --format";
    assert_eq!(shell.ok(&format!("{bare} zcash-compressed")), sum);
    shell.refuses(&format!("{bare} raw"), "-compressed --group bls12-381-g1`");
    shell.refuses(
        "bases add first --format gnark-srs --group bls12-377-g1",
        "try `--group bls12-381-g1`",
    );

    // A verifying key starts with alpha and beta in G1, then beta and gamma in G2.
    for (name, groups) in [
        ("groth16_bn254.vk", [BN254, Group::Bn254G2]),
        ("groth16_bls12381.vk", [Group::Bls12_381G1, Group::Bls12_381G2]),
    ] {
        let mut rest = &fs::read(shell.path(name)).unwrap()[..];
        for group in groups {
            let codec = PointCodec::new(group, GnarkCompressed).unwrap();
            let bytes = rest.split_off(..2 * codec.point_bytes()).unwrap();
            assert_eq!(codec.encode(&codec.decode(bytes, 0, Check::Subgroup).unwrap()), bytes);
        }
    }
}

#[test]
fn the_penumbra_witness_is_no_wtns_file_but_its_values_compute() {
    let Some(folder) = vectors("arkworks-bls12-377") else { return };
    let (Dev { shell, server: _server }, group) = (&Dev::start("--workers 2"), Group::Bls12_377G1);
    copy(&folder, shell);
    let values = fs::read(shell.path("penumbra_output_witness.wtns")).unwrap().split_off(76);
    shell.write("values", &values);
    shell.write("points", known(group).points(0..11_841));
    let msm = format!("msm --points points --format raw --group {group} --trusted --scalars");
    shell.refuses(
        &format!("{msm} penumbra_output_witness.wtns --scalar-format wtns"),
        "penumbra_output_witness.wtns: ",
    );
    assert_eq!(
        shell.ok(&format!("{msm} values --scalar-format le")),
        hex::encode(known(group).msm(0, &values))
    );
    let alpha = &fs::read(shell.path("penumbra_output_circuit.vk")).unwrap()[..96];
    PointCodec::new(group, PointEncoding::Arkworks)
        .unwrap()
        .decode(alpha, 0, Check::Subgroup)
        .unwrap();
}

pub(crate) fn arkworks_key(shell: &Shell) -> ProvingKey<ark_bn254::Bn254> {
    let key = Groth16::<_>::generate_random_parameters_with_reduction(
        Squares(5),
        &mut ark_std::test_rng(),
    );
    let key: ProvingKey<_> = key.unwrap();
    for (name, mode) in [("compressed", Compress::Yes), ("whole", Compress::No)] {
        let mut file = Vec::new();
        key.serialize_with_mode(&mut file, mode).unwrap();
        shell.write(name, &file);
        // The counts of inputs, private variables, constraints and entries, then A, B and an empty C.
        let matrix = vec![vec![(ark_bn254::Fr::from(1u8), 1usize)]; 5];
        ([2usize, 5, 5, 5, 5, 0], [&matrix[..], &matrix, &[]])
            .serialize_with_mode(&mut file, mode)
            .unwrap();
        shell.write(&format!("{name}.arkzkey"), file);
    }
    key
}

#[test]
fn arkworks_keys_give_each_query() {
    let Dev { shell, server: _server } = &Dev::start("");
    let key = arkworks_key(shell);
    for (section, group, points) in [
        ("a", "g1", typed::raw_points(&key.a_query)),
        ("b1", "g1", typed::raw_points(&key.b_g1_query)),
        ("b2", "g2", typed::raw_points(&key.b_g2_query)),
        ("h", "g1", typed::raw_points(&key.h_query)),
        ("l", "g1", typed::raw_points(&key.l_query)),
    ] {
        shell.write("points", points);
        let id = shell.ok(&format!("bases add points --format raw --group bn254-{group}"));
        for file in [
            "compressed",
            "whole --encoding arkworks",
            "compressed.arkzkey",
            "whole.arkzkey --encoding arkworks",
        ] {
            let flags =
                format!("--format arkworks-groth16 --group bn254-{group} --section {section}");
            assert_eq!(shell.ok(&format!("bases add {file} {flags}")), id);
        }
    }
    for flags in ["", "--group bn254-g1", "--group bls12-381-g1 --encoding arkworks"] {
        let add = format!("bases add whole --format arkworks-groth16 --section a {flags}");
        shell.refuses(&add, "try `--group bn254-g1 --encoding arkworks`");
    }
    shell.write("longer", [fs::read(shell.path("compressed")).unwrap(), vec![7; 100]].concat());
    let add = "bases add longer --format arkworks-groth16 --section a --group bn254-g1";
    shell.refuses(add, "has 100 bytes too many");
}

#[test]
fn a_section_beyond_30_gigabytes_is_read_in_place() {
    let (shell, k) = (Shell::new(), 29u32);
    let (file, point) =
        (fs::File::create(shell.path("sparse")).unwrap(), known(BN254).points(0..1));
    let codec = PointCodec::new(BN254, PointEncoding::Montgomery).unwrap();
    file.set_len(4 + (128 << k) + 256).unwrap();
    file.write_all_at(&k.to_le_bytes(), 0).unwrap();
    file.write_all_at(&codec.encode(&point), 4 + (128 << k) - 64).unwrap();
    let mut options = PointOptions::default();
    options.section = Some("lagrange".to_owned());
    let opened =
        PointFile::open(&shell.path("sparse"), PointFormat::Halo2Params, &options).unwrap();
    assert_eq!(opened.points().read((1 << k) - 1..1 << k).unwrap(), codec.encode(&point));
}

/// Leaves a file for these targets of `scripts/fuzz`, if that script runs the test.
fn keep_seed(targets: &[&str], content: &[u8]) {
    let Some(folder) = std::env::var_os("BUCKETWORKS_SEEDS") else { return };
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(content);
    for target in targets {
        fs::write(Path::new(&folder).join(format!("{target}.{hash:x}")), content).unwrap();
    }
}

/// Mutates a file near its start, near its section headers, or anywhere, and reads it. A panic fails.
fn fuzz(name: &str, original: &[u8], read: impl Fn(&Path) -> bool) {
    let (shell, random, mut going) = (Shell::new(), &mut StdRng::seed_from_u64(4), lasting(100));
    let headers = (0..original.len()).filter(|&at| original[at..].starts_with(&[0; 3]));
    let (headers, mut counts): (Vec<_>, _) = (headers.chain([0]).collect(), [0, 0]);
    match name {
        "raw" => keep_seed(&["plain", "encodings"], original),
        _ if name.parse::<ScalarFormat>().is_ok() => keep_seed(&["scalars"], original),
        _ => keep_seed(&[name], original),
    }
    shell.write("file", original);
    assert!(read(&shell.path("file")), "{name}");
    while going() {
        let anywhere = random.random_range(0..original.len());
        let near = headers[random.random_range(0..headers.len())].saturating_sub(4);
        let start = [0, anywhere, near, near][random.random_range(0..4)];
        let (mut file, end) = (original.to_vec(), original.len().min(start + 16));
        let mut part = mutate(original[start..end].to_vec(), random);
        if random.random_bool(0.8) {
            part.resize(end - start, 0);
        }
        file.splice(start..end, part);
        file.truncate(if random.random_bool(0.05) { anywhere } else { usize::MAX });
        shell.write("file", file);
        counts[usize::from(read(&shell.path("file")))] += 1;
    }
    println!("{name}: {counts:?} mutants were refused and read");
    assert!(counts[0] > 0, "{name}");
}

#[test]
fn mutated_files_are_read_or_refused() {
    let (shell, ceremony, ethereum) = (Shell::new(), Ceremony::bn254(), Ceremony::bls12_381());
    let file = |name| fs::read(shell.path(name)).unwrap();
    arkworks_key(&shell);
    ceremony.write_plonk(&shell);
    let plonk = file("circuit.zkey");
    ceremony.write_groth16(&shell);
    let eth_setup = ethereum.eth_setup(&ethereum.lagrange(7, 2), &ethereum.powers(2));
    let pasta = Ceremony::pasta(Group::Vesta);
    keep_seed(
        &["halo2-params"],
        &ethereum.halo2_in(Zcash, &ethereum.powers(2), &ethereum.lagrange(7, 2)),
    );
    let keys = [
        ("ptau", Some("lagrange-2"), None, ceremony.ptau()),
        ("zkey", None, None, plonk),
        (
            "halo2-params",
            Some("lagrange"),
            None,
            ceremony.halo2(&ceremony.powers(4), &ceremony.lagrange(7, 4)),
        ),
        ("gnark-srs", None, None, ethereum.gnark(GnarkCompressed, &ethereum.powers(2))),
        ("arkworks-groth16", Some("l"), Some(BN254), file("compressed")),
        ("arkworks-groth16", Some("l"), Some(BN254), file("compressed.arkzkey")),
        ("gnark-srs", None, None, gnark_keys::srs_dump(&ceremony, &ceremony.powers(2))),
        ("gnark-groth16", Some("k"), None, gnark_keys::groth16(&ceremony, Gnark, false)),
        ("gnark-groth16", Some("k"), None, gnark_keys::groth16(&ethereum, GnarkCompressed, false)),
        ("gnark-groth16", Some("b2"), None, gnark_keys::groth16(&ceremony, Gnark, true)),
        ("gnark-plonk", Some("lagrange"), None, gnark_keys::plonk(&ceremony, GnarkCompressed)),
        (
            "halo2-params",
            Some("lagrange"),
            Some(Group::Vesta),
            pasta.ipa(&pasta.powers(2), &pasta.lagrange(5, 2)),
        ),
        ("eth-setup", None, None, format!("{:#}", as_json(&eth_setup)).into()),
        ("eth-setup", None, None, eth_setup.into()),
        ("raw", None, Some(BN254), known(BN254).points(0..3)),
    ];
    fuzz_all(keys.into(), file("circuit.zkey"), file("witness.wtns"));
}

#[test]
fn mutated_public_files_are_read_or_refused() {
    let Some(root) = vectors("") else { return };
    let file = |path: &str| fs::read(root.join(path)).unwrap();
    let keys = [
        ("ptau", Some("lagrange-2"), None, file("ptau/bn254_08.ptau")),
        ("zkey", None, None, file("plonk-zkey/bn254/circuit.zkey")),
        ("halo2-params", None, None, file("halo2/kzg_bn254_k6.srs")),
        ("gnark-groth16", Some("z"), None, file("key-files/cubic_circuit.pk")),
    ];
    let [zkey, wtns] = ["circuit.zkey", "witness.wtns"]
        .map(|name| file(&format!("groth16/multiplier2-bn254/{name}")));
    fuzz_all(keys.into(), zkey, wtns);
}

/// A format, the section and the group to ask for, and a file's content.
type KeyFile = (&'static str, Option<&'static str>, Option<Group>, Vec<u8>);

/// Fuzzes the readers of these keys and of scalars, and the prover of a Groth16 key, all at once.
fn fuzz_all(mut keys: Vec<KeyFile>, zkey: Vec<u8>, wtns: Vec<u8>) {
    keys.push(("zkey", Some("c"), None, zkey.clone()));
    std::thread::scope(|scope| {
        for (format, section, group, original) in &keys {
            let mut options = PointOptions::default();
            (options.section, options.group) = (section.map(str::to_owned), *group);
            let read = move |path: &Path| {
                let opened = PointFile::open(path, format.parse().unwrap(), &options);
                opened.map(|file| file.points().read(0..file.points().count()).unwrap()).is_ok()
            };
            scope.spawn(move || fuzz(format, original, read));
        }
        for (format, original) in [
            ("wtns", &wtns[..]),
            ("text", b"12\n0x34\n"),
            ("hex", &[b'0'; 64]),
            ("json", b"[\n \"12\",\n \"0x34\"\n]"),
        ] {
            let format: ScalarFormat = format.parse().unwrap();
            let read = move |path: &Path| {
                read_scalars(fs::read(path).unwrap(), format, BN254, false).is_ok()
            };
            scope.spawn(move || fuzz(format.into(), original, read));
        }
        fuzz("prove", &zkey, |path| {
            let engine: Box<dyn Provider> = Box::new(Engine::new(&Default::default()).unwrap());
            ZkeyProver::open(engine, path, Check::Curve)
                .and_then(|prover| prover.prove(wtns.clone()))
                .is_ok()
        });
    });
}
