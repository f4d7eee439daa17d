//! The GGUF container: typed key-value pairs and a table of tensors.

use crate::error::{Error, Result, bail, error};
use crate::format::{MAX_HEADER_BYTES, Strings, not_a_model};
use std::collections::BTreeMap;

/// The most keys, and the most tensors, in one file.
const MAX_ENTRIES: u64 = 1 << 16;

pub enum Value {
    Integer(i64),
    Float(f64),
    Bool(bool),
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
    /// From the start of the file.
    pub offset: u64,
}

pub struct Header {
    pub(super) values: BTreeMap<String, Value>,
    pub(super) tensors: Vec<TensorEntry>,
}

enum Stop {
    NeedsMore,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Parsed<T> = std::result::Result<T, Stop>;

impl Header {
    /// Parses the start of a file. GGUF does not state its header's length, so `None` asks for more bytes.
    pub fn parse(start: &[u8]) -> Result<Option<Self>> {
        if start.is_empty() || !b"GGUF".starts_with(&start[..start.len().min(4)]) {
            return Err(not_a_model(start, "a GGUF file"));
        }
        match (Cursor { bytes: start, position: 0 }).header() {
            Ok(header) => Ok(Some(header)),
            Err(Stop::NeedsMore) => Ok(None),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    fn header(&mut self) -> Parsed<Header> {
        self.take(4)?;
        check_version(self.u32()?)?;
        let tensor_count = self.count("tensors")?;
        let mut values = BTreeMap::new();
        for _ in 0..self.count("keys")? {
            let key = self.string()?.into_owned();
            let kind = self.u32()?;
            if values.insert(key.clone(), self.value(kind)?).is_some() {
                return Err(error!(InvalidModel, "the GGUF key {key} appears twice").into());
            }
        }
        let mut tensors = (0..tensor_count).map(|_| self.tensor()).collect::<Parsed<Vec<_>>>()?;
        let alignment = match values.get("general.alignment") {
            None => 32,
            Some(&Value::Integer(alignment @ 1..)) if (alignment as u64).is_power_of_two() => alignment as u64,
            Some(_) => return Err(error!(InvalidModel, "general.alignment is not a power of two").into()),
        };
        let data_start = (self.position as u64).next_multiple_of(alignment);
        tensors.iter_mut().for_each(|tensor| tensor.offset = tensor.offset.saturating_add(data_start));
        Ok(Header { values, tensors })
    }

    fn tensor(&mut self) -> Parsed<TensorEntry> {
        let name = self.string()?.into_owned();
        let dimensions = self.u32()?;
        if dimensions > 4 {
            return Err(error!(InvalidModel, "tensor {name} has {dimensions} dimensions; GGUF allows 4").into());
        }
        let mut shape = (0..dimensions).map(|_| self.u64()).collect::<Parsed<Vec<_>>>()?;
        shape.reverse();
        Ok(TensorEntry { name, shape, gguf_type: self.u32()?, offset: self.u64()? })
    }

    fn value(&mut self, kind: u32) -> Parsed<Value> {
        const STRING: u32 = 8;
        const LIST: u32 = 9;
        Ok(match kind {
            STRING => Value::String(self.string()?.into_owned()),
            LIST => match (self.u32()?, self.u64()?) {
                (STRING, count) => {
                    self.claim(count.saturating_mul(8))?;
                    Value::Strings((0..count).map(|_| self.string()).collect::<Parsed<_>>()?)
                }
                (item, count) => Value::Numbers(item, self.take(count.saturating_mul(number_size(item)?))?.to_vec()),
            },
            _ => number(kind, self.take(number_size(kind)?)?),
        })
    }

    fn count(&mut self, what: &str) -> Parsed<u64> {
        match self.u64()? {
            count @ ..=MAX_ENTRIES => Ok(count),
            count => Err(error!(InvalidModel, "the header claims {count} {what}; the limit is {MAX_ENTRIES}").into()),
        }
    }

    /// Refuses a length that would take the header past its limit, before anything is fetched for it.
    fn claim(&self, length: u64) -> Result<usize> {
        if length > (MAX_HEADER_BYTES - self.position) as u64 {
            bail!(InvalidModel, "the GGUF header is longer than the limit of {} MiB", MAX_HEADER_BYTES >> 20);
        }
        Ok(length as usize)
    }

    fn take(&mut self, length: u64) -> Parsed<&'a [u8]> {
        let end = self.position + self.claim(length)?;
        let bytes = self.bytes.get(self.position..end).ok_or(Stop::NeedsMore)?;
        self.position = end;
        Ok(bytes)
    }

    fn string(&mut self) -> Parsed<std::borrow::Cow<'a, str>> {
        let length = self.u64()?;
        Ok(String::from_utf8_lossy(self.take(length)?))
    }

    fn u32(&mut self) -> Parsed<u32> {
        Ok(little_endian(self.take(4)?) as u32)
    }

    fn u64(&mut self) -> Parsed<u64> {
        Ok(little_endian(self.take(8)?))
    }
}

fn check_version(version: u32) -> Result<()> {
    match version {
        2 | 3 => Ok(()),
        1.. if version & 0xffff == 0 => {
            bail!(UnsupportedFormat, "the GGUF file is big-endian; use a little-endian one")
        }
        _ => bail!(UnsupportedFormat, "the file is GGUF version {version}; versions 2 and 3 are supported"),
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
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

pub(super) fn number(kind: u32, bytes: &[u8]) -> Value {
    let bits = little_endian(bytes);
    match kind {
        1 => Value::Integer((bits as i8).into()),
        3 => Value::Integer((bits as i16).into()),
        5 => Value::Integer((bits as i32).into()),
        6 => Value::Float(f32::from_bits(bits as u32).into()),
        7 => Value::Bool(bits != 0),
        12 => Value::Float(f64::from_bits(bits)),
        _ => Value::Integer(bits as i64),
    }
}
