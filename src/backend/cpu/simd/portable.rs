//! Plain arrays, for CPUs that have no file here. The compiler vectorises what it can.

use super::lanes::{Halves, LANES, Simd, Words, mask};
use crate::exact::half_to_float;
use std::array::from_fn;

#[derive(Clone, Copy)]
pub struct Portable;

impl Simd for Portable {
    const NAME: &'static str = "portable";
    type Floats = [f32; LANES];
    type Integers = [i32; LANES];
    type Sums = [i32; LANES];
    type Bytes = Words;
    type Unsigned = Words;
    type Signed = Words;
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
    fn field(self, halves: &Halves, from: usize, count: usize, is_signed: bool) -> Self::Floats {
        from_fn(|lane| {
            let raised = u16::from_le_bytes(halves.as_chunks().0[lane]) << (16 - from - count);
            if is_signed { f32::from(raised as i16 >> (16 - count)) } else { f32::from(raised >> (16 - count)) }
        })
    }

    #[inline(always)]
    fn load_bytes(self, words: &Words) -> Words {
        *words
    }

    #[inline(always)]
    fn bits(self, bytes: Words, from: usize, count: usize, to: usize) -> Words {
        from_fn(|index| bytes[index] >> from << to & mask(count, to))
    }

    #[inline(always)]
    fn or(self, a: Words, b: Words) -> Words {
        from_fn(|index| a[index] | b[index])
    }

    #[inline(always)]
    fn look_up(self, table: &[i8; 16], indices: Words) -> Words {
        from_fn(|index| table[usize::from(indices[index] & 15)] as u8)
    }

    #[inline(always)]
    fn quad(activations: [i8; 4]) -> Self::Quad {
        activations
    }

    #[inline(always)]
    fn zero_integers(self) -> Self::Integers {
        [0; LANES]
    }

    #[inline(always)]
    fn zero_sums(self) -> Self::Sums {
        [0; LANES]
    }

    #[inline(always)]
    fn to_floats(self, integers: Self::Integers) -> Self::Floats {
        from_fn(|lane| integers[lane] as f32)
    }

    #[inline(always)]
    fn unsigned(self, bytes: Words) -> Words {
        bytes
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: Self::Sums, weights: Words, quad: &Self::Quad) -> Self::Sums {
        self.dot_signed(sums, weights, quad)
    }

    #[inline(always)]
    fn add_sums(self, integers: Self::Integers, sums: Self::Sums) -> Self::Integers {
        from_fn(|lane| integers[lane] + sums[lane])
    }

    #[inline(always)]
    fn signed(self, bytes: Words) -> Words {
        bytes
    }

    #[inline(always)]
    fn dot_signed(self, integers: Self::Integers, weights: Words, quad: &Self::Quad) -> Self::Integers {
        let product = |lane: usize, index: usize| i32::from(weights[4 * lane + index] as i8) * i32::from(quad[index]);
        from_fn(|lane| integers[lane] + product(lane, 0) + product(lane, 1) + product(lane, 2) + product(lane, 3))
    }
}
