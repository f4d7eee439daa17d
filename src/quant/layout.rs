//! Repacks rows, at no cost in size, so that one load serves neighbouring rows.

use super::Format;

/// Rows are grouped in tiles. Within a tile, each block is stored as the first `unit` bytes of every row's
/// weights, then the second, and so on, and last every row's scales.
#[derive(Clone, Copy)]
pub struct Layout {
    pub rows: usize,
    pub unit: usize,
}

impl Layout {
    /// Appends whole tiles of padded rows to `packed`.
    pub fn repack(self, format: Format, columns: usize, rows: &[u8], packed: &mut Vec<u8>) {
        // A constant size turns each copy into one move.
        match self.unit {
            2 => self.repack_units::<2>(format, columns, rows, packed),
            4 => self.repack_units::<4>(format, columns, rows, packed),
            16 => self.repack_units::<16>(format, columns, rows, packed),
            unit => unreachable!("no kernel reads units of {unit} bytes"),
        }
    }

    fn repack_units<const UNIT: usize>(self, format: Format, columns: usize, rows: &[u8], packed: &mut Vec<u8>) {
        let (block_bytes, scale_bytes) = (format.row().block_bytes, format.row().scale_bytes);
        let row_bytes = format.padded_row_bytes(columns);
        let start = packed.len();
        packed.resize(start + rows.len(), 0);
        let tiles = packed[start..].chunks_exact_mut(self.rows * row_bytes);
        for (target, source) in tiles.zip(rows.chunks_exact(self.rows * row_bytes)) {
            for (row, blocks) in source.chunks_exact(row_bytes).enumerate() {
                for (block, target) in
                    blocks.chunks_exact(block_bytes).zip(target.chunks_exact_mut(self.rows * block_bytes))
                {
                    let (weights, scales) = target.split_at_mut(self.rows * (block_bytes - scale_bytes));
                    scales[row * scale_bytes..][..scale_bytes].copy_from_slice(&block[..scale_bytes]);
                    let units = weights.as_chunks_mut::<UNIT>().0;
                    for (index, unit) in block[scale_bytes..].as_chunks().0.iter().enumerate() {
                        units[index * self.rows + row] = *unit;
                    }
                }
            }
        }
    }

    /// Gathers one row's block out of a repacked matrix of `blocks` blocks a row.
    pub fn block(self, format: Format, packed: &[u8], blocks: usize, row: usize, block: usize) -> super::Block {
        let (block_bytes, scale_bytes) = (format.row().block_bytes, format.row().scale_bytes);
        let group = &packed[(row / self.rows * blocks + block) * self.rows * block_bytes..];
        let (weights, scales) = group.split_at(self.rows * (block_bytes - scale_bytes));
        let mut bytes = [0; Format::F32.row().block_bytes];
        let row = row % self.rows;
        bytes[..scale_bytes].copy_from_slice(&scales[row * scale_bytes..][..scale_bytes]);
        for (index, unit) in bytes[scale_bytes..block_bytes].chunks_exact_mut(self.unit).enumerate() {
            unit.copy_from_slice(&weights[(index * self.rows + row) * self.unit..][..self.unit]);
        }
        (format.row().decode)(&bytes[..block_bytes])
    }
}
