//! Pieces of a forward pass.

use crate::error::Result;
use crate::exact::Activation;
use crate::models::reranker::HEAD_TENSORS;
use crate::models::{DENSE_TENSORS, Settings};
use crate::plan::{Attended, Builder, HeadNorms, KeysAndValues, Layer, Operand, Plan, Span};

/// Attention with a matrix each for queries, keys and values.
pub fn self_attention(plan: &mut Builder<'_>, layer: &Layer, input: Operand, norms: HeadNorms) -> Result<Attended> {
    let query_rows = layer.heads * layer.head_size;
    let kv_rows = layer.kv_heads * layer.head_size;
    let [queries, keys, values] =
        plan.project(input, [("attn_q", query_rows), ("attn_k", kv_rows), ("attn_v", kv_rows)])?;
    plan.attention(layer, queries, KeysAndValues::Own(keys, values), norms)
}

/// Attention with one matrix for all three.
pub fn joined_self_attention(plan: &mut Builder<'_>, layer: &Layer, input: Operand) -> Result<Attended> {
    let rows = layer.heads * layer.head_size;
    let [joined] = plan.project(input, [("attn_qkv", 3 * rows)])?;
    let [queries, keys, values] = [0, 1, 2].map(|part| joined.piece(part, rows));
    plan.attention(layer, queries, KeysAndValues::Own(keys, values), HeadNorms::None)
}

/// residual + scale * a SiLU-gated feed-forward block of its norm. A mixture of such blocks has no scale.
pub fn add_feed_forward(plan: &mut Builder<'_>, layer: &Layer, residual: Span, scale: f32) -> Result<Span> {
    let normed = plan.rms_norm(residual, "ffn_norm")?;
    if let Some(mixture) = layer.mixture {
        return plan.add_mixture(residual, normed, mixture, layer.feed_forward);
    }
    let hidden = plan.gated(normed, Activation::Silu, ["ffn_gate", "ffn_up"], layer.feed_forward)?;
    plan.add_scaled_projection(residual, hidden, "ffn_down", scale)
}

/// Ends a model that embeds or reranks: each token's row goes through any dense layers.
pub fn finish_with_rows(mut plan: Builder<'_>, settings: &Settings, mut rows: Span) -> Result<Plan> {
    let names = if settings.reranks() { HEAD_TENSORS } else { DENSE_TENSORS };
    let layers = settings.embedding.map_or([None; 2], |embedding| embedding.dense);
    for (dense, name) in layers.into_iter().flatten().zip(names) {
        let input = plan.pack_finely(rows);
        let matrix = (name, dense.rows);
        if dense.has_tanh {
            rows = plan.activated(input, Activation::soft_cap(1.0), matrix, None)?;
        } else {
            [rows] = plan.project(input, [matrix])?;
        }
    }
    plan.end_with_rows(rows);
    plan.finish()
}

/// The same for a decoder that may embed instead of writing. Either way it ends with an RMS norm.
pub fn finish_decoder(mut plan: Builder<'_>, settings: &Settings, residual: Span) -> Result<Plan> {
    if settings.embedding.is_some() {
        let rows = plan.rows(residual).rms_norm("output_norm")?.finish();
        return finish_with_rows(plan, settings, rows);
    }
    let normed = plan.rms_norm(residual, "output_norm")?;
    plan.end_with_logits(normed.times(settings.multipliers().logits), settings.soft_cap)?;
    plan.finish()
}

pub fn layer_norm(plan: &mut Builder<'_>, input: Span, name: &str) -> Result<Span> {
    Ok(plan.rows(input).layer_norm(name)?.finish())
}
