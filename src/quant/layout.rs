//! Repacks rows, at no cost in size, so that one load serves neighbouring rows.

use super::{Block, Format, GROUP};

/// Rows are grouped in tiles. Within a tile, each block is stored as the first `unit` bytes of every row's weights,
/// then the second, and so on; what does not fill a unit follows four bytes at a time; and last come the scales, two
/// bytes at a time. A group's scales go before its blocks, in the same way.
#[derive(Clone, Copy)]
pub struct Layout {
    pub rows: usize,
    pub unit: usize,
}

impl Layout {
    /// Appends whole tiles of rows of `blocks` blocks to `packed`.
    pub fn repack(self, format: Format, blocks: usize, rows: &[u8], packed: &mut Vec<u8>) {
        let (tile_bytes, start) = (self.rows * format.row_bytes(blocks), packed.len());
        packed.resize(start + rows.len(), 0);
        for (target, source) in packed[start..].chunks_exact_mut(tile_bytes).zip(rows.chunks_exact(tile_bytes)) {
            self.repack_tile(format, blocks, source, target);
        }
    }

    pub fn repack_tile(self, format: Format, blocks: usize, source: &[u8], mut target: &mut [u8]) {
        let row_bytes = format.row_bytes(blocks);
        for block in 0..blocks {
            for (offset, size, unit) in self.runs(format, block, block.is_multiple_of(GROUP)) {
                let run = target.split_off_mut(..self.rows * size).expect("a tile has room for its blocks");
                // A constant size turns each copy into one move.
                match unit {
                    2 => self.interleave::<2>(&source[offset..], row_bytes, run),
                    4 => self.interleave::<4>(&source[offset..], row_bytes, run),
                    16 => self.interleave::<16>(&source[offset..], row_bytes, run),
                    unit => unreachable!("no kernel reads units of {unit} bytes"),
                }
            }
        }
    }

    /// In their packed order, the parts of a block: where each is in a plain row, its size, and its unit.
    #[inline(always)]
    fn runs(self, format: Format, block: usize, with_group: bool) -> [(usize, usize, usize); 4] {
        let ([group, start], scales) = (format.offsets(block), format.scale_bytes());
        let rest = (format.block_bytes() - scales) % self.unit;
        [
            (group, if with_group { format.group_bytes() } else { 0 }, 2),
            (start + scales, format.block_bytes() - scales - rest, self.unit),
            (start + format.block_bytes() - rest, rest, 4),
            (start, scales, 2),
        ]
    }

    #[inline(always)]
    fn interleave<const UNIT: usize>(self, source: &[u8], row_bytes: usize, run: &mut [u8]) {
        for (index, units) in run.as_chunks_mut::<UNIT>().0.chunks_exact_mut(self.rows).enumerate() {
            for (row, unit) in units.iter_mut().enumerate() {
                unit.copy_from_slice(&source[row * row_bytes + index * UNIT..][..UNIT]);
            }
        }
    }

    /// Gathers one row's block out of a repacked matrix of `blocks` blocks a row.
    pub fn block(self, format: Format, packed: &[u8], blocks: usize, row: usize, block: usize) -> Block {
        let tile = &packed[row / self.rows * self.rows * format.row_bytes(blocks)..];
        let [group, start] = format.offsets(block).map(|offset| &tile[self.rows * offset..]);
        let (mut bytes, mut source) = ([0; Format::F32.block_bytes()], group);
        for (index, (offset, size, unit)) in self.runs(format, 0, true).into_iter().enumerate() {
            for (place, target) in bytes[offset..offset + size].chunks_exact_mut(unit).enumerate() {
                target.copy_from_slice(&source[(place * self.rows + row % self.rows) * unit..][..unit]);
            }
            source = if index == 0 { start } else { &source[self.rows * size..] };
        }
        format.decode(&bytes, 0)
    }
}
