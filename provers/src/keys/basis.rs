//! Checks that points are the basis that their format says.
//!
//! A KZG setup commits to a polynomial with either the powers `tau^i G` or the Lagrange basis
//! `L_i(tau) G`. Both are valid points, so only their relations tell one from the other. These
//! checks find a mix-up or damage, and do not verify a ceremony.

use bucketworks_client::{Check, Points};
use bucketworks_curves::{Partial, PointCodec, negate};
use bucketworks_decoder::Decoder;

use crate::{Error, PointOptions};

/// Summing takes one read and one addition a point, before any progress is shown. Of a larger
/// basis, only the start is checked.
const MAX_SUMMED: u64 = 1 << 16;

/// How a Lagrange basis is laid out.
#[derive(Clone, Copy)]
pub(super) enum BasisOrder {
    /// Point i belongs to the i-th power of the root of unity.
    Natural,
    /// The bits of i are reversed, so the even powers come first.
    BitReversed,
}

/// The powers of tau that a Lagrange basis of n points must add up to, as `raw` points.
pub(super) struct ExpectedSums {
    /// The sum of all the points interpolates 1, and so is the first power.
    all: Vec<u8>,
    /// Their sum with alternating signs interpolates `X^(n/2)`, whichever root of unity they use.
    alternating: Option<Vec<u8>>,
}

impl ExpectedSums {
    /// For a basis of `count` points. If `powers` is empty, the first is taken to be the generator.
    pub(super) fn of(powers: &Points, count: u64) -> Result<Self, Error> {
        let power = |index| point(powers, index).map_err(|error| error.within("the powers of tau"));
        let all = power(0)?.unwrap_or_else(|| powers.group().generator());
        Ok(Self { all, alternating: if count > 1 { power(count / 2)? } else { None } })
    }
}

/// The chosen section of a file that has powers of tau and their Lagrange form, in natural order.
///
/// Most setups start with the generator, but halo2's `from_parts` takes the powers of any point.
/// Those are accepted if the Lagrange points agree with them.
pub(super) fn choose(bases: [Points; 2], options: &PointOptions) -> Result<Points, Error> {
    if !wants_lagrange(options)? && point(&bases[0], 0)? != Some(bases[0].group().generator()) {
        check_pair(&bases)?;
    }
    choose_unrelated(bases, options)
}

/// The same, where the monomial points are unrelated ones, as those of an inner product argument
/// are. The Lagrange points are still their Fourier transform.
pub(super) fn choose_unrelated(
    bases: [Points; 2],
    options: &PointOptions,
) -> Result<Points, Error> {
    let lagrange = wants_lagrange(options)?;
    if lagrange {
        check_pair(&bases)?;
    }
    Ok(bases[usize::from(lagrange)].clone())
}

fn wants_lagrange(options: &PointOptions) -> Result<bool, Error> {
    options.section(&[("monomial", false), ("lagrange", true)], Some("monomial"))
}

fn check_pair([monomial, lagrange]: &[Points; 2]) -> Result<(), Error> {
    let sums = ExpectedSums::of(monomial, lagrange.count())?;
    check_lagrange("the points of `lagrange`", lagrange, BasisOrder::Natural, &sums)
}

/// Refuses powers of tau that do not start with the generator. An error calls them `what`.
pub(super) fn check_powers(what: &str, powers: &Points) -> Result<(), Error> {
    match point(powers, 0)? {
        Some(first) if first != powers.group().generator() => Err(Error::Mismatch(format!(
            "{what} are not the powers of tau: they do not start with the generator"
        ))),
        _ => Ok(()),
    }
}

/// Refuses points that are not a Lagrange basis. An error calls them `what`.
pub(super) fn check_lagrange(
    what: &str,
    basis: &Points,
    order: BasisOrder,
    sums: &ExpectedSums,
) -> Result<(), Error> {
    let (group, count) = (basis.group(), basis.count());
    let refuse = |why| Err(Error::Mismatch(format!("{what} are not a Lagrange basis: {why}")));
    // Before a ceremony's first contribution tau is 1, and the basis is G and then infinities.
    let finite = |point: Vec<u8>| point.iter().any(|&byte| byte != 0);
    let first = point(basis, 0)?;
    if first.is_some_and(|first| first == sums.all || first == group.generator())
        && point(basis, 1)?.is_some_and(finite)
    {
        return refuse("they start with the generator, as monomial points do");
    }
    if count > MAX_SUMMED {
        return Ok(());
    }

    let (codec, bytes) = (PointCodec::new(group, basis.encoding())?, basis.read(0..count)?);
    let raw = Decoder::fastest(group).decode(&codec, &bytes, 0)?;
    let sum = |points: Vec<&[u8]>| {
        let partials = points.into_iter().map(|point| Partial { shift: 0, point: point.to_vec() });
        group.combine(partials.collect())
    };
    let is_even = |index: u64| match order {
        BasisOrder::Natural => index.is_multiple_of(2),
        BasisOrder::BitReversed => 2 * index < count,
    };
    let [even, mut odd] = [true, false].map(|even| {
        let points = raw.chunks(group.point_bytes()).zip(0..);
        sum(points.filter(|&(_, index)| is_even(index) == even).map(|(point, _)| point).collect())
    });
    if sum(vec![&even, &odd]) != sums.all {
        // If a point outside the subgroup is the cause, name that.
        codec.decode(&bytes, 0, Check::Subgroup)?;
        return refuse("they do not sum to the first power of tau");
    }
    negate(group, &mut odd);
    if sums.alternating.as_ref().is_some_and(|power| *power != sum(vec![&even, &odd])) {
        return refuse("they are out of order, or belong to other powers of tau than the file's");
    }
    Ok(())
}

/// The `raw` point at an index, if there are that many.
pub(super) fn point(points: &Points, index: u64) -> Result<Option<Vec<u8>>, Error> {
    if index >= points.count() {
        return Ok(None);
    }
    let codec = PointCodec::new(points.group(), points.encoding())?;
    Ok(Some(codec.decode(&points.read(index..index + 1)?, index, Check::Curve)?))
}
