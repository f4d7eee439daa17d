//! A GGUF header's settings. What the file leaves out is what llama.cpp assumes for its architecture.

use super::header::Value;
use super::{Header, missing, mistyped};
use crate::error::{Result, bail};
use crate::format::settings::{ends_period, layers};
use crate::format::{Embedding, Layer, Pooling, RopeScaling, RopeSettings, Settings};

/// The keys under one architecture's prefix.
struct Keys<'a> {
    header: &'a Header,
    architecture: &'a str,
}

pub fn settings(header: &Header) -> Result<Settings> {
    let keys = Keys { header, architecture: header.architecture()? };
    if keys.count("expert_count")?.is_some_and(|experts| experts > 0) {
        bail!(UnsupportedArchitecture, "mixture-of-experts models are not supported");
    }
    let epsilon = if keys.has_positions() { "layer_norm_epsilon" } else { "layer_norm_rms_epsilon" };
    let epsilon = format!("attention.{epsilon}");
    let (width, count) = (keys.required("embedding_length")?, keys.required("block_count")?);
    Settings {
        architecture: keys.architecture.to_owned(),
        width,
        layers: layers(count, |index| keys.layer(index, count, width))?,
        per_layer_width: keys.count("embedding_length_per_layer_input")?.unwrap_or(0),
        norm_epsilon: keys.float(&epsilon)?.ok_or_else(|| missing(&keys.name(&epsilon)))?,
        soft_cap: keys.float("final_logit_softcapping")?.filter(|&cap| cap != 0.0 && keys.is_gemma()),
        trained_context: keys.required("context_length")?,
        embedding: keys.embedding()?,
    }
    .checked()
}

impl Keys<'_> {
    fn layer(&self, index: usize, count: usize, width: usize) -> Result<Layer> {
        let required = |name: &str| self.of_layer(name, index)?.ok_or_else(|| missing(&self.name(name)));
        let (heads, window) = (required("attention.head_count")?, self.window(index)?);
        // Sliding layers may have sizes of their own.
        let size = |name: &str| match self.count(&format!("{name}_swa"))? {
            Some(size) if window.is_some() => Ok(Some(size)),
            _ => self.count(name),
        };
        let head_size = size("attention.key_length")?.unwrap_or(width / heads.max(1));
        for name in ["attention.value_length", "rope.dimension_count"] {
            if size(name)?.is_some_and(|size| size != head_size) {
                bail!(
                    UnsupportedArchitecture,
                    "{} differs from the head size, which is not supported",
                    self.name(name)
                );
            }
        }
        Ok(Layer {
            feed_forward: required("feed_forward_length")?,
            heads,
            kv_heads: self.of_layer("attention.head_count_kv", index)?.unwrap_or(heads),
            head_size,
            window,
            rope: self.rope(index, window.is_some())?,
            score_divisor: match (self.architecture, count) {
                ("gemma4", _) => Some(1.0),
                // Gemma 3 27B. No key says so.
                ("gemma3", 62) => Some((width / heads.max(1)) as f32),
                _ => None,
            },
            shares_cache: self.count("attention.shared_kv_layers")?.is_some_and(|shared| shared >= count - index),
        })
    }

    fn window(&self, index: usize) -> Result<Option<usize>> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        if !self.is_gemma() {
            return Ok(None);
        }
        let slides = match self.header.values.get(&self.name(PATTERN)) {
            Some(Value::Numbers(..)) => self.of_layer(PATTERN, index)? != Some(0),
            _ => !ends_period(index, self.count(PATTERN)?.unwrap_or(6)),
        };
        Ok(self.count("attention.sliding_window")?.filter(|&window| slides && window > 0))
    }

    fn rope(&self, index: usize, slides: bool) -> Result<RopeSettings> {
        if self.has_positions() || self.architecture == "smollm3" && ends_period(index, 4) {
            return Ok(RopeSettings::NONE);
        }
        let theta = self.float(if slides { "rope.freq_base_swa" } else { "rope.freq_base" })?.unwrap_or(10_000.0);
        let factor = self.float("rope.scaling.factor")?.or(self.float("rope.scale_linear")?);
        let factor = match (self.header.string(&self.name("rope.scaling.type"))?, factor) {
            (Some("none"), _) | (_, None | Some(0.0 | 1.0)) => 1.0,
            (None | Some("linear"), Some(factor)) => factor,
            (Some(kind), _) => bail!(UnsupportedArchitecture, "RoPE scaling ({kind}) is not supported"),
        };
        Ok(RopeSettings {
            scaling: RopeScaling::Linear(if slides { 1.0 } else { factor }),
            ..RopeSettings::plain(theta)
        })
    }

    /// No key says whether to normalise. llama.cpp does.
    fn embedding(&self) -> Result<Option<Embedding>> {
        let pooling = match self.count("pooling_type")? {
            None | Some(0) if self.architecture != "bert" => return Ok(None),
            None | Some(0 | 1) => Pooling::Mean,
            Some(2) => Pooling::First,
            Some(3) => Pooling::Last,
            Some(other) => bail!(UnsupportedArchitecture, "pooling type {other}, a reranker's, is not supported"),
        };
        Ok(Some(Embedding { pooling, normalizes: true, max_tokens: None }))
    }

    /// These have a table of positions and LayerNorm, where the others have RoPE and an RMS norm.
    fn has_positions(&self) -> bool {
        matches!(self.architecture, "gpt2" | "bert")
    }

    fn is_gemma(&self) -> bool {
        self.architecture.starts_with("gemma")
    }

    fn name(&self, name: &str) -> String {
        format!("{}.{name}", self.architecture)
    }

    fn count(&self, name: &str) -> Result<Option<usize>> {
        self.header.count(&self.name(name))
    }

    fn required(&self, name: &str) -> Result<usize> {
        self.count(name)?.ok_or_else(|| missing(&self.name(name)))
    }

    fn float(&self, name: &str) -> Result<Option<f32>> {
        let key = self.name(name);
        self.header.values.get(&key).map(|value| value.float().ok_or_else(|| mistyped(&key, "a number"))).transpose()
    }

    /// For a key that holds one count for all layers, or a list of them.
    fn of_layer(&self, name: &str, index: usize) -> Result<Option<usize>> {
        let key = self.name(name);
        match self.header.values.get(&key) {
            Some(list @ Value::Numbers(..)) => match list.item(index).and_then(|item| item.count()) {
                None => Err(mistyped(&key, "a list with a whole number for each layer")),
                count => Ok(count),
            },
            _ => self.count(name),
        }
    }
}
