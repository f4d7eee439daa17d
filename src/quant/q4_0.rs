//! Q4_0: an f16 scale, then 16 bytes. Byte i holds weight i in its low nibble and weight i + 16 in its high one,
//! each with 8 added.

use super::row::{FormatRow, Kind, write_scale};
use super::{Packing, Scales};
use crate::exact::BLOCK;

const PACKING: Packing = Packing { low_bits: 4, high_bits: 0, zero: 8, table: None, scales: Scales::Scale };

pub const ROW: FormatRow = FormatRow {
    name: "Q4_0",
    gguf_type: 2,
    stored_bytes: 18,
    kind: Kind::Integers(PACKING),
    arrange: None,
    encode: Some(encode),
};

/// Gives the bytes that GGUF tools give: the weight of the largest magnitude becomes -8.
fn encode(values: &[f32; BLOCK], block: &mut [u8]) {
    let extreme =
        values.iter().fold(0.0f32, |extreme, &value| if value.abs() > extreme.abs() { value } else { extreme });
    let inverse = write_scale(extreme / -8.0, block);
    let nibble = |value: f32| ((value * inverse + 8.5) as u8).min(15);
    for (index, byte) in block[2..].iter_mut().enumerate() {
        *byte = nibble(values[index]) | nibble(values[index + 16]) << 4;
    }
}
