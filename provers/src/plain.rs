//! Files of nothing but points.

use bucketworks_client::{Check, Group, InputError, PointEncoding, Points};
use bucketworks_curves::PointCodec;
use strum::VariantArray;

use crate::{Error, PointOptions, region::Region};

/// Half of all x are on a curve, so it takes this many compressed points to tell an encoding.
const SAMPLE: u64 = 32;

pub(crate) fn read(
    file: Region,
    encoding: PointEncoding,
    options: &PointOptions,
) -> Result<Points, Error> {
    if options.section.is_some() {
        return Err(Error::Mismatch(format!("the {encoding} format has no sections")));
    }
    let group = options.group.ok_or_else(|| {
        Error::Mismatch(format!("the {encoding} format does not say its group; give the group"))
    })?;
    let points = whole(&file, group, encoding);
    let problem = match &points {
        Ok(points) => match sample(points, Check::Curve) {
            Ok(_) => return Ok(points.clone()),
            Err(error) => error.to_string(),
        },
        Err(error) => error.to_string(),
    };
    let groups = std::iter::once(group).chain(Group::ALL.iter().copied());
    let mut readings =
        groups.flat_map(|group| PointEncoding::VARIANTS.iter().map(move |&one| (group, one)));
    let plausible = |&(group, encoding): &(Group, PointEncoding)| {
        let compressed = encoding.to_string().ends_with("compressed");
        let raw = whole(&file, group, encoding).and_then(|points| sample(&points, Check::Subgroup));
        let finite = |point: &&[u8]| point.iter().any(|&byte| byte != 0);
        let needed = if compressed { SAMPLE as usize / 2 } else { 1 };
        raw.is_ok_and(|raw| raw.chunks(group.point_bytes()).filter(finite).count() >= needed)
    };
    match readings.find(plausible) {
        Some((group, encoding)) => {
            Err(Error::Mismatch(format!("{problem}; try format `{encoding}` and group `{group}`")))
        }
        None => points,
    }
}

fn whole(file: &Region, group: Group, encoding: PointEncoding) -> Result<Points, Error> {
    let count =
        InputError::whole("point", file.len(), PointCodec::new(group, encoding)?.point_bytes(), 0)?;
    file.clone().take_points("the points", count, (group, encoding))
}

fn sample(points: &Points, check: Check) -> Result<Vec<u8>, Error> {
    let codec = PointCodec::new(points.group(), points.encoding())?;
    Ok(codec.decode(&points.read(0..SAMPLE.min(points.count()))?, 0, check)?)
}
