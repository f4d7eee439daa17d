//! From a GGUF header to a [`Checkpoint`].

mod header;

use super::vocabulary::push_joined_merge;
use super::{Checkpoint, Settings, SplitRule, Strings, Tensor, TokenKind, Vocabulary};
use crate::error::{Error, Result, bail, error};
use crate::quant::Format;
pub use header::Header;
use header::{TensorEntry, Value};

/// The names of the weight formats that do not run, for the error that says so.
const OTHER_FORMATS: [(u32, &str); 21] = [
    (3, "Q4_1"),
    (6, "Q5_0"),
    (7, "Q5_1"),
    (9, "Q8_1"),
    (10, "Q2_K"),
    (11, "Q3_K"),
    (12, "Q4_K"),
    (13, "Q5_K"),
    (14, "Q6_K"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (20, "IQ4_NL"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (23, "IQ4_XS"),
    (29, "IQ1_M"),
    (35, "TQ2_0"),
    (39, "MXFP4"),
];

impl Header {
    pub fn architecture(&self) -> Result<&str> {
        self.string("general.architecture")?.ok_or_else(|| missing("general.architecture"))
    }

    pub fn into_checkpoint(mut self) -> Result<Checkpoint> {
        if let Some(parts @ 2..) = self.count("split.count")? {
            bail!(UnsupportedFormat, "this is one of {parts} parts of a split GGUF; join them with llama-gguf-split");
        }
        let settings = self.settings()?;
        let tensors = std::mem::take(&mut self.tensors).into_iter().map(|entry| tensor(entry, &settings));
        Ok(Checkpoint { tensors: tensors.collect::<Result<_>>()?, vocabulary: self.into_vocabulary()?, settings })
    }

    fn settings(&self) -> Result<Settings> {
        let architecture = self.architecture()?;
        let key = |name: &str| format!("{architecture}.{name}");
        let optional = |name: &str| self.count(&key(name));
        let required = |name: &str| optional(name)?.ok_or_else(|| missing(&key(name)));
        let (width, heads) = (required("embedding_length")?, required("attention.head_count")?);
        let head_size = optional("attention.key_length")?.unwrap_or(width / heads.max(1));
        for name in ["attention.value_length", "rope.dimension_count"] {
            if optional(name)?.is_some_and(|size| size != head_size) {
                bail!(UnsupportedArchitecture, "{} differs from the head size, which is not supported", key(name));
            }
        }
        let unscaled = |name: &str| Ok::<_, Error>(matches!(self.float(&key(name))?, None | Some(0.0 | 1.0)));
        let scaling = self.string(&key("rope.scaling.type"))?;
        if scaling != Some("none") && !(unscaled("rope.scaling.factor")? && unscaled("rope.scale_linear")?) {
            bail!(UnsupportedArchitecture, "RoPE scaling ({}) is not supported", scaling.unwrap_or("linear"));
        }
        if optional("expert_count")?.is_some_and(|experts| experts > 0) {
            bail!(UnsupportedArchitecture, "mixture-of-experts models are not supported");
        }
        let epsilon_key = key("attention.layer_norm_rms_epsilon");
        Settings {
            architecture: architecture.to_owned(),
            layers: required("block_count")?,
            width,
            feed_forward: required("feed_forward_length")?,
            heads,
            kv_heads: optional("attention.head_count_kv")?.unwrap_or(heads),
            head_size,
            norm_epsilon: self.float(&epsilon_key)?.ok_or_else(|| missing(&epsilon_key))?,
            rope_theta: self.float(&key("rope.freq_base"))?.unwrap_or(10_000.0),
            trained_context: required("context_length")?,
        }
        .checked()
    }

    pub fn into_vocabulary(mut self) -> Result<Vocabulary> {
        let model = self.string("tokenizer.ggml.model")?.ok_or_else(|| missing("tokenizer.ggml.model"))?;
        if model != "gpt2" {
            bail!(UnsupportedTokenizer, "the tokenizer model {model:?} is not supported; byte-level BPE (\"gpt2\") is");
        }
        let split = match self.string("tokenizer.ggml.pre")? {
            Some("gpt-2") => SplitRule::Gpt2,
            Some("smollm") => SplitRule::SmolLm,
            Some(other) => {
                bail!(UnsupportedTokenizer, "the splitting rule {other:?} is not supported; gpt-2 and smollm are")
            }
            None => {
                bail!(UnsupportedTokenizer, "the file names no splitting rule (tokenizer.ggml.pre); convert it again")
            }
        };
        let tokens = self.take_strings("tokenizer.ggml.tokens")?;
        let mut merges = Strings::default();
        for merge in self.take_strings("tokenizer.ggml.merges")?.iter() {
            push_joined_merge(&mut merges, merge)?;
        }
        // Converters write -1 or 2^32 - 1 for a token that the model lacks.
        let id = |name: &str| match self.values.get(&format!("tokenizer.ggml.{name}_token_id")) {
            Some(&Value::Integer(id)) if (0..tokens.len() as i64).contains(&id) => Some(id as u32),
            _ => None,
        };
        Ok(Vocabulary {
            kinds: self.token_kinds(tokens.len())?,
            merges,
            split,
            ignore_merges: false,
            bos: id("bos"),
            eos: id("eos"),
            add_bos: matches!(self.values.get("tokenizer.ggml.add_bos_token"), Some(Value::Bool(true))),
            stop_ids: [id("eot"), id("eom")].into_iter().flatten().collect(),
            chat_template: self.string("tokenizer.chat_template")?.map(str::to_owned),
            tokens,
        })
    }

    fn token_kinds(&self, count: usize) -> Result<Vec<TokenKind>> {
        const KEY: &str = "tokenizer.ggml.token_type";
        let (kind, bytes) = match self.values.get(KEY) {
            None => return Ok(vec![TokenKind::Normal; count]),
            Some(Value::Numbers(kind, bytes)) => (*kind, bytes),
            Some(_) => return Err(mistyped(KEY, "a list of numbers")),
        };
        let items = bytes.chunks_exact(header::number_size(kind)? as usize);
        if items.len() != count {
            bail!(InvalidModel, "{KEY} has {} entries for {count} tokens", items.len());
        }
        let kinds = items.map(|item| match header::number(kind, item) {
            Value::Integer(2 | 3) => TokenKind::Control,
            Value::Integer(4) => TokenKind::Added,
            Value::Integer(5) => TokenKind::Unused,
            _ => TokenKind::Normal,
        });
        Ok(kinds.collect())
    }

    fn string(&self, key: &str) -> Result<Option<&str>> {
        match self.values.get(key) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(mistyped(key, "a string")),
        }
    }

    fn count(&self, key: &str) -> Result<Option<usize>> {
        match self.values.get(key) {
            None => Ok(None),
            Some(&Value::Integer(count @ 0..=0xffff_ffff)) => Ok(Some(count as usize)),
            Some(_) => Err(mistyped(key, "one whole number below 2^32")),
        }
    }

    fn float(&self, key: &str) -> Result<Option<f32>> {
        match self.values.get(key) {
            None => Ok(None),
            Some(&Value::Float(value)) => Ok(Some(value as f32)),
            Some(&Value::Integer(value)) => Ok(Some(value as f32)),
            Some(_) => Err(mistyped(key, "a number")),
        }
    }

    fn take_strings(&mut self, key: &str) -> Result<Strings> {
        match self.values.remove(key) {
            None => Err(missing(key)),
            Some(Value::Strings(strings)) => Ok(strings),
            Some(_) => Err(mistyped(key, "a list of strings")),
        }
    }
}

fn tensor(entry: TensorEntry, settings: &Settings) -> Result<Tensor> {
    let Some(format) = Format::ALL.into_iter().find(|format| format.row().gguf_type == entry.gguf_type) else {
        let known = OTHER_FORMATS.iter().find(|(id, _)| *id == entry.gguf_type);
        let name = known.map_or_else(|| format!("type {}", entry.gguf_type), |(_, name)| (*name).to_owned());
        let supported = Format::ALL.map(|format| format.row().name).join(", ");
        bail!(UnsupportedFormat, "tensor {} is stored as {name}; use a file in {supported}", entry.name);
    };
    // The llama converter reorders these rows so that RoPE turns neighbours.
    let rotated = entry.name.ends_with(".attn_q.weight") || entry.name.ends_with(".attn_k.weight");
    let paired_rows = (rotated && settings.architecture == "llama").then_some(settings.head_size);
    Ok(Tensor { paired_rows, ..Tensor::new(entry.name, &entry.shape, format, entry.offset)? })
}

fn missing(key: &str) -> Error {
    error!(InvalidModel, "the GGUF header lacks {key}")
}

fn mistyped(key: &str, expected: &str) -> Error {
    error!(InvalidModel, "the GGUF key {key} is not {expected}")
}
