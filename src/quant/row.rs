//! What each format's file fills in, and what it does that with.

use super::Packing;
use crate::exact::BLOCK;

type Encode = fn(&[f32; BLOCK], &mut [u8]);
type Arrange = fn(&[u8], &mut [u8]);

/// All that the rest of the crate knows about a format.
pub struct FormatRow {
    pub name: &'static str,
    pub gguf_type: u32,
    /// The size in a file of one block, or of one group in a format that has groups.
    pub stored_bytes: usize,
    pub kind: Kind,
    /// Writes stored bytes as blocks. `None` where they are blocks already.
    pub(super) arrange: Option<Arrange>,
    /// Only in the formats that weights can be converted to.
    pub encode: Option<Encode>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Floats {
        decode: fn(&[u8]) -> [f32; BLOCK],
        /// Flushes weights below the arithmetic's range, and raises the flag for any above it.
        settle: fn(&mut [u8], &mut bool),
    },
    Integers(Packing),
}

/// Stores a block's scale, and returns what to multiply its weights by.
pub(super) fn write_scale(scale: f32, block: &mut [u8]) -> f32 {
    block[..2].copy_from_slice(&half::f16::from_f32(scale).to_le_bytes());
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}

/// Reads a block of a float format whose weights take `N` bytes each.
#[inline(always)]
pub(super) fn read_floats<const N: usize>(block: &[u8], read: impl Fn([u8; N]) -> f32) -> [f32; BLOCK] {
    let mut values = [0.0; BLOCK];
    for (value, bytes) in values.iter_mut().zip(block.as_chunks().0) {
        *value = read(*bytes);
    }
    values
}

#[inline(always)]
pub(super) fn write_floats<const N: usize>(values: &[f32; BLOCK], block: &mut [u8], write: impl Fn(f32) -> [u8; N]) {
    for (bytes, value) in block.as_chunks_mut().0.iter_mut().zip(values) {
        *bytes = write(*value);
    }
}
