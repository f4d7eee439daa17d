//! Q6_K: two runs of 64 bytes, each with two blocks in its low nibbles and the next two in its high ones; the high 2
//! bits as in Q2_K; 16 signed multiples; an f16 scale. Values have 32 added.

use super::packing::{fields, joined};
use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing = Packing { low_bits: 4, high_bits: 2, zero: 32, table: None, scales: Scales::GroupedHalves };

pub const ROW: FormatRow = FormatRow {
    name: "Q6_K",
    gguf_type: 14,
    stored_bytes: 210,
    kind: Kind::Integers(PACKING),
    arrange: Some(arrange),
    encode: None,
};

fn arrange(stored: &[u8], group: &mut [u8]) {
    PACKING.write_group(group, &stored[208..], &[0; 2], |block| {
        let low = fields(&stored[block / 4 * 64 + block % 2 * 32..], block / 2 % 2 * 4, 4);
        let high = fields(&stored[128 + block / 4 * 32..], block % 4 * 2, 2);
        ([stored[192 + 2 * block], stored[193 + 2 * block]], joined(low, high, 4))
    });
}
