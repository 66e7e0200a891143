//! A group's order, and the scalars that are within 2^128 of it or of zero.

type Word = [u8; 8];

/// The order of a group. Its scalars are little-endian, and have as many 64-bit words as it has.
#[derive(Clone, Copy)]
pub struct Order<'a>(&'a [u64]);

/// A scalar that is `magnitude`, or that much below the order.
pub(crate) struct Short {
    pub(crate) negative: bool,
    pub(crate) magnitude: u128,
}

impl<'a> Order<'a> {
    /// From its words, lowest first. It must be above 2^192, so that no short scalar is out of range.
    pub fn new(words: &'a [u64]) -> Self {
        assert!(words.len() >= 4 && words.last() != Some(&0), "an order is above 2^192");
        Self(words)
    }

    /// The size of a scalar.
    pub fn scalar_bytes(self) -> usize {
        8 * self.0.len()
    }

    /// Whether it is above all these scalars. The top word settles nearly every one, so this takes
    /// less time than copying them.
    pub fn bounds(self, scalars: &[u8]) -> bool {
        let top = self.0[self.0.len() - 1];
        scalars.as_chunks::<8>().0.chunks_exact(self.0.len()).all(|scalar| {
            let mut words = scalar.iter().rev().map(|&word| u64::from_le_bytes(word)).peekable();
            words.peek() < Some(&top) || words.lt(self.0.iter().rev().copied())
        })
    }

    fn low_bits(self) -> u128 {
        u128::from(self.0[0]) | u128::from(self.0[1]) << 64
    }

    /// Its words from the third on, less one if the lower two have borrowed.
    fn high_words(self, mut borrow: bool) -> impl Iterator<Item = Word> {
        self.0[2..].iter().map(move |word| {
            let difference;
            (difference, borrow) = word.overflowing_sub(borrow.into());
            difference.to_le_bytes()
        })
    }

    /// The short form of a scalar, if it has one. A scalar that is not below the order has none.
    #[inline]
    pub(crate) fn shorten(self, scalar: &[u8]) -> Option<Short> {
        let (low, high) = scalar.split_first_chunk()?;
        let (low, high) = (u128::from_le_bytes(*low), high.as_chunks::<8>().0);
        if high.iter().all(|&word| word == [0; 8]) {
            return Some(Short { negative: false, magnitude: low });
        }
        let (magnitude, borrow) = self.low_bits().overflowing_sub(low);
        let near = magnitude > 0 && self.high_words(borrow).eq(high.iter().copied());
        near.then_some(Short { negative: true, magnitude })
    }

    /// The inverse of [`Self::shorten`], into a scalar that is zero.
    #[inline]
    pub(crate) fn lengthen(self, Short { negative, magnitude }: Short, scalar: &mut [u8]) {
        let (low, high) = scalar.split_at_mut(size_of::<u128>());
        if !negative || magnitude == 0 {
            return low.copy_from_slice(&magnitude.to_le_bytes());
        }
        let (difference, borrow) = self.low_bits().overflowing_sub(magnitude);
        low.copy_from_slice(&difference.to_le_bytes());
        let words = high.as_chunks_mut().0.iter_mut().zip(self.high_words(borrow));
        words.for_each(|(out, word)| *out = word);
    }
}
