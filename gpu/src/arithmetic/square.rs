//! Montgomery's square. Each product of two different limbs is taken once and doubled, so n limbs
//! cost `n (n + 1) / 2` multiplications before the reduction, where a product costs `n^2`.

use num_bigint::BigUint;

use super::{Operation::*, Prime, Routine, Total, Word, ZERO, row};

/// A sum of products that all start at even words, or all at odd words.
struct Products {
    words: Vec<Word>,
    /// The most that the sum can be, which tells how far a carry can run.
    bound: BigUint,
}

impl Products {
    /// Adds `factor * (limbs[0], limbs[2], ...)`, starting at this word.
    fn add_row(&mut self, routine: &mut Routine, start: usize, limbs: &[Word], factor: Word) {
        let end = start + limbs.len().next_multiple_of(2);
        let largest = BigUint::from(u32::MAX).pow(2);
        self.bound += (start..end).step_by(2).map(|word| &largest << (32 * word)).sum::<BigUint>();
        let above = &self.words[end..end.max(self.bound.bits().div_ceil(32) as usize)];
        let carries = above.iter().map(|&word| Add(word, ZERO));
        let sums = routine.chain(row(&self.words[start..], limbs, factor).chain(carries));
        self.words[start..start + sums.len()].copy_from_slice(&sums);
    }
}

impl Prime {
    /// `a^2 / R`, reduced.
    pub(crate) fn square(&self) -> Routine {
        let (a, mut routine, count) = (self.argument('a'), Routine::default(), self.limbs.len());
        let [mut even, mut odd] =
            [(); 2].map(|()| Products { words: vec![ZERO; 2 * count], bound: BigUint::ZERO });
        for (index, &limb) in a.iter().enumerate() {
            for (products, gap) in [(&mut odd, 1), (&mut even, 2)] {
                if index + gap < count {
                    products.add_row(&mut routine, 2 * index + gap, &a[index + gap..], limb);
                }
            }
        }
        let mixed = routine.add(&even.words[2..], &odd.words[2..]);
        let mixed = [&odd.words[1..2], &mixed].concat();
        let doubled = [vec![ZERO], routine.add(&mixed, &mixed)].concat();
        let diagonal = a.iter().zip(doubled.chunks(2));
        let square = routine.chain(
            diagonal.flat_map(|(&limb, sum)| [Low(limb, limb, sum[0]), High(limb, limb, sum[1])]),
        );

        // The low half reduces to at most p, and the high half is below p / 3.
        let (low, high) = square.split_at(count);
        let total = Total { even: low.to_vec(), odd: vec![ZERO; count], stray: None };
        let total = (0..count).fold(total, |total, _| self.shift(&mut routine, total));
        let low = Self::join(&mut routine, total);
        let sum = routine.add(&low, high);
        self.reduce(routine, &sum)
    }
}
