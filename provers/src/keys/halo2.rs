//! halo2's parameters: a little-endian k, `2^k` points, their `2^k` Lagrange forms, and two more.
//!
//! In `ParamsKZG`, as `SerdeFormat::RawBytes` writes it, the last two are in G2. Its points are in
//! Montgomery form, except in Midnight's fork, which has the Zcash encoding of the same length. In
//! the `Params` of Zcash's inner product argument, all are compressed points of a Pasta curve.
//! There is no magic and no curve id.

use bucketworks_client::{
    Check, Group,
    PointEncoding::{self, Montgomery, Zcash},
    Points,
};

use super::{basis, pasta, starts_well};
use crate::{Error, PointFormat, PointOptions, region::Region};

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Kzg(Group, PointEncoding),
    Ipa(Group),
}

const LAYOUTS: [Layout; 5] = [
    Layout::Kzg(Group::Bn254G1, Montgomery),
    Layout::Kzg(Group::Bls12_381G1, Montgomery),
    Layout::Kzg(Group::Bls12_381G1, Zcash),
    Layout::Ipa(Group::Vesta),
    Layout::Ipa(Group::Pallas),
];

/// Half of all x are on a curve, so it takes this many points to tell Pallas from Vesta.
const SAMPLE: u64 = 32;

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    let layout = Layout::asked(options)?;
    let found = find(&file).filter(|&found| found != layout);
    let problem = match layout.bases(file.clone()) {
        // A few compressed points may be on both Pasta curves, and then the group that was given holds.
        Ok(bases) if layout.fits(&file) || found.is_none() => {
            return match layout {
                Layout::Kzg(..) => basis::choose(bases, options),
                Layout::Ipa(_) => basis::choose_unrelated(bases, options),
            };
        }
        Ok(_) => Error::Mismatch("its first points are not on that curve".to_owned()),
        Err(error) => error,
    };
    let (Layout::Kzg(group, _) | Layout::Ipa(group)) = layout;
    let problem =
        problem.reading(&format!("{} in {group}", PointFormat::Halo2Params.description()));
    let advice = match found {
        None => return Err(problem),
        Some(Layout::Kzg(group, Zcash)) => format!("try group `{group}` and encoding `zcash`"),
        Some(Layout::Kzg(other, _)) if other == group => "give no encoding".to_owned(),
        Some(Layout::Kzg(group, _) | Layout::Ipa(group)) => format!("try group `{group}`"),
    };
    Err(Error::Mismatch(format!("{problem}; {advice}")))
}

pub(crate) fn fits(file: &Region) -> bool {
    find(file).is_some()
}

fn find(file: &Region) -> Option<Layout> {
    LAYOUTS.into_iter().find(|layout| layout.fits(file))
}

impl Layout {
    fn asked(options: &PointOptions) -> Result<Self, Error> {
        use Group::{Bls12_381G1, Bn254G1, Pallas, Vesta};
        match (options.group, options.encoding) {
            (None | Some(Bls12_381G1), Some(Zcash)) => Ok(Self::Kzg(Bls12_381G1, Zcash)),
            (None, _) => Ok(LAYOUTS[0]),
            (Some(group @ (Bn254G1 | Bls12_381G1)), _) => Ok(Self::Kzg(group, Montgomery)),
            (Some(group @ (Pallas | Vesta)), None) => Ok(Self::Ipa(group)),
            (Some(Pallas | Vesta), Some(_)) => Err(Error::Mismatch(
                "parameters on the Pasta curves have an encoding of their own; give no encoding"
                    .to_owned(),
            )),
            (Some(group), _) => Err(Error::Mismatch(format!(
                "halo2 parameters are read in bn254-g1, bls12-381-g1, pallas or vesta, not in {group}"
            ))),
        }
    }

    /// Whether the file has this layout's length, and starts with its points.
    fn fits(self, file: &Region) -> bool {
        let well = |points: &Points| starts_well(points, SAMPLE, Check::Curve).unwrap_or(false);
        self.bases(file.clone()).is_ok_and(|bases| bases.iter().all(well))
    }

    /// The monomial points and the Lagrange points.
    fn bases(self, mut file: Region) -> Result<[Points; 2], Error> {
        let k = file.take_u32("k")?;
        if k > 32 {
            return Err(Error::Mismatch("it does not start with a k of at most 32".to_owned()));
        }
        let (point, last) = match self {
            Self::Kzg(group, _) => (group.point_bytes(), 2 * group.point_bytes()),
            Self::Ipa(_) => (pasta::POINT_BYTES, pasta::POINT_BYTES),
        };
        // Versions of halo2curves disagree on the sign bit, which would negate points silently.
        if matches!(self, Self::Kzg(..)) && file.len() == ((point as u64) << k) + last as u64 {
            return Err(Error::Mismatch(
                "the parameters are compressed; write them with `SerdeFormat::RawBytes`".to_owned(),
            ));
        }
        let mut take = |what| match self {
            Self::Kzg(group, encoding) => file.take_points(what, 1 << k, (group, encoding)),
            Self::Ipa(group) => pasta::take_points(&mut file, what, 1 << k, group),
        };
        let bases = [take("the monomial points")?, take("the Lagrange points")?];
        file.take("the last two points", 2, last)?;
        file.finish("the file").map(|()| bases)
    }
}
