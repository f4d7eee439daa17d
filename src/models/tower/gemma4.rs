//! Gemma 4 E2B's tower: layers like its text model's, with RoPE by column and by row, and every matmul clipped.

use super::{Tower, TowerSettings, siglip};
use crate::error::Result;
use crate::format::{Arrangement, Config, Tensor};
use crate::models::TensorNames;
use crate::models::common::config;
use crate::plan::{Builder, HeadNorms, KeysAndValues, Layer, Plan, RopeScaling, RopeSettings, Span};

const THETA: f32 = 100.0;
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 768.0),
    ("intermediate_size", 3072.0),
    ("num_hidden_layers", 16.0),
    ("num_attention_heads", 12.0),
    ("num_key_value_heads", 12.0),
    ("head_dim", 64.0),
    ("patch_size", 16.0),
    ("merge_size", 3.0),
];

const TENSORS: TensorNames = &[
    ("patch_embedder.input_proj", "patch_embd"),
    ("patch_embedder.position_embedding", "position_embd"),
    ("input_layernorm", "ln1"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.o_proj", "attn_out"),
    ("post_attention_layernorm", "attn_post_norm"),
    ("pre_feedforward_layernorm", "ln2"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("post_feedforward_layernorm", "ffn_post_norm"),
    ("embed_vision.embedding_projection", "mm.input_projection"),
];
const ROTATED: [&str; 4] = ["attn_q.weight", "attn_k.weight", "attn_q_norm.weight", "attn_k_norm.weight"];

pub struct Gemma4;

impl Tower for Gemma4 {
    fn name(&self) -> &'static str {
        "gemma4"
    }

    fn types(&self) -> &'static [&'static str] {
        &["gemma4v", "gemma4"]
    }

    fn text_architecture(&self) -> &'static str {
        "gemma4"
    }

    fn defaults(&self) -> &'static [(&'static str, f64)] {
        DEFAULTS
    }

    fn read_config(&self, file: &Config, vision: &Config, settings: &mut TowerSettings) -> Result<()> {
        // The larger Gemma 4 models let an image's tokens see each other in the text model too.
        config::require_plain(file, "use_bidirectional_attention", false)?;
        // An image's rows take that token's row of the per-layer table.
        config::require_plain(file, "pad_token_id", 0)?;
        settings.merge = vision.count("pooling_kernel_size")?.unwrap_or(settings.merge);
        let theta = vision.section("rope_parameters").float("rope_theta")?;
        settings.layer.rope = RopeSettings::plain(theta.unwrap_or(THETA));
        Ok(())
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, siglip::TENSORS]
    }

    fn arrange(&self, list: &mut [Tensor], settings: &mut TowerSettings) {
        // No GGUF key has the base.
        if settings.layer.rope == RopeSettings::NONE {
            settings.layer.rope = RopeSettings::plain(THETA);
        }
        for tensor in list {
            if tensor.name.ends_with("_min") || tensor.name.ends_with("_max") {
                tensor.arrangement = Arrangement::Bound;
            } else if ROTATED.iter().any(|part| tensor.name.ends_with(part)) {
                tensor.arrangement = Arrangement::Quartered(settings.layer.head_size);
            }
        }
    }

    fn is_axial(&self) -> bool {
        true
    }

    fn record(&self, mut plan: Builder<'_>, settings: &TowerSettings) -> Result<Plan> {
        let rope = RopeSettings { scaling: RopeScaling::Axial, ..settings.layer.rope };
        let layer = Layer { rope, score_divisor: Some(1.0), ..settings.layer };
        let kv_rows = layer.kv_heads * layer.head_size;
        let matrices = [("attn_q", layer.heads * layer.head_size), ("attn_k", kv_rows), ("attn_v", kv_rows)];

        let mut residual = siglip::embed_patches(&mut plan, settings)?;
        for index in 0..settings.layers {
            let plan = &mut plan.scope(format!("blk.{index}"));

            let normed = plan.rows(residual).rms_norm("ln1")?.finish();
            let [queries, keys, values] = plan.project_clipped(normed, matrices)?;
            let attended = plan.attention(&layer, queries, KeysAndValues::Own(keys, values), HeadNorms::All)?;
            residual = add_normed(plan, residual, attended.output, ["attn_out", "attn_post_norm"])?;

            let normed = plan.rows(residual).rms_norm("ln2")?.finish();
            let hidden = plan.gated_clipped(normed, ["ffn_gate", "ffn_up"], layer.feed_forward)?;
            residual = add_normed(plan, residual, hidden, ["ffn_down", "ffn_post_norm"])?;
        }
        plan.end_with_rows(residual);

        let merged = plan.input(settings.merged_width());
        let normed = plan.rms_norm_without_gain(merged);
        let [rows] = plan.project(normed, [("mm.input_projection", settings.text_width)])?;
        plan.end_with_rows(rows);
        plan.finish()
    }
}

/// residual + norm(matrix × input).
fn add_normed(plan: &mut Builder<'_>, residual: Span, input: Span, [matrix, norm]: [&str; 2]) -> Result<Span> {
    let [product] = plan.project_clipped(input, [(matrix, residual.width())])?;
    Ok(plan.rows(product).rms_norm(norm)?.plus(residual).finish())
}
