//! What the IQ2 and IQ3 formats share. A file has, for each run of 8 weights, entries of a codebook and 8 signs.
//!
//! Loading writes each weight out as a nibble, its sign above the index of its magnitude, so that IQ4_XS's kernels serve.
//! These formats therefore take as much memory as that one.

use super::{Packing, Scales, Table};
use std::array::from_fn;

/// A scale's nibble `s` stands for `2 s + 1` of `unit`.
pub const fn packing(magnitudes: [i8; 8], unit: f32) -> Packing {
    let [a, b, c, d, e, f, g, h] = magnitudes;
    let values = [a, b, c, d, e, f, g, h, -a, -b, -c, -d, -e, -f, -g, -h];
    Packing { low_bits: 4, high_bits: 0, zero: 0, table: Some(Table { values, unit }), scales: Scales::GroupedHalves }
}

pub const IQ2: Packing = packing([8, 25, 43, 0, 0, 0, 0, 0], 0.125);

/// 8 weights.
pub struct Run {
    /// The index of each one's magnitude, in a nibble.
    pub magnitudes: u32,
    pub signs: u8,
    /// In its low nibble.
    pub scale: u8,
}

/// The magnitudes of an IQ2 codebook's entry, which has 2 bits for each.
pub fn widened(entry: u16) -> u32 {
    (0..8).map(|at| (u32::from(entry) >> (2 * at) & 3) << (4 * at)).sum()
}

/// The magnitudes of two entries of an IQ3 codebook.
pub fn joined([first, second]: [u16; 2]) -> u32 {
    u32::from(first) | u32::from(second) << 16
}

/// 8 signs from the low 7 bits. The last makes the count of minus signs even.
pub fn with_parity(bits: u32) -> u8 {
    let seven = bits as u8 & 127;
    seven | (seven.count_ones() as u8 & 1) << 7
}

/// For the formats in which a block has a word of four times 7 signs and then its scale.
pub fn run_of_word(magnitudes: u32, word: &[u8], run: usize) -> Run {
    let word = u32::from_le_bytes([word[0], word[1], word[2], word[3]]);
    Run { magnitudes, signs: with_parity(word >> (run % 4 * 7)), scale: (word >> 28) as u8 }
}

/// `stored` starts with the group's f16 scale. `run` reads each of its 32 runs.
pub fn write_group(stored: &[u8], group: &mut [u8], run: fn(&[u8], usize) -> Run) {
    // Every such format has the same planes.
    IQ2.write_group(group, stored, &[0; 2], |block| {
        let runs: [Run; 4] = from_fn(|index| run(&stored[2..], 4 * block + index));
        let values = from_fn(|index| {
            let run = &runs[index / 8];
            (run.magnitudes >> (index % 8 * 4) & 7) as u8 | (run.signs >> (index % 8) & 1) << 3
        });
        ([0, 2].map(|half| runs[half].scale % 16 * 2 + 1), values)
    });
}
