//! SmolLM3: Llama, with no RoPE in every fourth layer.

use super::common::{Keys, config};
use super::llama::{self, Llama};
use super::settings::ends_period;
use super::{Architecture, Settings, TensorNames};
use crate::error::Result;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan, RopeSettings};

const NAME: &str = "smollm3";
const NO_ROPE_INTERVAL: usize = 4;
const THETA: f64 = 2e6;
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 2048.0),
    ("intermediate_size", 11_008.0),
    ("num_hidden_layers", 36.0),
    ("num_attention_heads", 16.0),
    ("num_key_value_heads", 4.0),
    ("max_position_embeddings", 32_768.0),
    ("rope_theta", THETA),
];

pub struct SmolLm3;

impl Architecture for SmolLm3 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        keys.settings(NAME, keys.rms_epsilon()?, |index| {
            let rope = if ends_period(index, NO_ROPE_INTERVAL) { RopeSettings::NONE } else { keys.rope(THETA as f32)? };
            keys.layer(index, None, rope)
        })
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        llama::require_silu(&file)?;
        config::settings(&file, NAME, |index| {
            let has_rope = match file.get("no_rope_layers") {
                // Despite its name, the list marks the layers that have RoPE.
                Some(list) => list[index] != 0 && list[index] != false,
                None => !ends_period(index, file.count("no_rope_layer_interval")?.unwrap_or(NO_ROPE_INTERVAL)),
            };
            let window = config::optional_window(&file, index, || Ok(!has_rope))?;
            let rope = if has_rope { config::rope(&file)? } else { RopeSettings::NONE };
            config::layer(&file, index, window, rope)
        })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[llama::TENSORS]
    }

    fn arrange_gguf(&self, tensors: &mut Vec<Tensor>, settings: &Settings) {
        Llama.arrange_gguf(tensors, settings);
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Llama.record(plan, settings)
    }
}
