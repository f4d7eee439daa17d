//! IQ2_S: an f16 scale; the low bytes of 32 entries' numbers; 32 bytes of signs; the numbers' high 2 bits; a nibble of
//! scale for each half block.

use super::codebook::{IQ2, Run, widened, write_group};
use super::grids::IQ2_S as GRID;
use super::row::{FormatRow, Kind};

pub const ROW: FormatRow = FormatRow {
    name: "IQ2_S",
    gguf_type: 22,
    stored_bytes: 82,
    kind: Kind::Integers(IQ2),
    arrange: Some(|stored, group| write_group(stored, group, run)),
    encode: None,
};

fn run(bytes: &[u8], run: usize) -> Run {
    let high = bytes[64 + run / 4] >> (run % 4 * 2) & 3;
    let magnitudes = widened(GRID[usize::from(u16::from_le_bytes([bytes[run], high]))]);
    Run { magnitudes, signs: bytes[32 + run], scale: bytes[72 + run / 4] >> (run / 2 % 2 * 4) }
}
