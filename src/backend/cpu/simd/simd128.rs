//! WebAssembly's 128-bit SIMD, two vectors to the eight lanes. Its only dot product takes 16-bit numbers. Relaxed SIMD,
//! in the builds that have it, adds one of bytes, which is exact as long as one side is below 128.

use super::lanes::{Halves, LANES, Simd, Words, mask};
use crate::exact::power_of_two;
use bytemuck::cast;
use std::arch::wasm32::*;
use std::hint::black_box;

#[derive(Clone, Copy)]
pub struct Simd128<const IS_RELAXED: bool> {
    /// What widening an f16 takes. V8 builds a constant anew in each turn of a loop, but keeps these in registers.
    half_mask: v128,
    half_scale: v128,
}

type Pair = [v128; 2];

#[inline(always)]
fn each([low, high]: Pair, operation: impl Fn(v128) -> v128) -> Pair {
    [operation(low), operation(high)]
}

#[inline(always)]
fn zip(a: Pair, b: Pair, operation: impl Fn(v128, v128) -> v128) -> Pair {
    [operation(a[0], b[0]), operation(a[1], b[1])]
}

/// Each 16-bit number with its sign extended to 32 bits.
#[inline(always)]
fn widen(halves: &Halves) -> Pair {
    [i32x4_extend_low_i16x8(cast(*halves)), i32x4_extend_high_i16x8(cast(*halves))]
}

/// Two forms of four activations: as bytes, and as 16-bit numbers in the order of [`Simd128::signed`].
#[derive(Clone, Copy, Default)]
pub struct Quad {
    bytes: i32,
    halves: [i32; 2],
}

impl<const IS_RELAXED: bool> Simd for Simd128<IS_RELAXED> {
    const NAME: &'static str = if IS_RELAXED { "relaxed-simd" } else { "simd128" };
    type Floats = Pair;
    type Integers = Pair;
    type Sums = Pair;
    type Bytes = Pair;
    type Unsigned = [Pair; 2];
    /// Each lane's weights 0 and 2, then its weights 1 and 3: the two bytes of a 16-bit number part that way.
    type Signed = [Pair; 2];
    type Quad = Quad;

    fn detect() -> Option<Self> {
        Some(black_box(Self { half_mask: u32x4_splat(0x8fff_ffff), half_scale: f32x4_splat(power_of_two(112)) }))
    }

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Pair {
        [f32x4_splat(value); 2]
    }

    #[inline(always)]
    fn add(self, a: Pair, b: Pair) -> Pair {
        zip(a, b, |a, b| f32x4_add(a, b))
    }

    #[inline(always)]
    fn mul(self, a: Pair, b: Pair) -> Pair {
        zip(a, b, |a, b| f32x4_mul(a, b))
    }

    /// Whether the browser fuses or not makes no difference.
    #[inline(always)]
    fn add_exact_product(self, sum: Pair, a: Pair, b: Pair) -> Pair {
        if !IS_RELAXED {
            return self.add(sum, self.mul(a, b));
        }
        [f32x4_relaxed_madd(a[0], b[0], sum[0]), f32x4_relaxed_madd(a[1], b[1], sum[1])]
    }

    #[inline(always)]
    fn to_array(self, floats: Pair) -> [f32; LANES] {
        cast(floats)
    }

    #[inline(always)]
    fn load_f32(self, words: &Words) -> Pair {
        cast(*words)
    }

    #[inline(always)]
    fn load_bf16(self, halves: &Halves) -> Pair {
        each(widen(halves), |half| i32x4_shl(half, 16))
    }

    /// The steps of `exact::half_to_float`.
    #[inline(always)]
    fn load_f16(self, halves: &Halves) -> Pair {
        each(widen(halves), |half| {
            let shifted = i32x4_shl(v128_and(half, u32x4_splat(0x7fff)), 13);
            let as_normal = i32x4_add(shifted, i32x4_splat(112 << 23));
            let as_subnormal = f32x4_sub(i32x4_add(shifted, i32x4_splat(113 << 23)), f32x4_splat(power_of_two(-14)));
            v128_or(i32x4_min(as_normal, as_subnormal), v128_and(half, u32x4_splat(1 << 31)))
        })
    }

    #[inline(always)]
    fn load_normal_f16(self, halves: &Halves) -> Pair {
        let unbiased = each(widen(halves), |half| v128_and(i32x4_shl(half, 13), self.half_mask));
        self.mul(unbiased, [self.half_scale; 2])
    }

    #[inline(always)]
    fn field(self, halves: &Halves, from: usize, count: usize, is_signed: bool) -> Pair {
        let (raised, down) =
            (each(widen(halves), |half| i32x4_shl(half, (32 - from - count) as u32)), 32 - count as u32);
        self.to_floats(each(raised, |raised| if is_signed { i32x4_shr(raised, down) } else { u32x4_shr(raised, down) }))
    }

    #[inline(always)]
    fn load_bytes(self, words: &Words) -> Pair {
        cast(*words)
    }

    #[inline(always)]
    fn bits(self, bytes: Pair, from: usize, count: usize, to: usize) -> Pair {
        let by = from.abs_diff(to) as u32;
        let moved = each(bytes, |bytes| if from > to { u16x8_shr(bytes, by) } else { u16x8_shl(bytes, by) });
        each(moved, |moved| v128_and(moved, u8x16_splat(mask(count, to))))
    }

    #[inline(always)]
    fn or(self, a: Pair, b: Pair) -> Pair {
        zip(a, b, |a, b| v128_or(a, b))
    }

    #[inline(always)]
    fn look_up(self, table: &[i8; 16], indices: Pair) -> Pair {
        each(indices, |indices| i8x16_swizzle(cast(*table), indices))
    }

    #[inline(always)]
    fn quad([a, b, c, d]: [i8; 4]) -> Quad {
        Quad { bytes: cast([a, b, c, d]), halves: cast([a, c, b, d].map(i16::from)) }
    }

    #[inline(always)]
    fn zero_integers(self) -> Pair {
        [i32x4_splat(0); 2]
    }

    #[inline(always)]
    fn zero_sums(self) -> Pair {
        self.zero_integers()
    }

    #[inline(always)]
    fn to_floats(self, integers: Pair) -> Pair {
        each(integers, |integers| f32x4_convert_i32x4(integers))
    }

    #[inline(always)]
    fn unsigned(self, bytes: Pair) -> [Pair; 2] {
        if IS_RELAXED {
            return [bytes; 2];
        }
        [each(bytes, |bytes| v128_and(bytes, u16x8_splat(255))), each(bytes, |bytes| u16x8_shr(bytes, 8))]
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: Pair, weights: [Pair; 2], quad: &Quad) -> Pair {
        if !IS_RELAXED {
            return self.dot_signed(sums, weights, quad);
        }
        let quad = i32x4_splat(quad.bytes);
        zip(sums, weights[0], |sum, weights| i16x8_add(sum, i16x8_relaxed_dot_i8x16_i7x16(quad, weights)))
    }

    #[inline(always)]
    fn add_sums(self, integers: Pair, sums: Pair) -> Pair {
        zip(integers, sums, |a, b| i32x4_add(a, if IS_RELAXED { i32x4_extadd_pairwise_i16x8(b) } else { b }))
    }

    #[inline(always)]
    fn signed(self, bytes: Pair) -> [Pair; 2] {
        [each(bytes, |bytes| i16x8_shr(i16x8_shl(bytes, 8), 8)), each(bytes, |bytes| i16x8_shr(bytes, 8))]
    }

    #[inline(always)]
    fn dot_signed(self, integers: Pair, weights: [Pair; 2], quad: &Quad) -> Pair {
        let add_dots = |sums, half: usize| {
            zip(sums, weights[half], |sum, weights| {
                i32x4_add(sum, i32x4_dot_i16x8(weights, i32x4_splat(quad.halves[half])))
            })
        };
        add_dots(add_dots(integers, 0), 1)
    }
}
