//! A tile of 32 rows times the tokens of a batch.

use super::dot::{Operand, float_terms, integer_terms};
use super::simd::{LANES, Simd};
use crate::exact::{self, BLOCK};
use crate::quant::{Format, GROUP};

/// Tokens that share one unpacking of the weights. More would spill the 16 vector registers of x86.
const TOKEN_TILE: usize = 4;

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
        ($($index:literal)*) => { [$(batch_sums::<S, $index>),*] };
    }
    let kernels: [Kernel<S>; Format::ALL.len()] = kernels!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14);
    kernels[format as usize]
}

/// Goes through every token while the tile stays in the cache.
fn batch_sums<S: Simd, const F: usize>(simd: S, tile: &[u8], tokens: Tokens<'_, S>, sums: &mut [Sums]) {
    let (whole, rest) = sums.as_chunks_mut::<TOKEN_TILE>();
    for (index, sums) in whole.iter_mut().enumerate() {
        tile_sums::<S, F, TOKEN_TILE>(simd, tile, tokens, index * TOKEN_TILE, sums);
    }
    for (index, sums) in rest.iter_mut().enumerate() {
        tile_sums::<S, F, 1>(simd, tile, tokens, whole.len() * TOKEN_TILE + index, std::array::from_mut(sums));
    }
}

#[inline(never)]
fn tile_sums<S: Simd, const F: usize, const N: usize>(
    simd: S,
    tile: &[u8],
    tokens: Tokens<'_, S>,
    first: usize,
    sums: &mut [Sums; N],
) {
    simd.vectorize(
        #[inline(always)]
        || {
            for (strip, rows) in tile.chunks_exact(tile.len() / (BLOCK / LANES)).enumerate() {
                for (sums, totals) in sums.iter_mut().zip(row_sums::<S, F, N>(simd, rows, tokens, first)) {
                    sums.as_chunks_mut().0[strip] = simd.to_array(totals);
                }
            }
        },
    );
}

/// Eight rows times `N` tokens, from `first` on.
#[inline(always)]
fn row_sums<S: Simd, const F: usize, const N: usize>(
    simd: S,
    mut rows: &[u8],
    tokens: Tokens<'_, S>,
    first: usize,
) -> [S::Floats; N] {
    let (mut totals, mut group) = ([simd.splat(0.0); N], [simd.splat(0.0); 2]);
    for part in exact::parts(tokens.blocks) {
        let mut sums = [simd.splat(0.0); N];
        for index in part {
            if const { Format::ALL[F].group_bytes() > 0 } && index.is_multiple_of(GROUP) {
                let scales = take(&mut rows, const { LANES * Format::ALL[F].group_bytes() }).as_chunks().0;
                group = [simd.load_f16(&scales[0]), simd.load_f16(&scales[1])];
            }
            let (block, at) =
                (take(&mut rows, const { LANES * Format::ALL[F].block_bytes() }), first * tokens.blocks + index);
            let terms = if const { Format::ALL[F].is_float() } {
                float_terms::<S, F, N>(simd, block, strided(tokens.floats, at, tokens.blocks))
            } else {
                integer_terms::<S, F, N>(simd, block, group, strided(tokens.integers, at, tokens.blocks))
            };
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum = simd.add(*sum, term);
            }
        }
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = simd.add(*total, sum);
        }
    }
    totals
}

#[inline(always)]
fn take<'a>(bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
    let taken;
    (taken, *bytes) = bytes.split_at(count);
    taken
}

#[inline(always)]
fn strided<T, const N: usize>(items: &[T], first: usize, stride: usize) -> [&T; N] {
    let mut chosen = [&items[first]; N];
    for (index, item) in chosen.iter_mut().enumerate() {
        *item = &items[first + index * stride];
    }
    chosen
}
