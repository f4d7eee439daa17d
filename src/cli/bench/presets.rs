//! The shapes of real models, for benchmarks that need no file.

use crate::api::LoadOptions;
use crate::check::{Shape, Synthetic, Values, invent};
use crate::error::Result;
use crate::load::{Placement, Placer};
use crate::models::Settings;
use crate::native::PLATFORM;
use crate::plan::{Layer, Plan, RopeSettings};
use crate::quant::Format;
use clap::ValueEnum;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Preset {
    #[value(name = "qwen3-0.6b")]
    Qwen3,
    #[value(name = "gemma4-e2b")]
    Gemma4,
    #[value(name = "llama-8b")]
    Llama,
    /// Small enough for a software adapter
    Tiny,
}

/// Puts a plan where `options` say, with random weights.
pub async fn place(settings: &Settings, plan: Plan, options: &LoadOptions) -> Result<Placement> {
    options.check()?;
    let context = options.context_length.unwrap_or_default();
    let placer = Placer { plan: &Rc::new(plan), settings, context, options, platform: PLATFORM, on_compiling: &|| {} };
    let mut placed = placer.place().await?;
    with_random_weights(placed.backend.plan().clone()).upload(&mut *placed.backend).await?;
    Ok(placed)
}

pub fn with_random_weights(plan: Rc<Plan>) -> Synthetic {
    Synthetic { plan, values: Values::Ordinary, seed: 1 }
}

pub fn parse_format(name: &str) -> Result<Format, String> {
    let found = Format::ALL.into_iter().find(|format| format.row().name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| format!("the formats are {}", Format::ALL.map(|format| format.row().name).join(", ")))
}

impl Preset {
    pub fn label(self, format: Format) -> String {
        let name = self.to_possible_value().map_or(String::new(), |value| value.get_name().to_owned());
        format!("synthetic {name} {}", format.row().name)
    }

    pub async fn place(self, format: Format, options: &LoadOptions) -> Result<Placement> {
        let (settings, plan) = self.plan(format)?;
        place(&settings, plan, options).await
    }

    /// Every matrix is in `format`.
    pub fn plan(self, format: Format) -> Result<(Settings, Plan)> {
        let (architecture, layers, width, feed_forward, heads, vocabulary) = match self {
            Self::Qwen3 => ("qwen3", 28, 1024, 3072, [16, 8, 128], 151_936),
            Self::Gemma4 => ("gemma4", 35, 1536, 6144, [8, 1, 256], 262_144),
            Self::Llama => ("llama", 32, 4096, 14_336, [32, 8, 128], 128_256),
            Self::Tiny => ("qwen3", 2, 256, 512, [4, 2, 64], 1024),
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
        Ok((settings, plan.find_tails().share_values()))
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
