//! A matrix of weights in memory.
//!
//! A tile of 32 rows is four strips of 8, and each strip goes to a stream of its own. A core's prefetcher follows each
//! stream by itself, so four are read faster than one. That stands in for the prefetch instruction that wasm lacks.

use super::simd::{Lanes, unrolled};
use crate::error::Result;
use crate::exact::BLOCK;
use crate::quant::{Block, Format, Layout};
use crate::reserve::reserved;
use bytemuck::{cast_slice, cast_slice_mut};

pub const STRIP_ROWS: usize = 8;
pub const STRIPS: usize = BLOCK / STRIP_ROWS;

/// Every strip is a whole number of these, and a vector of them is aligned for SIMD.
type Unit = u128;

const CACHE_LINE: usize = 64;
/// How far ahead of decode its weights are asked for. Zen 3 does best at 1,024, and Zen 5 at 2,048.
const PREFETCH_BYTES: usize = 1536;

pub struct Matrix {
    streams: [Vec<Unit>; STRIPS],
    /// By tile.
    has_subnormal_scale: Vec<bool>,
    format: Format,
    /// In a row.
    blocks: usize,
}

/// A tile's strips. In each, a lane's share of a load is one float weight, or four bytes of integer ones.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    strips: [&'a [u8]; STRIPS],
    /// Among the blocks' own scales and offsets, which does not count those of groups.
    pub has_subnormal_scale: bool,
}

/// The same block of each strip.
pub struct Blocks<'a>([&'a [u8]; STRIPS]);

impl Matrix {
    /// Memory is reserved, and touched only as rows are written.
    pub fn new(format: Format, blocks: usize, tiles: usize) -> Result<Self> {
        let mut matrix = Self { streams: Default::default(), has_subnormal_scale: vec![false; tiles], format, blocks };
        let units = tiles as u64 * matrix.strip_units() as u64;
        for stream in &mut matrix.streams {
            *stream = reserved(units, "weights")?;
        }
        Ok(matrix)
    }

    fn layout(&self) -> Layout {
        let unit = if self.format.is_float() { self.format.block_bytes() / BLOCK } else { 4 };
        Layout { rows: STRIP_ROWS, unit }
    }

    fn strip_units(&self) -> usize {
        STRIP_ROWS * self.format.row_bytes(self.blocks) / size_of::<Unit>()
    }

    /// Takes whole tiles of plain rows.
    pub fn write(&mut self, first_row: usize, rows: &[u8]) {
        let layout = self.layout();
        let units = self.strip_units();
        for (index, source) in rows.chunks_exact(units * size_of::<Unit>()).enumerate() {
            let stream = &mut self.streams[index % STRIPS];
            let tile = first_row / BLOCK + index / STRIPS;
            let start = tile * units;
            stream.resize(stream.len().max(start + units), 0);
            layout.repack_tile(self.format, self.blocks, source, cast_slice_mut(&mut stream[start..][..units]));
            self.has_subnormal_scale[tile] |= has_subnormal_scale(self.format, source);
        }
    }

    pub fn tile(&self, index: usize) -> Tile<'_> {
        let units = self.strip_units();
        let strips = self.streams.each_ref().map(|stream| cast_slice(&stream[index * units..][..units]));
        Tile { strips, has_subnormal_scale: self.has_subnormal_scale[index] }
    }

    pub fn block(&self, row: usize, block: usize) -> Block {
        let strip = self.tile(row / BLOCK).strips[row % BLOCK / STRIP_ROWS];
        self.layout().block(self.format, strip, self.blocks, row % STRIP_ROWS, block)
    }
}

impl<'a> Tile<'a> {
    /// Where a block starts in each strip.
    #[inline(always)]
    fn block_start<const F: usize>(block: usize) -> usize {
        STRIP_ROWS * const { Format::ALL[F] }.offsets(block)[1]
    }

    /// One block of a strip, in the format with the index `F`.
    #[inline(always)]
    pub fn block<const F: usize>(&self, strip: usize, block: usize) -> &'a [u8] {
        let start = Self::block_start::<F>(block);
        &self.strips[strip][start..][..const { STRIP_ROWS * Format::ALL[F].block_bytes() }]
    }

    #[inline(always)]
    pub fn blocks<const F: usize>(&self, block: usize) -> Blocks<'a> {
        let mut blocks: [&[u8]; STRIPS] = [&[]; STRIPS];
        unrolled!(strip < STRIPS => { blocks[strip] = self.block::<F>(strip, block) });
        Blocks(blocks)
    }

    /// Asks for the weights that lie [`PREFETCH_BYTES`] after a block, which may be the next tile's.
    #[inline(always)]
    pub fn prefetch<S: Lanes, const F: usize>(&self, simd: S, block: usize) {
        let start = Self::block_start::<F>(block) + PREFETCH_BYTES;
        unrolled!(strip < STRIPS => {
            let ahead = self.strips[strip].as_ptr().wrapping_add(start);
            unrolled!(line < (STRIP_ROWS * Format::ALL[F].block_bytes()).div_ceil(CACHE_LINE) => {
                simd.prefetch(ahead.wrapping_add(line * CACHE_LINE));
            });
        });
    }

    /// The scales of the group that a block is in.
    #[inline(always)]
    pub fn group<const F: usize>(&self, strip: usize, block: usize) -> &'a [u8] {
        let start = STRIP_ROWS * const { Format::ALL[F] }.offsets(block)[0];
        &self.strips[strip][start..][..const { STRIP_ROWS * Format::ALL[F].group_bytes() }]
    }
}

impl<'a> Blocks<'a> {
    /// The block that holds a vector of the tile, and the vector's first row in it.
    #[inline(always)]
    pub fn of_vector<S: Lanes>(&self, vector: usize) -> (&'a [u8], usize) {
        let row = vector * S::LANES;
        (self.0[row / STRIP_ROWS], row % STRIP_ROWS)
    }
}

fn has_subnormal_scale(format: Format, rows: &[u8]) -> bool {
    if format.is_float() || format.group_bytes() > 0 {
        return false;
    }
    let is_subnormal = |half: &[u8; 2]| (1..0x400).contains(&(u16::from_le_bytes(*half) & 0x7fff));
    let mut blocks = rows.chunks_exact(format.block_bytes());
    blocks.any(|block| block[..format.scale_bytes()].as_chunks().0.iter().any(is_subnormal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tile_with_a_subnormal_scale_or_offset_is_marked() {
        for (place, half, expected) in [(0, 0x0001, true), (2, 0x83ff, true), (0, 0x0400, false), (4, 0x0001, false)] {
            let format = Format::Q4_1;
            let mut rows = vec![0; 2 * BLOCK * format.row_bytes(3)];
            let last_block = rows.len() - format.block_bytes();
            rows[last_block + place..][..2].copy_from_slice(&u16::to_le_bytes(half));
            let mut matrix = Matrix::new(format, 3, 2).unwrap();
            matrix.write(0, &rows);
            assert_eq!([0, 1].map(|tile| matrix.tile(tile).has_subnormal_scale), [false, expected]);
        }
    }
}
