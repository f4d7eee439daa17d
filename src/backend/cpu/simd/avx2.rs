//! x86-64 with AVX2, FMA and F16C. With `VNNI`, dot products use that part of AVX-512, on the same 256-bit vectors.
#![allow(unsafe_code)]

use super::lanes::{Lanes, Simd, mask, read};
use crate::exact::{BLOCK, SETTLED};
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

impl<const VNNI: bool> Lanes for Avx2<VNNI> {
    const LANES: usize = 8;
    const HAS_F16: bool = true;
    type Floats = __m256;
    type Integers = __m256i;
    type Bytes = __m256i;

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

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // A prefetch reads nothing and never faults, so the address need not be valid.
        avx2!(self, _mm_prefetch::<_MM_HINT_T0>(address.cast()));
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
    fn flush(self, floats: __m256) -> __m256 {
        let magnitudes = avx2!(self, _mm256_and_si256(cast(floats), self.splat_integer(i32::MAX)));
        let from_start = avx2!(self, _mm256_cmpgt_epi32(magnitudes, self.splat_integer(SETTLED.start as i32 - 1)));
        avx2!(self, _mm256_and_ps(floats, cast(from_start)))
    }

    #[inline(always)]
    fn settle(self, floats: __m256, largest: &mut __m256i) -> __m256 {
        let magnitudes = avx2!(self, _mm256_and_si256(cast(floats), self.splat_integer(i32::MAX)));
        *largest = avx2!(self, _mm256_max_epi32(*largest, magnitudes));
        let from_start = avx2!(self, _mm256_cmpgt_epi32(magnitudes, self.splat_integer(SETTLED.start as i32 - 1)));
        let before_end = avx2!(self, _mm256_cmpgt_epi32(self.splat_integer(SETTLED.end as i32), magnitudes));
        avx2!(self, _mm256_and_ps(floats, cast(_mm256_and_si256(from_start, before_end))))
    }

    #[inline(always)]
    fn store(self, floats: __m256, target: &mut [f32]) {
        target[..8].copy_from_slice(&cast::<_, [f32; 8]>(floats));
    }

    #[inline(always)]
    fn load_f32(self, bytes: &[u8]) -> __m256 {
        read(bytes)
    }

    #[inline(always)]
    fn load_bf16(self, bytes: &[u8]) -> __m256 {
        avx2!(self, cast(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(read(bytes)))))
    }

    #[inline(always)]
    fn load_f16(self, bytes: &[u8]) -> __m256 {
        avx2!(self, _mm256_cvtph_ps(read(bytes)))
    }

    #[inline(always)]
    fn load_field(self, bytes: &[u8], from: usize, count: usize, is_signed: bool) -> __m256 {
        let (up, down) = (shift(32 - from - count), shift(32 - count));
        let raised = avx2!(self, _mm256_sll_epi32(_mm256_cvtepu16_epi32(read(bytes)), up));
        self.to_floats(avx2!(
            self,
            if is_signed { _mm256_sra_epi32(raised, down) } else { _mm256_srl_epi32(raised, down) }
        ))
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[u8]) -> __m256i {
        read(bytes)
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
    fn splat_integer(self, value: i32) -> __m256i {
        avx2!(self, _mm256_set1_epi32(value))
    }

    #[inline(always)]
    fn add_integers(self, a: __m256i, b: __m256i) -> __m256i {
        avx2!(self, _mm256_add_epi32(a, b))
    }

    #[inline(always)]
    fn floats_of_bits(self, integers: __m256i) -> __m256 {
        cast(integers)
    }

    #[inline(always)]
    fn to_floats(self, integers: __m256i) -> __m256 {
        avx2!(self, _mm256_cvtepi32_ps(integers))
    }
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    const NAME: &'static str = if VNNI { "avx2-vnni" } else { "avx2" };
    type Weights = __m256i;
    type Quads = [i32; BLOCK / 4];

    #[inline(always)]
    fn quads(activations: &[i8; BLOCK]) -> Self::Quads {
        cast(*activations)
    }

    #[inline(always)]
    fn unsigned(self, bytes: __m256i) -> __m256i {
        bytes
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: __m256i, weights: __m256i, quads: &Self::Quads, quad: usize) -> __m256i {
        let quad = self.splat_integer(quads[quad]);
        if VNNI {
            return avx2!(self, _mm256_dpbusd_epi32(sums, weights, quad));
        }
        self.join_sums(sums, avx2!(self, _mm256_maddubs_epi16(weights, quad)))
    }

    #[inline(always)]
    fn join_sums(self, a: __m256i, b: __m256i) -> __m256i {
        if VNNI { self.add_integers(a, b) } else { avx2!(self, _mm256_add_epi16(a, b)) }
    }

    #[inline(always)]
    fn add_sums(self, totals: __m256i, sums: __m256i) -> __m256i {
        self.add_integers(totals, if VNNI { sums } else { avx2!(self, _mm256_madd_epi16(sums, _mm256_set1_epi16(1))) })
    }

    /// VNNI multiplies only unsigned weights, so there each has 128 added.
    #[inline(always)]
    fn signed(self, bytes: __m256i) -> __m256i {
        if VNNI { avx2!(self, _mm256_xor_si256(bytes, _mm256_set1_epi8(i8::MIN))) } else { bytes }
    }

    /// Without VNNI, the activations' signs flip the weights' bits. A pair cannot saturate: 2 * 128 * 127 is 32,512.
    #[inline(always)]
    fn dot_signed(self, totals: __m256i, weights: __m256i, quads: &Self::Quads, quad: usize) -> __m256i {
        if VNNI {
            return self.dot_unsigned(totals, weights, quads, quad);
        }
        let quad = self.splat_integer(quads[quad]);
        let flipped = avx2!(self, _mm256_xor_si256(weights, _mm256_cmpgt_epi8(_mm256_setzero_si256(), quad)));
        self.add_sums(totals, avx2!(self, _mm256_maddubs_epi16(_mm256_abs_epi8(quad), flipped)))
    }

    #[inline(always)]
    fn signed_shortfall(activation: i8) -> i16 {
        let negated = -i16::from(activation);
        if VNNI { 128 * negated } else { negated.max(0) }
    }
}
