//! Q2_K: 16 bytes of multiples; two runs of 32 bytes, each with the 2-bit values of four blocks; an f16 scale; an f16
//! minimum.

use super::packing::fields;
use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing = Packing { low_bits: 2, high_bits: 0, zero: 0, table: None, scales: Scales::GroupedNibbles };

pub const ROW: FormatRow = FormatRow {
    name: "Q2_K",
    gguf_type: 10,
    stored_bytes: 84,
    kind: Kind::Integers(PACKING),
    arrange: Some(arrange),
    encode: None,
};

fn arrange(stored: &[u8], group: &mut [u8]) {
    PACKING.write_group(group, &stored[80..], &stored[82..], |block| {
        ([stored[2 * block], stored[2 * block + 1]], fields(&stored[16 + block / 4 * 32..], block % 4 * 2, 2))
    });
}
