//! Ethereum's `trusted_setup.txt`, and its JSON form.
//!
//! The text has the G1 count n and the G2 count m, then n Lagrange points of G1, m monomial points of G2
//! and, except in older files, n monomial points of G1. Each is a line of compressed hex. Until May
//! 2023, c-kzg's files of the shorter shape had monomial points in place of the Lagrange ones.
//! The JSON is an object with an array of strings for each of the three parts.

use std::fmt;

use bucketworks_client::{Group, PointEncoding, Points};
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::basis::{BasisOrder, ExpectedSums, check_lagrange, check_powers};
use crate::{
    Error, PointFile, PointOptions,
    region::Region,
    text::{self, Line},
};

/// The file is read whole. Mainnet's has 0.8 MB. Nothing is kept for a line or a value that is too
/// short for a point, so whatever the file holds, it takes at most about three times its size.
const MAX_BYTES: u64 = 1 << 28;

/// The names of the parts in JSON, in the order of the text.
pub(crate) const ARRAYS: [&str; 3] = ["g1_lagrange", "g2_monomial", "g1_monomial"];

/// Of a point of G1. One of G2 has twice as many.
const POINT_DIGITS: usize = 96;

/// The lines of the Lagrange points, whose count is a power of two, of the powers in G2, and of the
/// powers in G1.
type Parts<Lines> = [Lines; 3];

/// The JSON's three arrays, as far as it has them. Its other values are skipped.
#[derive(Default)]
struct JsonArrays<'a>([Option<Vec<PointString<'a>>>; 3]);

/// A string that is long enough for a point.
struct PointString<'a>(&'a str);

impl<'a> Deserialize<'a> for PointString<'a> {
    fn deserialize<D: Deserializer<'a>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_str(Self(""))
    }
}

/// An error that is raised in a visitor gets the line of its string, and not that of the next.
impl<'a> Visitor<'a> for PointString<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a point")
    }

    fn visit_borrowed_str<E: de::Error>(self, string: &'a str) -> Result<Self, E> {
        let point = (string.len() >= POINT_DIGITS).then_some(Self(string));
        point.ok_or_else(|| E::invalid_length(string.len(), &self))
    }
}

impl<'a> Visitor<'a> for JsonArrays<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut object: M) -> Result<Self, M::Error> {
        while let Some(key) = object.next_key::<String>()? {
            match ARRAYS.iter().position(|&name| name == key) {
                Some(index) => self.0[index] = object.next_value()?,
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

pub(crate) fn read(file: &Region, options: &PointOptions) -> Result<PointFile, Error> {
    if file.len() > MAX_BYTES {
        return Err(Error::Mismatch(format!("an eth-setup file may have {MAX_BYTES} bytes")));
    }
    let content = file.read()?;
    if !text::trim_start(&content).starts_with(b"{") {
        return choose(text_parts(&content)?, options);
    }
    choose(
        json_parts(text::decode(&content)?)?.each_ref().map(|part| part.iter().copied()),
        options,
    )
}

fn text_parts(content: &[u8]) -> Result<Parts<impl Iterator<Item = Line<'_>> + Clone>, Error> {
    let mut lines = text::lines(content)?;
    let (Some(g1), Some(g2)) = (lines.next(), lines.next()) else {
        return Err(Error::Mismatch("the file ends before its two counts".to_owned()));
    };
    let count = |line: Line<'_>| {
        line.text
            .parse::<u32>()
            .map(|count| count as usize)
            .map_err(|_| line.error("expected a count of points, or a file of nothing but JSON"))
    };
    let (n, m) = (count(g1)?, count(g2)?);
    if !n.is_power_of_two() {
        return Err(g1.error("the count of G1 points is not a power of two"));
    }
    let found = lines.clone().count();
    if ![n + m, 2 * n + m].contains(&found) {
        return Err(Error::Mismatch(format!(
            "wrong length: the counts call for {} lines of points, but there are {found}",
            2 * n + m
        )));
    }
    Ok([(0, n), (n, m), (n + m, n)].map(|(first, count)| lines.clone().skip(first).take(count)))
}

fn json_parts(source: &str) -> Result<Parts<Vec<Line<'_>>>, Error> {
    let mut json = serde_json::Deserializer::from_str(source);
    let arrays = json.deserialize_map(JsonArrays::default());
    let JsonArrays(arrays) = arrays
        .and_then(|arrays| json.end().map(|()| arrays))
        .map_err(|error| text::json_error(&error, "JSON with arrays of points in hex"))?;
    let part = |index: usize| match &arrays[index] {
        Some(strings) => {
            Ok(text::find_lines(source, ARRAYS[index], strings.iter().map(|string| string.0)))
        }
        None if index == 2 => Ok(Vec::new()),
        None => Err(Error::Mismatch(format!(
            "the JSON object has no array of strings `{}`",
            ARRAYS[index]
        ))),
    };
    let parts = [part(0)?, part(1)?, part(2)?];
    let (lagrange, monomial) = (parts[0].len(), parts[2].len());
    if !lagrange.is_power_of_two() || ![0, lagrange].contains(&monomial) {
        return Err(Error::Mismatch(format!(
            "wrong length: expected a power of two of points in `g1_lagrange` and as many in `g1_monomial`, but found {lagrange} and {monomial}"
        )));
    }
    Ok(parts)
}

fn choose<'a>(
    [lagrange, g2_powers, g1_powers]: Parts<impl Iterator<Item = Line<'a>> + Clone>,
    options: &PointOptions,
) -> Result<PointFile, Error> {
    let (section, has_powers) = (options.section.as_deref(), g1_powers.clone().next().is_some());
    let group = options.group.unwrap_or(Group::Bls12_381G1);
    match (group, section.map(str::to_ascii_lowercase).as_deref()) {
        (Group::Bls12_381G1, None | Some("lagrange")) => {
            let powers = read_powers(group, g1_powers)?;
            // The file has natural order, but a blob's scalars are for the bit-reversed one. Each
            // line is checked before it is kept for that.
            let lines = lagrange.map(|line| point(group, line).map(|_| line));
            let lines = lines.collect::<Result<Vec<_>, _>>()?;
            let n = lines.len();
            let reversed =
                |index: usize| index.reverse_bits().unbounded_shr(usize::BITS - n.ilog2());
            let basis = parse(group, (0..n).map(|index| lines[reversed(index)]))?;
            let sums =
                ExpectedSums::of(&powers.points, n as u64).map_err(|error| powers.locate(error))?;
            let checked = check_lagrange(
                "the first G1 points",
                &basis.points,
                BasisOrder::BitReversed,
                &sums,
            );
            checked.map_err(|error| basis.locate(error))?;
            Ok(basis)
        }
        (Group::Bls12_381G1, Some("monomial")) if has_powers => read_powers(group, g1_powers),
        (Group::Bls12_381G2, None | Some("monomial")) => read_powers(group, g2_powers),
        (_, section) => {
            let (section, g1) = (
                section.unwrap_or("lagrange"),
                if has_powers { "`lagrange` and `monomial`" } else { "`lagrange`" },
            );
            Err(Error::Mismatch(format!(
                "the file has no section {section:?} in {group}, only {g1} in bls12-381-g1 and `monomial` in bls12-381-g2"
            )))
        }
    }
}

fn read_powers<'a>(
    group: Group,
    lines: impl Iterator<Item = Line<'a>>,
) -> Result<PointFile, Error> {
    let powers = parse(group, lines)?;
    let checked = check_powers(&format!("the monomial points of {group}"), &powers.points);
    checked.map_err(|error| powers.locate(error))?;
    Ok(powers)
}

fn parse<'a>(group: Group, lines: impl Iterator<Item = Line<'a>>) -> Result<PointFile, Error> {
    let (mut bytes, mut numbers) = (Vec::new(), Vec::new());
    for line in lines {
        bytes.extend(point(group, line)?);
        numbers.push(line.number());
    }
    let points = Points::from_bytes(group, PointEncoding::ZcashCompressed, bytes)?;
    Ok(PointFile { points, lines: numbers })
}

fn point(group: Group, line: Line<'_>) -> Result<Vec<u8>, Error> {
    let (point, size) = (line.hex()?, group.point_bytes() / 2);
    match point.len() == size {
        true => Ok(point),
        false => Err(line.error(format_args!("expected a point of {} hex digits", 2 * size))),
    }
}
