//! Plain arrays, for CPUs that have no file here. The compiler vectorises what it can.

use super::lanes::{Lanes, Simd, mask, read};
use crate::exact::{BLOCK, flush, half_to_float, settle};
use bytemuck::cast;
use std::array::from_fn;

const LANES: usize = 8;

type Words = [u8; 4 * LANES];

#[derive(Clone, Copy)]
pub struct Portable;

impl Lanes for Portable {
    const LANES: usize = LANES;
    type Floats = [f32; LANES];
    type Integers = [i32; LANES];
    type Bytes = Words;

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
    fn flush(self, floats: Self::Floats) -> Self::Floats {
        floats.map(flush)
    }

    #[inline(always)]
    fn settle(self, floats: Self::Floats, largest: &mut Self::Integers) -> Self::Floats {
        *largest = from_fn(|lane| largest[lane].max(floats[lane].abs().to_bits() as i32));
        floats.map(|value| settle(value, &mut false))
    }

    #[inline(always)]
    fn store(self, floats: Self::Floats, target: &mut [f32]) {
        target[..LANES].copy_from_slice(&floats);
    }

    #[inline(always)]
    fn load_f32(self, bytes: &[u8]) -> Self::Floats {
        from_fn(|lane| f32::from_le_bytes(bytes.as_chunks().0[lane]))
    }

    #[inline(always)]
    fn load_bf16(self, bytes: &[u8]) -> Self::Floats {
        from_fn(|lane| f32::from_bits(u32::from(u16::from_le_bytes(bytes.as_chunks().0[lane])) << 16))
    }

    #[inline(always)]
    fn load_f16(self, bytes: &[u8]) -> Self::Floats {
        from_fn(|lane| half_to_float(u16::from_le_bytes(bytes.as_chunks().0[lane])))
    }

    #[inline(always)]
    fn load_field(self, bytes: &[u8], from: usize, count: usize, is_signed: bool) -> Self::Floats {
        from_fn(|lane| {
            let raised = u16::from_le_bytes(bytes.as_chunks().0[lane]) << (16 - from - count);
            if is_signed { f32::from(raised as i16 >> (16 - count)) } else { f32::from(raised >> (16 - count)) }
        })
    }

    #[inline(always)]
    fn load_bytes(self, bytes: &[u8]) -> Words {
        read(bytes)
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
    fn splat_integer(self, value: i32) -> Self::Integers {
        [value; LANES]
    }

    #[inline(always)]
    fn add_integers(self, a: Self::Integers, b: Self::Integers) -> Self::Integers {
        from_fn(|lane| a[lane] + b[lane])
    }

    #[inline(always)]
    fn floats_of_bits(self, integers: Self::Integers) -> Self::Floats {
        cast(integers)
    }

    #[inline(always)]
    fn to_floats(self, integers: Self::Integers) -> Self::Floats {
        from_fn(|lane| integers[lane] as f32)
    }
}

impl Simd for Portable {
    const NAME: &'static str = "portable";
    type Weights = Words;
    type Quads = [[i8; 4]; BLOCK / 4];

    #[inline(always)]
    fn quads(activations: &[i8; BLOCK]) -> Self::Quads {
        cast(*activations)
    }

    #[inline(always)]
    fn unsigned(self, bytes: Words) -> Words {
        bytes
    }

    #[inline(always)]
    fn dot_unsigned(self, sums: Self::Integers, weights: Words, quads: &Self::Quads, quad: usize) -> Self::Integers {
        self.dot_signed(sums, weights, quads, quad)
    }

    #[inline(always)]
    fn signed(self, bytes: Words) -> Words {
        bytes
    }

    #[inline(always)]
    fn dot_signed(self, totals: Self::Integers, weights: Words, quads: &Self::Quads, quad: usize) -> Self::Integers {
        let quad = quads[quad];
        let product = |lane: usize, index: usize| i32::from(weights[4 * lane + index] as i8) * i32::from(quad[index]);
        from_fn(|lane| totals[lane] + product(lane, 0) + product(lane, 1) + product(lane, 2) + product(lane, 3))
    }
}
