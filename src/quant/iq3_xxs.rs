//! IQ3_XXS: an f16 scale; 64 entries' numbers; for each block, a word of signs and a scale.

use super::codebook::{Run, joined, packing, run_of_word, write_group};
use super::grids::IQ3_XXS as GRID;
use super::row::{FormatRow, Kind};

pub const ROW: FormatRow = FormatRow {
    name: "IQ3_XXS",
    gguf_type: 18,
    stored_bytes: 98,
    kind: Kind::Integers(packing([4, 12, 20, 28, 36, 44, 52, 62], 0.25)),
    arrange: Some(|stored, group| write_group(stored, group, run)),
    encode: None,
};

fn run(bytes: &[u8], run: usize) -> Run {
    let entries = [2 * run, 2 * run + 1].map(|at| GRID[usize::from(bytes[at])]);
    run_of_word(joined(entries), &bytes[64 + run / 4 * 4..], run)
}
