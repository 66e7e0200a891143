//! Scalars as the backends see them: a sign, and a magnitude of at most half the order.

use bucketworks_curves::Group;

/// Converts one scalar after another, in memory that it uses again.
pub(super) struct Magnitudes {
    order: &'static [u64],
    /// Scratch for the scalar that was converted last, and for the order minus that scalar.
    words: [Vec<u64>; 2],
}

impl Magnitudes {
    pub(super) fn new(group: Group) -> Self {
        let order = &group.parameters().order_words[..];
        Self { order, words: [order; 2].map(<[u64]>::to_vec) }
    }

    /// Whether a little-endian scalar is nearer to the order than to zero, and the words of that
    /// distance without leading zeros. The scalar is below the order, and may have fewer words.
    #[inline]
    pub(super) fn of(&mut self, scalar: &[u8]) -> (bool, &[u64]) {
        let ([own, opposite], mut given) = (&mut self.words, scalar.as_chunks().0.iter());
        // The sign is as good as random, so a branch would be mispredicted. The borrow of a second
        // subtraction compares the two values without one.
        let (mut borrow, mut negative) = (false, false);
        for ((own, opposite), order) in own.iter_mut().zip(opposite).zip(self.order) {
            *own = given.next().map_or(0, |&word| u64::from_le_bytes(word));
            (*opposite, borrow) = order.borrowing_sub(*own, borrow);
            (_, negative) = opposite.borrowing_sub(*own, negative);
        }
        let words = &self.words[usize::from(negative)];
        let length = words.iter().rposition(|&word| word != 0).map_or(0, |top| top + 1);
        (negative, &words[..length])
    }

    /// The bits in a scalar's magnitude.
    pub(super) fn length(&mut self, scalar: &[u8]) -> u32 {
        let (_, words) = self.of(scalar);
        words.last().map_or(0, |top| 64 * words.len() as u32 - top.leading_zeros())
    }
}
