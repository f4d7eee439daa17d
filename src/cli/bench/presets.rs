//! The shapes of real models, for benchmarks that need no file.

use crate::check::{Shape, invent};
use crate::error::Result;
use crate::models::Settings;
use crate::plan::{Layer, Plan, RopeSettings};
use crate::quant::Format;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Preset {
    #[value(name = "qwen3-0.6b")]
    Qwen3,
    #[value(name = "gemma4-e2b")]
    Gemma4,
    #[value(name = "llama-8b")]
    Llama,
}

impl Preset {
    /// Every matrix is in `format`.
    pub fn plan(self, format: Format) -> Result<(Settings, Plan)> {
        let (architecture, layers, width, feed_forward, heads, vocabulary) = match self {
            Self::Qwen3 => ("qwen3", 28, 1024, 3072, [16, 8, 128], 151_936),
            Self::Gemma4 => ("gemma4", 35, 1536, 6144, [8, 1, 256], 262_144),
            Self::Llama => ("llama", 32, 4096, 14_336, [32, 8, 128], 128_256),
        };
        let mut settings = Shape { layers, width, feed_forward, heads, vocabulary }.settings(architecture);
        if self == Self::Gemma4 {
            (settings.per_layer_width, settings.soft_cap) = (256, Some(30.0));
            settings.layers.iter_mut().enumerate().for_each(|(index, layer)| *layer = gemma4_layer(index, *layer));
        }
        let is_absent = |name: &str| {
            name.ends_with(".bias") || name == "rope_freqs.weight" || name == "output.weight" && self != Self::Llama
        };
        let plan = invent(&settings, vocabulary, &|name| (!is_absent(name)).then_some(format))?;
        Ok((settings, plan.share_values()))
    }
}

fn gemma4_layer(index: usize, plain: Layer) -> Layer {
    let shares_cache = index >= 15;
    let feed_forward = plain.feed_forward << usize::from(shares_cache);
    let layer = Layer { shares_cache, feed_forward, score_divisor: Some(1.0), ..plain };
    match index % 5 {
        4 => Layer { head_size: 512, rope: RopeSettings { fraction: 0.25, ..RopeSettings::plain(1e6) }, ..layer },
        _ => Layer { window: Some(512), ..layer },
    }
}
