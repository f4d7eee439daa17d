//! Q4_K: an f16 scale; an f16 minimum; eight 6-bit multiples of each in 12 bytes; four runs of 32 bytes, each with one
//! block in its low nibbles and the next in its high ones.

use super::packing::fields;
use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing = Packing { low_bits: 4, high_bits: 0, zero: 0, table: None, scales: Scales::Grouped };

pub const ROW: FormatRow = FormatRow {
    name: "Q4_K",
    gguf_type: 12,
    stored_bytes: 144,
    kind: Kind::Integers(PACKING),
    arrange: Some(arrange),
    encode: None,
};

fn arrange(stored: &[u8], group: &mut [u8]) {
    PACKING.write_group(group, stored, &stored[2..], |block| {
        (multiples(&stored[4..], block), fields(&stored[16 + block / 2 * 32..], block % 2 * 4, 4))
    });
}

/// The first four blocks' are whole in the first 8 bytes, whose top bits go with the others' nibbles in the last 4.
pub fn multiples(bytes: &[u8], block: usize) -> [u8; 2] {
    let [scale, minimum, nibbles] = [0, 4, 8].map(|start| bytes[start + block % 4]);
    match block {
        ..4 => [scale & 63, minimum & 63],
        _ => [nibbles & 15 | scale >> 6 << 4, nibbles >> 4 | minimum >> 6 << 4],
    }
}
