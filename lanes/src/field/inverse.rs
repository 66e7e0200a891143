//! Modular inversion by Bernstein and Yang's divsteps, in variable time.
//!
//! The pair (f, g) starts as (p, x) and shrinks to (±1, 0), while `d x = f` and `e x = g` hold
//! modulo p. Each round decides 62 steps from the low words alone, then applies them to the whole
//! numbers as one matrix.

use super::radix::{Integer, bits_at, set_bits};

const BITS: u32 = 62;
const MASK: i64 = (1 << BITS) - 1;

/// 62-bit limbs. The last one in use is signed and unbounded; the others are non-negative.
type Signed = [i64; 13];

/// Two rows, each of absolute sum at most `2^62`.
type Matrix = [[i64; 2]; 2];

pub(super) struct Inverter {
    modulus: Signed,
    /// `-1 / p` modulo `2^64`.
    factor: u64,
    limbs: usize,
}

/// `-1 / odd` modulo `2^64`, by Newton's iteration, which doubles the correct bits each time.
pub(super) fn negated_inverse(odd: u64) -> u64 {
    (0..6).fold(1u64, |x, _| x.wrapping_mul(odd.wrapping_mul(x).wrapping_add(2)))
}

fn signed(value: &Integer) -> Signed {
    std::array::from_fn(|index| bits_at(value, index * BITS as usize, BITS) as i64)
}

impl Inverter {
    pub(super) fn new(modulus: &Integer, bits: usize) -> Self {
        // d and e grow by at most p / 2 in each of at most 36 rounds, so 8 spare bits are enough.
        let limbs = (bits + 8).div_ceil(BITS as usize);
        Self { modulus: signed(modulus), factor: negated_inverse(modulus[0]), limbs }
    }

    /// The inverse, below p, of a value below 4p that is no multiple of p.
    pub(super) fn invert(&self, value: &Integer) -> Integer {
        let (mut f, mut g) = (self.modulus, signed(value));
        let (mut d, mut e) = (Signed::default(), Signed::default());
        e[0] = 1;
        let (mut delta, mut length) = (1, self.limbs);
        while g[..length].iter().any(|&limb| limb != 0) {
            let matrix = divsteps(&mut delta, f[0], g[0]);
            let multiples = matrix.map(|[u, v]| {
                let low = u.wrapping_mul(d[0]).wrapping_add(v.wrapping_mul(e[0]));
                low.wrapping_mul(self.factor as i64) << 2 >> 2
            });
            self.apply(matrix, multiples, &mut d, &mut e, self.limbs);
            self.apply(matrix, [0, 0], &mut f, &mut g, length);
            if length > 1 && [f[length - 1], g[length - 1]].iter().all(|top| matches!(top, -1 | 0))
            {
                length -= 1;
                f[length - 1] += f[length] << BITS;
                g[length - 1] += g[length] << BITS;
            }
        }
        // A product of denominators is never zero; if it were, every sum of the batch would be wrong.
        assert!(length == 1 && f[0].abs() == 1, "zero has no inverse");
        self.canonical(d, f[0])
    }

    /// Replaces (x, y) by `(matrix * (x, y) + multiples * p) / 2^62`, which must be exact.
    #[inline(always)]
    fn apply(
        &self,
        matrix: Matrix,
        multiples: [i64; 2],
        x: &mut Signed,
        y: &mut Signed,
        length: usize,
    ) {
        let wide = |a: i64, b: i64| i128::from(a) * i128::from(b);
        let mut sums = [0i128; 2];
        for j in 0..length {
            for (row, sum) in sums.iter_mut().enumerate() {
                let [u, v] = matrix[row];
                *sum += wide(u, x[j]) + wide(v, y[j]) + wide(multiples[row], self.modulus[j]);
            }
            if j > 0 {
                [x[j - 1], y[j - 1]] = sums.map(|sum| sum as i64 & MASK);
            }
            sums = sums.map(|sum| sum >> BITS);
        }
        [x[length - 1], y[length - 1]] = sums.map(|sum| sum as i64);
    }

    /// `sign * value` modulo p.
    fn canonical(&self, mut value: Signed, sign: i64) -> Integer {
        let top = self.limbs - 1;
        let update = |value: &mut Signed, sign: i64, multiple: i64| {
            let mut carry = 0;
            for (j, limb) in value[..=top].iter_mut().enumerate() {
                carry += sign * *limb + multiple * self.modulus[j];
                *limb = if j == top { carry } else { carry & MASK };
                carry >>= BITS;
            }
        };
        update(&mut value, sign, 0);
        while value[top] >= 0 {
            update(&mut value, 1, -1);
        }
        while value[top] < 0 {
            update(&mut value, 1, 1);
        }
        let mut words = Integer::default();
        for (j, &limb) in value[..=top].iter().enumerate() {
            set_bits(&mut words, j * BITS as usize, limb as u64);
        }
        words
    }
}

/// Runs 62 divsteps on the low bits of f (odd) and g. The result takes (f, g) to `2^62` times
/// their new values.
fn divsteps(delta: &mut i64, mut f: i64, mut g: i64) -> Matrix {
    let ([mut u, mut v], [mut q, mut r]) = ([1i64, 0], [0i64, 1]);
    let mut left = BITS;
    loop {
        let zeros = (g | -1 << left).trailing_zeros();
        (g, u, v) = (g >> zeros, u << zeros, v << zeros);
        *delta += i64::from(zeros);
        left -= zeros;
        if left == 0 {
            return [[u, v], [q, r]];
        }
        if *delta > 0 {
            (*delta, f, g, u, v, q, r) = (-*delta, g, f.wrapping_neg(), q, r, -u, -v);
        }
        // No swap can come within the next 1 - delta steps, so one multiple of f clears that many
        // bits of g. Modulo 64, f (f^2 - 2) is -1 / f.
        let bits = (1 - *delta).min(left.min(6).into());
        let times =
            f.wrapping_mul(f).wrapping_sub(2).wrapping_mul(f).wrapping_mul(g) & ((1 << bits) - 1);
        (g, q, r) = (g.wrapping_add(f.wrapping_mul(times)), q + u * times, r + v * times);
    }
}
