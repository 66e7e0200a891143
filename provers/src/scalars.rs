//! Files of scalars.

use bucketworks_client::{Group, ScalarEncoding, Scalars};
use num_bigint::BigUint;

use crate::{
    Error,
    iden3::{self, Container},
    text::{self, Line},
};

/// Parsing a decimal takes quadratic time. The widest scalar has 227 digits.
const MAX_DIGITS: usize = 1000;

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
}

/// Reads the content of a file. With `reduce`, scalars need not be below the group order.
pub fn read_scalars(
    content: Vec<u8>,
    format: ScalarFormat,
    group: Group,
    reduce: bool,
) -> Result<Scalars, Error> {
    // With its version, this start is too long to be a scalar's by chance.
    if format != ScalarFormat::Wtns && content.starts_with(b"wtns\x02\0\0\0") {
        return Err(Error::Mismatch("this is a wtns file; try scalar format `wtns`".to_owned()));
    }
    let (encoding, bytes) = match format {
        ScalarFormat::Le => (ScalarEncoding::Le, content),
        ScalarFormat::Be => (ScalarEncoding::Be, content),
        ScalarFormat::Montgomery => (ScalarEncoding::Montgomery, content),
        ScalarFormat::Hex => (ScalarEncoding::Be, hex_string(&content)?),
        ScalarFormat::Text => (ScalarEncoding::Le, numbers(&content, group, reduce)?),
        ScalarFormat::Wtns => {
            return Ok(
                Scalars::new(group, ScalarEncoding::Le, wtns(content, group)?)?.reduce(reduce)
            );
        }
    };
    Ok(Scalars::new(group, encoding, bytes)?.reduce(reduce))
}

/// Section 1 has the field and the count, and section 2 the values, which are not Montgomery's.
fn wtns(content: Vec<u8>, group: Group) -> Result<bytes::Bytes, Error> {
    let file = Container::open(content.into(), "wtns", 2)?;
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
    section.finish("section 2")?;
    Ok(values.read()?)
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

fn numbers(content: &[u8], group: Group, reduce: bool) -> Result<Vec<u8>, Error> {
    let (order, size) = (&group.parameters().order, group.scalar_bytes());
    let mut bytes = Vec::new();
    for (index, line) in text::lines(content)?.enumerate() {
        let number = number(line)?;
        if number >= *order && !reduce {
            return Err(line.error(bucketworks_client::InputError::Scalar { index: index as u64 }));
        }
        bytes.extend((number % order).to_bytes_le());
        bytes.resize((index + 1) * size, 0);
    }
    Ok(bytes)
}

fn number(line: Line<'_>) -> Result<BigUint, Error> {
    let (digits, radix) = line.after_hex_prefix().map_or((line.text, 10), |digits| (digits, 16));
    if digits.len() > MAX_DIGITS {
        return Err(line.error(format_args!(
            "a number may have {MAX_DIGITS} digits; for one long hex string, use `hex`"
        )));
    }
    BigUint::parse_bytes(digits.as_bytes(), radix)
        .ok_or_else(|| line.error("expected one whole number, not negative, in decimal or with 0x"))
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
