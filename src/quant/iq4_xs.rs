//! IQ4_XS: an f16 scale; the high 2 bits and then the low 4 of eight multiples, with 32 added; eight runs of IQ4_NL's
//! nibbles.

use super::iq4_nl::VALUES;
use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing =
    Packing { low_bits: 4, high_bits: 0, zero: 0, table: Some(VALUES), scales: Scales::GroupedHalves };

pub const ROW: FormatRow = FormatRow {
    name: "IQ4_XS",
    gguf_type: 23,
    stored_bytes: 136,
    kind: Kind::Integers(PACKING),
    arrange: Some(arrange),
    encode: None,
};

fn arrange(stored: &[u8], group: &mut [u8]) {
    PACKING.write_group(group, stored, &[0; 2], |block| {
        let low = stored[4 + block / 2] >> (block % 2 * 4) & 15;
        let high = stored[2 + block / 4] >> (block % 4 * 2) & 3;
        let nibbles = &stored[8 + 16 * block..][..16];
        let values = std::array::from_fn(|index| nibbles[index % 16] >> (index / 16 * 4) & 15);
        ([(low | high << 4).wrapping_sub(32); 2], values)
    });
}
