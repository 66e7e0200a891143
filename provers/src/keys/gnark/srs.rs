//! gnark-crypto's `kzg.SRS` and `kzg.ProvingKey`.
//!
//! `WriteTo` and `WriteRawTo` write a list of points of G1, which a verifying key may follow.
//! `WriteDump` writes the verifying key first, uncompressed, then its marker and the list.

use bucketworks_client::{Check, Group, PointEncoding::Montgomery, Points};
use bucketworks_curves::PointCodec;

use super::{CURVES, Curve, DUMP_MARKER, next_encoding, take_count, take_list};
use crate::{Error, PointFormat, PointOptions, region::Region};

/// The points by which a file's curve is told.
const SAMPLE_POINTS: u64 = 16;

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    if options.section.is_some() {
        return Err(Error::Mismatch("the gnark-srs format has no sections".to_owned()));
    }
    let reading = |error: Error| error.reading(&PointFormat::GnarkSrs.description());
    // The BLS curves have their markers in one place, and only their points tell them apart.
    let dumps = CURVES.into_iter().filter_map(|curve| {
        let mut rest = after_marker(file.clone(), curve)?;
        let points = take_list(&mut rest, "the points", (curve.g1, Montgomery));
        Some(points.and_then(|points| rest.finish("the file").map(|()| points)))
    });
    let mut readings = dumps.collect::<Result<Vec<_>, _>>().map_err(reading)?;
    if readings.is_empty() {
        readings.push(list(file, options.group).map_err(reading)?);
    }
    best_reading(readings, options.group).map_err(reading)
}

/// Whether the file is a dump, or a list that starts with a generator.
pub(crate) fn fits(file: &Region) -> bool {
    let mut rest = file.clone();
    CURVES.into_iter().any(|curve| after_marker(file.clone(), curve).is_some())
        || take_count(&mut rest, "points").is_ok_and(|count| count > 0)
            && group_of_generator(&rest).is_ok_and(|group| group.is_some())
}

/// What follows the marker, if the file has one where a dump on this curve does.
fn after_marker(mut file: Region, curve: Curve) -> Option<Region> {
    file.take("the verifying key", 1, 2 * curve.g2.point_bytes() + curve.g1.point_bytes()).ok()?;
    curve.skip_lines(&mut file).ok()?;
    (file.take_array("the marker").ok()? == DUMP_MARKER).then_some(file)
}

/// Powers of tau start with the generator, and so say their curve. Lagrange points do not.
fn group_of_generator(points: &Region) -> Result<Option<Group>, Error> {
    let (first, encoding) = (points.peek(192)?, next_encoding(points)?);
    Ok(Group::ALL.iter().copied().find(|&group| {
        let codec = PointCodec::new(group, encoding);
        codec.is_ok_and(|codec| first.starts_with(&codec.encode(&group.generator())))
    }))
}

fn list(mut file: Region, group: Option<Group>) -> Result<Points, Error> {
    let count = take_count(&mut file, "points")?;
    // Many other files start with four zero bytes, and gnark's proving keys all do.
    if count == 0 && file.len() > 0 {
        return Err(Error::Mismatch("it starts with a count of no points".to_owned()));
    }
    let group = group_of_generator(&file)?.or(group).ok_or_else(|| {
        Error::Mismatch("it does not start with a curve's generator; give the group".to_owned())
    })?;
    let encoding = next_encoding(&file)?;
    file.take_points("the points", count, (group, encoding))
}

/// Of the same bytes in several groups, those that have most of their first points on the curve, or
/// else those in the stated group. A bad point among good ones is left to validation, which names it.
fn best_reading(readings: Vec<Points>, stated: Option<Group>) -> Result<Points, Error> {
    let groups: Vec<_> = readings.iter().map(|points| points.group().name()).collect();
    let mut plausible = Vec::new();
    for points in readings {
        let codec = PointCodec::new(points.group(), points.encoding())?;
        let sample = points.read(0..SAMPLE_POINTS.min(points.count()))?;
        let is_good = |point: &&[u8]| codec.decode(point, 0, Check::Curve).is_ok();
        let good = sample.chunks(codec.point_bytes()).filter(is_good).count();
        plausible.extend((good > 0 || sample.is_empty()).then_some((good, points)));
    }
    let rank = |(good, points): &(usize, Points)| (*good, Some(points.group()) == stated);
    // Of equals, this takes the first.
    let best = plausible.into_iter().rev().max_by_key(rank).map(|(_, points)| points);
    best.ok_or_else(|| {
        Error::Mismatch(format!("its first points are not in {}", groups.join(" or ")))
    })
}
