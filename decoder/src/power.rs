//! Raising several values to one fixed power, by sliding windows.

use num_bigint::BigUint;

/// A positive exponent, as the steps that reach it from its top bit down.
pub(crate) struct Exponent {
    /// Each step squares so many times, and then multiplies by the value to an odd power.
    steps: Vec<(u64, usize)>,
    /// The squarings after the last step.
    trailing_zeros: u64,
    /// How many odd powers the steps choose from.
    odd_powers: usize,
}

impl Exponent {
    /// Takes the window that needs the fewest multiplications.
    pub(crate) fn new(exponent: &BigUint) -> Self {
        let plans = (1..=6).map(|window| Self::with_window(exponent, window));
        plans.min_by_key(|plan| plan.steps.len() + plan.odd_powers).expect("there are six windows")
    }

    /// `2^bits`.
    pub(crate) fn power_of_two(bits: u64) -> Self {
        Self { steps: vec![(1, 1)], trailing_zeros: bits, odd_powers: 1 }
    }

    fn with_window(exponent: &BigUint, window: u64) -> Self {
        // The bits from `done` up are in the steps so far.
        let (mut steps, mut done) = (Vec::new(), exponent.bits());
        while let Some(top) = (0..done).rfind(|&bit| exponent.bit(bit)) {
            let low = (top.saturating_sub(window - 1)..top).find(|&bit| exponent.bit(bit));
            let low = low.unwrap_or(top);
            let power =
                (low..=top).rfold(0, |power, bit| 2 * power + usize::from(exponent.bit(bit)));
            steps.push((done - low, power));
            done = low;
        }
        let odd_powers = steps.iter().map(|&(_, power)| power / 2 + 1).max().unwrap_or(0);
        Self { steps, trailing_zeros: done, odd_powers }
    }

    /// Each value to this power. The operations write to their last argument.
    pub(crate) fn raise<T: Copy>(
        &self,
        values: &[T],
        square: impl Fn(&T, &mut T),
        multiply: impl Fn(&T, &T, &mut T),
    ) -> Vec<T> {
        // Row i of the table has every value to the power 2i + 1.
        let (count, mut table) = (values.len(), values.repeat(self.odd_powers));
        let mut spare = values.to_vec();
        values.iter().zip(&mut spare).for_each(|(value, out)| square(value, out));
        for index in count..table.len() {
            let (known, rest) = table.split_at_mut(index);
            multiply(&known[index - count], &spare[index % count], &mut rest[0]);
        }
        let row = |power: usize| &table[power / 2 * count..][..count];

        let mut results = row(self.steps[0].1).to_vec();
        let steps = self.steps[1..].iter().map(|&(squarings, power)| (squarings, Some(power)));
        for (squarings, power) in steps.chain([(self.trailing_zeros, None)]) {
            for _ in 0..squarings {
                results.iter().zip(&mut spare).for_each(|(value, out)| square(value, out));
                std::mem::swap(&mut results, &mut spare);
            }
            if let Some(power) = power {
                for ((value, factor), out) in results.iter().zip(row(power)).zip(&mut spare) {
                    multiply(value, factor, out);
                }
                std::mem::swap(&mut results, &mut spare);
            }
        }
        results
    }
}
