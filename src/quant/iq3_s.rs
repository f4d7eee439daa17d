//! IQ3_S: an f16 scale; the low bytes of 64 entries' numbers, and then their high bits; 32 bytes of signs; a nibble of
//! scale for each block.

use super::codebook::{Run, joined, packing, write_group};
use super::grids::IQ3_S as GRID;
use super::row::{FormatRow, Kind};

pub const ROW: FormatRow = FormatRow {
    name: "IQ3_S",
    gguf_type: 21,
    stored_bytes: 110,
    kind: Kind::Integers(packing([1, 3, 5, 7, 9, 11, 13, 15], 1.0)),
    arrange: Some(|stored, group| write_group(stored, group, run)),
    encode: None,
};

fn run(bytes: &[u8], run: usize) -> Run {
    let entry = |at: usize| GRID[usize::from(u16::from_le_bytes([bytes[at], bytes[64 + at / 8] >> (at % 8) & 1]))];
    let magnitudes = joined([2 * run, 2 * run + 1].map(entry));
    Run { magnitudes, signs: bytes[72 + run], scale: bytes[104 + run / 8] >> (run / 4 % 2 * 4) }
}
