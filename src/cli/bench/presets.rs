//! The shapes of real models, for benchmarks that need no file.

use crate::api::LoadOptions;
use crate::check::{Shape, Synthetic, Values, invent};
use crate::error::Result;
use crate::load::{Placement, Placer};
use crate::models::Settings;
use crate::native::PLATFORM;
use crate::plan::{DeltaShape, Layer, Mixer, Mixture, Plan, RopeSettings, Routing};
use crate::quant::Format;
use clap::ValueEnum;
use std::rc::Rc;

const QWEN35_HEADS: DeltaShape =
    DeltaShape { taps: 4, key_heads: 16, key_size: 128, value_heads: 16, value_size: 128, is_tiled: true };
const EXPERTS: Mixture = Mixture { experts: 32, used: 4, shared_width: None, routing: Routing::softmax(true) };

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Preset {
    #[value(name = "qwen3-0.6b")]
    Qwen3,
    #[value(name = "gemma4-e2b")]
    Gemma4,
    #[value(name = "llama-8b")]
    Llama,
    #[value(name = "lfm2.5-350m")]
    Lfm2,
    #[value(name = "qwen3.5-0.8b")]
    Qwen35,
    /// A mixture of 650 million weights, of which a token uses 130 million
    Mixture,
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

    /// Every matrix is in `format`, but for a router, which files keep in F32.
    pub fn plan(self, format: Format) -> Result<(Settings, Plan)> {
        let (architecture, layers, width, feed_forward, heads, vocabulary) = match self {
            Self::Qwen3 => ("qwen3", 28, 1024, 3072, [16, 8, 128], 151_936),
            Self::Gemma4 => ("gemma4", 35, 1536, 6144, [8, 1, 256], 262_144),
            Self::Llama => ("llama", 32, 4096, 14_336, [32, 8, 128], 128_256),
            Self::Lfm2 => ("lfm2", 16, 1024, 4608, [16, 8, 64], 65_536),
            Self::Qwen35 => ("qwen35", 24, 1024, 3584, [8, 2, 256], 248_320),
            Self::Mixture => ("qwen3moe", 12, 1024, 512, [16, 4, 64], 32_768),
            Self::Tiny => ("qwen3", 2, 256, 512, [4, 2, 64], 1024),
        };
        let mut settings = Shape { layers, width, feed_forward, heads, vocabulary }.settings(architecture);
        if self == Self::Gemma4 {
            (settings.per_layer_width, settings.soft_cap) = (256, Some(30.0));
        }
        for (index, layer) in settings.layers.iter_mut().enumerate() {
            *layer = self.layer(index, *layer);
        }
        let is_absent = |name: &str| {
            name.ends_with(".bias") || name == "rope_freqs.weight" || name == "output.weight" && self != Self::Llama
        };
        let format_of = |name: &str| if name.ends_with("ffn_gate_inp.weight") { Format::F32 } else { format };
        let plan = invent(&settings, vocabulary, &|name| (!is_absent(name)).then(|| format_of(name)))?;
        Ok((settings, plan.find_tails().share_values()))
    }

    fn layer(self, index: usize, plain: Layer) -> Layer {
        let without_attention = |mixer| Layer::without_attention(plain.feed_forward, mixer);
        match self {
            Self::Gemma4 => gemma4_layer(index, plain),
            Self::Lfm2 if ![2, 5, 8, 10, 12, 14].contains(&index) => without_attention(Mixer::Convolution { taps: 3 }),
            Self::Qwen35 if index % 4 == 3 => {
                Layer { rope: RopeSettings { rotary_size: Some(64), ..plain.rope }, ..plain }
            }
            Self::Qwen35 => without_attention(Mixer::DeltaRule(QWEN35_HEADS)),
            Self::Mixture => Layer { mixture: Some(EXPERTS), ..plain },
            _ => plain,
        }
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
