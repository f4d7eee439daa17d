//! Pieces of a forward pass.

use crate::error::Result;
use crate::plan::{Attended, Builder, HeadNorms, KeysAndValues, Layer, Operand, Span};

/// Attention with a matrix each for queries, keys and values.
pub fn self_attention(plan: &mut Builder<'_>, layer: &Layer, input: Operand, norms: HeadNorms) -> Result<Attended> {
    let query_rows = layer.heads * layer.head_size;
    let kv_rows = layer.kv_heads * layer.head_size;
    let [queries, keys, values] =
        plan.project(input, [("attn_q", query_rows), ("attn_k", kv_rows), ("attn_v", kv_rows)])?;
    plan.attention(layer, queries, KeysAndValues::Own(keys, values), norms)
}

pub fn layer_norm(plan: &mut Builder<'_>, input: Span, name: &str) -> Result<Span> {
    Ok(plan.rows(input).layer_norm(name)?.finish())
}
