//! Plain arrays, for CPUs that have no file here. The compiler vectorises what it can.

use super::{Halves, LANES, Simd, Words};
use crate::exact::half_to_float;
use std::array::from_fn;

#[derive(Clone, Copy)]
pub struct Portable;

impl Simd for Portable {
    const NAME: &'static str = "portable";
    type Floats = [f32; LANES];
    type Sums = [i32; LANES];
    type Weights = [i8; 4 * LANES];
    type Quad = [i8; 4];

    fn detect() -> Option<Self> {
        Some(Self)
    }

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        [value; LANES]
    }

    #[inline(always)]
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] + b[lane])
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn to_array(self, floats: Self::Floats) -> [f32; LANES] {
        floats
    }

    #[inline(always)]
    fn load_f32(self, words: &Words) -> Self::Floats {
        from_fn(|lane| f32::from_le_bytes(words.as_chunks().0[lane]))
    }

    #[inline(always)]
    fn load_bf16(self, halves: &Halves) -> Self::Floats {
        from_fn(|lane| f32::from_bits(u32::from(u16::from_le_bytes(halves.as_chunks().0[lane])) << 16))
    }

    #[inline(always)]
    fn load_f16(self, halves: &Halves) -> Self::Floats {
        from_fn(|lane| half_to_float(u16::from_le_bytes(halves.as_chunks().0[lane])))
    }

    #[inline(always)]
    fn quad(activations: [i8; 4]) -> Self::Quad {
        activations
    }

    #[inline(always)]
    fn zero_sums(self) -> Self::Sums {
        [0; LANES]
    }

    #[inline(always)]
    fn nibbles(self, words: &Words, high: bool) -> Self::Weights {
        from_fn(|index| if high { words[index] >> 4 } else { words[index] & 15 } as i8)
    }

    #[inline(always)]
    fn dot_nibbles(self, sums: Self::Sums, weights: Self::Weights, quad: &Self::Quad) -> Self::Sums {
        self.dot_bytes(sums, weights, quad)
    }

    #[inline(always)]
    fn nibble_totals(self, sums: Self::Sums, offset: i32) -> Self::Floats {
        from_fn(|lane| (sums[lane] + offset) as f32)
    }

    #[inline(always)]
    fn bytes(self, words: &Words) -> Self::Weights {
        bytemuck::cast(*words)
    }

    #[inline(always)]
    fn dot_bytes(self, sums: Self::Sums, weights: Self::Weights, quad: &Self::Quad) -> Self::Sums {
        let product = |lane: usize, index: usize| i32::from(weights[4 * lane + index]) * i32::from(quad[index]);
        from_fn(|lane| sums[lane] + product(lane, 0) + product(lane, 1) + product(lane, 2) + product(lane, 3))
    }

    #[inline(always)]
    fn byte_totals(self, sums: Self::Sums) -> Self::Floats {
        self.nibble_totals(sums, 0)
    }
}
