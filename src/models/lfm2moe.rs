//! LFM2's mixtures of experts. The first layers are dense, and a bias takes part in the choice of experts.

use super::common::{Keys, config, tensors};
use super::lfm2::{self, Lfm2};
use super::{Architecture, Settings, TensorNames, llama};
use crate::error::Result;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan, Routing};

const NAME: &str = "lfm2moe";
const ROUTING: Routing = Routing { is_sigmoid: true, normalizes: true, scale: 1.0 };
/// Those that differ from the dense model's.
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 2048.0),
    ("intermediate_size", 7168.0),
    ("num_dense_layers", 2.0),
    ("num_experts", 32.0),
    ("num_experts_per_tok", 4.0),
    ("moe_intermediate_size", 1792.0),
];

const TENSORS: TensorNames = &[
    ("feed_forward.gate", "ffn_gate_inp"),
    ("feed_forward.expert_bias", "exp_probs_b"),
    ("feed_forward.experts.w1", "ffn_gate_exps"),
    ("feed_forward.experts.w3", "ffn_up_exps"),
    ("feed_forward.experts.w2", "ffn_down_exps"),
    ("feed_forward.experts.gate_up_proj", "ffn_gate_up_exps"),
    ("feed_forward.experts.down_proj", "ffn_down_exps"),
];

pub struct Lfm2Moe;

impl Architecture for Lfm2Moe {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "lfm2_moe"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        keys.settings(NAME, keys.rms_epsilon()?, |index| {
            let mut layer = lfm2::gguf_layer(keys, index)?;
            if index >= keys.count("leading_dense_block_count")?.unwrap_or(0) {
                keys.add_experts(&mut layer, ROUTING)?;
            }
            Ok(layer)
        })
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        lfm2::set_defaults(&mut file);
        let normalizes = file.flag("norm_topk_prob") != Some(false);
        let routing = Routing { normalizes, scale: file.float("routed_scaling_factor")?.unwrap_or(1.0), ..ROUTING };
        config::settings(&file, NAME, |index| {
            let mut layer = lfm2::config_layer(&file, index)?;
            if index >= file.required("num_dense_layers")? {
                config::add_experts(&file, &mut layer, routing)?;
            }
            Ok(layer)
        })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, lfm2::TENSORS, llama::TENSORS]
    }

    fn arrange_gguf(&self, list: &mut Vec<Tensor>, settings: &Settings) {
        Lfm2.arrange_gguf(list, settings);
    }

    fn arrange_folder(&self, list: &mut Vec<Tensor>, file: &Config) {
        Lfm2.arrange_folder(list, file);
        // A bias that is switched off stays unused, which refuses the model.
        if file.flag("use_expert_bias") != Some(false) {
            tensors::rename(list, "exp_probs_b.weight", "exp_probs_b.bias");
        }
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Lfm2.record(plan, settings)
    }
}
