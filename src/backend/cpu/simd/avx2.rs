//! x86-64 with AVX2, FMA and F16C. With `VNNI`, dot products use that part of AVX-512, on the same 256-bit vectors.
#![allow(unsafe_code)]

use super::lanes::{Halves, LANES, Simd, Words, mask};
use bytemuck::cast;
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub struct Avx2<const VNNI: bool>(());

/// Calls intrinsics that touch no memory. It takes the `Avx2` that proves they exist.
macro_rules! avx2 {
    ($proof:expr, $intrinsics:expr) => {{
        let Avx2(()) = $proof;
        // SAFETY: only `detect` makes an `Avx2`, after it has found every feature that is used here.
        // The features of AVX-512 are used only where `VNNI` is set, and then it has found those too.
        unsafe { $intrinsics }
    }};
}

#[target_feature(enable = "avx2,fma,f16c")]
fn with_features<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[target_feature(enable = "avx2,fma,f16c,avx512vl,avx512vnni")]
fn with_vnni<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[inline(always)]
fn shift(bits: usize) -> __m128i {
    cast([bits as u64, 0])
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    const NAME: &'static str = if VNNI { "avx2-vnni" } else { "avx2" };
    /// VNNI multiplies only unsigned weights.
    const SIGNED_BIAS: u8 = if VNNI { 128 } else { 0 };
    type Floats = __m256;
    type Integers = __m256i;
    type Sums = __m256i;
    type Bytes = __m256i;
    type Unsigned = __m256i;
    type Signed = __m256i;
    type Quad = i32;

    fn detect() -> Option<Self> {
        let found =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        let has_vnni = is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512vnni");
        (found && (has_vnni || !VNNI)).then_some(Self(()))
    }

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        avx2!(self, if VNNI { with_vnni(work) } else { with_features(work) })
    }

    /// The hardware's own prefetching stops at each page's end.
    #[inline(always)]
    fn prefetch_after(self, bytes: &[u8]) {
        for line in (0..bytes.len()).step_by(64) {
            avx2!(self, _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(2048 + line).cast()));
        }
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
    fn field(self, halves: &Halves, from: usize, count: usize, is_signed: bool) -> __m256 {
        let (up, down) = (shift(32 - from - count), shift(32 - count));
        let raised = avx2!(self, _mm256_sll_epi32(_mm256_cvtepu16_epi32(cast(*halves)), up));
        self.to_floats(avx2!(
            self,
            if is_signed { _mm256_sra_epi32(raised, down) } else { _mm256_srl_epi32(raised, down) }
        ))
    }

    #[inline(always)]
    fn load_bytes(self, words: &Words) -> __m256i {
        cast(*words)
    }

    #[inline(always)]
    fn bits(self, bytes: __m256i, from: usize, count: usize, to: usize) -> __m256i {
        let by = shift(from.abs_diff(to));
        let moved = avx2!(self, if from > to { _mm256_srl_epi16(bytes, by) } else { _mm256_sll_epi16(bytes, by) });
        avx2!(self, _mm256_and_si256(moved, _mm256_set1_epi8(mask(count, to) as i8)))
    }

    #[inline(always)]
    fn or(self, a: __m256i, b: __m256i) -> __m256i {
        avx2!(self, _mm256_or_si256(a, b))
    }

    #[inline(always)]
    fn look_up(self, table: &[i8; 16], indices: __m256i) -> __m256i {
        avx2!(self, _mm256_shuffle_epi8(cast([*table; 2]), indices))
    }

    #[inline(always)]
    fn quad(activations: [i8; 4]) -> i32 {
        cast(activations)
    }

    #[inline(always)]
    fn zero_integers(self) -> __m256i {
        cast([0; LANES])
    }

    #[inline(always)]
    fn zero_sums(self) -> __m256i {
        self.zero_integers()
    }

    #[inline(always)]
    fn to_floats(self, integers: __m256i) -> __m256 {
        avx2!(self, _mm256_cvtepi32_ps(integers))
    }

    #[inline(always)]
    fn unsigned(self, bytes: __m256i) -> __m256i {
        bytes
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: __m256i, weights: __m256i, quad: &i32) -> __m256i {
        if VNNI {
            return avx2!(self, _mm256_dpbusd_epi32(sums, weights, _mm256_set1_epi32(*quad)));
        }
        avx2!(self, _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, _mm256_set1_epi32(*quad))))
    }

    #[inline(always)]
    fn add_sums(self, integers: __m256i, sums: __m256i) -> __m256i {
        let wide = if VNNI { sums } else { avx2!(self, _mm256_madd_epi16(sums, _mm256_set1_epi16(1))) };
        avx2!(self, _mm256_add_epi32(integers, wide))
    }

    #[inline(always)]
    fn signed(self, bytes: __m256i) -> __m256i {
        avx2!(self, _mm256_xor_si256(bytes, _mm256_set1_epi8(Self::SIGNED_BIAS as i8)))
    }

    #[inline(always)]
    fn dot_signed(self, integers: __m256i, weights: __m256i, quad: &i32) -> __m256i {
        if VNNI {
            return self.dot_unsigned(integers, weights, quad);
        }
        // The weights' signs move to the activations. A pair cannot saturate: 2 * 128 * 127 is 32,512.
        let signed = avx2!(self, _mm256_sign_epi8(_mm256_set1_epi32(*quad), weights));
        self.add_sums(integers, avx2!(self, _mm256_maddubs_epi16(_mm256_abs_epi8(weights), signed)))
    }
}
