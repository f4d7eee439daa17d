//! Reads a GGUF header as its bytes arrive. The format does not state the header's length, and a vocabulary makes it
//! many megabytes long, so bytes are parsed once and then dropped.

use super::header::{Header, TensorEntry, Value, little_endian, number_size};
use crate::error::{Error, Result, bail, error};
use crate::format::{MAX_HEADER_BYTES, Strings, not_a_model};
use std::borrow::Cow;

/// The most keys, and the most tensors, in one model.
pub(super) const MAX_ENTRIES: usize = 1 << 16;

const STRING: u32 = 8;
const LIST: u32 = 9;

#[derive(Default)]
pub struct Parser {
    header: Header,
    /// The start of an item whose end has not come.
    pending: Vec<u8>,
    /// How many bytes went before those.
    parsed: usize,
    /// The tensors and the keys still to come, once they are known.
    remaining: Option<[usize; 2]>,
    /// A list of strings that is being read: its key, the items so far, and how many are to come.
    list: Option<(String, Strings, u64)>,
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

impl Parser {
    /// Takes the file's next bytes. `None` asks for more.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Option<Header>> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        if self.parsed == 0 && (pending.is_empty() || !b"GGUF".starts_with(&pending[..pending.len().min(4)])) {
            return Err(not_a_model(&pending, "a GGUF file"));
        }
        let mut used = 0;
        while self.remaining != Some([0, 0]) || self.list.is_some() {
            let mut cursor = Cursor { bytes: &pending[used..], position: 0, allowed: MAX_HEADER_BYTES - self.parsed };
            match self.item(&mut cursor) {
                Ok(()) => (used, self.parsed) = (used + cursor.position, self.parsed + cursor.position),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::NeedsMore) => {
                    pending.drain(..used);
                    self.pending = pending;
                    return Ok(None);
                }
            }
        }
        self.finish().map(Some)
    }

    /// Changes nothing unless the item is whole.
    fn item(&mut self, cursor: &mut Cursor<'_>) -> Parsed<()> {
        let Some([tensors, keys]) = &mut self.remaining else {
            cursor.take(4)?;
            check_version(cursor.u32()?)?;
            self.remaining = Some([cursor.count("tensors")?, cursor.count("keys")?]);
            return Ok(());
        };
        if let Some((key, strings, _)) = self.list.take_if(|list| list.2 == 0) {
            self.header.values.insert(key, Value::Strings(strings));
        } else if let Some((_, strings, count)) = &mut self.list {
            strings.push(&cursor.string()?);
            *count -= 1;
        } else if *keys > 0 {
            let key = cursor.string()?.into_owned();
            if self.header.values.contains_key(&key) {
                return Err(error!(InvalidModel, "the GGUF key {key} appears twice").into());
            }
            match cursor.value()? {
                Ok(value) => _ = self.header.values.insert(key, value),
                Err(count) => self.list = Some((key, Strings::default(), count)),
            }
            *keys -= 1;
        } else {
            self.header.tensors.push(cursor.tensor()?);
            *tensors -= 1;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Header> {
        let mut header = std::mem::take(&mut self.header);
        let alignment = header.count("general.alignment")?.unwrap_or(32) as u64;
        if !alignment.is_power_of_two() {
            bail!(InvalidModel, "general.alignment is not a power of two");
        }
        let data_start = (self.parsed as u64).next_multiple_of(alignment);
        header.tensors.iter_mut().for_each(|tensor| tensor.offset = tensor.offset.saturating_add(data_start));
        Ok(header)
    }
}

struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
    /// What is left of the header's limit.
    allowed: usize,
}

impl<'a> Cursor<'a> {
    fn tensor(&mut self) -> Parsed<TensorEntry> {
        let name = self.string()?.into_owned();
        let dimensions = self.u32()?;
        if dimensions > 4 {
            return Err(error!(InvalidModel, "tensor {name} has {dimensions} dimensions; GGUF allows 4").into());
        }
        let mut shape = (0..dimensions).map(|_| self.u64()).collect::<Parsed<Vec<_>>>()?;
        shape.reverse();
        Ok(TensorEntry { name, shape, gguf_type: self.u32()?, file: 0, offset: self.u64()? })
    }

    /// A whole value, or else the length of the list of strings that starts here.
    fn value(&mut self) -> Parsed<Result<Value, u64>> {
        Ok(Ok(match self.u32()? {
            STRING => Value::String(self.string()?.into_owned()),
            LIST => match (self.u32()?, self.u64()?) {
                (STRING, count) => return Ok(self.claim(count.saturating_mul(8)).map(|_| Err(count))?),
                (item, count) => Value::Numbers(item, self.take(count.saturating_mul(number_size(item)?))?.to_vec()),
            },
            kind => Value::number(kind, self.take(number_size(kind)?)?),
        }))
    }

    fn count(&mut self, what: &str) -> Parsed<usize> {
        match self.u64()? {
            count if count <= MAX_ENTRIES as u64 => Ok(count as usize),
            count => Err(error!(InvalidModel, "the header claims {count} {what}; the limit is {MAX_ENTRIES}").into()),
        }
    }

    /// Refuses a length that would take the header past its limit, before anything is fetched for it.
    fn claim(&self, length: u64) -> Result<usize> {
        if length > (self.allowed - self.position) as u64 {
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

    fn string(&mut self) -> Parsed<Cow<'a, str>> {
        let length = self.u64()?;
        let bytes = self.take(length)?;
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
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
