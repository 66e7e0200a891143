//! Scalars recoded so that each costs in proportion to its length.
//!
//! A *term* is a signed base and a magnitude. Zero scalars and bases at infinity make no term, a
//! scalar above r / 2 becomes its negative, and GLV makes two terms of one. A block keeps its terms
//! longest first and word by word, so a window reads only the words it needs of only the terms that
//! reach it.

use std::cmp::Reverse;

use super::{
    buckets::BucketEntry,
    glv::Glv,
    luo::{self, Digit},
    windows::DigitPlace,
};
use crate::{
    Error, Multipliers,
    kernel::{Operand, SOURCE_POINTS},
};

/// How one MSM's scalars are read and recoded.
pub(super) struct Recoding<'a> {
    /// Words per scalar, at most those of the order.
    pub(super) words: usize,
    pub(super) order: &'a [u64],
    /// Whether a scalar above r / 2 may be replaced by its negative, which needs bases of order r.
    pub(super) negate: bool,
    pub(super) glv: Option<&'a Glv>,
}

/// The terms of up to [`SOURCE_POINTS`] scalars.
pub(super) struct Block {
    /// The signed base of each term. The block's bases are one source, and their GLV images or the
    /// columns of their table are the sources after it.
    bases: Vec<Operand>,
    /// The magnitudes, doubled and stored word by word: plane k has 32-bit word k of each that is
    /// long enough. Doubling adds a zero bit below the lowest window, where Booth's digits look for
    /// one.
    planes: Vec<Vec<u32>>,
    /// How many magnitudes have each bit length.
    pub(super) lengths: Vec<u32>,
    pub(super) uses_images: bool,
    /// Luo's digits, if they are in use, by the lowest bit of their place.
    digits: Vec<(u32, Vec<Digit>)>,
}

impl Block {
    /// Recodes the scalars of the bases in `source`, of which `infinite` marks some or none. An
    /// error counts scalars from `first`.
    pub(super) fn new(
        recoding: &Recoding<'_>,
        scalars: &[u8],
        infinite: &[bool],
        source: usize,
        first: u64,
    ) -> Result<Self, Error> {
        let block = match recoding.order.len() {
            4 => Self::recode::<4>(recoding, scalars, infinite, source),
            5 => Self::recode::<5>(recoding, scalars, infinite, source),
            6 => Self::recode::<6>(recoding, scalars, infinite, source),
            _ => Self::recode::<12>(recoding, scalars, infinite, source),
        };
        block.map_err(|index| {
            bucketworks_curves::Error::Scalar { index: first + index as u64 }.into()
        })
    }

    /// Fails with the position of a scalar that is not below the order.
    fn recode<const N: usize>(
        recoding: &Recoding<'_>,
        scalars: &[u8],
        infinite: &[bool],
        source: usize,
    ) -> Result<Self, usize> {
        let order: [u64; N] = std::array::from_fn(|j| recoding.order.get(j).copied().unwrap_or(0));
        let scalars = scalars.as_chunks::<8>().0.chunks_exact(recoding.words);
        let mut terms = Vec::with_capacity(scalars.len() << usize::from(recoding.glv.is_some()));
        let mut lengths = vec![0; 64 * N];
        let mut term = |source: usize, index: usize, negative: bool, magnitude: [u64; N]| {
            let length = bit_length(&magnitude);
            if length > 0 {
                lengths[length] += 1;
                let base = Operand::signed((source * SOURCE_POINTS + index) as u32, negative);
                terms.push((base, length as u32 / 32, magnitude));
            }
        };

        let mut uses_images = false;
        for (index, bytes) in scalars.enumerate() {
            let scalar: [u64; N] =
                std::array::from_fn(|j| bytes.get(j).map_or(0, |&word| u64::from_le_bytes(word)));
            if !subtract(&scalar, &order).1 {
                return Err(index);
            }
            if infinite.get(index) == Some(&true) {
                continue;
            }
            let (opposite, _) = subtract(&order, &scalar);
            let negative = recoding.negate & subtract(&opposite, &scalar).1;
            let magnitude = *std::hint::select_unpredictable(negative, &opposite, &scalar);
            match recoding.glv.filter(|_| bit_length(&magnitude) > 32 * N) {
                Some(glv) => {
                    let [(first_negative, first), (second_negative, second)] =
                        glv.split(&magnitude);
                    term(source, index, negative ^ first_negative, first);
                    term(source + 1, index, negative ^ second_negative, second);
                    uses_images = true;
                }
                None => term(source, index, negative, magnitude),
            }
        }

        // A counting sort: the terms whose last word is k follow all those that have word k + 1.
        let (mut next, mut longer) = (vec![0; 2 * N], 0);
        for (next, lengths) in next.iter_mut().zip(lengths.chunks(32)).rev() {
            *next = longer;
            longer += lengths.iter().sum::<u32>() as usize;
        }
        let (mut bases, mut doubles) = (vec![Operand(0); longer], vec![[0; N]; longer]);
        for (base, last, magnitude) in terms {
            let place = next[last as usize];
            next[last as usize] += 1;
            let mut below = 0;
            bases[place] = base;
            doubles[place] =
                magnitude.map(|word| word << 1 | std::mem::replace(&mut below, word >> 63));
        }
        let plane = |(k, &count): (usize, &usize)| {
            doubles[..count].iter().map(|words| (words[k / 2] >> (k % 2 * 32)) as u32).collect()
        };
        let planes = next.iter().enumerate().map(plane).collect();
        Ok(Self { bases, planes, lengths, uses_images, digits: Vec::new() })
    }

    pub(super) fn terms(&self) -> usize {
        self.bases.len()
    }

    /// The signed base of the term at a position.
    pub(super) fn base(&self, position: usize) -> Operand {
        self.bases[position]
    }

    /// Twice the magnitude of the term at a position, without leading zeros.
    pub(super) fn words(&self, position: usize) -> impl Iterator<Item = u32> {
        self.planes.iter().map_while(move |plane| plane.get(position).copied())
    }

    /// The bits in the magnitude of the term at a position.
    fn length(&self, position: usize) -> usize {
        let (top, word) = self.words(position).enumerate().last().expect("no term is zero");
        32 * top + word.ilog2() as usize
    }

    /// A mix of the low words of each *long* term, whose magnitude has at least 64 bits.
    pub(super) fn low_bits(&self) -> impl Iterator<Item = u32> {
        let [low, next, long] = [0, 1, 2].map(|word| &self.planes[word]);
        low[..long.len()].iter().zip(next).map(|(low, next)| low ^ next)
    }

    /// A hash of the whole of each long term.
    pub(super) fn hashes(&self) -> Vec<u32> {
        let mut hashes = vec![0u32; self.planes[2].len()];
        for plane in &self.planes {
            for (hash, word) in hashes.iter_mut().zip(plane) {
                *hash = (hash.rotate_left(13) ^ word).wrapping_mul(0x9e37_79b1);
            }
        }
        hashes
    }

    /// Drops the terms that are marked.
    pub(super) fn remove(&mut self, marks: &[bool]) {
        fn drop_marked<T>(items: &mut Vec<T>, marks: &[bool]) {
            let mut marks = marks.iter();
            items.retain(|_| marks.next() == Some(&false));
        }
        for position in (0..marks.len()).filter(|&position| marks[position]) {
            let length = self.length(position);
            self.lengths[length] -= 1;
        }
        drop_marked(&mut self.bases, marks);
        self.planes.iter_mut().for_each(|plane| drop_marked(plane, marks));
    }

    /// A block for the same scalar field as `like`. Each term is a base, with the block and the
    /// position that have its magnitude.
    pub(super) fn gathered(mut terms: Vec<(Operand, &Self, usize)>, like: &Self) -> Self {
        terms.sort_by_cached_key(|&(_, block, position)| Reverse(block.words(position).count()));
        let mut gathered = Self {
            bases: terms.iter().map(|&(base, ..)| base).collect(),
            planes: vec![Vec::new(); like.planes.len()],
            lengths: vec![0; like.lengths.len()],
            uses_images: false,
            digits: Vec::new(),
        };
        for (_, block, position) in terms {
            gathered.lengths[block.length(position)] += 1;
            let planes = gathered.planes.iter_mut();
            planes.zip(block.words(position)).for_each(|(plane, word)| plane.push(word));
        }
        gathered
    }

    /// Calls `visit` for each term that is long enough to reach `place`. It gets the term's item of
    /// `out`, its base, and the place's bits followed by the one bit below them. Returns the items
    /// that were visited.
    #[inline(always)]
    fn bits<'a, T>(
        &self,
        place: &DigitPlace,
        out: &'a mut [T],
        mut visit: impl FnMut(&mut T, Operand, u32),
    ) -> &'a mut [T] {
        let (word, shift, mask) = (place.low as usize / 32, place.low % 32, (2 << place.bits) - 1);
        let plane = |word: usize| self.planes.get(word).map_or(&[][..], Vec::as_slice);
        let (low, high) =
            (plane(word), if shift + place.bits >= 32 { plane(word + 1) } else { &[] });
        let (out, long) = (&mut out[..low.len()], high.len());
        for (((item, &base), &low), &high) in out.iter_mut().zip(&self.bases).zip(low).zip(high) {
            visit(item, base, (low >> shift | high << 1 << (31 - shift)) & mask);
        }
        let rest = out[long..].iter_mut().zip(&self.bases[long..]).zip(&low[long..]);
        for ((item, &base), &low) in rest {
            visit(item, base, low >> shift & mask);
        }
        out
    }

    /// Switches to Luo's digits, in these places, which ascend and end above the longest term.
    pub(super) fn decompose(&mut self, places: &[DigitPlace], multipliers: Multipliers) {
        let mut values = vec![0; self.bases.len()];
        for (rank, place) in places.iter().enumerate() {
            self.bits(place, &mut values, |value, _, bits| *value += bits >> 1);
            let digits: Vec<_> = if rank + 1 < places.len() {
                let table = luo::digits(multipliers, place.bits);
                values.iter().map(|&value| table[value as usize]).collect()
            } else {
                values.iter().map(|&value| Digit::without_carry(multipliers, value)).collect()
            };
            let carries = digits.iter().map(|digit| u32::from(digit.sign() != 0));
            values.iter_mut().zip(carries).for_each(|(value, carry)| *value = carry);
            self.digits.push((place.low, digits));
        }
    }

    /// The bucket and the signed base of each term whose digit is not zero. Buckets count from
    /// `first`, and `out` has room for every term.
    ///
    /// Signed digits are Booth's: the place's bits, plus the bit below, minus twice the top bit's
    /// worth. No carry runs between places, so they can be visited in any order.
    pub(super) fn entries<'a>(
        &self,
        place: &DigitPlace,
        signed: bool,
        first: u32,
        out: &'a mut [BucketEntry],
    ) -> &'a [BucketEntry] {
        /// The bucket of a term whose digit is zero. The first loop only marks such terms, so that
        /// the compiler can vectorise it. A second loop drops them, and wide windows seldom need
        /// it.
        const NONE: u32 = u32::MAX;
        let (mut all, column) = (0, (place.column * SOURCE_POINTS) as u32);
        let mut entry = |weight: u32, base: u32| {
            let bucket = (first + weight).wrapping_sub(1);
            let bucket = if weight != 0 { bucket } else { NONE };
            all |= bucket;
            (bucket, Operand(base + column))
        };
        let entries = match self.digits.iter().find(|(low, _)| *low == place.low) {
            Some((_, digits)) => {
                for ((out, digit), base) in out.iter_mut().zip(digits).zip(&self.bases) {
                    let multiple = digit.multiplier() * SOURCE_POINTS as u32;
                    *out = entry(digit.weight(), (base.0 ^ digit.sign()) + multiple);
                }
                &mut out[..digits.len()]
            }
            None => {
                let (signed, mask) = (u32::from(signed), (2 << place.bits) - 1);
                self.bits(place, out, |out, base, bits| {
                    let negative = (bits >> place.bits & signed).wrapping_neg();
                    let weight = ((bits ^ negative & mask) + signed) >> 1;
                    *out = entry(weight, base.0 ^ negative & Operand::NEGATED);
                })
            }
        };
        if all != NONE {
            return entries;
        }
        let mut count = 0;
        for index in 0..entries.len() {
            let entry = entries[index];
            entries[count] = entry;
            count += usize::from(entry.0 != NONE);
        }
        &entries[..count]
    }
}

/// The difference, and whether it borrowed.
#[inline(always)]
fn subtract<const N: usize>(a: &[u64; N], b: &[u64; N]) -> ([u64; N], bool) {
    let (mut difference, mut borrow) = ([0; N], false);
    for j in 0..N {
        (difference[j], borrow) = a[j].borrowing_sub(b[j], borrow);
    }
    (difference, borrow)
}

#[inline(always)]
fn bit_length<const N: usize>(words: &[u64; N]) -> usize {
    let top = words.iter().rposition(|&word| word != 0);
    top.map_or(0, |top| 64 * top + words[top].ilog2() as usize + 1)
}
