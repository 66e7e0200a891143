//! gnark-crypto's `kzg.SRS` and `kzg.ProvingKey`.
//!
//! `WriteTo` and `WriteRawTo` write a list of points of G1, which a verifying key may follow.
//! `WriteDump` writes the verifying key first, uncompressed, then its marker and the list.

use bucketworks_client::{Check, Group, PointEncoding::Montgomery, Points};
use bucketworks_curves::PointCodec;

use super::{CURVES, Curve, DUMP_MARKER, next_encoding, take_count, take_list};
use crate::{Error, PointFormat, PointOptions, keys::starts_well, region::Region};

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    if options.section.is_some() {
        return Err(Error::Mismatch("the gnark-srs format has no sections".to_owned()));
    }
    let reading = |error: Error| error.reading(&PointFormat::GnarkSrs.description());
    // The BLS curves have their markers in one place, and only their points tell them apart.
    let dumps = CURVES.into_iter().filter_map(|curve| {
        let mut rest = after_marker(file.clone(), curve)?;
        let points = take_list(&mut rest, "the points", (curve.g1, Montgomery));
        Some(points.and_then(|points| rest.finish("the file").and_then(|()| checked(points))))
    });
    dumps.reduce(Result::or).unwrap_or_else(|| list(file, options.group)).map_err(reading)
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
    checked(file.take_points("the points", count, (group, encoding))?)
}

fn checked(points: Points) -> Result<Points, Error> {
    match starts_well(&points, 16, Check::Curve)? {
        true => Ok(points),
        false => Err(Error::Mismatch(format!("its first points are not in {}", points.group()))),
    }
}
