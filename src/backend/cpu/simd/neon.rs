//! 64-bit Arm with the dot product extension.
#![allow(unsafe_code)]

use super::lanes::{Lanes, Simd, mask, read};
use crate::exact::{BLOCK, SETTLED};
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

impl Lanes for Neon {
    const LANES: usize = 4;
    const HAS_F16: bool = true;
    type Floats = float32x4_t;
    type Integers = int32x4_t;
    type Bytes = uint8x16_t;

    fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        neon!(self, with_features(work))
    }

    #[inline(always)]
    fn splat(self, value: f32) -> float32x4_t {
        cast([value; 4])
    }

    #[inline(always)]
    fn add(self, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        neon!(self, vaddq_f32(a, b))
    }

    #[inline(always)]
    fn mul(self, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        neon!(self, vmulq_f32(a, b))
    }

    #[inline(always)]
    fn add_exact_product(self, sum: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        neon!(self, vfmaq_f32(sum, a, b))
    }

    #[inline(always)]
    fn flush(self, floats: float32x4_t) -> float32x4_t {
        let magnitudes = neon!(self, vandq_u32(cast(floats), cast([u32::MAX >> 1; 4])));
        cast(neon!(self, vandq_u32(cast(floats), vcgeq_u32(magnitudes, cast([SETTLED.start; 4])))))
    }

    #[inline(always)]
    fn settle(self, floats: float32x4_t, largest: &mut int32x4_t) -> float32x4_t {
        let magnitudes = neon!(self, vandq_u32(cast(floats), cast([u32::MAX >> 1; 4])));
        *largest = neon!(self, vmaxq_s32(*largest, cast(magnitudes)));
        let from_start = neon!(self, vcgeq_u32(magnitudes, cast([SETTLED.start; 4])));
        let before_end = neon!(self, vcltq_u32(magnitudes, cast([SETTLED.end; 4])));
        cast(neon!(self, vandq_u32(cast(floats), vandq_u32(from_start, before_end))))
    }

    #[inline(always)]
    fn store(self, floats: float32x4_t, target: &mut [f32]) {
        target[..4].copy_from_slice(&cast::<_, [f32; 4]>(floats));
    }

    #[inline(always)]
    fn load_f32(self, bytes: &[u8]) -> float32x4_t {
        read(bytes)
    }

    #[inline(always)]
    fn load_bf16(self, bytes: &[u8]) -> float32x4_t {
        cast(neon!(self, vshll_n_u16::<16>(read(bytes))))
    }

    #[inline(always)]
    fn load_f16(self, bytes: &[u8]) -> float32x4_t {
        neon!(self, widen_halves(read(bytes)))
    }

    #[inline(always)]
    fn load_field(self, bytes: &[u8], from: usize, count: usize, is_signed: bool) -> float32x4_t {
        let up = self.splat_integer((32 - from - count) as i32);
        // A shift by a negative count goes right.
        let down = self.splat_integer(count as i32 - 32);
        let raised = neon!(self, vshlq_u32(vmovl_u16(read(bytes)), up));
        self.to_floats(neon!(
            self,
            if is_signed { vshlq_s32(cast(raised), down) } else { cast(vshlq_u32(raised, down)) }
        ))
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[u8]) -> uint8x16_t {
        read(bytes)
    }

    #[inline(always)]
    fn bits(self, bytes: uint8x16_t, from: usize, count: usize, to: usize) -> uint8x16_t {
        let by = cast([to as i8 - from as i8; 16]);
        neon!(self, vandq_u8(vshlq_u8(bytes, by), cast([mask(count, to); 16])))
    }

    #[inline(always)]
    fn or(self, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        neon!(self, vorrq_u8(a, b))
    }

    #[inline(always)]
    fn look_up(self, table: &[i8; 16], indices: uint8x16_t) -> uint8x16_t {
        neon!(self, vqtbl1q_u8(cast(*table), indices))
    }

    #[inline(always)]
    fn splat_integer(self, value: i32) -> int32x4_t {
        cast([value; 4])
    }

    #[inline(always)]
    fn add_integers(self, a: int32x4_t, b: int32x4_t) -> int32x4_t {
        neon!(self, vaddq_s32(a, b))
    }

    #[inline(always)]
    fn floats_of_bits(self, integers: int32x4_t) -> float32x4_t {
        cast(integers)
    }

    #[inline(always)]
    fn to_floats(self, integers: int32x4_t) -> float32x4_t {
        neon!(self, vcvtq_f32_s32(integers))
    }
}

impl Simd for Neon {
    const NAME: &'static str = "neon";
    type Weights = int8x16_t;
    type Quads = [i32; BLOCK / 4];

    #[inline(always)]
    fn quads(activations: &[i8; BLOCK]) -> Self::Quads {
        cast(*activations)
    }

    #[inline(always)]
    fn unsigned(self, bytes: uint8x16_t) -> int8x16_t {
        cast(bytes)
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: int32x4_t, weights: int8x16_t, quads: &Self::Quads, quad: usize) -> int32x4_t {
        self.dot_signed(sums, weights, quads, quad)
    }

    #[inline(always)]
    fn signed(self, bytes: uint8x16_t) -> int8x16_t {
        cast(bytes)
    }

    #[inline(always)]
    fn dot_signed(self, totals: int32x4_t, weights: int8x16_t, quads: &Self::Quads, quad: usize) -> int32x4_t {
        neon!(self, add_dot(totals, weights, cast([quads[quad]; 4])))
    }
}
