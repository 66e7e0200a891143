//! AVX-512 IFMA in plain arrays, so that the 52-bit arithmetic is tested on any CPU.

use std::array::from_fn;

use super::{Cache, MAX_LANES, Mask, Vector};

/// Eight words that behave as a 512-bit register does.
#[derive(Clone, Copy)]
pub struct Plain([u64; 8]);

const LOW: u64 = (1 << 52) - 1;

macro_rules! lanewise {
    ($name:ident<$other:ty>::$method:ident, |$a:ident, $b:ident, $lane:pat_param| $body:expr) => {
        impl std::ops::$name<$other> for Plain {
            type Output = Self;

            #[inline(never)]
            fn $method(self, $b: $other) -> Self {
                let $a = self.0;
                Self(from_fn(|$lane| $body))
            }
        }
    };
}

lanewise!(Add<Self>::add, |a, b, i| a[i].wrapping_add(b.0[i]));
lanewise!(Sub<Self>::sub, |a, b, i| a[i].wrapping_sub(b.0[i]));
lanewise!(BitAnd<Self>::bitand, |a, b, i| a[i] & b.0[i]);
lanewise!(BitXor<Self>::bitxor, |a, b, i| a[i] ^ b.0[i]);
lanewise!(Shl<u32>::shl, |a, bits, i| a[i] << bits);
lanewise!(Shr<u32>::shr, |a, bits, i| a[i] >> bits);

fn product(a: u64, b: u64) -> u128 {
    u128::from(a & LOW) * u128::from(b & LOW)
}

impl Vector for Plain {
    const LANES: usize = 8;
    const SPLIT: bool = true;

    fn detect() -> Option<Self> {
        Some(Self([0; 8]))
    }

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline]
    fn splat(self, value: u64) -> Self {
        Self([value; 8])
    }

    #[inline]
    fn expand(self, mask: Mask) -> Self {
        Self(from_fn(|i| u64::from(mask >> i & 1).wrapping_neg()))
    }

    #[inline(never)]
    fn below(self, other: Self) -> Mask {
        (0..8).map(|i| Mask::from(self.0[i] < other.0[i]) << i).sum()
    }

    #[inline(never)]
    fn add_low(self, a: Self, b: Self) -> Self {
        Self(from_fn(|i| self.0[i].wrapping_add(product(a.0[i], b.0[i]) as u64 & LOW)))
    }

    #[inline(never)]
    fn add_high(self, a: Self, b: Self) -> Self {
        Self(from_fn(|i| self.0[i].wrapping_add((product(a.0[i], b.0[i]) >> 52) as u64)))
    }

    #[inline]
    fn fetch(&self) -> Self {
        *self
    }

    fn join(self, words: impl Fn(usize) -> [u64; 2]) -> [Self; 2] {
        [0, 1].map(|half| Self(from_fn(|lane| words(lane)[half])))
    }

    fn split([a, b]: [Self; 2]) -> [[u64; 2]; MAX_LANES] {
        from_fn(|lane| [a.0[lane], b.0[lane]])
    }

    #[inline]
    fn prefetch(self, _: &u64, _: Cache) {}
}
