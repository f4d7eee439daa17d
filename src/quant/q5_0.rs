//! Q5_0: an f16 scale, a word whose bit i is weight i's fifth bit, then nibbles as in Q4_0. Values have 16 added.

use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing = Packing { low_bits: 4, high_bits: 1, zero: 16, table: None, scales: Scales::Scale };

pub const ROW: FormatRow = FormatRow {
    name: "Q5_0",
    gguf_type: 6,
    stored_bytes: 22,
    kind: Kind::Integers(PACKING),
    arrange: Some(arrange),
    encode: None,
};

/// Q5_1 differs only in the length of its scales.
pub fn arrange(stored: &[u8], block: &mut [u8]) {
    let scales = stored.len() - 20;
    block[..scales].copy_from_slice(&stored[..scales]);
    block[scales..scales + 16].copy_from_slice(&stored[scales + 4..]);
    let bits = u32::from_le_bytes(stored[scales..].as_chunks().0[0]);
    // The product spreads a quad's four bits over four bytes.
    let plane = (0..8).fold(0, |plane, quad| plane | (((bits >> (4 * quad) & 15) * 0x0020_4081) & 0x0101_0101) << quad);
    block[scales + 16..].copy_from_slice(&u32::to_le_bytes(plane));
}
