//! Pack and matmul.

use super::Cpu;
use super::dot::{self, Dot, Operand};
use super::simd::{LANES, Simd};
use crate::exact::{self, BLOCK, gated_silu, quantize, round_to_13_bits, row_sum, settle, sum_of_squares};
use crate::plan::{Combine, Matmul, Pack};
use crate::quant::Format;
use std::ops::Range;

/// Tokens that share one unpacking of the weights. More would spill the 16 vector registers of x86.
const TOKEN_TILE: usize = 4;

type Sums = [f32; BLOCK];

/// Eight rows times `N` tokens.
#[inline(always)]
fn row_sums<S: Simd, D: Dot, const N: usize>(simd: S, rows: &[u8], tokens: &[Operand<S>]) -> [S::Floats; N] {
    let blocks = tokens.len() / N;
    let mut totals = [simd.splat(0.0); N];
    for part in exact::parts(blocks) {
        let mut sums = [simd.splat(0.0); N];
        for block in part {
            let mut operands = [&tokens[block]; N];
            for (token, operand) in operands.iter_mut().enumerate() {
                *operand = &tokens[token * blocks + block];
            }
            let terms = D::terms(simd, &rows[block * D::BYTES..][..D::BYTES], operands);
            for token in 0..N {
                sums[token] = simd.add(sums[token], terms[token]);
            }
        }
        for token in 0..N {
            totals[token] = simd.add(totals[token], sums[token]);
        }
    }
    totals
}

/// A tile's 32 rows times `N` tokens.
#[inline(never)]
fn tile_sums<S: Simd, D: Dot, const N: usize>(simd: S, tile: &[u8], tokens: &[Operand<S>], sums: &mut [Sums]) {
    simd.vectorize(
        #[inline(always)]
        || {
            for (group, rows) in tile.chunks_exact(tile.len() / (BLOCK / LANES)).enumerate() {
                for (sums, totals) in sums.iter_mut().zip(row_sums::<S, D, N>(simd, rows, tokens)) {
                    sums.as_chunks_mut().0[group] = simd.to_array(totals);
                }
            }
        },
    );
}

/// A tile times every token of a batch, while the tile stays in the cache.
fn batch_sums<S: Simd, D: Dot>(simd: S, tile: &[u8], tokens: &[Operand<S>], sums: &mut [Sums]) {
    let blocks = tokens.len() / sums.len();
    for (tokens, sums) in tokens.chunks(TOKEN_TILE * blocks).zip(sums.chunks_mut(TOKEN_TILE)) {
        if sums.len() == TOKEN_TILE {
            tile_sums::<S, D, TOKEN_TILE>(simd, tile, tokens, sums);
        } else {
            for (token, sums) in tokens.chunks(blocks).zip(sums.chunks_mut(1)) {
                tile_sums::<S, D, 1>(simd, tile, token, sums);
            }
        }
    }
}

#[inline(always)]
fn pack_block<S: Simd>(values: &[f32; BLOCK], gain: Option<&[[u8; 4]]>, operand: &mut Operand<S>, fault: &mut bool) {
    let mut gained = *values;
    if let Some(gain) = gain {
        for (value, gain) in gained.iter_mut().zip(gain) {
            *value = settle(*value * f32::from_le_bytes(*gain), fault);
        }
    }
    let (scale, integers) = quantize(&gained);
    for (quad, integers) in operand.quads.iter_mut().zip(integers.as_chunks().0) {
        *quad = S::quad(*integers);
    }
    for (rounded, value) in operand.floats.iter_mut().zip(gained) {
        *rounded = round_to_13_bits(value);
    }
    operand.scale = scale;
    operand.integer_sum = integers.iter().map(|&integer| i32::from(integer)).sum();
    operand.squares = sum_of_squares(values);
}

impl<S: Simd> Cpu<S> {
    pub(super) fn pack(&mut self, op: &Pack, tokens: usize) {
        let (simd, blocks) = (self.simd, self.plan.values[op.output].blocks);
        let input = self.floats[op.input].as_chunks::<BLOCK>().0;
        let gain = op.gain.map(|gain| self.weights[gain].as_chunks::<4>().0);
        self.fault |=
            self.pool.for_each_chunk(&mut self.operands[op.output][..tokens * blocks], blocks, |token, row| {
                simd.vectorize(
                    #[inline(always)]
                    || {
                        let mut fault = false;
                        for (block, operand) in row.iter_mut().enumerate() {
                            let gain = gain.map(|gain| &gain[block * BLOCK..][..BLOCK]);
                            pack_block(&input[token * blocks + block], gain, operand, &mut fault);
                        }
                        fault
                    },
                )
            });
    }

    /// Writes the results for the input's rows `tokens` to the output's first rows.
    pub(super) fn matmul(&mut self, op: &Matmul, tokens: Range<usize>) {
        self.multiply(op, tokens.clone());
        self.combine(op, tokens.clone());
        if let Some(pack) = &op.pack {
            self.pack(pack, tokens.len());
        }
    }

    /// Leaves the raw sums in the scratch, by tile and then token, so that each thread writes a run of its own.
    fn multiply(&mut self, op: &Matmul, tokens: Range<usize>) {
        let (simd, shapes, weights) = (self.simd, &self.plan.weights, &self.weights);
        let blocks = self.plan.values[op.input].blocks;
        let input = &self.operands[op.input][tokens.start * blocks..tokens.end * blocks];
        let tiles: usize = op.weights.iter().map(|&weight| shapes[weight].tiles()).sum();
        let sums = &mut self.scratch.as_chunks_mut().0[..tiles * tokens.len()];
        self.pool.for_each_chunk(sums, tokens.len(), |mut tile, sums| {
            let mut matrix = 0;
            while let Some(later) = tile.checked_sub(shapes[op.weights[matrix]].tiles()) {
                (tile, matrix) = (later, matrix + 1);
            }
            let shape = &shapes[op.weights[matrix]];
            let kernel = match shape.format {
                Format::Q4_0 => batch_sums::<S, dot::Q4_0>,
                Format::Q8_0 => batch_sums::<S, dot::Q8_0>,
                Format::F16 => batch_sums::<S, dot::F16>,
                Format::BF16 => batch_sums::<S, dot::BF16>,
                Format::F32 => batch_sums::<S, dot::F32>,
            };
            let tile_bytes = BLOCK * shape.row_bytes();
            kernel(simd, &weights[op.weights[matrix]][tile * tile_bytes..][..tile_bytes], input, sums);
            false
        });
    }

    fn combine(&mut self, op: &Matmul, tokens: Range<usize>) {
        let mut output = std::mem::take(&mut self.floats[op.output]);
        let (simd, floats, input) = (self.simd, &self.floats, &self.operands[op.input]);
        let (input_blocks, blocks) = (self.plan.values[op.input].blocks, self.plan.values[op.output].blocks);
        let sums = self.scratch.as_chunks::<BLOCK>().0;
        let rows = &mut output.as_chunks_mut::<BLOCK>().0[..tokens.len() * blocks];
        self.fault |= self.pool.for_each_chunk(rows, blocks, |token, row| {
            let input = &input[(tokens.start + token) * input_blocks..];
            let factor = op.norm.map_or(1.0, |norm| {
                let squares = row_sum(input_blocks, |block| input[block].squares);
                exact::reciprocal_sqrt(squares * norm.inverse_width + norm.epsilon)
            });
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut fault = false;
                    for (block, output) in row.iter_mut().enumerate() {
                        for (output, sum) in output.iter_mut().zip(&sums[block * tokens.len() + token]) {
                            *output = settle(sum * factor, &mut fault);
                        }
                        match op.combine {
                            Combine::Concatenate => {}
                            Combine::GateSilu => {
                                for (output, up) in
                                    output.iter_mut().zip(&sums[(blocks + block) * tokens.len() + token])
                                {
                                    *output = gated_silu(*output, settle(up * factor, &mut fault), &mut fault);
                                }
                            }
                            Combine::AddTo(residual) => {
                                let residual = &floats[residual].as_chunks::<BLOCK>().0[token * blocks + block];
                                for (output, residual) in output.iter_mut().zip(residual) {
                                    *output = settle(residual + *output, &mut fault);
                                }
                            }
                        }
                    }
                    fault
                },
            )
        });
        self.floats[op.output] = output;
    }
}
