//! Qwen3.5's mixtures of experts, which have one more expert that every token uses.

use super::common::{Keys, config};
use super::qwen35::{self, Qwen35};
use super::{Architecture, Settings, TensorNames, llama, qwen3moe};
use crate::error::Result;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Layer, Plan, Routing};

const NAME: &str = "qwen35moe";
const ROUTING: Routing = Routing::softmax(true);
/// Those that differ from the dense model's.
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 2048.0),
    ("num_hidden_layers", 40.0),
    ("num_key_value_heads", 2.0),
    ("num_experts", 256.0),
    ("num_experts_per_tok", 8.0),
    ("moe_intermediate_size", 512.0),
    ("shared_expert_intermediate_size", 512.0),
];

const TENSORS: TensorNames = &[
    ("mlp.shared_expert_gate", "ffn_gate_inp_shexp"),
    ("mlp.shared_expert.gate_proj", "ffn_gate_shexp"),
    ("mlp.shared_expert.up_proj", "ffn_up_shexp"),
    ("mlp.shared_expert.down_proj", "ffn_down_shexp"),
];

pub struct Qwen35Moe;

impl Architecture for Qwen35Moe {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "qwen3_5_moe", "qwen3_5_moe_text"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        keys.settings(NAME, keys.rms_epsilon()?, |index| {
            let mut layer = qwen35::gguf_layer(keys, index)?;
            keys.add_experts(&mut layer, ROUTING)?;
            add_shared_expert(&mut layer, keys.required("expert_shared_feed_forward_length")?);
            Ok(layer)
        })
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        let mut settings = Qwen35.read_config(file.clone())?;
        for layer in &mut settings.layers {
            config::add_experts(&file, layer, ROUTING)?;
            add_shared_expert(layer, file.required("shared_expert_intermediate_size")?);
        }
        Ok(Settings { architecture: NAME, ..settings })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, qwen3moe::TENSORS, qwen35::TENSORS, llama::TENSORS]
    }

    fn passes_over(&self, name: &str) -> bool {
        Qwen35.passes_over(name)
    }

    fn arrange_gguf(&self, tensors: &mut Vec<Tensor>, settings: &Settings) {
        Qwen35.arrange_gguf(tensors, settings);
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, file: &Config) {
        Qwen35.arrange_folder(tensors, file);
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Qwen35.record(plan, settings)
    }
}

fn add_shared_expert(layer: &mut Layer, width: usize) {
    if let Some(mixture) = &mut layer.mixture {
        mixture.shared_width = Some(width);
    }
}
