//! The masks of a set, and their inner product with scalars.
//!
//! A check may cost about 3% of an MSM, which is some twenty nanoseconds for each point. So masks are
//! drawn a block at a time from one stream, and nothing is reduced modulo r until the very end.
//!
//! A mask is an integer of as many words as a scalar. It is drawn again unless it is below the
//! largest multiple of r that fits those words, which makes it exactly uniform modulo r. That happens
//! to 6% of the draws on BN254, and to at most a quarter on any group.

use bucketworks_curves::Group;
use num_bigint::BigUint;

/// The masks that come from one stream. It is part of the definition of the tags.
pub(crate) const BLOCK_POINTS: usize = 512;

/// Replacements are drawn this many at a time, since BLAKE3 is quickest on 1 KiB or more.
const SPARES: usize = 32;

type Word = [u8; 8];

pub(crate) struct Masks {
    seed: [u8; 32],
    /// The multiple of r that every mask is below, in words from the highest down.
    bound: Vec<u64>,
}

impl Masks {
    pub(crate) fn new(group: Group, seed: [u8; 32]) -> Self {
        let (order, bits) = (&group.parameters().order, 8 * group.scalar_bytes());
        let bound = (BigUint::from(1u8) << bits) / order * order;
        Self { seed, bound: bound.iter_u64_digits().rev().collect() }
    }

    /// The masks of the bases from `BLOCK_POINTS * block` on, little-endian and end to end.
    pub(crate) fn block(&self, block: usize) -> Vec<u8> {
        let mut hasher = blake3::Hasher::new_keyed(&self.seed);
        let mut stream = hasher.update(&(block as u64).to_le_bytes()).finalize_xof();
        let size = 8 * self.bound.len();
        let mut masks = vec![0; BLOCK_POINTS * size];
        stream.fill(&mut masks);
        let (mut spares, mut taken) = (vec![0; SPARES * size], 0);
        for mask in masks.chunks_exact_mut(size) {
            while !self.is_below_bound(mask.as_chunks().0) {
                if taken % SPARES == 0 {
                    stream.fill(&mut spares);
                }
                mask.copy_from_slice(&spares[taken % SPARES * size..][..size]);
                taken += 1;
            }
        }
        masks
    }

    fn is_below_bound(&self, mask: &[Word]) -> bool {
        let words = || mask.iter().rev().map(|&word| u64::from_le_bytes(word));
        // The highest word nearly always decides, and testing it alone first is much quicker.
        words().next().is_some_and(|highest| highest < self.bound[0])
            || words().lt(self.bound.iter().copied())
    }
}

/// The sum of each scalar times its mask, as an integer. Both are little-endian, of `size` bytes.
pub(crate) fn inner_product(size: usize, scalars: &[u8], masks: &[u8]) -> BigUint {
    let (scalars, masks) = (scalars.as_chunks().0, masks.as_chunks().0);
    match size / 8 {
        4 => inner_product_of::<4>(scalars.as_chunks().0, masks.as_chunks().0),
        5 => inner_product_of::<5>(scalars.as_chunks().0, masks.as_chunks().0),
        6 => inner_product_of::<6>(scalars.as_chunks().0, masks.as_chunks().0),
        12 => inner_product_of::<12>(scalars.as_chunks().0, masks.as_chunks().0),
        _ => unreachable!("the backends have no other size of field"),
    }
}

/// Row i adds up word i of each scalar times its whole mask, so a pair of words costs one
/// multiplication, and the rows' chains of carries do not wait for each other.
fn inner_product_of<const N: usize>(scalars: &[[Word; N]], masks: &[[Word; N]]) -> BigUint {
    let mut rows = [([0u64; N], 0u128); N];
    for (scalar, mask) in scalars.iter().zip(masks) {
        for ((low, high), &x) in rows.iter_mut().zip(scalar) {
            let (x, mut carry) = (u64::from_le_bytes(x), 0);
            for (sum, &m) in low.iter_mut().zip(mask) {
                (*sum, carry) = x.carrying_mul_add(u64::from_le_bytes(m), *sum, carry);
            }
            *high += u128::from(carry);
        }
    }
    rows.iter().rev().fold(BigUint::ZERO, |total, (low, high)| {
        let low = BigUint::from_bytes_le(low.map(u64::to_le_bytes).as_flattened());
        (total << 64u8) + (BigUint::from(*high) << (64 * N)) + low
    })
}
