//! Qwen3's mixtures of experts.

use super::common::{Keys, config};
use super::qwen3::Qwen3;
use super::settings::ends_period;
use super::{Architecture, Settings, TensorNames, llama};
use crate::error::Result;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan, RopeSettings, Routing};

const NAME: &str = "qwen3moe";
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 2048.0),
    ("intermediate_size", 6144.0),
    ("num_hidden_layers", 24.0),
    ("num_attention_heads", 32.0),
    ("num_key_value_heads", 4.0),
    ("max_position_embeddings", 32_768.0),
    ("sliding_window", 4096.0),
    ("num_experts", 128.0),
    ("num_experts_per_tok", 8.0),
    ("moe_intermediate_size", 768.0),
    ("decoder_sparse_step", 1.0),
];

pub const TENSORS: TensorNames = &[
    ("mlp.gate", "ffn_gate_inp"),
    ("mlp.experts.gate_proj", "ffn_gate_exps"),
    ("mlp.experts.up_proj", "ffn_up_exps"),
    ("mlp.experts.gate_up_proj", "ffn_gate_up_exps"),
    ("mlp.experts.down_proj", "ffn_down_exps"),
];

pub struct Qwen3Moe;

impl Architecture for Qwen3Moe {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "qwen3_moe"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        let rope = keys.rope(RopeSettings::USUAL_THETA)?;
        keys.settings(NAME, keys.rms_epsilon()?, |index| {
            let mut layer = keys.layer(index, None, rope)?;
            keys.add_experts(&mut layer, Routing::softmax(true))?;
            Ok(layer)
        })
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_aliases(&mut file, &[("num_local_experts", "num_experts")]);
        config::set_defaults(&mut file, DEFAULTS);
        llama::require_silu(&file)?;
        config::settings(&file, NAME, |index| {
            let window = config::optional_window(&file, index, || Ok(true))?;
            let mut layer = config::layer(&file, index, window, config::rope(&file)?)?;
            let is_dense = config::lists_layer(&file, "mlp_only_layers", index) == Some(true);
            if !is_dense && ends_period(index, file.required("decoder_sparse_step")?) {
                config::add_experts(&file, &mut layer, Routing::softmax(file.flag("norm_topk_prob") == Some(true)))?;
            }
            Ok(layer)
        })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, llama::TENSORS]
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, file: &Config) {
        Qwen3.arrange_folder(tensors, file);
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Qwen3.record(plan, settings)
    }
}
