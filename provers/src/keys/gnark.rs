//! gnark-crypto's `kzg.SRS` and `kzg.ProvingKey`, as `WriteTo` and `WriteRawTo` write them.
//!
//! A big-endian count and that many points of G1, whose flags say whether they are compressed. A
//! verifying key may follow.

use bucketworks_client::{
    Check, Group,
    PointEncoding::{Gnark, GnarkCompressed},
    Points,
};
use bucketworks_curves::PointCodec;

use crate::{Error, PointOptions, region::Region};

pub(crate) fn read(mut file: Region, options: &PointOptions) -> Result<Points, Error> {
    if options.section.is_some() {
        return Err(Error::Mismatch("the gnark-srs format has no sections".to_owned()));
    }
    let count = u32::from_be_bytes(file.take_array("the count of points")?);
    let first = file.peek(192)?;
    let encoding =
        if first.first().is_some_and(|byte| byte & 0x80 != 0) { GnarkCompressed } else { Gnark };
    // Powers of tau start with the generator, and so say their curve. Lagrange points do not.
    let stated = Group::ALL.iter().copied().find(|&group| {
        let codec = PointCodec::new(group, encoding);
        codec.is_ok_and(|codec| first.starts_with(&codec.encode(&group.generator())))
    });
    let group = stated.or(options.group).ok_or_else(|| {
        Error::Mismatch(
            "the file does not start with a curve's generator; give the group".to_owned(),
        )
    })?;
    let points = file.take_points("the points", count.into(), (group, encoding))?;
    if !super::starts_well(&points, 16, Check::Curve)? {
        return Err(Error::Mismatch(format!("the file does not hold gnark's points of {group}")));
    }
    Ok(points)
}
