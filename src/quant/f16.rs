//! F16: binary16 weights. Every finite one is within the arithmetic's range.

use super::row::{FormatRow, Kind, read_floats, write_floats};
use crate::exact::half_to_float;

pub const ROW: FormatRow = FormatRow {
    name: "F16",
    gguf_type: 1,
    stored_bytes: 64,
    kind: Kind::Floats {
        decode: |block| read_floats(block, |bytes| half_to_float(u16::from_le_bytes(bytes))),
        settle: check_finite,
    },
    arrange: None,
    encode: Some(|values, block| write_floats(values, block, |value| half::f16::from_f32(value).to_le_bytes())),
};

pub fn check_finite(halves: &mut [u8], fault: &mut bool) {
    for bytes in halves.as_chunks().0 {
        *fault |= u16::from_le_bytes(*bytes) & 0x7c00 == 0x7c00;
    }
}
