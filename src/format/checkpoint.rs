//! A model's description, in one spelling whatever its files were.

use super::Vocabulary;
use crate::error::{Result, bail, error};
use crate::quant::Format;

/// The most entries in a vocabulary, rows or columns in a tensor, and positions in a context.
pub const MAX_DIMENSION: usize = 1 << 24;
const MAX_LAYERS: usize = 1024;
const MAX_HEADS: usize = 1024;

pub struct Checkpoint {
    pub settings: Settings,
    pub tensors: Vec<Tensor>,
    pub vocabulary: Vocabulary,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub architecture: String,
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub norm_epsilon: f32,
    pub rope_theta: f32,
    pub trained_context: usize,
}

impl Settings {
    /// Refuses settings so far out of range that computing with them could overflow.
    pub(super) fn checked(self) -> Result<Self> {
        for (name, value, limit) in [
            ("layer count", self.layers, MAX_LAYERS),
            ("width", self.width, MAX_DIMENSION),
            ("feed-forward width", self.feed_forward, MAX_DIMENSION),
            ("head count", self.heads, MAX_HEADS),
            ("KV head count", self.kv_heads, MAX_HEADS),
            ("head size", self.head_size, MAX_DIMENSION / MAX_HEADS),
            ("context length", self.trained_context, MAX_DIMENSION),
        ] {
            if !(1..=limit).contains(&value) {
                bail!(InvalidModel, "the model's {name} is {value}; it must be between 1 and {limit}");
            }
        }
        if !(0.0..=1.0).contains(&self.norm_epsilon) {
            bail!(InvalidModel, "the model's norm epsilon is {}; it must be between 0 and 1", self.norm_epsilon);
        }
        if !(1.0..f32::INFINITY).contains(&self.rope_theta) {
            bail!(InvalidModel, "the model's RoPE base is {}; it must be at least 1", self.rope_theta);
        }
        Ok(self)
    }
}

#[derive(Clone, Debug)]
pub struct Tensor {
    /// As GGUF spells it.
    pub name: String,
    pub rows: usize,
    pub columns: usize,
    pub format: Format,
    /// From the start of the weight file.
    pub offset: u64,
    /// The head size, where each head's rows are stored with RoPE's pairs adjacent instead of half a head apart.
    pub paired_rows: Option<usize>,
}

impl Tensor {
    /// `shape` lists the outermost dimension first.
    pub(super) fn new(name: String, shape: &[u64], format: Format, offset: u64) -> Result<Self> {
        let (&columns, outer) = shape.split_last().unwrap_or((&1, &[]));
        let rows = outer.iter().fold(1u64, |rows, &size| rows.saturating_mul(size));
        if rows.max(columns) > MAX_DIMENSION as u64 {
            bail!(InvalidModel, "tensor {name} has the shape {shape:?}; the limit is {MAX_DIMENSION} rows or columns");
        }
        let row_bytes = format.stored_row_bytes(columns).ok_or_else(|| {
            error!(InvalidModel, "tensor {name} has rows of {columns}, which {} cannot hold", format.row().name)
        })?;
        if offset.checked_add(rows * row_bytes).is_none() {
            bail!(InvalidModel, "tensor {name} lies beyond the end of any file");
        }
        Ok(Self { name, rows: rows as usize, columns: columns as usize, format, offset, paired_rows: None })
    }

    pub fn row_bytes(&self) -> u64 {
        self.format.stored_row_bytes(self.columns as u64).unwrap_or_default()
    }

    /// Where the tensor's bytes end in the file.
    pub fn end(&self) -> u64 {
        self.offset + self.rows as u64 * self.row_bytes()
    }
}
