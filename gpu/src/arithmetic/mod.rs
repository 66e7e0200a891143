//! The arithmetic of Fp as one list of 32-bit instructions, from which [`emit`] writes both PTX and
//! portable C. Each value is written once, and a carry lives only within one chain.

use num_bigint::BigUint;

pub(crate) mod emit;
mod square;
#[cfg(test)]
mod tests;

#[derive(Clone, Copy, PartialEq)]
enum Word {
    /// A limb of the argument with this name.
    Limb(char, usize),
    Constant(u32),
    /// The result of the instruction with this number.
    Value(usize),
}

const ZERO: Word = Word::Constant(0);

#[derive(Clone, Copy)]
enum Operation {
    Add(Word, Word),
    Subtract(Word, Word),
    /// The low or the high half of the product of the first two, plus the third.
    Low(Word, Word, Word),
    High(Word, Word, Word),
    /// The second if the first is not negative, or else the third. It stands outside any carry.
    Select(Word, Word, Word),
}

use Operation::*;

/// A function of limbs. The carry runs through each chain, and is dropped at its end.
#[derive(Default)]
pub(crate) struct Routine {
    chains: Vec<Vec<Operation>>,
    result: Vec<Word>,
}

/// Generates the routines of one modulus p, with `3p` below `R = 2^(32 * limbs)`.
pub(crate) struct Prime {
    limbs: Vec<Word>,
    /// `-1 / p` modulo `2^32`.
    factor: u32,
}

impl Routine {
    fn chain(&mut self, operations: impl IntoIterator<Item = Operation>) -> Vec<Word> {
        let (first, chain) = (self.chains.iter().map(Vec::len).sum(), Vec::from_iter(operations));
        let values = (first..first + chain.len()).map(Word::Value).collect();
        self.chains.push(chain);
        values
    }

    /// The difference, and a word that is negative if it borrowed.
    fn subtract(&mut self, a: &[Word], b: &[Word]) -> (Vec<Word>, Word) {
        let limbs = a.iter().zip(b).map(|(&a, &b)| Subtract(a, b));
        let mut difference = self.chain(limbs.chain([Subtract(ZERO, ZERO)]));
        let borrow = difference.remove(a.len());
        (difference, borrow)
    }

    fn add(&mut self, a: &[Word], b: &[Word]) -> Vec<Word> {
        self.chain(a.iter().zip(b).map(|(&a, &b)| Add(a, b)))
    }

    fn select(mut self, sign: Word, positive: &[Word], negative: &[Word]) -> Self {
        let limbs = positive.iter().zip(negative);
        self.result = limbs.map(|(&a, &b)| self.chain([Select(sign, a, b)])[0]).collect();
        self
    }
}

/// `sum + factor * (limbs[0], limbs[2], ...)`, whose products do not overlap.
fn row<'a>(
    sum: &'a [Word],
    limbs: &'a [Word],
    factor: Word,
) -> impl Iterator<Item = Operation> + 'a {
    let pairs = limbs.iter().step_by(2).zip(sum.chunks(2));
    pairs.flat_map(move |(&limb, sum)| [Low(limb, factor, sum[0]), High(limb, factor, sum[1])])
}

impl Prime {
    pub(crate) fn new(modulus: &BigUint, limbs: usize) -> Self {
        assert!((modulus * 3u8).bits() <= 32 * limbs as u64 && limbs.is_multiple_of(2));
        let mut words = modulus.to_u32_digits();
        words.resize(limbs, 0);
        // Newton's iteration doubles the right bits of the inverse each time.
        let step = |inverse: u32, _| {
            inverse.wrapping_mul(2u32.wrapping_sub(words[0].wrapping_mul(inverse)))
        };
        let factor = (0..5).fold(1, step).wrapping_neg();
        Self { limbs: words.into_iter().map(Word::Constant).collect(), factor }
    }

    fn argument(&self, name: char) -> Vec<Word> {
        (0..self.limbs.len()).map(|index| Word::Limb(name, index)).collect()
    }

    fn arguments(&self) -> [Vec<Word>; 2] {
        ['a', 'b'].map(|name| self.argument(name))
    }

    /// From below 2p to below p.
    fn reduce(&self, mut routine: Routine, value: &[Word]) -> Routine {
        let (difference, borrow) = routine.subtract(value, &self.limbs);
        routine.select(borrow, &difference, value)
    }

    pub(crate) fn add(&self) -> Routine {
        let ([a, b], mut routine) = (self.arguments(), Routine::default());
        let sum = routine.add(&a, &b);
        self.reduce(routine, &sum)
    }

    pub(crate) fn subtract(&self) -> Routine {
        let ([a, b], mut routine) = (self.arguments(), Routine::default());
        let (difference, borrow) = routine.subtract(&a, &b);
        let wrapped = routine.add(&difference, &self.limbs);
        routine.select(borrow, &difference, &wrapped)
    }

    /// The argument `t`, as [`Total::words`] lays it out.
    fn total(&self) -> Total {
        let (limb, count) = (|index| Word::Limb('t', index), self.limbs.len());
        let odd = (count..2 * count - 2).map(limb).chain([ZERO; 2]).collect();
        Total { even: (0..count).map(limb).collect(), odd, stray: Some(limb(2 * count - 2)) }
    }

    /// Adds the multiple of p that clears a total's lowest word, and divides by `2^32`. That swaps
    /// the two halves, and leaves the second word with no place in either.
    fn shift(&self, routine: &mut Routine, mut total: Total) -> Total {
        let lowest = match total.stray {
            Some(stray) => routine.add(&[total.even[0]], &[stray])[0],
            None => total.even[0],
        };
        let multiple = routine.chain([Low(lowest, Word::Constant(self.factor), ZERO)])[0];
        total.add_product(routine, &self.limbs, multiple);
        let odd = [&total.even[2..], &[ZERO; 2]].concat();
        Total { stray: Some(total.even[1]), even: total.odd, odd }
    }

    /// A total as one number.
    fn join(routine: &mut Routine, Total { even, odd, stray }: Total) -> Vec<Word> {
        routine.add(&even, &[&[stray.unwrap_or(ZERO)], &odd[..]].concat())
    }

    /// One round of Montgomery's product: `(t + a b + m p) / 2^32`, for one word b. With a second
    /// pair of factors, it adds `c d` too, so that two products share one reduction.
    ///
    /// With k pairs, t stays below `(k + 1) p`, and so within R.
    pub(crate) fn round(&self, pairs: &[[char; 2]]) -> Routine {
        let (mut total, mut routine) = (self.total(), Routine::default());
        for &[long, word] in pairs {
            total.add_product(&mut routine, &self.argument(long), Word::Limb(word, 0));
        }
        Routine { result: self.shift(&mut routine, total).words(), ..routine }
    }

    /// The running total after the last round, reduced. It is below `p + k p^2 / R`, which is below
    /// 2p for one or two pairs.
    pub(crate) fn settle(&self) -> Routine {
        let mut routine = Routine::default();
        let total = Self::join(&mut routine, self.total());
        self.reduce(routine, &total)
    }
}

/// The running total of a Montgomery product, which is `even + stray + 2^32 odd`.
///
/// The products of the even and of the odd limbs are kept apart. Each then lands on an aligned pair
/// of words, which NVIDIA's assembler can turn into one wide instruction.
struct Total {
    even: Vec<Word>,
    odd: Vec<Word>,
    stray: Option<Word>,
}

impl Total {
    /// Adds `limbs * factor`. The sum must stay below `2^32 R`. Then `odd` never overflows, and can
    /// take the carry out of `even` in its top word.
    fn add_product(&mut self, routine: &mut Routine, limbs: &[Word], factor: Word) {
        let (Self { even, odd, stray }, top) = (self, limbs.len() - 1);
        // The carry out of the lowest word has the weight of the odd half's first word.
        let lowest = stray.take().map(|stray| Add(even[0], stray));
        *odd = routine.chain(lowest.into_iter().chain(row(odd, &limbs[1..], factor)));
        if lowest.is_some() {
            even[0] = odd.remove(0);
        }
        *even = routine.chain(row(even, limbs, factor).chain([Add(odd[top], ZERO)]));
        odd[top] = even.remove(top + 1);
    }

    /// After a shift, when the top two words of `odd` are zero.
    fn words(self) -> Vec<Word> {
        let odd = &self.odd[..self.odd.len() - 2];
        [&self.even[..], odd, &[self.stray.unwrap_or(ZERO)]].concat()
    }
}
