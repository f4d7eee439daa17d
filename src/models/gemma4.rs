//! Gemma 4's text model: Gemma 3, with normed values, last layers that read earlier layers' KV caches, and an
//! embedding of the token for each layer.

use super::common::{Keys, config, self_attention};
use super::{Architecture, Settings, TensorNames, gemma3, llama};
use crate::error::{Result, error};
use crate::exact::Activation::Gelu;
use crate::format::Config;
use crate::plan::{Builder, HeadNorms, KeysAndValues, Layer, Plan, Span};
use std::f32::consts::FRAC_1_SQRT_2;

const NAME: &str = "gemma4";
const LAYER_SCALE: &str = "layer_output_scale";
const WINDOW: usize = 512;
/// The share of a full layer's pairs that RoPE rotates.
const ROTATED_SHARE: f32 = 0.25;

const DEFAULTS: &[(&str, f64)] = &[
    ("num_hidden_layers", 30.0),
    ("sliding_window", WINDOW as f64),
    ("global_head_dim", 512.0),
    ("hidden_size_per_layer_input", 256.0),
    ("num_kv_shared_layers", 0.0),
];

const TENSORS: TensorNames = &[
    ("embed_tokens_per_layer", "per_layer_token_embd"),
    ("per_layer_model_projection", "per_layer_model_proj"),
    ("per_layer_projection_norm", "per_layer_proj_norm"),
    ("per_layer_input_gate", "inp_gate"),
    ("per_layer_projection", "proj"),
    ("post_per_layer_input_norm", "post_norm"),
    ("layer_scalar", LAYER_SCALE),
];

pub struct Gemma4;

impl Architecture for Gemma4 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "gemma4_text"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        let mut settings = gemma3::read_gguf(keys, NAME, Some(WINDOW))?;
        // This tensor is how GGUF says which pairs are rotated.
        let has_divisors = keys.has_tensor("rope_freqs.weight");
        let sharing = keys.count("attention.shared_kv_layers")?.unwrap_or(0);
        for (layers_after, layer) in settings.layers.iter_mut().rev().enumerate() {
            layer.score_divisor = Some(1.0);
            layer.shares_cache = layers_after < sharing;
            if layer.window.is_none() && !has_divisors {
                layer.rope.fraction = ROTATED_SHARE;
            }
        }
        settings.per_layer_width = keys.count("embedding_length_per_layer_input")?.unwrap_or(0);
        Ok(settings)
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, gemma3::DEFAULTS);
        config::set_defaults(&mut file, DEFAULTS);
        config::require_plain(&file, "enable_moe_block", false)?;
        config::require_plain(&file, "attention_k_eq_v", false)?;
        let settings = gemma3::read_config(&file, NAME, |index| read_layer(&file, index))?;
        Ok(Settings { per_layer_width: file.required("hidden_size_per_layer_input")?, ..settings })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, gemma3::TENSORS, llama::TENSORS]
    }

    fn needs_bos(&self) -> bool {
        true
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        let mut residual = plan.embed(settings.width, (settings.width as f32).sqrt())?;
        let own_width = settings.per_layer_width;
        let per_layer = (own_width > 0).then(|| per_layer_inputs(&mut plan, settings, residual)).transpose()?;
        let mut last_full_cache = None;
        let mut last_sliding_cache = None;

        for (index, layer) in settings.layers.iter().enumerate() {
            let plan = &mut plan.scope(format!("blk.{index}"));
            let last_cache = if layer.window.is_some() { &mut last_sliding_cache } else { &mut last_full_cache };
            let normed = plan.rms_norm(residual, "attn_norm")?;
            let attended = if layer.shares_cache {
                let lacking = || error!(InvalidModel, "layer {index} has no earlier KV cache to share");
                let source = KeysAndValues::Shared(last_cache.ok_or_else(lacking)?);
                for unused in ["attn_k", "attn_v", "attn_k_norm"] {
                    plan.ignore(unused);
                }
                let [queries] = plan.project(normed, [("attn_q", layer.heads * layer.head_size)])?;
                plan.attention(layer, queries, source, HeadNorms::All)?
            } else {
                self_attention(plan, layer, normed, HeadNorms::All)?
            };
            *last_cache = Some(attended.cache);

            let scale = per_layer.is_none().then_some(LAYER_SCALE);
            residual = gemma3::after_attention(plan, layer, residual, attended.output, scale)?;
            if let Some(inputs) = per_layer {
                let packed = plan.pack(residual);
                let gated =
                    plan.activated(packed, Gelu, ("inp_gate", own_width), Some(inputs.piece(index, own_width)))?;
                residual = gemma3::add_normed(plan, residual, gated, ["proj", "post_norm"], Some(LAYER_SCALE))?;
            }
        }
        let normed = plan.rms_norm(residual, "output_norm")?;
        plan.end_with_logits(normed, settings.soft_cap)?;
        plan.finish()
    }
}

fn read_layer(file: &Config, index: usize) -> Result<Layer> {
    let layers_after = file.required("num_hidden_layers")? - index - 1;
    let window = if layers_after == 0 { None } else { gemma3::window(file, index)? };
    let rope = if window.is_some() { gemma3::sliding_rope(file)? } else { gemma3::full_rope(file)? };
    let mut layer = config::layer(file, index, window, rope)?;
    layer.score_divisor = Some(1.0);
    layer.shares_cache = layers_after < file.required("num_kv_shared_layers")?;
    if layer.shares_cache && file.flag("use_double_wide_mlp") == Some(true) {
        layer.feed_forward = layer.feed_forward.saturating_mul(2);
    }
    if window.is_none() && !file.get("per_layer_config").is_some_and(|layers| layers.is_object()) {
        layer.head_size = file.required("global_head_dim")?;
    }
    if window.is_none() && config::rope_type(&gemma3::full_rope_parameters(file)).is_none() {
        layer.rope.fraction = ROTATED_SHARE;
    }
    Ok(layer)
}

/// Every layer's input side by side: a row of their own table, plus a projection of the token's embedding.
fn per_layer_inputs(plan: &mut Builder<'_>, settings: &Settings, embedded: Span) -> Result<Span> {
    let own_width = settings.per_layer_width;
    let width = own_width * settings.layers.len();
    let looked_up = plan.embed_from_storage("per_layer_token_embd", width, (own_width as f32).sqrt())?;
    let packed = plan.pack(embedded);
    let [projected] = plan.project(packed, [("per_layer_model_proj", width)])?;
    let input_scale = 1.0 / (settings.width as f32).sqrt();
    let normed = plan.rows(projected).in_spans(own_width)?.scaled_rms_norm(input_scale, "per_layer_proj_norm")?;
    Ok(normed.plus(looked_up).times(FRAC_1_SQRT_2).finish())
}
