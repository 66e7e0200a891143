//! Files of scalars.

use std::path::Path;

use bucketworks_client::{Group, InputError, ScalarEncoding, Scalars};
use bucketworks_curves::ScalarCodec;
use bytes::Bytes;
use num_bigint::BigUint;

use crate::{
    Error,
    iden3::{self, Container},
    recognise::FileKind,
    region::Region,
    text,
};

/// Parsing a decimal takes quadratic time. The widest scalar has 227 digits.
const MAX_DIGITS: usize = 1000;

/// A block of text with no scalar in it may have this many characters, apart from white space. They
/// are the rest of a number from the block before.
const MAX_STRAY_CHARACTERS: usize = 2 * MAX_DIGITS;

/// Text is counted in blocks of this size before it is read whole.
const BLOCK_BYTES: u64 = 1 << 20;

/// JavaScript may have rounded a number that is not in a string, unless it is below this.
const MAX_EXACT: u64 = 1 << 53;

/// How a file holds its scalars.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum ScalarFormat {
    /// Little-endian, in as many 64-bit words as the group order.
    Le,
    /// Big-endian, of the same width.
    Be,
    /// `Le` in Montgomery form.
    Montgomery,
    /// One hex string of `Be` scalars, as blobs appear in JSON-RPC.
    Hex,
    /// One decimal or `0x` number a line.
    Text,
    /// A witness of circom and snarkjs.
    Wtns,
    /// A JSON array of numbers in strings, as `snarkjs wtns export json` writes.
    Json,
}

impl ScalarFormat {
    /// What an error calls a file of this format.
    pub(crate) fn description(self) -> String {
        match self {
            Self::Wtns => "a wtns file".to_owned(),
            Self::Json => "a JSON array of numbers".to_owned(),
            other => format!("a file of `{other}` scalars"),
        }
    }
}

/// Reads the content of a file. With `reduce`, scalars need not be below the group order.
pub fn read_scalars(
    content: Vec<u8>,
    format: ScalarFormat,
    group: Group,
    reduce: bool,
) -> Result<Scalars, Error> {
    Reader { format, group, reduce, most: u64::MAX }.read(content.into(), true)
}

/// How to read a file of scalars. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ScalarOptions {
    /// Reduces a scalar that is not below the group's order, instead of refusing it.
    pub reduce: bool,
    /// A file with more scalars is refused with [`Error::TooManyScalars`], by its size or as soon as
    /// that many have been counted. It then takes no memory unless it is a pipe.
    pub most: Option<u64>,
}

/// Reads a file as [`read_scalars`] does.
pub fn read_scalar_file(
    path: &Path,
    format: ScalarFormat,
    group: Group,
    &ScalarOptions { reduce, most }: &ScalarOptions,
) -> Result<Scalars, Error> {
    Reader { format, group, reduce, most: most.unwrap_or(u64::MAX) }.read(Region::open(path)?, true)
}

/// Reads a witness, as a `wtns` file or as JSON. Their first bytes differ, so there is no doubt which.
pub(crate) fn read_witness(file: Region, group: Group, most: u64) -> Result<Scalars, Error> {
    let is_json = text::trim_start(&file.peek(4096)?).starts_with(b"[");
    let format = if is_json { ScalarFormat::Json } else { ScalarFormat::Wtns };
    Reader { format, group, reduce: false, most }.read(file, false)
}

#[derive(Clone, Copy)]
struct Reader {
    format: ScalarFormat,
    group: Group,
    reduce: bool,
    most: u64,
}

impl Reader {
    /// With `options`, an error may advise another format.
    fn read(self, file: Region, options: bool) -> Result<Scalars, Error> {
        let Self { format, group, reduce, .. } = self;
        let parsed = self.parse(file.clone());
        // Scalars may start with any few bytes, so a short magic counts only if they are bad.
        let good = parsed.as_ref().is_ok_and(|&(encoding, ref bytes)| {
            let first = &bytes[..bytes.len().min(16 * group.scalar_bytes())];
            ScalarCodec { group, encoding, reduce }.decode(first, 0).is_ok()
        });
        let found = if good { FileKind::of_long_magic(&file) } else { FileKind::of(&file) };
        if let Some(error) =
            found.and_then(|kind| kind.instead_of(FileKind::Scalars(format), options))
        {
            return Err(error);
        }
        let (encoding, bytes) = parsed?;
        Ok(Scalars::new(group, encoding, bytes)?.reduce(reduce))
    }

    fn parse(self, file: Region) -> Result<(ScalarEncoding, Bytes), Error> {
        use ScalarEncoding::{Be, Le, Montgomery};
        let (encoding, values) = match self.format {
            ScalarFormat::Le => (Le, file),
            ScalarFormat::Be => (Be, file),
            ScalarFormat::Montgomery => (Montgomery, file),
            ScalarFormat::Wtns => (Le, wtns(file, self.group)?),
            ScalarFormat::Hex => (Be, hex_string(&self.text(&file)?)?.into()),
            ScalarFormat::Text => (Le, self.lines(&self.text(&file)?)?.into()),
            ScalarFormat::Json => (Le, self.json(&self.text(&file)?)?.into()),
        };
        let count = InputError::whole("scalar", values.len(), self.group.scalar_bytes(), 0)?;
        if count > self.most {
            return Err(Error::TooManyScalars { most: self.most, count: Some(count) });
        }
        Ok((encoding, values.read()?))
    }

    /// The content of a text file, unless a first pass finds too many scalars in it, or much text
    /// that is none. The last block is left to the parser, which counts exactly.
    fn text(self, file: &Region) -> Result<Bytes, Error> {
        let (mut rest, mut at_least) = (file.clone(), 0);
        while rest.len() > BLOCK_BYTES {
            let block = rest.take("a block", BLOCK_BYTES, 1)?.read()?;
            // No format allows a zero byte, so the parser will refuse this much of a binary file.
            if block.contains(&0) {
                return Ok(file.peek(file.len() - rest.len())?);
            }
            let count = self.count_at_least(&block);
            if count == 0 {
                self.refuse_stray_text(&block, file.len() - rest.len() - BLOCK_BYTES)?;
            }
            at_least += count as u64;
            if at_least > self.most {
                return Err(Error::TooManyScalars { most: self.most, count: None });
            }
        }
        Ok(file.read()?)
    }

    /// A count of the scalars in a block of text that is never too high, however the block is cut.
    fn count_at_least(self, block: &[u8]) -> usize {
        match self.format {
            ScalarFormat::Json => block.iter().filter(|&&byte| byte == b',').count(),
            ScalarFormat::Hex => {
                // The prefix `0x` may add one.
                let digits = block.iter().filter(|byte| byte.is_ascii_hexdigit()).count();
                digits.saturating_sub(1) / (2 * self.group.scalar_bytes())
            }
            _ => {
                // The first line may have started in the block before.
                let lines = block.split(|&byte| byte == b'\n').skip(1);
                lines.filter(|line| line.iter().any(u8::is_ascii_digit)).count()
            }
        }
    }

    /// A block in which no scalar was counted must be mostly white space. Otherwise a file in another
    /// format would never reach the limit, and would be read whole.
    fn refuse_stray_text(self, block: &[u8], start: u64) -> Result<(), Error> {
        let text = String::from_utf8_lossy(block);
        let count = text.chars().filter(|character| !character.is_whitespace()).count();
        if count <= MAX_STRAY_CHARACTERS {
            return Ok(());
        }
        let missing = match self.format {
            ScalarFormat::Json => "no comma; for a number a line, use `text`",
            ScalarFormat::Hex => "hardly any hex digits",
            _ if block.contains(&b'\n') => "no line of digits",
            _ if block.contains(&b'\r') => "lines that end with CR alone; save it with LF or CRLF",
            _ => "no line break; for one long hex string, use `hex`",
        };
        Err(Error::Mismatch(format!(
            "expected {}, but from byte {start} on it has {count} characters with {missing}",
            self.format.description()
        )))
    }

    fn lines(self, content: &[u8]) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        for line in text::lines(content)? {
            let number = number(line.text).map_err(|problem| line.error(problem))?;
            self.push(&mut bytes, number).map_err(|error| line.error(error))?;
        }
        Ok(bytes)
    }

    fn json(self, content: &[u8]) -> Result<Vec<u8>, Error> {
        let (source, mut bytes) = (text::decode(content)?, Vec::new());
        match serde_json::from_str::<Vec<&str>>(source) {
            Ok(strings) => {
                for (index, string) in strings.into_iter().enumerate() {
                    let refuse = |problem| Error::Mismatch(format!("scalar {index}: {problem}"));
                    self.push(&mut bytes, number(string.trim()).map_err(refuse)?)?;
                }
            }
            Err(error) => {
                let bare = serde_json::from_str::<Vec<u64>>(source).ok();
                let exact = bare.filter(|numbers| numbers.iter().all(|&number| number < MAX_EXACT));
                let refuse = || text::json_error(&error, "a JSON array of numbers in strings");
                for number in exact.ok_or_else(refuse)? {
                    self.push(&mut bytes, number.into())?;
                }
            }
        }
        Ok(bytes)
    }

    /// Appends a number to scalars in the `le` encoding.
    fn push(self, bytes: &mut Vec<u8>, number: BigUint) -> Result<(), InputError> {
        let (order, size) = (&self.group.parameters().order, self.group.scalar_bytes());
        let index = bytes.len() / size;
        if number >= *order && !self.reduce {
            return Err(InputError::Scalar { index: index as u64 });
        }
        bytes.extend((number % order).to_bytes_le());
        bytes.resize((index + 1) * size, 0);
        Ok(())
    }
}

/// Section 1 has the field and the count, and section 2 the values, which are not Montgomery's.
fn wtns(file: Region, group: Group) -> Result<Region, Error> {
    let file = Container::open(file, "wtns", 2)?;
    let mut header = file.section(1, "the header")?;
    let (size, prime) = iden3::take_prime(&mut header)?;
    if (size, &prime) != (group.scalar_bytes(), &group.parameters().order) {
        let owner =
            Group::ALL.iter().find(|other| other.parameters().order == prime && **other != group);
        let owner = owner.map_or("another field".to_owned(), Group::to_string);
        return Err(Error::Mismatch(format!("the witness is for {owner}, not for {group}")));
    }
    let (count, mut section) = (header.take_u32("the count")?, file.section(2, "the values")?);
    let values = section.take("the values", count.into(), size)?;
    section.finish("section 2").map(|()| values)
}

fn hex_string(content: &[u8]) -> Result<Vec<u8>, Error> {
    let mut lines = text::lines(content)?;
    let Some(mut line) = lines.next() else { return Ok(Vec::new()) };
    // Joining lines would silently turn a list of short numbers into other scalars.
    if let Some(second) = lines.next() {
        return Err(second
            .error("the `hex` format is one string on one line; for a number a line, use `text`"));
    }
    line.text = line.text.trim_matches(['"', '\'']);
    line.hex()
}

fn number(text: &str) -> Result<BigUint, String> {
    let (digits, radix) = text::after_hex_prefix(text).map_or((text, 10), |digits| (digits, 16));
    if digits.len() > MAX_DIGITS {
        return Err(format!(
            "a number may have {MAX_DIGITS} digits; for one long hex string, use `hex`"
        ));
    }
    BigUint::parse_bytes(digits.as_bytes(), radix)
        .ok_or_else(|| "expected one whole number, not negative, in decimal or with 0x".to_owned())
}

#[cfg(test)]
mod tests {
    use super::{ScalarFormat::*, *};

    fn read(content: &str, format: ScalarFormat, reduce: bool) -> Result<Vec<u8>, String> {
        let scalars = read_scalars(content.into(), format, Group::Bn254G1, reduce)
            .map_err(|error| error.to_string())?;
        Ok(scalars.canonical().unwrap().chunks(32).map(|scalar| scalar[0]).collect())
    }

    #[test]
    fn files_as_people_save_them_give_the_same_scalars() {
        for content in ["1\n171\n", "\u{feff}1\r\n\r\n  0xAB \r\n", "0X01\n000171"] {
            assert_eq!(read(content, Text, false), Ok(vec![1, 171]));
        }
        let hex = format!("{:064x}{:064x}", 1, 171);
        for content in [
            hex.clone(),
            format!("\u{feff}\r\n0X{}\r\n\r\n", hex.to_uppercase()),
            format!("\"0x{hex}\"\n"),
        ] {
            assert_eq!(read(&content, Hex, false), Ok(vec![1, 171]));
        }
    }

    #[test]
    fn json_gives_its_numbers_in_order() {
        for content in
            ["[\n \"1\",\n \"171\"\n]", "\u{feff} [\"0x1\",\r\n\" 0XaB\"]\r\n", "[1, 171]"]
        {
            assert_eq!(read(content, Json, false), Ok(vec![1, 171]));
        }
        assert_eq!(read("[]", Json, false), Ok(vec![]));
        let large = format!("[\"1\", \"{}\"]", &Group::Bn254G1.parameters().order + 7u8);
        assert_eq!(read(&large, Json, true), Ok(vec![1, 7]));
        assert_eq!(read(&large, Json, false).unwrap_err(), "scalar 1 is not below the group order");
    }

    #[test]
    fn errors_in_json_name_the_place_and_never_the_value() {
        for (content, start) in [
            (r#"["1", "-777"]"#, "scalar 1: expected one whole number"),
            (r#"["1", ""]"#, "scalar 1: expected one whole number"),
            ("[\"1\",\n777]", "line 2: expected a JSON array"),
            (
                "[\"777\",\n\"777",
                "line 2: expected a JSON array of numbers in strings, but the file ends",
            ),
            ("[777.5]", "line 1: "),
            ("[9777777777777777777]", "line 1: "),
            ("[[\"777\"]]", "line 1: "),
            ("\"777\"", "line 1: "),
            ("[\"777\"] 777", "line 1: "),
        ] {
            let error = read(content, Json, true).unwrap_err();
            assert!(error.starts_with(start) && !error.contains("77"), "{error}");
        }
    }

    #[test]
    fn a_limit_is_exact_however_the_blocks_cut_the_text() {
        let count = 3 * BLOCK_BYTES / 64;
        let each = |item: &str| vec![item.to_owned(); count as usize];
        let scalar = format!("{:064}", 1);
        for (format, content) in [
            (Text, each(&scalar).join("\r\n\n")),
            (Json, format!("{:?}", each(&scalar))),
            (Hex, format!("0x{}", each(&scalar).concat())),
            (Le, each(&"\x01".repeat(32)).concat()),
        ] {
            // With this padding, every scalar is in a block that the first pass counts.
            let padding = " ".repeat(if format == Le { 0 } else { BLOCK_BYTES as usize });
            let file = Region::from((content + &padding).into_bytes());
            let read = |most| {
                let reader = Reader { format, group: Group::Bn254G1, reduce: false, most };
                reader.read(file.clone(), true).map(|scalars| scalars.count())
            };
            assert_eq!(read(count).unwrap(), count, "{format}");
            assert!(matches!(read(count - 1), Err(Error::TooManyScalars { .. })), "{format}");
            let known = (format == Le).then_some(count);
            assert!(matches!(read(9), Err(Error::TooManyScalars { count, .. }) if count == known));
        }
    }

    #[test]
    fn text_of_another_format_is_refused_at_its_first_block() {
        for (item, format, end) in [
            (
                "ab",
                Text,
                "1048576 characters with no line break; for one long hex string, use `hex`",
            ),
            ("7\r", Text, "with lines that end with CR alone; save it with LF or CRLF"),
            ("z\n", Text, "524288 characters with no line of digits"),
            ("7\n", Json, "524288 characters with no comma; for a number a line, use `text`"),
            ("zz", Hex, "with hardly any hex digits"),
        ] {
            let error = read(&item.repeat(BLOCK_BYTES as usize), format, false).unwrap_err();
            assert!(error.contains("from byte 0 on") && error.ends_with(end), "{error}");
        }
        let longest = format!("0x{:01000}{}", 7, "\u{a0}".repeat(BLOCK_BYTES as usize));
        assert_eq!(read(&longest, Text, false), Ok(vec![7]));
    }

    #[test]
    fn errors_name_the_line_and_never_the_value() {
        let large = (&Group::Bn254G1.parameters().order + 7u8).to_string();
        assert_eq!(
            read(&format!("1\n\n{large}"), Text, false).unwrap_err(),
            "line 3: scalar 1 is not below the group order"
        );
        assert_eq!(read(&large, Text, true), Ok(vec![7]));
        for content in ["-777", "777.5", "777,777", "777f", &"7".repeat(1001)] {
            let error = read(content, Text, true).unwrap_err();
            assert!(error.starts_with("line 1: ") && !error.contains('7'), "{error}");
        }
        assert_eq!(read("0x7z", Hex, false).unwrap_err(), "line 1: digit 2 is not a hex digit");
        assert!(read("00\n01", Hex, false).unwrap_err().starts_with("line 2: "));
    }
}
