//! gnark's `plonk.ProvingKey`, which has `WriteTo` and `WriteRawTo` but no dump.
//!
//! It is the verifying key, the powers of tau, and their Lagrange form. Newer versions of gnark start
//! the verifying key with a zero and a version. Older ones compress its points even in `WriteRawTo`.

use bucketworks_client::Points;

use super::{
    Curve, curves_of_domain, next_encoding, on_its_curve, take_count, take_first_points, take_list,
};
use crate::{Error, PointFormat, PointOptions, keys::basis, region::Region};

pub(crate) fn read(file: Region, options: &PointOptions) -> Result<Points, Error> {
    let what = PointFormat::GnarkPlonk.description();
    basis::choose(on_its_curve(&what, &after_version(file)?, bases)?, options)
}

/// Whether the file starts as such a key does. So does a Groth16 key, which must be ruled out first.
pub(crate) fn fits(file: &Region) -> bool {
    after_version(file.clone()).is_ok_and(|file| curves_of_domain(&file).next().is_some())
}

/// Whether the file is only the first part of such a key, which gnark also writes by itself.
pub(crate) fn is_verifying_key(file: &Region) -> bool {
    after_version(file.clone()).is_ok_and(|file| {
        let mut rests =
            curves_of_domain(&file).map(|curve| after_verifying_key(file.clone(), curve));
        rests.any(|rest| rest.is_ok_and(|rest| rest.len() == 0))
    })
}

fn after_version(file: Region) -> Result<Region, Error> {
    let mut rest = file.clone();
    match rest.take_array("the version").map(u128::from_be_bytes) {
        Ok(1) => Ok(rest),
        Ok(version @ 2..256) => Err(Error::Mismatch(format!(
            "expected version 1 of gnark's PLONK key, but found version {version}"
        ))),
        _ => Ok(file),
    }
}

fn after_verifying_key(
    mut file: Region,
    curve @ Curve { g1, g2, .. }: Curve,
) -> Result<Region, Error> {
    // The domain's size, its inverse and its root; the count of public inputs; and the coset's shift.
    file.take("the domain", 1, 2 * 8 + 3 * g1.scalar_bytes())?;
    let encoding = take_first_points(&mut file, "the permutation and the selectors", 8, g1)?;
    take_list(&mut file, "the selectors of commitments", (g1, encoding))?;
    file.take_points("the generator", 1, (g1, encoding))?;
    file.take_points("the points of G2", 2, (g2, encoding))?;
    curve.skip_lines(&mut file)?;
    let rows = take_count(&mut file, "the rows of commitments")?;
    file.take("the rows of commitments", rows, 8)?;
    Ok(file)
}

fn bases(file: Region, curve: Curve) -> Result<[Points; 2], Error> {
    let mut file = after_verifying_key(file, curve)?;
    let count = take_count(&mut file, "the points of `monomial`")?;
    if count == 0 {
        return Err(Error::Mismatch("it has no powers of tau".to_owned()));
    }
    let layout = (curve.g1, next_encoding(&file)?);
    let monomial = file.take_points("the points of `monomial`", count, layout)?;
    let lagrange = take_list(&mut file, "the points of `lagrange`", layout)?;
    file.finish("the file").map(|()| [monomial, lagrange])
}
