//! WebAssembly's 128-bit SIMD. Its only dot product takes 16-bit numbers. Relaxed SIMD, in the builds that have it, adds
//! one of bytes, which is exact as long as one side is within 0..=127.

use super::lanes::{Lanes, Simd, mask, read};
use crate::exact::{BLOCK, SETTLED, power_of_two};
use bytemuck::cast;
use std::arch::wasm32::*;
use std::hint::black_box;

#[derive(Clone, Copy)]
pub struct Simd128<const IS_RELAXED: bool> {
    /// Zero, though no compiler can tell.
    hidden_zero: v128,
    hidden_count: usize,
}

impl<const IS_RELAXED: bool> Simd128<IS_RELAXED> {
    /// V8 builds a literal anew in each turn of a loop, in three instructions. This it keeps in a register.
    #[inline(always)]
    fn constant(self, literal: v128) -> v128 {
        v128_or(self.hidden_zero, literal)
    }

    #[inline(always)]
    fn word(self, bits: u32) -> v128 {
        self.constant(u32x4_splat(bits))
    }
}

/// Four 16-bit numbers with their signs extended.
#[inline(always)]
fn widen(bytes: &[u8]) -> v128 {
    i32x4_extend_low_i16x8(u64x2(read(bytes), 0))
}

impl<const IS_RELAXED: bool> Lanes for Simd128<IS_RELAXED> {
    const LANES: usize = 4;
    type Floats = v128;
    type Integers = v128;
    type Bytes = v128;

    fn detect() -> Option<Self> {
        Some(Self { hidden_zero: black_box(u32x4_splat(0)), hidden_count: black_box(0) })
    }

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    /// Wasm is a stack machine, so unrolled code finishes one sum before it begins the next, and V8 keeps that order.
    #[inline(always)]
    fn turns(self, count: usize) -> usize {
        if count == 1 { 1 } else { (count + self.hidden_count).max(1) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> v128 {
        f32x4_splat(value)
    }

    #[inline(always)]
    fn add(self, a: v128, b: v128) -> v128 {
        f32x4_add(a, b)
    }

    #[inline(always)]
    fn mul(self, a: v128, b: v128) -> v128 {
        f32x4_mul(a, b)
    }

    /// Whether the browser fuses or not makes no difference.
    #[inline(always)]
    fn add_exact_product(self, sum: v128, a: v128, b: v128) -> v128 {
        if IS_RELAXED { f32x4_relaxed_madd(a, b, sum) } else { f32x4_add(sum, f32x4_mul(a, b)) }
    }

    #[inline(always)]
    fn flush(self, floats: v128) -> v128 {
        let magnitudes = v128_and(floats, self.word(u32::MAX >> 1));
        v128_and(floats, i32x4_gt(magnitudes, self.word(SETTLED.start - 1)))
    }

    #[inline(always)]
    fn settle(self, floats: v128, largest: &mut v128) -> v128 {
        let magnitudes = v128_and(floats, self.word(u32::MAX >> 1));
        *largest = i32x4_max(*largest, magnitudes);
        let from_start = i32x4_gt(magnitudes, self.word(SETTLED.start - 1));
        let before_end = i32x4_gt(self.word(SETTLED.end), magnitudes);
        v128_and(floats, v128_and(from_start, before_end))
    }

    #[inline(always)]
    fn store(self, floats: v128, target: &mut [f32]) {
        target[..4].copy_from_slice(&cast::<_, [f32; 4]>(floats));
    }

    #[inline(always)]
    fn load_f32(self, bytes: &[u8]) -> v128 {
        read(bytes)
    }

    #[inline(always)]
    fn load_bf16(self, bytes: &[u8]) -> v128 {
        i32x4_shl(widen(bytes), 16)
    }

    /// The steps of `exact::half_to_float`.
    #[inline(always)]
    fn load_f16(self, bytes: &[u8]) -> v128 {
        let raised = i32x4_shl(widen(bytes), 13);
        let magnitude = v128_and(raised, self.word(0x7fff << 13));
        let least_normal = self.word(power_of_two(-14).to_bits());
        let as_normal = i32x4_add(magnitude, self.word(112 << 23));
        let as_subnormal = f32x4_sub(i32x4_add(magnitude, least_normal), least_normal);
        v128_or(i32x4_min(as_normal, as_subnormal), v128_and(raised, self.word(1 << 31)))
    }

    #[inline(always)]
    fn load_normal_f16(self, bytes: &[u8]) -> v128 {
        let unbiased = v128_and(i32x4_shl(widen(bytes), 13), self.word(0x8fff_ffff));
        f32x4_mul(unbiased, self.word(power_of_two(112).to_bits()))
    }

    #[inline(always)]
    fn load_field(self, bytes: &[u8], from: usize, count: usize, is_signed: bool) -> v128 {
        let raised = i32x4_shl(widen(bytes), (32 - from - count) as u32);
        let down = 32 - count as u32;
        self.to_floats(if is_signed { i32x4_shr(raised, down) } else { u32x4_shr(raised, down) })
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[u8]) -> v128 {
        read(bytes)
    }

    #[inline(always)]
    fn bits(self, bytes: v128, from: usize, count: usize, to: usize) -> v128 {
        let by = from.abs_diff(to) as u32;
        let moved = if from > to { u16x8_shr(bytes, by) } else { u16x8_shl(bytes, by) };
        v128_and(moved, self.constant(u8x16_splat(mask(count, to))))
    }

    #[inline(always)]
    fn or(self, a: v128, b: v128) -> v128 {
        v128_or(a, b)
    }

    /// The relaxed form differs only for indices above 15.
    #[inline(always)]
    fn look_up(self, table: &[i8; 16], indices: v128) -> v128 {
        let table = self.constant(cast(*table));
        if IS_RELAXED { i8x16_relaxed_swizzle(table, indices) } else { i8x16_swizzle(table, indices) }
    }

    #[inline(always)]
    fn splat_integer(self, value: i32) -> v128 {
        i32x4_splat(value)
    }

    #[inline(always)]
    fn add_integers(self, a: v128, b: v128) -> v128 {
        i32x4_add(a, b)
    }

    #[inline(always)]
    fn floats_of_bits(self, integers: v128) -> v128 {
        integers
    }

    #[inline(always)]
    fn to_floats(self, integers: v128) -> v128 {
        f32x4_convert_i32x4(integers)
    }
}

impl Simd for Simd128<false> {
    const NAME: &'static str = "simd128";
    /// Each lane's weights 0 and 2, then its weights 1 and 3: the two bytes of a 16-bit number part that way.
    type Weights = [v128; 2];
    /// As 16-bit numbers, in the weights' order.
    type Quads = [[i32; 2]; BLOCK / 4];

    #[inline(always)]
    fn quads(activations: &[i8; BLOCK]) -> Self::Quads {
        let mut quads = [[0; 4]; BLOCK / 4];
        for (quad, &[a, b, c, d]) in quads.iter_mut().zip(activations.as_chunks().0) {
            *quad = [a.into(), c.into(), b.into(), d.into()];
        }
        cast::<[[i16; 4]; BLOCK / 4], _>(quads)
    }

    #[inline(always)]
    fn unsigned(self, bytes: v128) -> [v128; 2] {
        [v128_and(bytes, self.constant(u16x8_splat(255))), u16x8_shr(bytes, 8)]
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: v128, weights: [v128; 2], quads: &Self::Quads, quad: usize) -> v128 {
        self.dot_signed(sums, weights, quads, quad)
    }

    #[inline(always)]
    fn signed(self, bytes: v128) -> [v128; 2] {
        [i16x8_shr(i16x8_shl(bytes, 8), 8), i16x8_shr(bytes, 8)]
    }

    #[inline(always)]
    fn dot_signed(self, totals: v128, weights: [v128; 2], quads: &Self::Quads, quad: usize) -> v128 {
        let even = i32x4_dot_i16x8(weights[0], i32x4_splat(quads[quad][0]));
        let odd = i32x4_dot_i16x8(weights[1], i32x4_splat(quads[quad][1]));
        i32x4_add(totals, i32x4_add(even, odd))
    }
}

/// A byte for each activation.
#[derive(Clone, Copy)]
pub struct RelaxedQuads {
    bytes: [i32; BLOCK / 4],
    magnitudes: [i32; BLOCK / 4],
    /// All ones where the activation is negative.
    signs: [i32; BLOCK / 4],
}

impl Simd for Simd128<true> {
    const NAME: &'static str = "relaxed-simd";
    type Weights = v128;
    type Quads = RelaxedQuads;

    #[inline(always)]
    fn quads(activations: &[i8; BLOCK]) -> RelaxedQuads {
        let [first, second]: [v128; 2] = cast(*activations);
        let zero = i8x16_splat(0);
        RelaxedQuads {
            bytes: cast(*activations),
            magnitudes: cast([i8x16_abs(first), i8x16_abs(second)]),
            signs: cast([i8x16_lt(first, zero), i8x16_lt(second, zero)]),
        }
    }

    #[inline(always)]
    fn unsigned(self, bytes: v128) -> v128 {
        bytes
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: v128, weights: v128, quads: &Self::Quads, quad: usize) -> v128 {
        i16x8_add(sums, i16x8_relaxed_dot_i8x16_i7x16(i32x4_splat(quads.bytes[quad]), weights))
    }

    /// It never saturates. LLVM would move plain adds behind all the products, which then overflow the registers.
    #[inline(always)]
    fn join_sums(self, a: v128, b: v128) -> v128 {
        i16x8_add_sat(a, b)
    }

    #[inline(always)]
    fn add_sums(self, totals: v128, sums: v128) -> v128 {
        i32x4_add(totals, i32x4_dot_i16x8(sums, self.constant(i16x8_splat(1))))
    }

    #[inline(always)]
    fn signed(self, bytes: v128) -> v128 {
        bytes
    }

    /// An activation's magnitude has 7 bits, and its sign flips the weight's bits. A pair of products cannot saturate:
    /// 2 * 128 * 127 is 32,512.
    #[inline(always)]
    fn dot_signed(self, totals: v128, weights: v128, quads: &Self::Quads, quad: usize) -> v128 {
        let flipped = v128_xor(weights, i32x4_splat(quads.signs[quad]));
        self.add_sums(totals, i16x8_relaxed_dot_i8x16_i7x16(flipped, i32x4_splat(quads.magnitudes[quad])))
    }

    /// Flipping a weight's bits gives one less than its negation.
    #[inline(always)]
    fn signed_shortfall(activation: i8) -> i16 {
        (-i16::from(activation)).max(0)
    }
}
