//! Ethereum's `trusted_setup.txt`, and its JSON form.
//!
//! The text has the G1 count n and the G2 count m, then n Lagrange points of G1, m monomial points of G2
//! and, except in older files, n monomial points of G1. Each is a line of compressed hex. Until May
//! 2023, c-kzg's files of the shorter shape had monomial points in place of the Lagrange ones.
//! The JSON is an object with an array of strings for each of the three parts.

use bucketworks_client::{Group, PointEncoding, Points};
use serde_json::Value;

use super::basis::{BasisOrder, ExpectedSums, check_lagrange, check_powers};
use crate::{
    Error, PointFile, PointOptions,
    region::Region,
    text::{self, Line},
};

/// The file is read whole. Mainnet's has 0.8 MB.
const MAX_BYTES: u64 = 1 << 28;

/// The names of the parts in JSON, in the order of the text.
pub(crate) const ARRAYS: [&str; 3] = ["g1_lagrange", "g2_monomial", "g1_monomial"];

/// The Lagrange points, whose count is a power of two, the powers in G2, and the powers in G1.
type Parts<'a> = [Vec<Line<'a>>; 3];

pub(crate) fn read(file: &Region, options: &PointOptions) -> Result<PointFile, Error> {
    if file.len() > MAX_BYTES {
        return Err(Error::Mismatch(format!("an eth-setup file may have {MAX_BYTES} bytes")));
    }
    let content = file.read()?;
    if !text::trim_start(&content).starts_with(b"{") {
        return choose(&text_parts(&content)?, options);
    }
    let source = text::decode(&content)?;
    let json = serde_json::from_str(source).map_err(|error| text::json_error(&error, "JSON"))?;
    choose(&json_parts(source, &json)?, options)
}

fn text_parts(content: &[u8]) -> Result<Parts<'_>, Error> {
    let lines: Vec<_> = text::lines(content)?.collect();
    let [g1, g2, points @ ..] = &lines[..] else {
        return Err(Error::Mismatch("the file ends before its two counts".to_owned()));
    };
    let count = |line: &Line<'_>| {
        line.text
            .parse::<u32>()
            .map(|count| count as usize)
            .map_err(|_| line.error("expected a count of points, or a file of nothing but JSON"))
    };
    let (n, m) = (count(g1)?, count(g2)?);
    if !n.is_power_of_two() {
        return Err(g1.error("the count of G1 points is not a power of two"));
    }
    if ![n + m, 2 * n + m].contains(&points.len()) {
        return Err(Error::Mismatch(format!(
            "wrong length: the counts call for {} lines of points, but there are {}",
            2 * n + m,
            points.len()
        )));
    }
    Ok([&points[..n], &points[n..n + m], &points[n + m..]].map(Vec::from))
}

fn json_parts<'a>(source: &str, json: &'a Value) -> Result<Parts<'a>, Error> {
    let part = |name: &str| {
        let strings: Option<Vec<_>> = match &json[name] {
            Value::Null if name == ARRAYS[2] => Some(Vec::new()),
            array => array.as_array().and_then(|array| array.iter().map(Value::as_str).collect()),
        };
        let missing =
            || Error::Mismatch(format!("the JSON object has no array of strings `{name}`"));
        strings.map(|strings| text::find_lines(source, name, strings)).ok_or_else(missing)
    };
    let parts = [part(ARRAYS[0])?, part(ARRAYS[1])?, part(ARRAYS[2])?];
    let (lagrange, monomial) = (parts[0].len(), parts[2].len());
    if !lagrange.is_power_of_two() || ![0, lagrange].contains(&monomial) {
        return Err(Error::Mismatch(format!(
            "wrong length: expected a power of two of points in `g1_lagrange` and as many in `g1_monomial`, but found {lagrange} and {monomial}"
        )));
    }
    Ok(parts)
}

fn choose(parts: &Parts<'_>, options: &PointOptions) -> Result<PointFile, Error> {
    let [lagrange, g2_powers, g1_powers] = parts;
    let (n, section) = (lagrange.len(), options.section.as_deref());
    let group = options.group.unwrap_or(Group::Bls12_381G1);
    match (group, section.map(str::to_ascii_lowercase).as_deref()) {
        (Group::Bls12_381G1, None | Some("lagrange")) => {
            let powers = read_powers(group, g1_powers)?;
            let sums =
                ExpectedSums::of(&powers.points, n as u64).map_err(|error| powers.locate(error))?;
            // The file has natural order, but a blob's scalars are for the bit-reversed one.
            let reversed =
                |index: usize| index.reverse_bits().unbounded_shr(usize::BITS - n.ilog2());
            let basis = parse(group, (0..n).map(|index| lagrange[reversed(index)]))?;
            let checked = check_lagrange(
                "the first G1 points",
                &basis.points,
                BasisOrder::BitReversed,
                &sums,
            );
            checked.map_err(|error| basis.locate(error))?;
            Ok(basis)
        }
        (Group::Bls12_381G1, Some("monomial")) if !g1_powers.is_empty() => {
            read_powers(group, g1_powers)
        }
        (Group::Bls12_381G2, None | Some("monomial")) => read_powers(group, g2_powers),
        (_, section) => {
            let (section, g1) = (
                section.unwrap_or("lagrange"),
                if g1_powers.is_empty() { "`lagrange`" } else { "`lagrange` and `monomial`" },
            );
            Err(Error::Mismatch(format!(
                "the file has no section {section:?} in {group}, only {g1} in bls12-381-g1 and `monomial` in bls12-381-g2"
            )))
        }
    }
}

fn read_powers(group: Group, lines: &[Line<'_>]) -> Result<PointFile, Error> {
    let powers = parse(group, lines.iter().copied())?;
    let checked = check_powers(&format!("the monomial points of {group}"), &powers.points);
    checked.map_err(|error| powers.locate(error))?;
    Ok(powers)
}

fn parse<'a>(group: Group, lines: impl Iterator<Item = Line<'a>>) -> Result<PointFile, Error> {
    let (size, mut bytes, mut numbers) = (group.point_bytes() / 2, Vec::new(), Vec::new());
    for line in lines {
        let point = line.hex()?;
        if point.len() != size {
            return Err(line.error(format_args!("expected a point of {} hex digits", 2 * size)));
        }
        bytes.extend(point);
        numbers.push(line.number());
    }
    let points = Points::from_bytes(group, PointEncoding::ZcashCompressed, bytes)?;
    Ok(PointFile { points, lines: numbers })
}
