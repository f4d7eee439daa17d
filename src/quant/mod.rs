//! Weight formats. Each has a file here, a decoder of the same name in shaders/quant, and a row in [`Format::row`].

mod bf16;
mod f16;
mod f32;
mod layout;
mod q4_0;
mod q8_0;

use crate::error::{Result, bail};
use crate::exact::BLOCK;
pub use layout::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    F32,
    F16,
    BF16,
    Q8_0,
    Q4_0,
}

/// What 32 weights mean, whatever their format.
pub enum Block {
    Integers { scale: f32, values: [i8; BLOCK] },
    Floats([f32; BLOCK]),
}

impl Block {
    pub fn to_floats(&self) -> [f32; BLOCK] {
        match self {
            Self::Integers { scale, values } => values.map(|value| f32::from(value) * scale),
            Self::Floats(values) => *values,
        }
    }
}

/// All that the rest of the crate knows about a format. Its functions take one block's bytes as GGUF stores them.
pub struct FormatRow {
    pub name: &'static str,
    pub gguf_type: u32,
    pub block_bytes: usize,
    /// The bytes of scales that open a block; none in a float format.
    pub scale_bytes: usize,
    pub decode: fn(&[u8]) -> Block,
    pub encode: fn(&[f32; BLOCK], &mut [u8]),
    /// Flushes weights below the arithmetic's range, and raises the flag for any above it.
    settle: fn(&mut [u8], &mut bool),
}

impl Format {
    pub const ALL: [Self; 5] = [Self::F32, Self::F16, Self::BF16, Self::Q8_0, Self::Q4_0];

    pub const fn row(self) -> &'static FormatRow {
        match self {
            Self::F32 => &f32::ROW,
            Self::F16 => &f16::ROW,
            Self::BF16 => &bf16::ROW,
            Self::Q8_0 => &q8_0::ROW,
            Self::Q4_0 => &q4_0::ROW,
        }
    }

    pub const fn is_float(self) -> bool {
        self.row().scale_bytes == 0
    }

    /// The size in a file of a row of `columns` weights; `None` where the format cannot hold such a row.
    pub fn stored_row_bytes(self, columns: u64) -> Option<u64> {
        let whole_blocks = self.is_float() || columns.is_multiple_of(BLOCK as u64);
        Some(columns.checked_mul(self.row().block_bytes as u64)? / BLOCK as u64).filter(|_| whole_blocks)
    }

    /// The size of such a row once it is padded with zeros to whole blocks.
    pub fn padded_row_bytes(self, columns: usize) -> usize {
        columns.div_ceil(BLOCK) * self.row().block_bytes
    }

    /// Brings whole blocks into the arithmetic's range, and into the format `target`.
    pub fn convert(self, mut blocks: Vec<u8>, target: Format) -> Result<Vec<u8>> {
        let (from, to) = (self.row(), target.row());
        let mut fault = false;
        // Before quantising, which would hide a NaN.
        blocks.chunks_exact_mut(from.block_bytes).for_each(|block| (from.settle)(block, &mut fault));
        if self != target {
            let mut converted = vec![0; blocks.len() / from.block_bytes * to.block_bytes];
            for (source, block) in blocks.chunks_exact(from.block_bytes).zip(converted.chunks_exact_mut(to.block_bytes))
            {
                (to.encode)(&(from.decode)(source).to_floats(), block);
                (to.settle)(block, &mut fault);
            }
            blocks = converted;
        }
        if fault {
            bail!(Numerical, "a weight is NaN, infinite or too large for {}; the file is damaged", to.name);
        }
        Ok(blocks)
    }
}

/// The f16 scale that opens a quantised block.
fn read_scale(block: &[u8]) -> f32 {
    crate::exact::half_to_float(u16::from_le_bytes([block[0], block[1]]))
}

/// Stores a block's scale, and returns what to multiply its weights by.
fn write_scale(scale: f32, block: &mut [u8]) -> f32 {
    block[..2].copy_from_slice(&half::f16::from_f32(scale).to_le_bytes());
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}

fn check_scale(block: &mut [u8], fault: &mut bool) {
    f16::check_finite(&mut block[..2], fault);
}

/// Reads a block of a float format whose weights take `N` bytes each.
#[inline(always)]
fn read_floats<const N: usize>(block: &[u8], read: impl Fn([u8; N]) -> f32) -> Block {
    let mut values = [0.0; BLOCK];
    for (value, bytes) in values.iter_mut().zip(block.as_chunks().0) {
        *value = read(*bytes);
    }
    Block::Floats(values)
}

#[inline(always)]
fn write_floats<const N: usize>(values: &[f32; BLOCK], block: &mut [u8], write: impl Fn(f32) -> [u8; N]) {
    for (bytes, value) in block.as_chunks_mut().0.iter_mut().zip(values) {
        *bytes = write(*value);
    }
}
