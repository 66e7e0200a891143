//! Says what a file is, for the error when it is not what was asked for. Nothing here decides how a
//! file is read.

use crate::{Error, PointFormat, ScalarFormat, keys, region::Region, text};

/// A file is judged by this many of its first bytes, or by the walk of one of the key readers.
const HEAD_BYTES: u64 = 1024;

const UNPACK: &str = "unpack it first";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileKind {
    Points(PointFormat),
    Scalars(ScalarFormat),
    /// Text that may belong to any of the formats that are text.
    Text(&'static str),
    /// What no format reads, and what to do about that.
    Other(&'static str, Option<&'static str>),
}

/// Magic bytes, each after its offset.
const SIGNATURES: [(usize, &[u8], FileKind); 16] = [
    (0, b"ptau", FileKind::Points(PointFormat::Ptau)),
    (0, b"zkey", FileKind::Points(PointFormat::Zkey)),
    (0, b"wtns\x02\0\0\0", FileKind::Scalars(ScalarFormat::Wtns)),
    (0, b"wtns", FileKind::Scalars(ScalarFormat::Wtns)),
    (0, b"r1cs", FileKind::Other("a constraint system of circom", None)),
    (0, b"\0asm", FileKind::Other("a WebAssembly module", None)),
    (
        0,
        b"version https://git-lfs",
        FileKind::Other("a Git LFS pointer", Some("fetch its content with `git lfs pull`")),
    ),
    (
        0,
        b"/annex/objects/",
        FileKind::Other("a git-annex pointer", Some("fetch its content with `git annex get`")),
    ),
    (0, b"\x1f\x8b\x08", FileKind::Other("a gzip archive", Some(UNPACK))),
    (0, b"\x28\xb5\x2f\xfd", FileKind::Other("a zstd archive", Some(UNPACK))),
    (0, b"\xfd7zXZ\0", FileKind::Other("an xz archive", Some(UNPACK))),
    (4, b"1AY&SY", FileKind::Other("a bzip2 archive", Some(UNPACK))),
    (0, b"\x04\x22\x4d\x18", FileKind::Other("an LZ4 archive", Some(UNPACK))),
    (0, b"7z\xbc\xaf\x27\x1c", FileKind::Other("a 7z archive", Some(UNPACK))),
    (0, b"PK\x03\x04", FileKind::Other("a zip archive", Some(UNPACK))),
    (257, b"ustar", FileKind::Other("a tar archive", Some(UNPACK))),
];

const PLONK_VERIFYING_KEY: FileKind =
    FileKind::Other("a gnark PLONK verifying key", Some("the bases are in the proving key"));

/// Whether a file has the start, or the structure, of a format.
type Fits = fn(&Region) -> bool;

/// The formats that have no magic bytes.
const STRUCTURES: [(PointFormat, Fits); 5] = [
    (PointFormat::GnarkGroth16, keys::gnark::groth16::fits),
    (PointFormat::GnarkPlonk, keys::gnark::plonk::fits),
    (PointFormat::Halo2Params, keys::halo2::fits),
    (PointFormat::GnarkSrs, keys::gnark::srs::fits),
    (PointFormat::ArkworksGroth16, keys::arkworks::fits),
];

impl FileKind {
    /// The kind of a file that could not be read as what was asked for.
    pub(crate) fn of(file: &Region) -> Option<Self> {
        let head = file.peek(HEAD_BYTES).ok()?;
        if head.is_empty() {
            return Some(Self::Other("an empty file", None));
        }
        let by_structure = || STRUCTURES.into_iter().find(|(_, fits)| fits(file));
        by_signature(&head, 0)
            .or_else(|| by_text(&head))
            .or_else(|| keys::gnark::plonk::is_verifying_key(file).then_some(PLONK_VERIFYING_KEY))
            .or_else(|| by_structure().map(|(format, _)| Self::Points(format)))
    }

    /// The kind of a file whose magic bytes are too many to be those of a scalar by chance.
    pub(crate) fn of_long_magic(file: &Region) -> Option<Self> {
        by_signature(&file.peek(HEAD_BYTES).ok()?, 8)
    }

    fn description(self) -> String {
        match self {
            Self::Points(format) => format.description(),
            Self::Scalars(format) => format.description(),
            Self::Text(name) | Self::Other(name, _) => name.to_owned(),
        }
    }

    /// The error for a file of this kind in place of another, unless the reader of that other kind
    /// knows better. With `options`, the caller can choose a format, and is told which.
    pub(crate) fn instead_of(self, wanted: Self, options: bool) -> Option<Error> {
        use ScalarFormat::{Hex, Json, Text};
        let wants_text = matches!(
            wanted,
            Self::Points(PointFormat::EthSetup) | Self::Scalars(Hex | Json | Text)
        );
        let advice = match self {
            _ if self == wanted => return None,
            Self::Text(_) if wants_text => return None,
            Self::Points(format) if options && matches!(wanted, Self::Points(_)) => {
                format!("; try format `{format}`")
            }
            Self::Scalars(format) if options => format!("; try scalar format `{format}`"),
            Self::Other(_, Some(remedy)) => format!("; {remedy}"),
            _ => String::new(),
        };
        let (found, wanted) = (self.description(), wanted.description());
        Some(Error::Mismatch(format!("this is {found}, not {wanted}{advice}")))
    }
}

fn by_signature(head: &[u8], least_bytes: usize) -> Option<FileKind> {
    let matches = |&(offset, magic, _): &(usize, &[u8], FileKind)| {
        magic.len() >= least_bytes && head.get(offset..).is_some_and(|rest| rest.starts_with(magic))
    };
    SIGNATURES.into_iter().find(matches).map(|(_, _, kind)| kind)
}

fn by_text(head: &[u8]) -> Option<FileKind> {
    let head = text::trim_start(head);
    if is_web_page(head) {
        return Some(FileKind::Other("a web page", Some("download the file itself")));
    }
    if !head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) {
        return None;
    }
    let text = str::from_utf8(head).ok()?;
    let is_count = |word: &str| word.parse::<u32>().is_ok();
    let is_point = |word: &str| word.len() == 96 && word.contains(char::is_alphabetic);
    let is_setup = matches!(
        text.split_whitespace().take(3).collect::<Vec<_>>()[..],
        [g1, g2, point] if is_count(g1) && is_count(g2) && is_point(point)
    );
    let first_item = text.strip_prefix('[').map(|list| list.trim_start().trim_start_matches('"'));
    let has_array = keys::eth_setup::ARRAYS.iter().any(|name| text.contains(name));
    Some(if is_setup || text.starts_with('{') && has_array {
        FileKind::Points(PointFormat::EthSetup)
    } else if first_item.is_some_and(|item| item.starts_with(|c: char| c.is_ascii_digit())) {
        FileKind::Scalars(ScalarFormat::Json)
    } else if text.len() >= 16 {
        FileKind::Text(if text.starts_with(['{', '[']) { "JSON" } else { "text" })
    } else {
        return None;
    })
}

/// A failed download leaves HTML, or the XML of an object store's error.
fn is_web_page(head: &[u8]) -> bool {
    ["<!doctype html", "<html", "<?xml"].iter().any(|start| {
        head.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
    })
}
