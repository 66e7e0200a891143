//! The arithmetic of Fp as one list of 32-bit instructions, from which [`emit`] writes both PTX and
//! portable C. Each value is written once, and a carry lives only within one chain.

use num_bigint::BigUint;

pub(crate) mod emit;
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

/// Generates the routines of one modulus p, with `2p` below `R = 2^(32 * limbs)`.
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
        assert!(modulus.bits() < 32 * limbs as u64 && limbs.is_multiple_of(2));
        let mut words = modulus.to_u32_digits();
        words.resize(limbs, 0);
        // Newton's iteration doubles the right bits of the inverse each time.
        let step = |inverse: u32, _| {
            inverse.wrapping_mul(2u32.wrapping_sub(words[0].wrapping_mul(inverse)))
        };
        let factor = (0..5).fold(1, step).wrapping_neg();
        Self { limbs: words.into_iter().map(Word::Constant).collect(), factor }
    }

    fn arguments(&self) -> [Vec<Word>; 2] {
        ['a', 'b'].map(|name| (0..self.limbs.len()).map(|index| Word::Limb(name, index)).collect())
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

    /// The halves of a running total `t`, which is `even + stray + 2^32 odd`.
    fn total(&self) -> (Vec<Word>, Vec<Word>, Word) {
        let (limb, count) = (|index| Word::Limb('t', index), self.limbs.len());
        let odd = (count..2 * count - 2).map(limb).chain([ZERO; 2]);
        ((0..count).map(limb).collect(), odd.collect(), limb(2 * count - 2))
    }

    /// One round of Montgomery's product: `(t + a b + m p) / 2^32`, for one word b.
    ///
    /// The products of the even and of the odd limbs are kept apart. Each then lands on an aligned
    /// pair of words, which NVIDIA's assembler can turn into one wide instruction. The sum stays
    /// below `2^33 p`, so `odd` never overflows, and takes the carry out of `even` in its top word.
    /// Dividing by `2^32` swaps the two.
    pub(crate) fn round(&self) -> Routine {
        let ([a, b], mut routine, count) = (self.arguments(), Routine::default(), self.limbs.len());
        let add_even =
            |routine: &mut Routine, even: &[Word], odd: &mut [Word], limbs: &[Word], factor| {
                let mut sum =
                    routine.chain(row(even, limbs, factor).chain([Add(odd[count - 1], ZERO)]));
                odd[count - 1] = sum.remove(count);
                sum
            };
        let (mut even, mut odd, stray) = self.total();
        odd = routine.chain([Add(even[0], stray)].into_iter().chain(row(&odd, &a[1..], b[0])));
        even[0] = odd.remove(0);
        even = add_even(&mut routine, &even, &mut odd, &a, b[0]);

        let multiple = routine.chain([Low(even[0], Word::Constant(self.factor), ZERO)])[0];
        odd = routine.chain(row(&odd, &self.limbs[1..], multiple));
        even = add_even(&mut routine, &even, &mut odd, &self.limbs, multiple);

        // The lowest word is now zero, and the next has no place in either half.
        Routine { result: [&odd[..], &even[2..], &[even[1]]].concat(), ..routine }
    }

    /// The running total after the last round, reduced.
    pub(crate) fn settle(&self) -> Routine {
        let ((even, odd, stray), mut routine) = (self.total(), Routine::default());
        let total = routine.add(&even, &[&[stray], &odd[..]].concat());
        self.reduce(routine, &total)
    }
}
