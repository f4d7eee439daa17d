//! x86-64 with AVX2, FMA and F16C.
#![allow(unsafe_code)]

use super::{Halves, LANES, Simd, Words};
use bytemuck::cast;
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Avx2(());

/// Calls intrinsics that touch no memory. It takes the `Avx2` that proves they exist.
macro_rules! avx2 {
    ($proof:expr, $intrinsics:expr) => {{
        let Avx2(()) = $proof;
        // SAFETY: only `detect` makes an `Avx2`, after it has found every feature that is used here.
        unsafe { $intrinsics }
    }};
}

#[target_feature(enable = "avx2,fma,f16c")]
fn with_features<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl Simd for Avx2 {
    const NAME: &'static str = "avx2";
    type Floats = __m256;
    type Sums = __m256i;
    type Weights = __m256i;
    type Quad = i32;

    fn detect() -> Option<Self> {
        let found =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        found.then_some(Self(()))
    }

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        avx2!(self, with_features(work))
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m256 {
        avx2!(self, _mm256_set1_ps(value))
    }

    #[inline(always)]
    fn add(self, a: __m256, b: __m256) -> __m256 {
        avx2!(self, _mm256_add_ps(a, b))
    }

    #[inline(always)]
    fn mul(self, a: __m256, b: __m256) -> __m256 {
        avx2!(self, _mm256_mul_ps(a, b))
    }

    #[inline(always)]
    fn add_exact_product(self, sum: __m256, a: __m256, b: __m256) -> __m256 {
        avx2!(self, _mm256_fmadd_ps(a, b, sum))
    }

    #[inline(always)]
    fn to_array(self, floats: __m256) -> [f32; LANES] {
        cast(floats)
    }

    #[inline(always)]
    fn load_f32(self, words: &Words) -> __m256 {
        cast(*words)
    }

    #[inline(always)]
    fn load_bf16(self, halves: &Halves) -> __m256 {
        avx2!(self, cast(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(cast(*halves)))))
    }

    #[inline(always)]
    fn load_f16(self, halves: &Halves) -> __m256 {
        avx2!(self, _mm256_cvtph_ps(cast(*halves)))
    }

    #[inline(always)]
    fn quad(activations: [i8; 4]) -> i32 {
        cast(activations)
    }

    #[inline(always)]
    fn zero_sums(self) -> __m256i {
        avx2!(self, _mm256_setzero_si256())
    }

    #[inline(always)]
    fn nibbles(self, words: &Words, high: bool) -> __m256i {
        let words = cast(*words);
        avx2!(self, _mm256_and_si256(if high { _mm256_srli_epi16::<4>(words) } else { words }, _mm256_set1_epi8(15)))
    }

    /// The sums stay in 16 bits: 8 * 2 * 15 * 127 is 30,480.
    #[inline(always)]
    fn dot_nibbles(self, sums: __m256i, weights: __m256i, quad: &i32) -> __m256i {
        avx2!(self, _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, _mm256_set1_epi32(*quad))))
    }

    #[inline(always)]
    fn nibble_totals(self, sums: __m256i, offset: i32) -> __m256 {
        let widened = avx2!(self, _mm256_madd_epi16(sums, _mm256_set1_epi16(1)));
        self.byte_totals(avx2!(self, _mm256_add_epi32(widened, _mm256_set1_epi32(offset))))
    }

    #[inline(always)]
    fn bytes(self, words: &Words) -> __m256i {
        cast(*words)
    }

    /// The weights' signs move to the activations. A pair cannot saturate: 2 * 128 * 127 is 32,512.
    #[inline(always)]
    fn dot_bytes(self, sums: __m256i, weights: __m256i, quad: &i32) -> __m256i {
        let signed = avx2!(self, _mm256_sign_epi8(_mm256_set1_epi32(*quad), weights));
        let pairs = avx2!(self, _mm256_maddubs_epi16(_mm256_abs_epi8(weights), signed));
        avx2!(self, _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))
    }

    #[inline(always)]
    fn byte_totals(self, sums: __m256i) -> __m256 {
        avx2!(self, _mm256_cvtepi32_ps(sums))
    }
}
