//! One block of eight rows times one block of a few tokens, for each weight format.

use super::simd::{Halves, LANES, Simd, Words};
use crate::exact::BLOCK;
use crate::quant::{Format, Layout};

/// One packed block of activations. What integer formats read comes first, to share a cache line.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Operand<S: Simd> {
    pub quads: [S::Quad; BLOCK / 4],
    pub scale: f32,
    pub integer_sum: i32,
    pub squares: f32,
    pub floats: [f32; BLOCK],
}

impl<S: Simd> Default for Operand<S> {
    fn default() -> Self {
        Self { quads: Default::default(), scale: 0.0, integer_sum: 0, squares: 0.0, floats: [0.0; BLOCK] }
    }
}

/// A lane's share of a load is one float weight, or four bytes of integer ones.
pub fn layout(format: Format) -> Layout {
    Layout { rows: LANES, unit: if format.is_float() { format.row().block_bytes / BLOCK } else { 4 } }
}

pub trait Dot {
    const FORMAT: Format;
    const BYTES: usize = LANES * Self::FORMAT.row().block_bytes;

    /// Each token's term for each of the rows. `block` has [`Self::BYTES`] bytes.
    fn terms<S: Simd, const N: usize>(simd: S, block: &[u8], operands: [&Operand<S>; N]) -> [S::Floats; N];
}

pub struct Q4_0;
pub struct Q8_0;
pub struct F16;
pub struct BF16;
pub struct F32;

impl Dot for Q4_0 {
    const FORMAT: Format = Format::Q4_0;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(simd: S, block: &[u8], operands: [&Operand<S>; N]) -> [S::Floats; N] {
        let (words, mut terms) = split_scales(simd, block, operands);
        let mut sums = [simd.zero_sums(); N];
        for (index, words) in words[..4].iter().enumerate() {
            for (high, quad) in [(false, index), (true, index + 4)] {
                let weights = simd.nibbles(words, high);
                for token in 0..N {
                    sums[token] = simd.dot_nibbles(sums[token], weights, &operands[token].quads[quad]);
                }
            }
        }
        for token in 0..N {
            terms[token] = simd.mul(simd.nibble_totals(sums[token], -8 * operands[token].integer_sum), terms[token]);
        }
        terms
    }
}

impl Dot for Q8_0 {
    const FORMAT: Format = Format::Q8_0;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(simd: S, block: &[u8], operands: [&Operand<S>; N]) -> [S::Floats; N] {
        let (words, mut terms) = split_scales(simd, block, operands);
        let mut sums = [simd.zero_sums(); N];
        for (quad, words) in words[..8].iter().enumerate() {
            let weights = simd.bytes(words);
            for token in 0..N {
                sums[token] = simd.dot_bytes(sums[token], weights, &operands[token].quads[quad]);
            }
        }
        for token in 0..N {
            terms[token] = simd.mul(simd.byte_totals(sums[token]), terms[token]);
        }
        terms
    }
}

/// An integer block's weights, and its scales times each token's.
#[inline(always)]
fn split_scales<'a, S: Simd, const N: usize>(
    simd: S,
    block: &'a [u8],
    operands: [&Operand<S>; N],
) -> (&'a [Words], [S::Floats; N]) {
    let (words, scales): (_, &Halves) = block.split_last_chunk().expect("a block ends with its scales");
    let mut products = [simd.load_f16(scales); N];
    for token in 0..N {
        products[token] = simd.mul(products[token], simd.splat(operands[token].scale));
    }
    (words.as_chunks().0, products)
}

macro_rules! float_dot {
    ($format:ident, $load:ident, exact: $exact:literal) => {
        impl Dot for $format {
            const FORMAT: Format = Format::$format;

            #[inline(always)]
            fn terms<S: Simd, const N: usize>(simd: S, block: &[u8], operands: [&Operand<S>; N]) -> [S::Floats; N] {
                let mut sums = [simd.splat(0.0); N];
                for (column, weights) in block.as_chunks().0[..BLOCK].iter().enumerate() {
                    let weights = simd.$load(weights);
                    for token in 0..N {
                        let activation = simd.splat(operands[token].floats[column]);
                        sums[token] = match $exact {
                            true => simd.add_exact_product(sums[token], weights, activation),
                            false => simd.add(sums[token], simd.mul(weights, activation)),
                        };
                    }
                }
                sums
            }
        }
    };
}

float_dot!(F16, load_f16, exact: true);
float_dot!(BF16, load_bf16, exact: true);
float_dot!(F32, load_f32, exact: false);
