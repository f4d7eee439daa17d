//! The shape of one layer of a model.
//!
//! A model's digest is of these settings, so a field that most models lack is left out of it where it is unset.

use super::RopeSettings;
use crate::exact::BLOCK;
use std::ops::Not;

/// A GPU's thread keeps an eighth of a column of the delta rule's matrix in registers.
pub const MAX_KEY_SIZE: usize = 128;
/// A GPU ranks the experts in workgroup memory.
pub const MAX_EXPERTS: usize = 512;
/// A row's chosen experts and their weights fill at most one block.
pub const MAX_USED_EXPERTS: usize = BLOCK / 2;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Layer {
    /// In a mixture, the width of one expert.
    pub feed_forward: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    /// How many positions a query sees, in a sliding layer.
    pub window: Option<usize>,
    /// How many it sees on each side of its own instead, in an encoder's sliding layer.
    pub reach: Option<usize>,
    pub rope: RopeSettings,
    /// Scores are divided by the square root of this, or else of the head size.
    pub score_divisor: Option<f32>,
    /// Reads the cache of the last layer that has one, and that slides if this one does.
    pub shares_cache: bool,
    /// What stands in the place of attention, whose settings then mean nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mixer: Option<Mixer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mixture: Option<Mixture>,
    /// Each head of attention is multiplied by a sigmoid of its own.
    #[serde(skip_serializing_if = "Not::not")]
    pub has_head_gates: bool,
    /// Both blocks end with a norm, in an architecture where that is optional.
    #[serde(skip_serializing_if = "Not::not")]
    pub has_post_norms: bool,
}

impl Layer {
    /// With full attention, and nothing special.
    pub fn plain(feed_forward: usize, heads: usize, kv_heads: usize, head_size: usize, rope: RopeSettings) -> Self {
        Self {
            feed_forward,
            heads,
            kv_heads,
            head_size,
            window: None,
            reach: None,
            rope,
            score_divisor: None,
            shares_cache: false,
            mixer: None,
            mixture: None,
            has_head_gates: false,
            has_post_norms: false,
        }
    }

    pub fn without_attention(feed_forward: usize, mixer: Mixer) -> Self {
        Self { mixer: Some(mixer), ..Self::plain(feed_forward, 1, 1, 2, RopeSettings::NONE) }
    }
}

/// Another way than attention for a token to learn of those before it.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Mixer {
    Convolution { taps: usize },
    DeltaRule(DeltaShape),
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct DeltaShape {
    /// Of the convolution before it.
    pub taps: usize,
    /// Queries have the keys' count and size.
    pub key_heads: usize,
    pub key_size: usize,
    pub value_heads: usize,
    pub value_size: usize,
    /// The value heads take turns at the key heads, as in GGUF. Otherwise neighbours share one.
    pub is_tiled: bool,
}

impl DeltaShape {
    pub fn key_width(self) -> usize {
        self.key_heads * self.key_size
    }

    pub fn value_width(self) -> usize {
        self.value_heads * self.value_size
    }

    pub fn key_head_of(self, value_head: usize) -> usize {
        if self.is_tiled { value_head % self.key_heads } else { value_head / (self.value_heads / self.key_heads) }
    }

    /// The floats of a row's normed queries and keys, and of its decay and its strength for each value head.
    pub fn readied_width(self) -> usize {
        2 * (self.key_width() + self.value_heads)
    }
}

/// A feed-forward block of several experts, of which each token uses a few.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Mixture {
    pub experts: usize,
    pub used: usize,
    /// The width of one more expert, which every token uses.
    pub shared_width: Option<usize>,
    pub routing: Routing,
}

/// How a router's logits become the chosen experts' weights.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Routing {
    /// Otherwise the scores are a softmax.
    pub is_sigmoid: bool,
    /// The chosen scores are divided by their sum.
    pub normalizes: bool,
    pub scale: f32,
}

impl Routing {
    /// Is added to the sum of the chosen sigmoids, which may all be 0.
    pub const SIGMOID_EPSILON: f32 = 1e-6;

    pub const fn softmax(normalizes: bool) -> Self {
        Self { is_sigmoid: false, normalizes, scale: 1.0 }
    }
}
