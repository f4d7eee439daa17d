//! Q8_0: an f16 scale, then 32 signed bytes.

use super::row::{FormatRow, Kind, write_scale};
use super::{Packing, Scales};
use crate::exact::BLOCK;

const PACKING: Packing = Packing { low_bits: 8, high_bits: 0, zero: 0, table: None, scales: Scales::Scale };

pub const ROW: FormatRow = FormatRow {
    name: "Q8_0",
    gguf_type: 8,
    stored_bytes: 34,
    kind: Kind::Integers(PACKING),
    arrange: None,
    encode: Some(encode),
};

/// Gives the bytes that GGUF tools give, so a folder quantised while loading equals its GGUF twin.
fn encode(values: &[f32; BLOCK], block: &mut [u8]) {
    let largest = f32::from_bits(values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
    let inverse = write_scale(largest / 127.0, block);
    for (byte, value) in block[2..].iter_mut().zip(values) {
        let scaled = value * inverse;
        // Rounds half away from zero, without the library call that `round` is on wasm.
        *byte = (scaled + 0.5f32.next_down().copysign(scaled)) as i32 as u8;
    }
}
