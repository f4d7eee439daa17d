//! Where a tensor is in a model's files, and how it is stored.

use crate::error::{Result, bail, error};
use crate::quant::Format;
use std::ops::Range;

/// The most entries in a vocabulary, rows or columns in a tensor, and positions in a context.
pub const MAX_DIMENSION: usize = 1 << 24;

#[derive(Clone, Debug)]
pub struct Tensor {
    /// As the file spells it, until the model gives it GGUF's name.
    pub name: String,
    /// As the file has it, the outermost dimension first.
    pub shape: Vec<u64>,
    /// The matrix that the model reads: at first the last dimension's columns, and the others' rows.
    pub rows: usize,
    pub columns: usize,
    /// Where its rows begin, if it is one piece of a stack of tensors that all have its name.
    pub first_row: usize,
    pub format: Format,
    /// Which of the model's files holds it, and where.
    pub file: usize,
    pub offset: u64,
    pub arrangement: Arrangement,
}

/// How a tensor's stored values differ from what the model reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    Plain,
    /// Each head of this size has RoPE's pairs adjacent, instead of half a head apart.
    Paired(usize),
    /// Column by column.
    Transposed,
    /// A gain, with 1 subtracted.
    LessOne,
    /// Each head of this size has RoPE's pairs a quarter of a head apart, within each half.
    Quartered(usize),
    /// A bound, which may be infinite.
    Bound,
    /// A convolution's weights, with so many taps of each column together.
    Taps(usize),
    /// The logarithm of minus each value.
    LogOfNegated,
}

impl Tensor {
    /// `shape` lists the outermost dimension first.
    pub(super) fn new(name: String, shape: &[u64], format: Format, file: usize, offset: u64) -> Result<Self> {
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
        Ok(Self {
            name,
            shape: shape.to_vec(),
            rows: rows as usize,
            columns: columns as usize,
            first_row: 0,
            format,
            file,
            offset,
            arrangement: Arrangement::Plain,
        })
    }

    /// Some of its rows, as a tensor of their own.
    pub fn slice(&self, name: String, rows: Range<usize>) -> Self {
        let offset = self.offset + rows.start as u64 * self.row_bytes();
        Self { name, rows: rows.len(), offset, ..self.clone() }
    }

    /// Where a stored row belongs, or an element of a vector.
    pub fn place_of(&self, index: usize) -> usize {
        match self.arrangement {
            Arrangement::Paired(head) => index - index % head + index % 2 * (head / 2) + index % head / 2,
            Arrangement::Quartered(head) => match index % head / (head / 4) {
                1 => index + head / 4,
                2 => index - head / 4,
                _ => index,
            },
            Arrangement::Taps(taps) => index % taps * (self.columns / taps) + index / taps,
            _ => index,
        }
    }

    pub fn row_bytes(&self) -> u64 {
        self.format.stored_row_bytes(self.columns as u64).unwrap_or_default()
    }

    pub fn bytes(&self) -> u64 {
        self.rows as u64 * self.row_bytes()
    }

    /// Where the tensor's bytes end in the file.
    pub fn end(&self) -> u64 {
        self.offset + self.bytes()
    }
}
