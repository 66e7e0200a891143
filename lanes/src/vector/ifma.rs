//! Eight lanes with a 52 by 52-bit multiplier.
#![allow(unsafe_code)]

use std::{arch::x86_64::*, mem::transmute};

use super::{Cache, MAX_LANES, Mask, Vector, operator};

/// A 512-bit register.
#[derive(Clone, Copy)]
pub struct Ifma(__m512i);

operator!(Ifma, Add<Self>::add, |a, b| _mm512_add_epi64(a.0, b.0));
operator!(Ifma, Sub<Self>::sub, |a, b| _mm512_sub_epi64(a.0, b.0));
operator!(Ifma, BitAnd<Self>::bitand, |a, b| _mm512_and_si512(a.0, b.0));
operator!(Ifma, BitXor<Self>::bitxor, |a, b| _mm512_xor_si512(a.0, b.0));
operator!(Ifma, Shl<u32>::shl, |a, bits| _mm512_sllv_epi64(a.0, a.splat(bits.into()).0));
operator!(Ifma, Shr<u32>::shr, |a, bits| _mm512_srlv_epi64(a.0, a.splat(bits.into()).0));

impl Vector for Ifma {
    const LANES: usize = 8;
    const SPLIT: bool = true;

    fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma");
        // SAFETY: the closure runs only if the CPU has AVX-512.
        present.then(|| Self(unsafe { _mm512_setzero_si512() }))
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512ifma")]
        #[inline(never)]
        fn with_ifma<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves that the CPU has AVX-512 IFMA.
        unsafe { with_ifma(body) }
    }

    #[inline(always)]
    fn splat(self, value: u64) -> Self {
        // SAFETY: `self` proves that the CPU has AVX-512.
        Self(unsafe { _mm512_set1_epi64(value as i64) })
    }

    #[inline(always)]
    fn expand(self, mask: Mask) -> Self {
        // SAFETY: `self` proves that the CPU has AVX-512.
        Self(unsafe { _mm512_maskz_set1_epi64(mask, -1) })
    }

    #[inline(always)]
    fn below(self, other: Self) -> Mask {
        // SAFETY: `self` proves that the CPU has AVX-512.
        unsafe { _mm512_cmplt_epu64_mask(self.0, other.0) }
    }

    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        // SAFETY: `self` proves that the CPU has AVX-512 IFMA.
        Self(unsafe { _mm512_madd52lo_epu64(self.0, a.0, b.0) })
    }

    #[inline(always)]
    fn add_high(self, a: Self, b: Self) -> Self {
        // SAFETY: `self` proves that the CPU has AVX-512 IFMA.
        Self(unsafe { _mm512_madd52hi_epu64(self.0, a.0, b.0) })
    }

    /// A plain read: with 32 registers and few limbs, reading early does no harm.
    #[inline(always)]
    fn fetch(&self) -> Self {
        *self
    }

    #[inline(always)]
    fn join(self, words: impl Fn(usize) -> [u64; 2]) -> [Self; 2] {
        let even = [words(0), words(2), words(4), words(6)];
        let odd = [words(1), words(3), words(5), words(7)];
        // SAFETY: `self` proves that the CPU has AVX-512, and any bits are a valid vector.
        unsafe {
            let [even, odd]: [__m512i; 2] = transmute([even, odd]);
            [Self(_mm512_unpacklo_epi64(even, odd)), Self(_mm512_unpackhi_epi64(even, odd))]
        }
    }

    #[inline(always)]
    fn split([a, b]: [Self; 2]) -> [[u64; 2]; MAX_LANES] {
        // SAFETY: `a` proves that the CPU has AVX-512, and any bits are valid integers.
        let [even, odd]: [[[u64; 2]; 4]; 2] = unsafe {
            transmute([_mm512_unpacklo_epi64(a.0, b.0), _mm512_unpackhi_epi64(a.0, b.0)])
        };
        [even[0], odd[0], even[1], odd[1], even[2], odd[2], even[3], odd[3]]
    }

    #[inline(always)]
    fn prefetch(self, word: &u64, cache: Cache) {
        super::avx2::prefetch(word, cache);
    }
}
