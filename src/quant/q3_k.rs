//! Q3_K: a run of 32 bytes with every block's third bits; low bits as in Q2_K; 16 multiples of 6 bits in 12 bytes, with
//! 32 added; an f16 scale. Values have 4 added.

use super::packing::{fields, joined};
use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing = Packing { low_bits: 2, high_bits: 1, zero: 4, table: None, scales: Scales::GroupedHalves };

pub const ROW: FormatRow = FormatRow {
    name: "Q3_K",
    gguf_type: 11,
    stored_bytes: 110,
    kind: Kind::Integers(PACKING),
    arrange: Some(arrange),
    encode: None,
};

fn arrange(stored: &[u8], group: &mut [u8]) {
    let multiple = |half: usize| {
        let low = stored[96 + half % 8] >> (half / 8 * 4) & 15;
        let high = stored[104 + half % 4] >> (half / 4 * 2) & 3;
        (low | high << 4).wrapping_sub(32)
    };
    PACKING.write_group(group, &stored[108..], &[0; 2], |block| {
        let low = fields(&stored[32 + block / 4 * 32..], block % 4 * 2, 2);
        ([multiple(2 * block), multiple(2 * block + 1)], joined(low, fields(stored, block, 1), 2))
    });
}
