//! IQ2_XXS: an f16 scale; for each block, four entries' numbers, and a word of signs and a scale.

use super::codebook::{IQ2, Run, run_of_word, widened, write_group};
use super::grids::IQ2_XXS as GRID;
use super::row::{FormatRow, Kind};

pub const ROW: FormatRow = FormatRow {
    name: "IQ2_XXS",
    gguf_type: 16,
    stored_bytes: 66,
    kind: Kind::Integers(IQ2),
    arrange: Some(|stored, group| write_group(stored, group, run)),
    encode: None,
};

fn run(bytes: &[u8], run: usize) -> Run {
    let block = &bytes[run / 4 * 8..];
    run_of_word(widened(GRID[usize::from(block[run % 4])]), &block[4..], run)
}
