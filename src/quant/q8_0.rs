//! Q8_0: an f16 scale, then 32 signed bytes.

use super::{Block, FormatRow, check_scale, read_scale, write_scale};
use crate::exact::BLOCK;

pub const ROW: FormatRow =
    FormatRow { name: "Q8_0", gguf_type: 8, block_bytes: 34, scale_bytes: 2, decode, encode, settle: check_scale };

fn decode(block: &[u8]) -> Block {
    Block::Integers { scale: read_scale(block), values: std::array::from_fn(|index| block[2 + index] as i8) }
}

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
