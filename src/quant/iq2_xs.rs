//! IQ2_XS: an f16 scale; for each run, 9 bits of an entry's number and 7 of signs; a nibble of scale for each half block.

use super::codebook::{IQ2, Run, widened, with_parity, write_group};
use super::grids::IQ2_XS as GRID;
use super::row::{FormatRow, Kind};

pub const ROW: FormatRow = FormatRow {
    name: "IQ2_XS",
    gguf_type: 17,
    stored_bytes: 74,
    kind: Kind::Integers(IQ2),
    arrange: Some(|stored, group| write_group(stored, group, run)),
    encode: None,
};

fn run(bytes: &[u8], run: usize) -> Run {
    let word = u16::from_le_bytes([bytes[2 * run], bytes[2 * run + 1]]);
    let magnitudes = widened(GRID[usize::from(word % 512)]);
    Run { magnitudes, signs: with_parity((word >> 9).into()), scale: bytes[64 + run / 4] >> (run / 2 % 2 * 4) }
}
