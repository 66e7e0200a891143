//! Consecutive scalars, packed or not: packing them, checking their sections, cutting and unpacking.

use std::ops::Range;

use bytes::Bytes;

use crate::{
    Order,
    kinds::{self, FULL, PER_BYTE, SHORT},
    order::Short,
};

/// In a byte of `lengths`, this bit marks a negative scalar, and the others are its length.
const NEGATIVE: u8 = 0x80;
const LONGEST: usize = size_of::<u128>();

/// Packing is tried if one in this many of a sample is not full. With fewer, it would save less time
/// on a fast link than it takes.
const WORTHWHILE: usize = 16;
const SAMPLES: usize = 128;

/// The sections that say which scalars of a piece are full, and what the others are.
#[derive(Clone)]
pub struct Packing {
    /// The number of scalars.
    pub count: usize,
    /// Two bits for each.
    pub kinds: Bytes,
    /// The sign and the length of each short one.
    pub lengths: Bytes,
    /// The little-endian magnitude of each short one.
    pub magnitudes: Bytes,
}

/// Why some sections are no piece. It tells nothing of their scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Malformed {
    #[error("`kinds` does not have two bits for each scalar, with zeros after the last")]
    Kinds,
    #[error("`lengths` does not have one byte for each short scalar")]
    Lengths,
    #[error("a short scalar's length is not from 1 to 16 bytes")]
    Length,
    #[error("`magnitudes` is not as long as `lengths` says")]
    Magnitudes,
    #[error("`scalars` does not hold exactly the full scalars")]
    Scalars,
}

/// Scalars whose sections agree with each other. They are secret, so this type cannot be printed.
#[derive(Clone)]
pub struct Piece {
    scalar_bytes: usize,
    /// Without one, every scalar is full.
    packing: Option<Packing>,
    full: Bytes,
}

fn length(byte: u8) -> usize {
    (byte & !NEGATIVE).into()
}

fn total_length(lengths: &[u8]) -> usize {
    lengths.iter().copied().map(length).sum()
}

impl Packing {
    /// The number of full scalars, if the sections agree. Its time is bounded by their size,
    /// whatever the count says.
    fn check(&self) -> Result<usize, Malformed> {
        let Self { count, kinds, lengths, magnitudes } = self;
        let padding = |&last: &u8| kinds::shift(*count) > 0 && last >> kinds::shift(*count) != 0;
        if kinds.len() != count.div_ceil(PER_BYTE) || kinds.last().is_some_and(padding) {
            return Err(Malformed::Kinds);
        }
        let (short, full) = kinds::tally(kinds, *count);
        if lengths.len() != short {
            return Err(Malformed::Lengths);
        }
        if !lengths.iter().all(|&byte| (1..=LONGEST).contains(&length(byte))) {
            return Err(Malformed::Length);
        }
        if magnitudes.len() != total_length(lengths) {
            return Err(Malformed::Magnitudes);
        }
        Ok(full)
    }
}

impl Piece {
    /// Checks sections that have come from a peer. The values of the full scalars are left to the
    /// caller, who knows their encoding.
    pub fn new(
        scalar_bytes: usize,
        packing: Option<Packing>,
        full: Bytes,
    ) -> Result<Self, Malformed> {
        let count = packing.as_ref().map_or(Ok(full.len() / scalar_bytes), Packing::check)?;
        if full.len() != count * scalar_bytes {
            return Err(Malformed::Scalars);
        }
        Ok(Self { scalar_bytes, packing, full })
    }

    /// Whether a sample of these scalars says that they should be packed. It takes microseconds.
    pub fn worth_packing(order: Order<'_>, scalars: &[u8]) -> bool {
        let (size, count) = (order.scalar_bytes(), scalars.len() / order.scalar_bytes());
        // Multiples of the golden ratio fall evenly, and in step with no pattern of a witness.
        let sample = (0..SAMPLES.min(count) as u32).map(|turn| {
            let fraction = u64::from(turn.wrapping_mul(0x9e37_79b9));
            &scalars[((fraction * count as u64) >> 32) as usize * size..][..size]
        });
        let short = sample.filter(|scalar| order.shorten(scalar).is_some()).count();
        short * WORTHWHILE > SAMPLES.min(count)
    }

    /// Packs whole scalars. Any that is not below the order stays full, for its receiver to judge.
    pub fn pack(order: Order<'_>, scalars: &[u8]) -> Self {
        let scalar_bytes = order.scalar_bytes();
        let count = scalars.len() / scalar_bytes;
        let mut kinds = vec![0; count.div_ceil(PER_BYTE)];
        let (mut lengths, mut magnitudes) = (Vec::new(), Vec::new());
        let mut full = Vec::with_capacity(scalars.len());
        for (index, scalar) in scalars.chunks_exact(scalar_bytes).enumerate() {
            let kind = match order.shorten(scalar) {
                Some(Short { negative: false, magnitude: bit @ ..=1 }) => bit as u8,
                Some(Short { negative, magnitude }) => {
                    let length = magnitude.ilog2() as u8 / 8 + 1;
                    lengths.push(length | if negative { NEGATIVE } else { 0 });
                    // A copy of a fixed size is quicker than one of the right size.
                    magnitudes.extend_from_slice(&magnitude.to_le_bytes());
                    magnitudes.truncate(magnitudes.len() - LONGEST + usize::from(length));
                    SHORT
                }
                None => {
                    full.extend_from_slice(scalar);
                    FULL
                }
            };
            kinds[index / PER_BYTE] |= kind << kinds::shift(index);
        }
        let [kinds, lengths, magnitudes, full] =
            [kinds, lengths, magnitudes, full].map(Bytes::from);
        Self { scalar_bytes, packing: Some(Packing { count, kinds, lengths, magnitudes }), full }
    }

    /// Packs signed words. Each takes eight bytes, so the size of the piece depends on their number alone.
    pub fn of_short(scalar_bytes: usize, scalars: impl ExactSizeIterator<Item = i64>) -> Self {
        let count = scalars.len();
        let mut kinds = vec![0; count.div_ceil(PER_BYTE)];
        let (mut lengths, mut magnitudes) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (index, scalar) in scalars.enumerate() {
            kinds[index / PER_BYTE] |= SHORT << kinds::shift(index);
            lengths.push(size_of::<i64>() as u8 | if scalar < 0 { NEGATIVE } else { 0 });
            magnitudes.push(scalar.unsigned_abs().to_le_bytes());
        }
        let [kinds, lengths, magnitudes] =
            [kinds, lengths, magnitudes.into_flattened()].map(Bytes::from);
        let packing = Some(Packing { count, kinds, lengths, magnitudes });
        Self { scalar_bytes, packing, full: Bytes::new() }
    }

    /// The number of scalars.
    pub fn count(&self) -> usize {
        self.packing.as_ref().map_or(self.full.len() / self.scalar_bytes, |packing| packing.count)
    }

    /// Whether [`Self::full`] may leave some scalars out.
    pub fn is_packed(&self) -> bool {
        self.packing.is_some()
    }

    /// The full scalars, laid end to end.
    pub fn full(&self) -> &Bytes {
        &self.full
    }

    /// The position among all the scalars of the full one that has this position among the full.
    pub fn position_of_full(&self, position: usize) -> Option<usize> {
        let Some(Packing { count, kinds, .. }) = &self.packing else { return Some(position) };
        (0..*count).filter(|&index| kinds::get(kinds, index) == FULL).nth(position)
    }

    /// The same piece with as many other full scalars. It shares no memory with this one.
    #[must_use]
    pub fn with_full(&self, full: Bytes) -> Self {
        assert_eq!(full.len(), self.full.len(), "the number of full scalars stays");
        let packing = self.packing.as_ref().map(|Packing { count, kinds, lengths, magnitudes }| {
            let [kinds, lengths, magnitudes] =
                [kinds, lengths, magnitudes].map(|section| Bytes::copy_from_slice(section));
            Packing { count: *count, kinds, lengths, magnitudes }
        });
        Self { scalar_bytes: self.scalar_bytes, packing, full }
    }

    /// The scalars of a range that is within the count. Only their kinds are copied.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.count(), "a range within the piece");
        let with = |packing, Range { start, end }: Range<usize>| {
            let full = self.full.slice(start * self.scalar_bytes..end * self.scalar_bytes);
            Self { scalar_bytes: self.scalar_bytes, packing, full }
        };
        let Some(Packing { kinds, lengths, magnitudes, .. }) = &self.packing else {
            return with(None, range);
        };
        let (count, cut) = (range.len(), kinds::cut(kinds, range.clone()));
        let ((short_before, full_before), (short, full)) =
            (kinds::tally(kinds, range.start), kinds::tally(&cut, count));
        let skipped = total_length(&lengths[..short_before]);
        let lengths = lengths.slice(short_before..short_before + short);
        let magnitudes = magnitudes.slice(skipped..skipped + total_length(&lengths));
        let packing = Packing { count, kinds: cut.into(), lengths, magnitudes };
        with(Some(packing), full_before..full_before + full)
    }

    /// Appends every scalar to `out`, at its full size. The full ones must be little-endian.
    pub fn unpack(&self, order: Order<'_>, out: &mut Vec<u8>) {
        assert_eq!(order.scalar_bytes(), self.scalar_bytes, "the order of the piece's group");
        let Some(Packing { count, kinds, lengths, magnitudes }) = &self.packing else {
            return out.extend_from_slice(&self.full);
        };
        let (mut lengths, mut magnitudes, mut full) =
            (&lengths[..], &magnitudes[..], &self.full[..]);
        let start = out.len();
        out.resize(start + count * self.scalar_bytes, 0);
        for (index, scalar) in out[start..].chunks_exact_mut(self.scalar_bytes).enumerate() {
            match kinds::get(kinds, index) {
                bit @ ..SHORT => scalar[0] = bit,
                SHORT => {
                    let (byte, mut bytes) = (take(&mut lengths, 1)[0], [0; LONGEST]);
                    bytes[..length(byte)].copy_from_slice(take(&mut magnitudes, length(byte)));
                    let (negative, magnitude) = (byte & NEGATIVE != 0, u128::from_le_bytes(bytes));
                    order.lengthen(Short { negative, magnitude }, scalar);
                }
                _ => scalar.copy_from_slice(take(&mut full, self.scalar_bytes)),
            }
        }
    }

    /// Its packing, if it has one, and its full scalars.
    pub fn into_sections(self) -> (Option<Packing>, Bytes) {
        (self.packing, self.full)
    }
}

fn take<'a>(section: &mut &'a [u8], count: usize) -> &'a [u8] {
    section.split_off(..count).expect("the sections agree")
}
