//! F32: plain binary32 weights.

use super::row::{FormatRow, Kind, read_floats, write_floats};
use crate::exact::settle_weight;

pub const ROW: FormatRow = FormatRow {
    name: "F32",
    gguf_type: 0,
    stored_bytes: 128,
    kind: Kind::Floats { decode: |block| read_floats(block, f32::from_le_bytes), settle },
    arrange: None,
    encode: Some(|values, block| write_floats(values, block, f32::to_le_bytes)),
};

fn settle(blocks: &mut [u8], fault: &mut bool) {
    for bytes in blocks.as_chunks_mut().0 {
        *bytes = settle_weight(f32::from_le_bytes(*bytes), fault).to_le_bytes();
    }
}
