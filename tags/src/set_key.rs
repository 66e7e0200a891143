//! The secrets of one set, and the check of an answer.

use std::borrow::Cow;

use bucketworks_curves::{BasesId, Check, Group, Partial, PointCodec, ScalarCodec, ScalarEncoding};
use num_bigint::BigUint;
use rayon::prelude::*;

use crate::{
    Infinities,
    factor::{Factor, signed_term},
    masks::{BLOCK_POINTS, Masks, inner_product},
};

/// The factor and the masks of one set. They are secret, so this type cannot be printed.
pub struct SetKey {
    pub(crate) group: Group,
    pub(crate) factor: Factor,
    pub(crate) masks: Masks,
}

/// The sum of each scalar of an MSM times the mask of its base. It is secret, so nothing can read it.
pub struct MaskSum(BigUint);

impl SetKey {
    /// Derives them from a uniform secret, for the set of this group that has this id. The keys of
    /// different sets are independent.
    pub fn new(secret: &[u8; 32], group: Group, id: BasesId) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key("bucketworks tags v1");
        let mut stream = hasher.update(secret).update(id.to_string().as_bytes()).finalize_xof();
        let (mut seed, mut factor) = ([0; 32], [0; 8]);
        stream.fill(&mut seed);
        stream.fill(&mut factor);
        Self { group, factor: Factor(u64::from_le_bytes(factor)), masks: Masks::new(group, seed) }
    }

    /// That of whole scalars on the bases from `first` on, using the current rayon pool. A scalar
    /// counts modulo the group order.
    pub fn mask_sum(
        &self,
        infinities: &Infinities,
        first: u64,
        encoding: ScalarEncoding,
        scalars: &[u8],
    ) -> MaskSum {
        let (size, order) = (self.group.scalar_bytes(), &self.group.parameters().order);
        let (first, count) = (first as usize, scalars.len() / size);
        let codec = ScalarCodec { group: self.group, encoding, reduce: true };
        let of_block = |block: usize| {
            let start = block * BLOCK_POINTS;
            let bases = start.max(first)..(start + BLOCK_POINTS).min(first + count);
            let scalars = &scalars[(bases.start - first) * size..(bases.end - first) * size];
            if scalars.as_chunks::<8>().0.iter().all(|&word| word == [0; 8]) {
                return BigUint::ZERO;
            }
            let scalars = match encoding {
                ScalarEncoding::Le | ScalarEncoding::Montgomery => Cow::Borrowed(scalars),
                _ => codec.decode(scalars, 0).expect("whole scalars are reduced, not refused"),
            };
            let mut masks = self.masks.block(block);
            for base in infinities.within(bases.clone()) {
                masks[(base - start) * size..][..size].fill(0);
            }
            inner_product(size, &scalars, &masks[(bases.start - start) * size..])
        };
        let blocks = first / BLOCK_POINTS..(first + count).div_ceil(BLOCK_POINTS);
        let mut sum = blocks.into_par_iter().with_min_len(8).map(of_block).sum::<BigUint>() % order;
        // Every scalar in Montgomery form has the same factor, so only their sum is divided by it.
        if encoding == ScalarEncoding::Montgomery {
            sum = sum * half(order).modpow(&(8 * size).into(), order) % order;
        }
        MaskSum(sum)
    }

    /// Whether `sum` is the MSM on the bases, given what is claimed to be the same MSM on the tags.
    /// Both should be `raw` points, and may be any bytes.
    pub fn accepts(&self, mask_sum: &MaskSum, sum: &[u8], tag_sum: &[u8]) -> bool {
        let group = self.group;
        // Without the test of the subgroup, an error of order l would need only a guess of k modulo l.
        let is_member = sum.len() == group.point_bytes()
            && PointCodec::raw(group).decode(sum, 0, Check::Subgroup).is_ok();
        if !is_member {
            return false;
        }
        let mut terms = self.factor.terms(group, sum);
        terms.extend(mask_sum.terms(group));
        // Hashes are compared in constant time, so the time does not tell how much was right.
        blake3::hash(&group.combine(terms)) == blake3::hash(tag_sum)
    }
}

/// The inverse of two.
fn half(order: &BigUint) -> BigUint {
    (order + 1u8) >> 1u8
}

impl MaskSum {
    /// Terms that add up to it times the generator: one for each bit, whatever its value. For the
    /// bits `t_j` of an n-bit t, the sum of `(2 t_j - 1) 2^j` is `2 t - (2^n - 1)`, which is solved for t.
    fn terms(&self, group: Group) -> impl Iterator<Item = Partial> {
        let (order, bits) = (&group.parameters().order, group.scalar_bits());
        let signs = (&self.0 + (BigUint::from(1u8) << bits) - 1u8) * half(order) % order;
        let generator = group.generator();
        (0..bits).map(move |bit| signed_term(group, &generator, bit, !signs.bit(bit.into())))
    }
}
