//! The safetensors container: a length, a JSON table of tensors, then their bytes.

use super::Config;
use crate::error::{Result, bail, error};
use crate::format::{MAX_HEADER_BYTES, Tensor, not_a_model};
use crate::quant::Format;
use serde_json::{Map, Value};

/// Transformers' names and GGUF's, without the layer prefix and the `.weight` or `.bias`.
const NAMES: [(&str, &str); 12] = [
    ("embed_tokens", "token_embd"),
    ("norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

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

/// The tensors that a whole header lists, under GGUF's names.
pub fn tensors(header: &[u8], config: &Config) -> Result<Vec<Tensor>> {
    let table: Map<String, Value> = serde_json::from_slice(header.get(8..).unwrap_or_default())
        .map_err(|cause| error!(InvalidModel, "the header is damaged: {cause}"))?;
    // Old checkpoints saved RoPE's frequencies, which follow from the settings.
    let entries = table.iter().filter(|(name, _)| *name != "__metadata__" && !name.ends_with(".rotary_emb.inv_freq"));
    let tensors = entries.map(|(name, entry)| tensor(name, entry, header.len() as u64)).collect::<Result<Vec<_>>>()?;
    if config.ties_embeddings() == Some(false) && !table.contains_key("lm_head.weight") {
        bail!(InvalidModel, "the file lacks lm_head.weight, and config.json says that it is not the embedding table");
    }
    Ok(tensors)
}

fn tensor(name: &str, entry: &Value, data_start: u64) -> Result<Tensor> {
    let damaged = || error!(InvalidModel, "the header's entry for {name} is damaged");
    let numbers = |key: &str| entry[key].as_array()?.iter().map(Value::as_u64).collect::<Option<Vec<_>>>();
    let dtype = entry["dtype"].as_str().ok_or_else(damaged)?;
    let Some(format) = Format::ALL.into_iter().find(|format| format.is_float() && format.row().name == dtype) else {
        bail!(UnsupportedFormat, "tensor {name} is stored as {dtype}; F32, F16 and BF16 are supported");
    };
    let (Some(shape), Some(&[start, end])) = (numbers("shape"), numbers("data_offsets").as_deref()) else {
        return Err(damaged());
    };
    let tensor = Tensor::new(gguf_name(name), &shape, format, data_start.saturating_add(start))?;
    if tensor.end() != data_start.saturating_add(end) {
        bail!(InvalidModel, "tensor {name} has the shape {shape:?}, which does not fit its bytes {start}..{end}");
    }
    Ok(tensor)
}

/// A name that has no GGUF twin stays as it is, and is reported as unused.
fn gguf_name(name: &str) -> String {
    let translate = || {
        let (path, suffix) = name.strip_prefix("model.").unwrap_or(name).rsplit_once('.')?;
        let (prefix, module) = match path.strip_prefix("layers.").and_then(|rest| rest.split_once('.')) {
            Some((layer, module)) => (format!("blk.{layer}."), module),
            None => (String::new(), path),
        };
        let (_, stem) = NAMES.iter().find(|(theirs, _)| *theirs == module)?;
        Some(format!("{prefix}{stem}.{suffix}"))
    };
    translate().unwrap_or_else(|| name.to_owned())
}
