//! The safetensors container: a length, a JSON table of tensors, then their bytes.

use crate::error::{Result, bail, error};
use crate::format::{MAX_HEADER_BYTES, Tensor, not_a_model};
use crate::quant::Format;
use serde_json::{Map, Value};

/// How many bytes [`header_length`] needs to tell what a file is.
pub const PROBE_BYTES: usize = 64;

/// The length of the header, its 8-byte prefix included.
pub fn header_length(start: &[u8]) -> Result<usize> {
    match start.split_first_chunk() {
        Some((length, [b'{', ..])) => match u64::from_le_bytes(*length) {
            length if length <= MAX_HEADER_BYTES as u64 => Ok(8 + length as usize),
            length => {
                bail!(InvalidModel, "the header claims {length} bytes; the limit is {} MiB", MAX_HEADER_BYTES >> 20)
            }
        },
        _ if (1..=8).contains(&start.len()) => bail!(TruncatedFile, "the file is cut short; fetch it again"),
        _ => Err(not_a_model(start, "a safetensors file")),
    }
}

/// The tensors in a whole header. One that is not needed may have any type.
pub fn tensors(header: &[u8], file: usize, is_needed: &dyn Fn(&str) -> bool) -> Result<Vec<Tensor>> {
    let table: Map<String, Value> = serde_json::from_slice(header.get(8..).unwrap_or_default())
        .map_err(|cause| error!(InvalidModel, "the header is damaged: {cause}"))?;
    let entries = table.iter().filter(|(name, _)| *name != "__metadata__" && is_needed(name));
    entries.map(|(name, entry)| tensor(name, entry, file, header.len() as u64)).collect()
}

fn tensor(name: &str, entry: &Value, file: usize, data_start: u64) -> Result<Tensor> {
    let damaged = || error!(InvalidModel, "the header's entry for {name} is damaged");
    let numbers = |key: &str| entry[key].as_array()?.iter().map(Value::as_u64).collect::<Option<Vec<_>>>();
    let dtype = entry["dtype"].as_str().ok_or_else(damaged)?;
    let Some(format) = Format::ALL.into_iter().find(|format| format.is_float() && format.row().name == dtype) else {
        bail!(UnsupportedFormat, "tensor {name} is stored as {dtype}; F32, F16 and BF16 are supported");
    };
    let (Some(shape), Some(&[start, end])) = (numbers("shape"), numbers("data_offsets").as_deref()) else {
        return Err(damaged());
    };
    let tensor = Tensor::new(name.to_owned(), &shape, format, file, data_start.saturating_add(start))?;
    if tensor.end() != data_start.saturating_add(end) {
        bail!(InvalidModel, "tensor {name} has the shape {shape:?}, which does not fit its bytes {start}..{end}");
    }
    Ok(tensor)
}
