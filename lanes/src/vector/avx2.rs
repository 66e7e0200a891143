//! Four lanes with a 32 by 32-bit multiplier.
#![allow(unsafe_code)]

use std::{
    arch::{asm, x86_64::*},
    mem::transmute,
};

use super::{Cache, MAX_LANES, Mask, Vector, operator};

/// A 256-bit register.
#[derive(Clone, Copy)]
pub struct Avx2(__m256i);

operator!(Avx2, Add<Self>::add, |a, b| _mm256_add_epi64(a.0, b.0));
operator!(Avx2, Sub<Self>::sub, |a, b| _mm256_sub_epi64(a.0, b.0));
operator!(Avx2, BitAnd<Self>::bitand, |a, b| _mm256_and_si256(a.0, b.0));
operator!(Avx2, BitXor<Self>::bitxor, |a, b| _mm256_xor_si256(a.0, b.0));
operator!(Avx2, Shl<u32>::shl, |a, bits| _mm256_sllv_epi64(a.0, a.splat(bits.into()).0));
operator!(Avx2, Shr<u32>::shr, |a, bits| _mm256_srlv_epi64(a.0, a.splat(bits.into()).0));

impl Vector for Avx2 {
    const LANES: usize = 4;
    const SPLIT: bool = false;

    fn detect() -> Option<Self> {
        // SAFETY: the closure runs only if the CPU has AVX2.
        is_x86_feature_detected!("avx2").then(|| Self(unsafe { _mm256_setzero_si256() }))
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2")]
        #[inline(never)]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { with_avx2(body) }
    }

    #[inline(always)]
    fn splat(self, value: u64) -> Self {
        // SAFETY: `self` proves that the CPU has AVX2.
        Self(unsafe { _mm256_set1_epi64x(value as i64) })
    }

    #[inline(always)]
    fn expand(self, mask: Mask) -> Self {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let bits = Self(_mm256_setr_epi64x(1, 2, 4, 8));
            Self(_mm256_cmpeq_epi64((self.splat(mask.into()) & bits).0, bits.0))
        }
    }

    #[inline(always)]
    fn below(self, other: Self) -> Mask {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_movemask_pd(_mm256_castsi256_pd((self - other).0)) as Mask }
    }

    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        /// Emits nothing, but keeps the compiler from regrouping a column's additions into a tree,
        /// whose branches it would have to spill.
        #[target_feature(enable = "avx2")]
        #[inline]
        fn pinned(mut sum: __m256i) -> __m256i {
            // SAFETY: the template is a comment.
            unsafe {
                asm!("/* {} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags))
            };
            sum
        }
        // SAFETY: `self` proves that the CPU has AVX2.
        Self(unsafe { pinned(_mm256_add_epi64(self.0, _mm256_mul_epu32(a.0, b.0))) })
    }

    #[inline(always)]
    fn add_high(self, _: Self, _: Self) -> Self {
        self
    }

    #[inline(always)]
    fn fetch(&self) -> Self {
        // SAFETY: a reference is valid and aligned.
        Self(unsafe { std::ptr::read_volatile(&self.0) })
    }

    #[inline(always)]
    fn join(self, words: impl Fn(usize) -> [u64; 2]) -> [Self; 2] {
        // SAFETY: `self` proves that the CPU has AVX2, and any bits are a valid vector.
        unsafe {
            let half = |lane| transmute::<[u64; 2], __m128i>(words(lane));
            let even = _mm256_set_m128i(half(2), half(0));
            let odd = _mm256_set_m128i(half(3), half(1));
            [Self(_mm256_unpacklo_epi64(even, odd)), Self(_mm256_unpackhi_epi64(even, odd))]
        }
    }

    #[inline(always)]
    fn split([a, b]: [Self; 2]) -> [[u64; 2]; MAX_LANES] {
        // SAFETY: `a` proves that the CPU has AVX2, and any bits are valid integers.
        let [even, odd]: [[[u64; 2]; 2]; 2] = unsafe {
            transmute([_mm256_unpacklo_epi64(a.0, b.0), _mm256_unpackhi_epi64(a.0, b.0)])
        };
        [even[0], odd[0], even[1], odd[1], [0; 2], [0; 2], [0; 2], [0; 2]]
    }

    #[inline(always)]
    fn prefetch(self, word: &u64, cache: Cache) {
        prefetch(word, cache);
    }
}

#[inline(always)]
pub(super) fn prefetch(word: &u64, cache: Cache) {
    let line = std::ptr::from_ref(word).cast();
    // SAFETY: every x86-64 CPU has the instructions, and they cannot fault.
    unsafe {
        match cache {
            Cache::L1 => _mm_prefetch::<_MM_HINT_T0>(line),
            Cache::L2 => _mm_prefetch::<_MM_HINT_T1>(line),
        }
    }
}
