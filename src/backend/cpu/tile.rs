//! A tile of 32 rows times the tokens of a batch.
//!
//! The loops are shaped for a browser's compiler on x86, which has 15 vector registers and reorders nothing.

use super::dot::{Dots, Operand, QUADS};
use super::float_dot::Widened;
use super::matrix::{STRIP_ROWS, STRIPS, Tile};
use super::simd::{Lanes, MAX_VECTORS, Simd, unrolled};
use super::unpack::{self, Factors, is_signed, packing};
use crate::exact::{self, BLOCK};
use crate::quant::{Format, GROUP};

/// Tokens that share one unpacking of the weights.
const MAX_TOKENS: usize = 64;
/// Where unpacking is cheap, so many tokens are faster one by one than with a block that is stored for them.
const FEW_TOKENS: usize = 4;

pub type Sums = [f32; BLOCK];
/// One token's sums within a part of the rows, by vector.
type Running<S> = [<S as Lanes>::Floats; MAX_VECTORS];

/// Packed activations, by token and block.
#[derive(Clone, Copy)]
pub struct Tokens<'a, S: Simd> {
    pub integers: &'a [Operand<S>],
    pub floats: &'a [[f32; BLOCK]],
    pub blocks: usize,
}

/// Leaves each token's sums for the tile's rows.
pub type Kernel<S> = fn(S, Tile<'_>, Tokens<'_, S>, &mut [Sums]);

pub fn kernel<S: Simd>(format: Format) -> Kernel<S> {
    macro_rules! kernels {
        (floats: $($float:literal)*, integers: $($integer:literal)*) => {
            [$(float_tile::<S, $float>,)* $(integer_tile::<S, $integer>,)*]
        };
    }
    // The three IQ2 formats are alike in memory.
    let kernels: [Kernel<S>; Format::ALL.len()] =
        kernels!(floats: 0 1 2, integers: 3 4 5 6 7 8 9 10 11 12 13 14 15 15 15 18 19 20);
    kernels[format as usize]
}

/// Whether the kernel for one token widens scales the short way. Subnormal ones are rare, except in Q8_0.
const fn expects_normal_scales<S: Simd, const F: usize>() -> bool {
    !S::HAS_F16 && !is_signed::<F>()
}

/// Whether every word of a block is unpacked alike, so that a loop can go through them.
const fn has_even_shifts<const F: usize>() -> bool {
    packing::<F>().high_bits == 0 && packing::<F>().low_bits >= 4
}

fn integer_tile<S: Simd, const F: usize>(simd: S, tile: Tile<'_>, tokens: Tokens<'_, S>, results: &mut [Sums]) {
    // Formats with a table have too little to gain from a kernel for one token.
    if const { packing::<F>().table.is_none() }
        && results.len() <= if has_even_shifts::<F>() { FEW_TOKENS } else { 1 }
        && !(expects_normal_scales::<S, F>() && tile.has_subnormal_scale)
    {
        for (result, operands) in results.iter_mut().zip(tokens.integers.chunks(tokens.blocks)) {
            token_sums::<S, F>(simd, tile, operands, result);
        }
        return;
    }
    for (results, operands) in results.chunks_mut(MAX_TOKENS).zip(tokens.integers.chunks(MAX_TOKENS * tokens.blocks)) {
        batch_sums::<S, F>(simd, tile, operands, tokens.blocks, results);
    }
}

fn float_tile<S: Simd, const F: usize>(simd: S, tile: Tile<'_>, tokens: Tokens<'_, S>, results: &mut [Sums]) {
    for (results, operands) in results.chunks_mut(MAX_TOKENS).zip(tokens.floats.chunks(MAX_TOKENS * tokens.blocks)) {
        float_sums::<S, F>(simd, tile, operands, tokens.blocks, results);
    }
}

/// Runs a block for each of a strip's vectors, with its first row in the strip and its index in the tile.
macro_rules! each_vector {
    ($lanes:ty, $strip:expr, $row:ident, $vector:ident => $body:block) => {
        unrolled!(place < STRIP_ROWS / <$lanes>::LANES => {
            let $row = place * <$lanes>::LANES;
            let $vector = $strip * (STRIP_ROWS / <$lanes>::LANES) + place;
            $body
        })
    };
}

#[inline(always)]
fn read_groups<S: Simd, const F: usize>(simd: S, tile: &Tile<'_>, index: usize, factors: &mut [Factors<S, F>]) {
    if const { Format::ALL[F].group_bytes() > 0 } && index.is_multiple_of(GROUP) {
        for strip in 0..STRIPS {
            let group = tile.group::<F>(strip, index);
            each_vector!(S, strip, row, vector => { factors[vector].read_group(simd, group, row) });
        }
    }
}

/// For one token, which uses each weight as it is unpacked.
#[inline(never)]
fn token_sums<S: Simd, const F: usize>(simd: S, tile: Tile<'_>, operands: &[Operand<S>], result: &mut Sums) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let mut sums = [simd.splat(0.0); MAX_VECTORS];
            let mut groups = [Factors::<S, F>::new(simd); MAX_VECTORS];
            let mut dots = Dots::new(simd);
            *result = [0.0; BLOCK];
            for part in exact::parts(operands.len()).filter(|part| !part.is_empty()) {
                for index in part {
                    tile.prefetch::<S, F>(simd, index);
                    read_groups(simd, &tile, index, &mut groups);
                    let operand = &operands[index];
                    let strips = tile.blocks::<F>(index);
                    if const { has_even_shifts::<F>() } {
                        dots = operand.dot_tile::<F>(
                            simd,
                            #[inline(always)]
                            |quad, vector| {
                                let (block, row) = strips.of_vector::<S>(vector);
                                unpack::weights::<S, F>(simd, block, row, quad)
                            },
                        );
                    } else {
                        // No store can change a copy, so it is read once.
                        let operand = *operand;
                        for strip in 0..STRIPS {
                            let block = tile.block::<F>(strip, index);
                            each_vector!(S, strip, row, vector => {
                                operand.dot_vector::<F>(simd, block, row, &mut dots, vector);
                            });
                        }
                    }
                    let operand = *operand;
                    unrolled!(vector < S::VECTORS => {
                        let (block, row) = strips.of_vector::<S>(vector);
                        let mut factors = groups[vector];
                        factors.read_block(simd, block, row, expects_normal_scales::<S, F>());
                        sums[vector] = simd.add(sums[vector], operand.term(simd, &dots, vector, &factors));
                    });
                }
                end_part(simd, &mut sums, result);
            }
        },
    );
}

/// For several tokens, which share a block that is unpacked once.
#[inline(never)]
fn batch_sums<S: Simd, const F: usize>(
    simd: S,
    tile: Tile<'_>,
    operands: &[Operand<S>],
    blocks: usize,
    results: &mut [Sums],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let running = &mut [[simd.splat(0.0); MAX_VECTORS]; MAX_TOKENS][..results.len()];
            let mut factors = [Factors::<S, F>::new(simd); MAX_VECTORS];
            let blank = simd.unsigned(simd.load_bytes(&[0; BLOCK]));
            let mut weights = [[blank; MAX_VECTORS]; QUADS];
            results.fill([0.0; BLOCK]);
            for part in exact::parts(blocks).filter(|part| !part.is_empty()) {
                for index in part {
                    read_groups(simd, &tile, index, &mut factors);
                    for strip in 0..STRIPS {
                        let block = tile.block::<F>(strip, index);
                        each_vector!(S, strip, row, vector => {
                            // Every load comes before the first store, after which it would have to be made again.
                            let mut quads = [blank; QUADS];
                            unrolled!(quad < QUADS => {
                                quads[quad] = unpack::weights::<S, F>(simd, block, row, quad);
                            });
                            unrolled!(quad < QUADS => { weights[quad][vector] = quads[quad] });
                            factors[vector].read_block(simd, block, row, false);
                        });
                    }
                    for (token, sums) in running.iter_mut().enumerate() {
                        let operand = &operands[token * blocks + index];
                        let dots = operand.dot_tile::<F>(simd, |quad, vector| weights[quad][vector]);
                        let operand = *operand;
                        unrolled!(vector < S::VECTORS => {
                            sums[vector] = simd.add(sums[vector], operand.term(simd, &dots, vector, &factors[vector]));
                        });
                    }
                }
                for (sums, totals) in running.iter_mut().zip(results.iter_mut()) {
                    end_part(simd, sums, totals);
                }
            }
        },
    );
}

#[inline(never)]
fn float_sums<S: Simd, const F: usize>(
    simd: S,
    tile: Tile<'_>,
    operands: &[[f32; BLOCK]],
    blocks: usize,
    results: &mut [Sums],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let running = &mut [[simd.splat(0.0); MAX_VECTORS]; MAX_TOKENS][..results.len()];
            let mut widened = Widened::<S, F>::new(simd);
            results.fill([0.0; BLOCK]);
            for part in exact::parts(blocks).filter(|part| !part.is_empty()) {
                for index in part {
                    widened.read(simd, &tile, index);
                    widened.add_terms(simd, &operands[index..], blocks, running);
                }
                for (sums, totals) in running.iter_mut().zip(results.iter_mut()) {
                    end_part(simd, sums, totals);
                }
            }
        },
    );
}

/// Moves the sums of one part of the rows into their totals.
#[inline(always)]
fn end_part<S: Simd>(simd: S, sums: &mut Running<S>, totals: &mut Sums) {
    unrolled!(vector < S::VECTORS => {
        let total = &mut totals[vector * S::LANES..];
        simd.store(simd.add(simd.load_f32(bytemuck::cast_slice(total)), sums[vector]), total);
        sums[vector] = simd.splat(0.0);
    });
}
