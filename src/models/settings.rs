//! A model's shape, in one spelling whatever its files were.

use super::Embedding;
use crate::error::{Result, bail};
use crate::exact::{ATTENTION_TILE, BLOCK};
use crate::format::MAX_DIMENSION;
use crate::plan::{Layer, MAX_EXPERTS, MAX_HEAD_SIZE, MAX_KEY_SIZE, MAX_USED_EXPERTS, Mixer, Mixture};
use crate::plan::{RopeScaling, RopeSettings};

pub(super) const MAX_LAYERS: usize = 1024;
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
    // A model's digest is of these settings, so those that most models lack are left out of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multipliers: Option<Multipliers>,
    /// LongRoPE's short and long lists, where no tensors hold them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rope_factors: Option<[Vec<f32>; 2]>,
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Multipliers {
    pub embedding: f32,
    /// Of what each block adds.
    pub residual: f32,
    pub logits: f32,
}

impl Settings {
    /// With nothing special.
    pub fn plain(
        architecture: &'static str,
        width: usize,
        layers: Vec<Layer>,
        norm_epsilon: f32,
        trained_context: usize,
    ) -> Self {
        Self {
            architecture,
            width,
            layers,
            per_layer_width: 0,
            norm_epsilon,
            soft_cap: None,
            trained_context,
            embedding: None,
            multipliers: None,
            rope_factors: None,
        }
    }

    pub fn multipliers(&self) -> Multipliers {
        self.multipliers.unwrap_or(Multipliers { embedding: 1.0, residual: 1.0, logits: 1.0 })
    }

    /// Refuses settings so far out of range that computing with them could overflow.
    pub fn checked(self) -> Result<Self> {
        check_count("width", self.width, MAX_DIMENSION)?;
        check_count("context length", self.trained_context, MAX_DIMENSION)?;
        check_count("width per layer", self.per_layer_width.max(1), MAX_DIMENSION / MAX_LAYERS)?;
        check_number("norm epsilon", self.norm_epsilon, 0.0, 1.0)?;
        check_number("soft cap", self.soft_cap.unwrap_or(1.0), 1e-3, 1e6)?;
        let Multipliers { embedding, residual, logits } = self.multipliers();
        for multiplier in [embedding, residual, logits] {
            check_number("multiplier", multiplier, 1e-3, 1e3)?;
        }
        for layer in &self.layers {
            if let Some(mixer) = layer.mixer {
                check_mixer(mixer)?;
            }
            if let Some(mixture) = layer.mixture {
                check_mixture(mixture, self.width.max(layer.feed_forward))?;
            }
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

    /// The context in which the model does best. Beyond its original one, LongRoPE costs quality at every position.
    pub fn natural_context(&self) -> usize {
        let tuned = self.embedding.and_then(|embedding| embedding.max_tokens);
        let original = match self.layers[0].rope.scaling {
            RopeScaling::Long(long) => Some(long.original_context),
            _ => None,
        };
        tuned.into_iter().chain(original).fold(self.trained_context, usize::min)
    }

    /// Chooses LongRoPE's factors, once and for all positions, so that no cached key ever changes.
    pub fn set_context(&mut self, context: usize) {
        for layer in &mut self.layers {
            if let RopeScaling::Long(long) = &mut layer.rope.scaling {
                long.is_extended = context > long.original_context;
            }
        }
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
        if self.layers.iter().any(|layer| layer.mixer.is_some()) {
            bail!(UnsupportedArchitecture, "{key} makes convolutions bidirectional, which is not supported");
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

pub(super) fn check_count(name: &str, value: usize, limit: usize) -> Result<()> {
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

fn check_mixer(mixer: Mixer) -> Result<()> {
    let taps = match mixer {
        Mixer::Convolution { taps } => taps,
        Mixer::DeltaRule(shape) => {
            check_count("count of linear key heads", shape.key_heads, MAX_HEADS)?;
            check_count("count of linear value heads", shape.value_heads, MAX_HEADS / 4)?;
            check_count("linear key size", shape.key_size, MAX_KEY_SIZE)?;
            check_count("linear value size", shape.value_size, MAX_HEAD_SIZE)?;
            if !shape.value_heads.is_multiple_of(shape.key_heads) || !shape.value_size.is_multiple_of(BLOCK) {
                bail!(
                    UnsupportedArchitecture,
                    "linear value heads must share key heads evenly, and have a size that 32 divides"
                );
            }
            shape.taps
        }
    };
    check_number("convolution's length", taps as f32, 2.0, ATTENTION_TILE as f32)
}

/// `widest` is the longer side of an expert's matrices.
fn check_mixture(mixture: Mixture, widest: usize) -> Result<()> {
    check_count("expert count", mixture.experts, MAX_EXPERTS)?;
    check_count("count of used experts", mixture.used, mixture.experts.min(MAX_USED_EXPERTS))?;
    check_count("experts' width", widest, MAX_DIMENSION / MAX_EXPERTS)?;
    check_count("shared expert's width", mixture.shared_width.unwrap_or(1), MAX_DIMENSION)?;
    check_number("experts' scale", mixture.routing.scale, 1e-3, 1e3)
}

fn check_rope(rope: RopeSettings) -> Result<()> {
    check_number("RoPE base", rope.theta, 1.0, f32::MAX)?;
    check_number("share of RoPE", rope.fraction, 0.0, 1.0)?;
    match rope.scaling {
        RopeScaling::Linear(factor) => check_number("RoPE factor", factor, 1e-3, 1e6),
        RopeScaling::Dynamic | RopeScaling::Axial => Ok(()),
        RopeScaling::Yarn(yarn) => {
            check_number("RoPE base", rope.theta, 2.0, f32::MAX)?;
            for number in [yarn.factor, yarn.turns[0], yarn.turns[1], yarn.magnitude] {
                check_number("setting of YaRN", number, 1e-3, 1e6)?;
            }
            check_number("original context length", yarn.original_context, 1.0, MAX_DIMENSION as f32)
        }
        RopeScaling::Long(long) => {
            check_number("RoPE's attention factor", long.magnitude, 1e-3, 1e6)?;
            check_count("original context length", long.original_context, MAX_DIMENSION)
        }
        RopeScaling::Llama3 { factor, turns: [low, high], original_context } => {
            check_number("RoPE factor", factor, 1e-3, 1e6)?;
            check_number("range of RoPE's frequency factors", high - low, 1e-3, 1e6)?;
            check_number("original context length", original_context, 1.0, MAX_DIMENSION as f32)
        }
    }
}
