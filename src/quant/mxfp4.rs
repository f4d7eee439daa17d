//! MXFP4: a byte of exponent, and 32 floats of 4 bits, which lie as Q4_0's nibbles do.

use super::row::{FormatRow, Kind, write_scale};
use super::{Packing, Scales, Table};

/// Twice the floats, which makes them whole.
const VALUES: Table = Table { values: [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], unit: 1.0 };

pub const ROW: FormatRow = FormatRow {
    name: "MXFP4",
    gguf_type: 39,
    stored_bytes: 17,
    kind: Kind::Integers(Packing { low_bits: 4, high_bits: 0, zero: 0, table: Some(VALUES), scales: Scales::Scale }),
    arrange: Some(arrange),
    encode: None,
};

/// The scale becomes an f16. One below 2^-24 is then zero, and one above 2^15 is infinite, which refuses the file.
fn arrange(stored: &[u8], block: &mut [u8]) {
    write_scale(0.5 * f32::from_bits(u32::from(stored[0]) << 23), block);
    block[2..].copy_from_slice(&stored[1..]);
}
