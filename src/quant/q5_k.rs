//! Q5_K: as Q4_K, with a run of 32 bytes before the nibbles that holds every block's fifth bits.

use super::packing::{fields, joined};
use super::q4_k::multiples;
use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing = Packing { low_bits: 4, high_bits: 1, zero: 0, table: None, scales: Scales::Grouped };

pub const ROW: FormatRow = FormatRow {
    name: "Q5_K",
    gguf_type: 13,
    stored_bytes: 176,
    kind: Kind::Integers(PACKING),
    arrange: Some(arrange),
    encode: None,
};

fn arrange(stored: &[u8], group: &mut [u8]) {
    PACKING.write_group(group, stored, &stored[2..], |block| {
        let low = fields(&stored[48 + block / 2 * 32..], block % 2 * 4, 4);
        (multiples(&stored[4..], block), joined(low, fields(&stored[16..], block, 1), 4))
    });
}
