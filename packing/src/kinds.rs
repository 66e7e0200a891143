//! The section of a packing that has two bits for each scalar, the first in the lowest bits.

use std::ops::Range;

/// The kinds 0 and 1 are those values themselves.
pub(crate) const SHORT: u8 = 2;
pub(crate) const FULL: u8 = 3;
pub(crate) const PER_BYTE: usize = 4;

pub(crate) fn get(kinds: &[u8], index: usize) -> u8 {
    kinds[index / PER_BYTE] >> shift(index) & 3
}

/// Where in its byte the kind of this scalar is.
pub(crate) fn shift(index: usize) -> usize {
    2 * (index % PER_BYTE)
}

/// How many of the first `count` scalars are short, and how many are full.
pub(crate) fn tally(kinds: &[u8], count: usize) -> (usize, usize) {
    const LOW_BITS: u64 = 0x5555_5555_5555_5555;
    let words = kinds[..count / PER_BYTE].as_chunks::<8>().0;
    let (mut short, mut full) = (0, 0);
    for &word in words {
        let word = u64::from_le_bytes(word);
        let (high, low) = (word >> 1 & LOW_BITS, word & LOW_BITS);
        short += (high & !low).count_ones() as usize;
        full += (high & low).count_ones() as usize;
    }
    for kind in (words.len() * 8 * PER_BYTE..count).map(|index| get(kinds, index)) {
        short += usize::from(kind == SHORT);
        full += usize::from(kind == FULL);
    }
    (short, full)
}

/// The kinds of a range of scalars, as a section of their own.
pub(crate) fn cut(kinds: &[u8], range: Range<usize>) -> Vec<u8> {
    let bytes = (range.start / PER_BYTE..).take(range.len().div_ceil(PER_BYTE)).map(|at| {
        let both = u16::from_le_bytes([kinds[at], kinds.get(at + 1).copied().unwrap_or(0)]);
        (both >> shift(range.start)) as u8
    });
    let mut cut: Vec<_> = bytes.collect();
    if let (Some(last), used @ 1..) = (cut.last_mut(), shift(range.len())) {
        *last &= (1 << used) - 1;
    }
    cut
}
