//! 64-bit Arm with the dot product extension, two vectors to the eight lanes.
#![allow(unsafe_code)]

use super::lanes::{Halves, LANES, Simd, Words, mask};
use bytemuck::cast;
use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

#[derive(Clone, Copy)]
pub struct Neon(());

/// Calls instructions that touch no memory. It takes the `Neon` that proves they exist.
macro_rules! neon {
    ($proof:expr, $intrinsics:expr) => {{
        let Neon(()) = $proof;
        // SAFETY: only `detect` makes a `Neon`, after it has found every feature that is used here.
        unsafe { $intrinsics }
    }};
}

#[target_feature(enable = "dotprod")]
fn with_features<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Stable Rust has no intrinsic for this.
#[inline]
#[target_feature(enable = "dotprod")]
fn add_dot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the instruction reads and writes only these registers, and this function requires its feature.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack))
    };
    sums
}

/// Nor for this.
#[inline]
#[target_feature(enable = "neon")]
fn widen_halves(halves: uint16x4_t) -> float32x4_t {
    let floats;
    // SAFETY: the instruction reads and writes only these registers, and is part of NEON.
    unsafe { asm!("fcvtl {:v}.4s, {:v}.4h", out(vreg) floats, in(vreg) halves, options(pure, nomem, nostack)) };
    floats
}

#[inline(always)]
fn each<A, B>([low, high]: [A; 2], operation: impl Fn(A) -> B) -> [B; 2] {
    [operation(low), operation(high)]
}

#[inline(always)]
fn zip<A: Copy, B: Copy>(a: [A; 2], b: [B; 2], operation: impl Fn(A, B) -> A) -> [A; 2] {
    [operation(a[0], b[0]), operation(a[1], b[1])]
}

impl Simd for Neon {
    const NAME: &'static str = "neon";
    type Floats = [float32x4_t; 2];
    type Integers = [int32x4_t; 2];
    type Sums = Self::Integers;
    type Bytes = [uint8x16_t; 2];
    type Unsigned = Self::Signed;
    type Signed = [int8x16_t; 2];
    type Quad = i32;

    fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        neon!(self, with_features(work))
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        cast([value; LANES])
    }

    #[inline(always)]
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        zip(a, b, |a, b| neon!(self, vaddq_f32(a, b)))
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        zip(a, b, |a, b| neon!(self, vmulq_f32(a, b)))
    }

    #[inline(always)]
    fn add_exact_product(self, sum: Self::Floats, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        each([0, 1], |half| neon!(self, vfmaq_f32(sum[half], a[half], b[half])))
    }

    #[inline(always)]
    fn to_array(self, floats: Self::Floats) -> [f32; LANES] {
        cast(floats)
    }

    #[inline(always)]
    fn load_f32(self, words: &Words) -> Self::Floats {
        cast(*words)
    }

    #[inline(always)]
    fn load_bf16(self, halves: &Halves) -> Self::Floats {
        cast(each(cast(*halves), |halves| neon!(self, vshll_n_u16::<16>(halves))))
    }

    #[inline(always)]
    fn load_f16(self, halves: &Halves) -> Self::Floats {
        each(cast(*halves), |halves| neon!(self, widen_halves(halves)))
    }

    #[inline(always)]
    fn field(self, halves: &Halves, from: usize, count: usize, is_signed: bool) -> Self::Floats {
        // A shift by a negative count goes right.
        let (up, down) = (cast([(32 - from - count) as i32; 4]), cast([count as i32 - 32; 4]));
        let raised = each(cast(*halves), |halves| neon!(self, vshlq_u32(vmovl_u16(halves), up)));
        self.to_floats(each(raised, |raised| {
            neon!(self, if is_signed { vshlq_s32(cast(raised), down) } else { cast(vshlq_u32(raised, down)) })
        }))
    }

    #[inline(always)]
    fn load_bytes(self, words: &Words) -> Self::Bytes {
        cast(*words)
    }

    #[inline(always)]
    fn bits(self, bytes: Self::Bytes, from: usize, count: usize, to: usize) -> Self::Bytes {
        let (by, kept) = (cast([to as i8 - from as i8; 16]), cast([mask(count, to); 16]));
        each(bytes, |bytes| neon!(self, vandq_u8(vshlq_u8(bytes, by), kept)))
    }

    #[inline(always)]
    fn or(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes {
        zip(a, b, |a, b| neon!(self, vorrq_u8(a, b)))
    }

    #[inline(always)]
    fn look_up(self, table: &[i8; 16], indices: Self::Bytes) -> Self::Bytes {
        each(indices, |indices| neon!(self, vqtbl1q_u8(cast(*table), indices)))
    }

    #[inline(always)]
    fn quad(activations: [i8; 4]) -> i32 {
        cast(activations)
    }

    #[inline(always)]
    fn zero_integers(self) -> Self::Integers {
        cast([0; LANES])
    }

    #[inline(always)]
    fn zero_sums(self) -> Self::Sums {
        self.zero_integers()
    }

    #[inline(always)]
    fn to_floats(self, integers: Self::Integers) -> Self::Floats {
        each(integers, |integers| neon!(self, vcvtq_f32_s32(integers)))
    }

    #[inline(always)]
    fn unsigned(self, bytes: Self::Bytes) -> Self::Unsigned {
        cast(bytes)
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: Self::Sums, weights: Self::Unsigned, quad: &i32) -> Self::Sums {
        self.dot_signed(sums, weights, quad)
    }

    #[inline(always)]
    fn add_sums(self, integers: Self::Integers, sums: Self::Sums) -> Self::Integers {
        zip(integers, sums, |a, b| neon!(self, vaddq_s32(a, b)))
    }

    #[inline(always)]
    fn signed(self, bytes: Self::Bytes) -> Self::Signed {
        cast(bytes)
    }

    #[inline(always)]
    fn dot_signed(self, integers: Self::Integers, weights: Self::Signed, quad: &i32) -> Self::Integers {
        let quad = cast([*quad; 4]);
        [neon!(self, add_dot(integers[0], weights[0], quad)), neon!(self, add_dot(integers[1], weights[1], quad))]
    }
}
