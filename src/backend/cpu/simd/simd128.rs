//! WebAssembly's 128-bit SIMD, two vectors to the eight lanes. Its only dot product takes 16-bit numbers.

use super::{Halves, LANES, Simd, Words};
use crate::exact::power_of_two;
use bytemuck::cast;
use std::arch::wasm32::*;

#[derive(Clone, Copy)]
pub struct Simd128;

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

impl Simd for Simd128 {
    const NAME: &'static str = "simd128";
    type Floats = Pair;
    type Sums = Pair;
    /// Each lane's weights 0 and 2, then its weights 1 and 3: the two bytes of a 16-bit number part that way.
    type Weights = [Pair; 2];
    type Quad = [i32; 2];

    fn detect() -> Option<Self> {
        Some(Self)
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
        let unbiased = each(widen(halves), |half| v128_and(i32x4_shl(half, 13), u32x4_splat(0x8fff_ffff)));
        self.mul(unbiased, self.splat(power_of_two(112)))
    }

    #[inline(always)]
    fn quad([a, b, c, d]: [i8; 4]) -> [i32; 2] {
        cast([a, c, b, d].map(i16::from))
    }

    #[inline(always)]
    fn zero_sums(self) -> Pair {
        [i32x4_splat(0); 2]
    }

    #[inline(always)]
    fn nibbles(self, words: &Words, high: bool) -> [Pair; 2] {
        let nibble = |shift| each(cast(*words), |word| v128_and(u16x8_shr(word, shift), u16x8_splat(15)));
        if high { [nibble(4), nibble(12)] } else { [nibble(0), nibble(8)] }
    }

    #[inline(always)]
    fn dot_nibbles(self, sums: Pair, weights: [Pair; 2], quad: &[i32; 2]) -> Pair {
        self.dot_bytes(sums, weights, quad)
    }

    #[inline(always)]
    fn nibble_totals(self, sums: Pair, offset: i32) -> Pair {
        self.byte_totals(each(sums, |sum| i32x4_add(sum, i32x4_splat(offset))))
    }

    #[inline(always)]
    fn bytes(self, words: &Words) -> [Pair; 2] {
        let words = cast(*words);
        [each(words, |word| i16x8_shr(i16x8_shl(word, 8), 8)), each(words, |word| i16x8_shr(word, 8))]
    }

    #[inline(always)]
    fn dot_bytes(self, sums: Pair, weights: [Pair; 2], quad: &[i32; 2]) -> Pair {
        let add_dots = |sums, half: usize| {
            zip(sums, weights[half], |sum, weights| i32x4_add(sum, i32x4_dot_i16x8(weights, i32x4_splat(quad[half]))))
        };
        add_dots(add_dots(sums, 0), 1)
    }

    #[inline(always)]
    fn byte_totals(self, sums: Pair) -> Pair {
        each(sums, |sum| f32x4_convert_i32x4(sum))
    }
}
