//! BF16: the upper half of a binary32.

use super::row::{FormatRow, Kind, read_floats, write_floats};
use crate::exact::settle_weight;

pub const ROW: FormatRow = FormatRow {
    name: "BF16",
    gguf_type: 30,
    stored_bytes: 64,
    kind: Kind::Floats { decode: |block| read_floats(block, widen), settle },
    arrange: None,
    encode: Some(|values, block| write_floats(values, block, |value| half::bf16::from_f32(value).to_le_bytes())),
};

fn widen(bytes: [u8; 2]) -> f32 {
    f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16)
}

fn settle(blocks: &mut [u8], fault: &mut bool) {
    for bytes in blocks.as_chunks_mut().0 {
        *bytes = ((settle_weight(widen(*bytes), fault).to_bits() >> 16) as u16).to_le_bytes();
    }
}
