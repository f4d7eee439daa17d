//! LFM3: LFM2, with sliding windows, a gate on each head of attention, and a norm after each block.

use super::common::{Keys, config, finish_decoder};
use super::lfm2::{self, CONVOLUTION, Lfm2};
use super::{Architecture, Settings, TensorNames, gemma3, llama};
use crate::error::Result;
use crate::exact::Activation::Silu;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Layer, Plan, RopeSettings};

const NAME: &str = "lfm3";
const POST_NORM: &str = "post_attention_norm";
/// Those that differ from LFM2's.
const DEFAULTS: &[(&str, f64)] =
    &[("num_key_value_heads", 4.0), ("head_dim", 128.0), ("conv_L_cache", 7.0), ("sliding_window", 256.0)];

const TENSORS: TensorNames = &[
    ("self_attn.gate_proj", "attn_gate"),
    ("self_attn.g_proj", "attn_gate"),
    ("post_operator_norm", POST_NORM),
    ("post_ffn_norm", "post_ffw_norm"),
];

pub struct Lfm3;

impl Architecture for Lfm3 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        let sliding_rope = RopeSettings::plain(keys.float("rope.freq_base_swa")?.unwrap_or(RopeSettings::USUAL_THETA));
        keys.settings(NAME, keys.rms_epsilon()?, |index| {
            let mut layer = lfm2::gguf_layer(keys, index)?;
            if layer.mixer.is_none() && keys.of_layer("attention.sliding_window_pattern", index)? == Some(1) {
                layer = keys.layer(index, Some(keys.required("attention.sliding_window")?), sliding_rope)?;
            }
            layer.has_head_gates = keys.has_tensor(&format!("blk.{index}.attn_gate.weight"));
            layer.has_post_norms = keys.has_tensor(&format!("blk.0.{POST_NORM}.weight"));
            Ok(layer)
        })
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        lfm2::set_defaults(&mut file);
        config::settings(&file, NAME, |index| {
            let mut layer = config_layer(&file, index)?;
            layer.has_head_gates = layer.mixer.is_none() && file.flag("use_attention_gate") != Some(false);
            layer.has_post_norms = file.flag("use_sandwich_norm") != Some(false);
            Ok(layer)
        })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, lfm2::TENSORS, llama::TENSORS]
    }

    fn arrange_gguf(&self, tensors: &mut Vec<Tensor>, settings: &Settings) {
        Lfm2.arrange_gguf(tensors, settings);
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, file: &Config) {
        Lfm2.arrange_folder(tensors, file);
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        if !settings.layers[0].has_post_norms {
            return Lfm2.record(plan, settings);
        }
        let mut residual = plan.embed(settings.width, 1.0)?;
        for (index, layer) in settings.layers.iter().enumerate() {
            let plan = &mut plan.scope(format!("blk.{index}"));

            let (mixed, matrix) = lfm2::operator(plan, layer, residual)?;
            residual = gemma3::add_normed(plan, residual, mixed, [matrix, POST_NORM], None)?;

            let normed = plan.rms_norm(residual, "ffn_norm")?;
            let hidden = plan.gated(normed, Silu, ["ffn_gate", "ffn_up"], layer.feed_forward)?;
            residual = gemma3::add_normed(plan, residual, hidden, ["ffn_down", "post_ffw_norm"], None)?;
        }
        finish_decoder(plan, settings, residual)
    }
}

fn config_layer(file: &Config, index: usize) -> Result<Layer> {
    let by_index = match index % 4 {
        2 => config::FULL,
        0 if index > 0 => config::SLIDING,
        _ => CONVOLUTION,
    };
    let kind = config::layer_type(file, index, &[CONVOLUTION, config::SLIDING, config::FULL])?.unwrap_or(by_index);
    if kind == CONVOLUTION {
        return lfm2::convolution_layer(file);
    }
    let slides = kind == config::SLIDING;
    let parameters = file.section("rope_parameters").section(kind);
    let mut rope = config::rope_from(&parameters, (!slides).then_some(lfm2::THETA as f32))?;
    if !slides && parameters.0.is_empty() {
        rope.fraction = 0.5;
    }
    config::layer(file, index, if slides { file.count("sliding_window")? } else { None }, rope)
}
