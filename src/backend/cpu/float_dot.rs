//! One block of a tile of float weights, times the tokens of a batch.

use super::matrix::{STRIP_ROWS, Tile};
use super::simd::{Lanes, MAX_VECTORS, Simd, unrolled};
use crate::exact::BLOCK;
use crate::quant::Format;

/// Vectors that are summed side by side. For two tokens that makes eight chains of adds, which hides their latency.
const STRIP: usize = 4;

type Floats<S> = <S as Lanes>::Floats;

/// The block as f32, by strip and column. `F` indexes `Format::ALL`.
pub struct Widened<S: Simd, const F: usize>([[[Floats<S>; STRIP]; BLOCK]; MAX_VECTORS / STRIP]);

impl<S: Simd, const F: usize> Widened<S, F> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self([[[simd.splat(0.0); STRIP]; BLOCK]; MAX_VECTORS / STRIP])
    }

    #[inline(always)]
    pub fn read(&mut self, simd: S, tile: &Tile<'_>, index: usize) {
        let weight_bytes = const { Format::ALL[F].block_bytes() / BLOCK };
        let blocks = tile.blocks::<F>(index);
        for column in 0..BLOCK {
            unrolled!(vector < S::VECTORS => {
                let (block, row) = blocks.of_vector::<S>(vector);
                let bytes = &block[(column * STRIP_ROWS + row) * weight_bytes..];
                self.0[vector / STRIP][column][vector % STRIP] = match const { Format::ALL[F] } {
                    Format::F16 => simd.load_f16(bytes),
                    Format::BF16 => simd.load_bf16(bytes),
                    _ => simd.load_f32(bytes),
                };
            });
        }
    }

    /// Adds the block's term to each token's sums. A token's operand lies `stride` after the one before.
    #[inline(always)]
    pub fn add_terms(&self, simd: S, operands: &[[f32; BLOCK]], stride: usize, sums: &mut [[Floats<S>; MAX_VECTORS]]) {
        let (pairs, odd) = sums.as_chunks_mut::<2>();
        let mut at = 0;
        for pair in pairs {
            self.add_to(simd, [&operands[at], &operands[at + stride]], pair);
            at += 2 * stride;
        }
        if let Some(last) = odd.first_chunk_mut() {
            self.add_to(simd, [&operands[at]], last);
        }
    }

    #[inline(always)]
    fn add_to<const N: usize>(&self, simd: S, operands: [&[f32; BLOCK]; N], sums: &mut [[Floats<S>; MAX_VECTORS]; N]) {
        for (strip, columns) in self.0[..S::VECTORS / STRIP].iter().enumerate() {
            let mut terms = [[simd.splat(0.0); STRIP]; N];
            for (column, weights) in columns.iter().enumerate() {
                for token in 0..N {
                    let activation = simd.splat(operands[token][column]);
                    for (term, &weights) in terms[token].iter_mut().zip(weights) {
                        *term = match const { Format::ALL[F] } {
                            Format::F32 => simd.add(*term, simd.mul(weights, activation)),
                            _ => simd.add_exact_product(*term, weights, activation),
                        };
                    }
                }
            }
            for token in 0..N {
                for (sum, term) in sums[token][strip * STRIP..].iter_mut().zip(terms[token]) {
                    *sum = simd.add(*sum, term);
                }
            }
        }
    }
}
