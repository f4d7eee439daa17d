//! Plans that need no file.

use crate::error::Result;
use crate::models::{self, Settings};
use crate::plan::{Builder, Invented, Layer, Plan, RopeSettings};
use crate::quant::Format;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    /// Query heads, KV heads, and their size.
    pub heads: [usize; 3],
    pub vocabulary: usize,
}

impl Shape {
    pub const SMALLEST: Self = Self { layers: 1, width: 32, feed_forward: 32, heads: [1, 1, 32], vocabulary: 32 };

    /// With every layer alike, and nothing special in any.
    pub fn settings(self, architecture: &'static str) -> Settings {
        let Self { layers, width, feed_forward, heads: [heads, kv_heads, head_size], .. } = self;
        let rope = RopeSettings::plain(10_000.0);
        let layer = Layer {
            feed_forward,
            heads,
            kv_heads,
            head_size,
            window: None,
            reach: None,
            rope,
            score_divisor: None,
            shares_cache: false,
        };
        Settings {
            architecture,
            width,
            layers: vec![layer; layers],
            per_layer_width: 0,
            norm_epsilon: 1e-5,
            soft_cap: None,
            trained_context: 256,
            embedding: None,
        }
    }

    /// `format` is as in [`Invented`].
    pub fn plan(self, architecture: &'static str, format: &dyn Fn(&str) -> Option<Format>) -> Result<Plan> {
        invent(&self.settings(architecture), self.vocabulary, format)
    }
}

pub fn invent(settings: &Settings, vocabulary: usize, format: &dyn Fn(&str) -> Option<Format>) -> Result<Plan> {
    let builder = Builder::inventing(Invented { vocabulary, format }, settings.norm_epsilon);
    models::find(settings.architecture)?.record(builder, settings)
}
