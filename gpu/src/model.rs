//! Points as the kernels hold them: coordinates in Montgomery form, on one model of the curve.

use std::sync::LazyLock;

use ark_bls12_377::Fq;
use ark_ff::{AdditiveGroup, Field, serial_batch_inversion_and_mul};
use bucketworks_backend::{Error, Form};
use bucketworks_curves::{Check, Group, PointCodec, PointEncoding, typed};
use rayon::prelude::*;

/// What a program is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Model {
    pub(crate) group: Group,
    pub(crate) edwards: bool,
}

/// s, t and d of [`bucketworks_curves::Edwards`].
static EDWARDS: LazyLock<[Fq; 3]> = LazyLock::new(|| {
    let form = Group::Bls12_377G1.edwards().expect("the curve has a point of order two");
    [form.s, form.t, form.d].map(Fq::from)
});

impl Model {
    /// Edwards' addition is complete only among points of odd order.
    pub(crate) fn new(group: Group, form: Form, check: Check) -> Self {
        let possible = group == Group::Bls12_377G1 && check == Check::Subgroup;
        Self { group, edwards: possible && form != Form::Weierstrass }
    }

    pub(crate) fn base_bytes(self) -> usize {
        self.group.point_bytes() / 2 * if self.edwards { 3 } else { 2 }
    }

    pub(crate) fn point_bytes(self) -> usize {
        2 * self.group.point_bytes()
    }

    /// From `raw` points to bases.
    pub(crate) fn import(self, raw: &[u8]) -> Result<Vec<u8>, Error> {
        let codec = PointCodec::new(self.group, PointEncoding::Montgomery)?;
        let convert = |raw| if self.edwards { to_edwards(raw) } else { codec.encode(raw) };
        Ok(raw
            .par_chunks(1024 * self.group.point_bytes())
            .map(convert)
            .collect::<Vec<_>>()
            .concat())
    }

    /// From bases to `raw` points.
    pub(crate) fn export(self, bases: &[u8]) -> Result<Vec<u8>, Error> {
        if !self.edwards {
            let codec = PointCodec::new(self.group, PointEncoding::Montgomery)?;
            return Ok(codec.decode(bases, 0, Check::Curve)?);
        }
        let point = |base: &[Fq]| [base[1] - base[0], base[1] + base[0], Fq::from(2)];
        Ok(from_edwards(elements(bases)?.chunks(3).map(point).collect()))
    }

    /// From the kernels' sums to `raw` points, which are known to be on the curve.
    ///
    /// The card is held meanwhile, so this must not wait for rayon: the waiting thread could take
    /// up another MSM, and wait for the card too. So it decodes one point at a time.
    pub(crate) fn sums(self, points: &[u8]) -> Result<Vec<u8>, Error> {
        let raw = match self.edwards {
            true => Some(from_edwards(
                elements(points)?.chunks(4).map(|p| [p[0], p[1], p[2]]).collect(),
            )),
            false => self.group.from_xyzz(points),
        };
        let codec = PointCodec::raw(self.group);
        let on_curve = |point| codec.decode(point, 0, Check::Curve).is_ok();
        let raw = raw.ok_or_else(garbage)?;
        if raw.chunks(codec.point_bytes()).all(on_curve) { Ok(raw) } else { Err(garbage()) }
    }
}

fn garbage() -> Error {
    Error::Device("it returned a point that is not on the curve".to_owned())
}

fn elements(bytes: &[u8]) -> Result<Vec<Fq>, Error> {
    bytes
        .chunks(size_of::<Fq>())
        .map(|bytes| typed::from_montgomery(bytes).ok_or_else(garbage))
        .collect()
}

fn to_edwards(raw: &[u8]) -> Vec<u8> {
    let [s, t, d] = *EDWARDS;
    let coordinates =
        raw.chunks(size_of::<Fq>()).map(|bytes| typed::from_le(bytes).unwrap_or_default());
    let coordinates: Vec<Fq> = coordinates.collect();
    let points = coordinates.as_chunks().0.iter().map(|&[x, y]| (x + Fq::ONE, y));
    let mut inverses: Vec<_> = points.clone().flat_map(|(x, y)| [y, s * x + Fq::ONE]).collect();
    serial_batch_inversion_and_mul(&mut inverses, &Fq::ONE);
    let bases = points.zip(inverses.chunks(2)).flat_map(|((x, y), inverses)| {
        let finite = (t * x * inverses[0], (s * x - Fq::ONE) * inverses[1]);
        let (x, y) = if y == Fq::ZERO { (Fq::ZERO, Fq::ONE) } else { finite };
        [y - x, y + x, (d * x * y).double()]
    });
    bases.flat_map(|element| element.0.0).flat_map(u64::to_le_bytes).collect()
}

/// From projective X, Y and Z. Only infinity has X = 0, and a zero is its own batched inverse.
fn from_edwards(points: Vec<[Fq; 3]>) -> Vec<u8> {
    let [s, t, _] = *EDWARDS;
    let mut inverses: Vec<_> = points.iter().flat_map(|&[x, y, z]| [s * (z - y), x]).collect();
    serial_batch_inversion_and_mul(&mut inverses, &Fq::ONE);
    let coordinates = points.iter().zip(inverses.chunks(2)).flat_map(|(&[x, y, z], inverses)| {
        let shifted = (z + y) * inverses[0];
        let infinite = x == Fq::ZERO && y == z && z != Fq::ZERO;
        if infinite { [Fq::ZERO; 2] } else { [shifted - Fq::ONE, t * shifted * z * inverses[1]] }
    });
    typed::le_scalars(&coordinates.collect::<Vec<_>>())
}
