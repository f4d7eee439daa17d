//! What a GGUF container holds: typed key-value pairs and a table of tensors.

use crate::error::{Error, Result, bail, error};
use crate::format::Strings;
use std::collections::BTreeMap;

pub enum Value {
    /// Also a bool.
    Integer(i64),
    Float(f64),
    String(String),
    Strings(Strings),
    /// A list of numbers, as stored: its item type and bytes.
    Numbers(u32, Vec<u8>),
}

pub struct TensorEntry {
    pub name: String,
    /// Outermost dimension first.
    pub shape: Vec<u64>,
    pub gguf_type: u32,
    pub file: usize,
    /// From the start of the file.
    pub offset: u64,
}

#[derive(Default)]
pub struct Header {
    pub values: BTreeMap<String, Value>,
    pub(super) tensors: Vec<TensorEntry>,
}

impl Header {
    pub fn string(&self, key: &str) -> Result<Option<&str>> {
        match self.values.get(key) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(mistyped(key, "a string")),
        }
    }

    pub fn count(&self, key: &str) -> Result<Option<usize>> {
        let count = |value: &Value| value.count().ok_or_else(|| mistyped(key, "one whole number below 2^32"));
        self.values.get(key).map(count).transpose()
    }
}

impl Value {
    pub fn number(kind: u32, bytes: &[u8]) -> Self {
        let bits = little_endian(bytes);
        match kind {
            1 => Self::Integer((bits as i8).into()),
            3 => Self::Integer((bits as i16).into()),
            5 => Self::Integer((bits as i32).into()),
            6 => Self::Float(f32::from_bits(bits as u32).into()),
            12 => Self::Float(f64::from_bits(bits)),
            _ => Self::Integer(bits as i64),
        }
    }

    pub fn count(&self) -> Option<usize> {
        if let &Self::Integer(count @ 0..=0xffff_ffff) = self { Some(count as usize) } else { None }
    }

    pub fn float(&self) -> Option<f32> {
        match *self {
            Self::Float(value) => Some(value as f32),
            Self::Integer(value) => Some(value as f32),
            _ => None,
        }
    }

    /// Of a list of numbers.
    pub fn item(&self, index: usize) -> Option<Self> {
        let Self::Numbers(kind, bytes) = self else { return None };
        Some(Self::number(*kind, bytes.chunks_exact(number_size(*kind).ok()? as usize).nth(index)?))
    }
}

pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

pub(super) fn number_size(kind: u32) -> Result<u64> {
    Ok(match kind {
        0 | 1 | 7 => 1,
        2 | 3 => 2,
        4..=6 => 4,
        10..=12 => 8,
        9 => bail!(InvalidModel, "the GGUF header holds a list of lists"),
        _ => bail!(InvalidModel, "the GGUF header holds a value of the unknown type {kind}"),
    })
}

pub fn missing(key: &str) -> Error {
    error!(InvalidModel, "the GGUF header lacks {key}")
}

pub fn mistyped(key: &str, expected: &str) -> Error {
    error!(InvalidModel, "the GGUF key {key} is not {expected}")
}
