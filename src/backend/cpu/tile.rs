//! A tile of 32 rows times the tokens of a batch.

use super::dot::{Operand, Unpacked, float_terms};
use super::simd::{LANES, Simd};
use crate::exact::{self, BLOCK};
use crate::quant::{Format, GROUP};

/// Tokens that share one unpacking of the weights.
const MAX_TOKENS: usize = 32;
/// Tokens that share one load of float weights.
const FLOAT_TOKENS: usize = 4;
const STRIPS: usize = BLOCK / LANES;

pub type Sums = [f32; BLOCK];

/// Packed activations, by token and block.
#[derive(Clone, Copy)]
pub struct Tokens<'a, S: Simd> {
    pub integers: &'a [Operand<S>],
    pub floats: &'a [[f32; BLOCK]],
    pub blocks: usize,
}

/// Leaves each token's sums for the tile's rows.
pub type Kernel<S> = fn(S, &[u8], Tokens<'_, S>, &mut [Sums]);

pub fn kernel<S: Simd>(format: Format) -> Kernel<S> {
    macro_rules! kernels {
        ($($index:literal)*) => { [$(tile_sums::<S, $index>),*] };
    }
    let kernels: [Kernel<S>; Format::ALL.len()] = kernels!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14);
    kernels[format as usize]
}

fn tile_sums<S: Simd, const F: usize>(simd: S, tile: &[u8], tokens: Tokens<'_, S>, sums: &mut [Sums]) {
    if let [sums] = sums {
        return token_sums::<S, F>(simd, tile, tokens, sums);
    }
    for (index, sums) in sums.chunks_mut(MAX_TOKENS).enumerate() {
        batch_sums::<S, F>(simd, tile, tokens, index * MAX_TOKENS, sums);
    }
}

/// Eight rows, read a block at a time.
struct Strip<'a, S: Simd, const F: usize> {
    rest: &'a [u8],
    group: [S::Floats; 2],
}

impl<'a, S: Simd, const F: usize> Strip<'a, S, F> {
    #[inline(always)]
    fn new(simd: S, rest: &'a [u8]) -> Self {
        Self { rest, group: [simd.splat(0.0); 2] }
    }

    #[inline(always)]
    fn take(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(count);
        taken
    }

    /// `index` counts the calls.
    #[inline(always)]
    fn next_block(&mut self, simd: S, index: usize) -> &'a [u8] {
        if const { Format::ALL[F].group_bytes() > 0 } && index.is_multiple_of(GROUP) {
            let scales = self.take(const { LANES * Format::ALL[F].group_bytes() }).as_chunks().0;
            self.group = [simd.load_f16(&scales[0]), simd.load_f16(&scales[1])];
        }
        let block = self.take(const { LANES * Format::ALL[F].block_bytes() });
        simd.prefetch_after(block);
        block
    }
}

/// For one token, whose sums stay in registers while the weights stream past.
#[inline(never)]
fn token_sums<S: Simd, const F: usize>(simd: S, tile: &[u8], token: Tokens<'_, S>, sums: &mut Sums) {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut strip = Strip::<S, F>::new(simd, tile);
            for sums in sums.as_chunks_mut().0 {
                let mut total = simd.splat(0.0);
                for part in exact::parts(token.blocks) {
                    let mut sum = simd.splat(0.0);
                    for index in part {
                        let block = strip.next_block(simd, index);
                        let term = match const { Format::ALL[F].is_float() } {
                            true => float_terms::<S, F, 1>(simd, block, [&token.floats[index]])[0],
                            false => Unpacked::<S, F>::new(simd, block, strip.group).term(simd, &token.integers[index]),
                        };
                        sum = simd.add(sum, term);
                    }
                    total = simd.add(total, sum);
                }
                *sums = simd.to_array(total);
            }
        },
    );
}

/// For the tokens from `first` on. Here the weights stay in registers while the tokens stream past, which also keeps
/// the innermost loop short enough for a browser's compiler to do well by it.
#[inline(never)]
fn batch_sums<S: Simd, const F: usize>(
    simd: S,
    tile: &[u8],
    tokens: Tokens<'_, S>,
    first: usize,
    results: &mut [Sums],
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let (mut strip, zero) = (Strip::<S, F>::new(simd, tile), simd.splat(0.0));
            let [mut sums, mut totals] = [[zero; MAX_TOKENS]; 2];
            let sums = &mut sums[..results.len()];
            for place in 0..STRIPS {
                for part in exact::parts(tokens.blocks).filter(|part| !part.is_empty()) {
                    for index in part {
                        let (block, at) = (strip.next_block(simd, index), first * tokens.blocks + index);
                        add_terms::<S, F>(simd, block, strip.group, tokens, at, sums);
                    }
                    for (total, sum) in totals.iter_mut().zip(sums.iter_mut()) {
                        *total = simd.add(*total, std::mem::replace(sum, zero));
                    }
                }
                for (results, total) in results.iter_mut().zip(&mut totals) {
                    results.as_chunks_mut().0[place] = simd.to_array(std::mem::replace(total, zero));
                }
            }
        },
    );
}

/// Adds one block's term to each token's sum. `at` is where the first token has that block.
#[inline(always)]
fn add_terms<S: Simd, const F: usize>(
    simd: S,
    block: &[u8],
    group: [S::Floats; 2],
    tokens: Tokens<'_, S>,
    mut at: usize,
    mut sums: &mut [S::Floats],
) {
    if const { !Format::ALL[F].is_float() } {
        let unpacked = Unpacked::<S, F>::new(simd, block, group);
        for sum in sums {
            *sum = simd.add(*sum, unpacked.term(simd, &tokens.integers[at]));
            at += tokens.blocks;
        }
        return;
    }
    while let Some(sums) = sums.split_off_mut(..sums.len().min(FLOAT_TOKENS)).filter(|sums| !sums.is_empty()) {
        // A short last run repeats its last token.
        let operands = std::array::from_fn(|token| &tokens.floats[at + token.min(sums.len() - 1) * tokens.blocks]);
        for (sum, term) in sums.iter_mut().zip(float_terms::<S, F, FLOAT_TOKENS>(simd, block, operands)) {
            *sum = simd.add(*sum, term);
        }
        at += FLOAT_TOKENS * tokens.blocks;
    }
}
