//! A model's shape, in one spelling whatever its files were.

use super::Embedding;
use crate::error::{Result, bail};
use crate::format::MAX_DIMENSION;
use crate::plan::{Layer, RopeScaling, RopeSettings};

const MAX_LAYERS: usize = 1024;
const MAX_HEADS: usize = 1024;
/// The default of every architecture that has RMS norms.
pub(super) const USUAL_RMS_EPSILON: f32 = 1e-6;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Settings {
    /// As GGUF spells it.
    pub architecture: &'static str,
    pub width: usize,
    pub layers: Vec<Layer>,
    /// Of the embedding that each layer has for itself; 0 for none.
    pub per_layer_width: usize,
    pub norm_epsilon: f32,
    /// Logits are squeezed to within this.
    pub soft_cap: Option<f32>,
    pub trained_context: usize,
    /// Set for a model that makes a vector of a text, instead of going on with it.
    pub embedding: Option<Embedding>,
}

impl Settings {
    /// Refuses settings so far out of range that computing with them could overflow.
    pub fn checked(self) -> Result<Self> {
        check_count("width", self.width, MAX_DIMENSION)?;
        check_count("context length", self.trained_context, MAX_DIMENSION)?;
        check_count("width per layer", self.per_layer_width.max(1), MAX_DIMENSION / MAX_LAYERS)?;
        check_number("norm epsilon", self.norm_epsilon, 0.0, 1.0)?;
        check_number("soft cap", self.soft_cap.unwrap_or(1.0), 1e-3, 1e6)?;
        for layer in &self.layers {
            check_count("feed-forward width", layer.feed_forward, MAX_DIMENSION)?;
            check_count("head count", layer.heads, MAX_HEADS)?;
            check_count("KV head count", layer.kv_heads, MAX_HEADS)?;
            check_count("head size", layer.head_size, MAX_DIMENSION / MAX_HEADS)?;
            check_count("sliding window", layer.window.unwrap_or(1), MAX_DIMENSION)?;
            check_number("attention scale", layer.score_divisor.unwrap_or(1.0), 1e-3, 1e6)?;
            check_rope(layer.rope)?;
        }
        Ok(self)
    }

    pub fn reranks(&self) -> bool {
        self.embedding.is_some_and(|embedding| embedding.reranks)
    }

    /// The trained context, if RoPE changes beyond it.
    pub fn max_context(&self) -> Option<usize> {
        self.layers.iter().any(|layer| layer.rope.scaling == RopeScaling::Dynamic).then_some(self.trained_context)
    }

    /// Lets each token see those after it. `key` is the one that asks for this.
    pub fn attend_bidirectionally(&mut self, key: &str) -> Result<()> {
        let Some(embedding) = &mut self.embedding else {
            bail!(
                UnsupportedArchitecture,
                "{key} makes attention bidirectional, so the model cannot write text, and it names no pooling to embed with"
            );
        };
        if self.layers.iter().any(|layer| layer.window.is_some() && layer.reach.is_none()) {
            bail!(UnsupportedArchitecture, "{key} makes sliding windows bidirectional, which is not supported");
        }
        embedding.is_bidirectional = true;
        Ok(())
    }
}

/// Reads each layer, once their count is known to be sane.
pub(super) fn layers(count: usize, layer: impl Fn(usize) -> Result<Layer>) -> Result<Vec<Layer>> {
    check_count("layer count", count, MAX_LAYERS)?;
    (0..count).map(layer).collect()
}

/// Whether a layer is the last of a run of `period`.
pub(super) fn ends_period(index: usize, period: usize) -> bool {
    (index + 1).is_multiple_of(period)
}

fn check_count(name: &str, value: usize, limit: usize) -> Result<()> {
    if !(1..=limit).contains(&value) {
        bail!(InvalidModel, "the model's {name} is {value}; it must be between 1 and {limit}");
    }
    Ok(())
}

fn check_number(name: &str, value: f32, least: f32, most: f32) -> Result<()> {
    if !(least..=most).contains(&value) {
        bail!(InvalidModel, "the model's {name} is {value}; it must be between {least} and {most:e}");
    }
    Ok(())
}

fn check_rope(rope: RopeSettings) -> Result<()> {
    check_number("RoPE base", rope.theta, 1.0, f32::MAX)?;
    check_number("share of RoPE", rope.fraction, 0.0, 1.0)?;
    match rope.scaling {
        RopeScaling::Linear(factor) => check_number("RoPE factor", factor, 1e-3, 1e6),
        RopeScaling::Dynamic => Ok(()),
        RopeScaling::Llama3 { factor, turns: [low, high], original_context } => {
            check_number("RoPE factor", factor, 1e-3, 1e6)?;
            check_number("range of RoPE's frequency factors", high - low, 1e-3, 1e6)?;
            check_number("original context length", original_context, 1.0, MAX_DIMENSION as f32)
        }
    }
}
