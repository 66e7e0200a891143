//! The targets of `scripts/fuzz`, in one binary. `BUCKETWORKS_FUZZ` names the target. This package is
//! internal.
//!
//! The first byte of an input chooses the options, and the rest is the content of a file. Besides a
//! panic, a hang or a large allocation, a target reports what its assertions say.

#![no_main]

use std::{env, fs, path::Path, sync::LazyLock};

use bucketworks_client::{
    Bases, Check, Failure, Group, Job, PointEncoding, Points, Provider, Scalars, Sum,
};
use bucketworks_curves::PointCodec;
use bucketworks_decoder::Decoder;
use bucketworks_packing::{Order, Packing, Piece};
use bucketworks_provers::{
    Error, PointFile, PointFormat, PointOptions, ScalarFormat, ScalarOptions, groth16::ZkeyProver,
    read_scalar_file, read_scalars,
};
use strum::VariantArray;

static TARGET: LazyLock<String> =
    LazyLock::new(|| env::var("BUCKETWORKS_FUZZ").expect("BUCKETWORKS_FUZZ names a target"));

/// Holds each input in turn, so that the readers see a real file.
static FILE: LazyLock<tempfile::NamedTempFile> =
    LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());

/// In the order of [`Group::ALL`]. Making one takes far longer than an input does.
static PORTABLE: LazyLock<Vec<Decoder>> =
    LazyLock::new(|| Group::ALL.iter().map(|&group| Decoder::portable(group).unwrap()).collect());

/// Enough to fill the widest lanes twice, and to leave some over.
const MAX_POINTS: usize = 19;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, content)) = input.split_first() else { return };
    let (choice, path) = (usize::from(choice), FILE.path());
    fs::write(path, content).unwrap();
    match TARGET.as_str() {
        "encodings" => encodings(choice, content),
        "scalars" => scalars(choice, content, path),
        "packing" => packing(choice, content),
        "prove" => prove(path),
        "plain" => {
            let (group, encoding) = layout(choice);
            let mut options = PointOptions::default();
            options.group = Some(group);
            points(path, PointFormat::Plain(encoding), &options);
        }
        name => {
            let format = name.parse().expect("a target is named after its format");
            points(path, format, &key_options(format, choice));
        }
    }
});

fn pick<T: Copy>(values: &[T], choice: usize) -> T {
    values[choice % values.len()]
}

/// The counts of groups and of encodings are coprime, so the choices reach every pair.
fn layout(choice: usize) -> (Group, PointEncoding) {
    (pick(Group::ALL, choice), pick(PointEncoding::VARIANTS, choice))
}

/// One of at most 16 choices, all of which `scripts/fuzz` tries on each seed.
fn key_options(format: PointFormat, choice: usize) -> PointOptions {
    // Each word is a group, an encoding or a section.
    let choices: &[&str] = match format {
        PointFormat::EthSetup => &["", "monomial", "bls12-381-g2"],
        PointFormat::Ptau => {
            &["", "tau-g2", "lagrange-0", "lagrange-2", "lagrange-32", "lagrange-1 bn254-g2"]
        }
        PointFormat::Zkey => &["", "a", "b1", "b2", "c", "h"],
        PointFormat::Halo2Params => &[
            "",
            "lagrange",
            "bls12-381-g1",
            "zcash",
            "zcash lagrange",
            "vesta",
            "vesta lagrange",
            "pallas lagrange",
        ],
        PointFormat::GnarkSrs => &["", "bn254-g1", "bls12-377-g1", "grumpkin"],
        PointFormat::GnarkGroth16 => &["a", "b1", "b2", "k", "z"],
        PointFormat::GnarkPlonk => &["", "lagrange"],
        PointFormat::ArkworksGroth16 => {
            &["a", "l bn254-g1", "b2 bn254-g2", "h bn254-g1 arkworks", "b1 bls12-381-g1"]
        }
        other => panic!("{other} needs a list of options"),
    };
    let mut options = PointOptions::default();
    for word in pick(choices, choice).split_whitespace() {
        match (word.parse(), word.parse()) {
            (Ok(group), _) => options.group = Some(group),
            (_, Ok(encoding)) => options.encoding = Some(encoding),
            _ => options.section = Some(word.to_owned()),
        }
    }
    options
}

/// A file that is there has no error of input, and a refusal is one short line.
fn check_refusal(error: &Error) {
    let message = error.to_string();
    assert!(!matches!(error, Error::Io(_)) && message.len() < 500, "{message}");
    assert!(!message.contains(char::is_control) && !message.contains("damaged"), "{message}");
}

/// Every point of a file that opens can be read, and has a line if any has.
fn points(path: &Path, format: PointFormat, options: &PointOptions) {
    match PointFile::open(path, format, options) {
        Ok(file) => {
            let count = file.points().count();
            file.points().read(0..count).unwrap();
            assert_eq!(file.line(0).is_some(), file.line(count.saturating_sub(1)).is_some());
        }
        Err(error) => check_refusal(&error),
    }
}

/// A point that decodes is the same point after encoding, and a compressed one has only one encoding.
/// The lanes give the codec's points, or its error, for one point and for several.
fn encodings(choice: usize, content: &[u8]) {
    let (group, encoding) = layout(choice);
    let Ok(codec) = PointCodec::new(group, encoding) else { return };
    let Some(point) = content.get(..codec.point_bytes()) else { return };
    let count = MAX_POINTS.min(content.len() / point.len());
    for points in [point, &content[..count * point.len()]] {
        let expected = codec.decode(points, 0, Check::Curve);
        for decoder in [Decoder::fastest(group), &PORTABLE[group as usize]] {
            assert_eq!(decoder.decode(&codec, points, 0), expected);
        }
    }
    if let Ok(raw) = codec.decode(point, 0, Check::Curve) {
        let encoded = codec.encode(&raw);
        assert_eq!(codec.decode(&encoded, 0, Check::Curve).unwrap(), raw);
        // A point of order 2 has no sign, and arkworks ignores that of an uncompressed y.
        let has_sign = raw[raw.len() / 2..].iter().any(|&byte| byte != 0);
        assert!(encoded == point || !has_sign || encoding == PointEncoding::Arkworks);
    }
}

/// A file gives the scalars that its content does, exactly if the limit allows that many.
fn scalars(choice: usize, content: &[u8], path: &Path) {
    let format = pick(ScalarFormat::VARIANTS, choice);
    let (reduce, group) = (choice & 8 != 0, pick(Group::ALL, choice / 16));
    let canonical = |scalars: Scalars| scalars.canonical().map(|bytes| bytes.to_vec()).ok();
    match read_scalars(content.to_vec(), format, group, reduce) {
        Ok(scalars) => {
            let count = scalars.count();
            let read = |most| {
                let mut options = ScalarOptions::default();
                (options.reduce, options.most) = (reduce, Some(most));
                read_scalar_file(path, format, group, &options)
            };
            assert!(canonical(read(count).unwrap()) == canonical(scalars));
            assert!(count == 0 || read(count - 1).is_err());
        }
        Err(error) => check_refusal(&error),
    }
}

/// The content is a count, the sizes of three sections and a place to cut, in a byte each, and then the
/// four sections. Those that are accepted unpack to that count, and to the same scalars when they are cut
/// or packed again. Any bytes also survive being packed as scalars.
fn packing(choice: usize, content: &[u8]) {
    let order = Order::new(&pick(Group::ALL, choice).parameters().order_words);
    let (size, Some((&head, mut rest))) = (order.scalar_bytes(), content.split_first_chunk())
    else {
        return;
    };
    let unpacked = |piece: Piece| {
        let ((packing, full), mut scalars) = (piece.into_sections(), Vec::new());
        Piece::new(size, packing, full).unwrap().unpack(order, &mut scalars);
        scalars
    };
    let whole = &rest[..rest.len() / size * size];
    assert!(unpacked(Piece::pack(order, whole)) == whole);

    let [count, kinds, lengths, magnitudes, cut] = head.map(usize::from);
    let [kinds, lengths, magnitudes, full] = [kinds, lengths, magnitudes, usize::MAX]
        .map(|length| rest.split_off(..length.min(rest.len())).unwrap().to_vec().into());
    let Ok(piece) = Piece::new(size, Some(Packing { count, kinds, lengths, magnitudes }), full)
    else {
        return;
    };
    let (scalars, cut) = (unpacked(piece.clone()), cut.min(count));
    assert_eq!(scalars.len(), count * size);
    assert_eq!(order.bounds(&scalars), order.bounds(piece.full()));
    assert!([0..cut, cut..count].map(|range| unpacked(piece.slice(range))).concat() == scalars);
    assert!(unpacked(Piece::pack(order, &scalars)) == scalars);
}

/// Reads the points that it is given, and computes nothing.
struct NoSums;

impl Provider for NoSums {
    fn register_points(
        &self,
        points: &Points,
        _: Check,
    ) -> Result<Bases, bucketworks_client::Error> {
        points.read(0..points.count()).unwrap();
        Ok("bases".into())
    }

    fn compute(&self, _: Job) -> Result<Vec<Sum>, bucketworks_client::Error> {
        Err(Failure::invalid("no sums").into())
    }
}

/// Reads a Groth16 key's header and coefficients, with witnesses of the sizes that the seeds have.
fn prove(path: &Path) {
    match ZkeyProver::open(NoSums, path, Check::Curve) {
        Ok(prover) => {
            for variables in [4, 7] {
                let witness = format!("{:?}", vec!["1"; variables]);
                check_refusal(&prover.prove(witness.into()).unwrap_err());
            }
        }
        Err(error) => check_refusal(&error),
    }
}
