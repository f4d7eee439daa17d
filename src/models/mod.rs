//! One file per architecture. Each records a plan, once for all routes and weight formats.

mod bert;
mod gemma3;
mod gemma4;
mod gpt2;
mod llama;
mod qwen3;

use crate::error::{Result, error};
use crate::format::{Layer, Settings};
use crate::plan::{Builder, HeadNorms, KeysAndValues, Operand, Plan, Span};

pub type Model = fn(Builder<'_>, &Settings) -> Result<Plan>;

/// By GGUF's names.
pub const MODELS: [(&str, Model); 8] = [
    ("llama", llama::record),
    ("smollm3", llama::record),
    ("qwen2", llama::record),
    ("qwen3", qwen3::record),
    ("gemma3", gemma3::record),
    ("gemma4", gemma4::record),
    ("gpt2", gpt2::record),
    ("bert", bert::record),
];

pub fn find(architecture: &str) -> Result<Model> {
    MODELS.iter().find(|(name, _)| *name == architecture).map(|&(_, model)| model).ok_or_else(|| {
        let supported = MODELS.map(|(name, _)| name).join(", ");
        error!(UnsupportedArchitecture, "the architecture {architecture:?} is not supported; these are: {supported}")
    })
}

/// Attention with a matrix each for queries, keys and values. Also returns the layer's cache.
fn own_attention(
    plan: &mut Builder<'_>,
    index: usize,
    layer: &Layer,
    input: Operand,
    norms: HeadNorms<'_>,
) -> Result<(Span, usize)> {
    let [q, k, v] = ["q", "k", "v"].map(|part| format!("blk.{index}.attn_{part}"));
    let [query_rows, kv_rows] = [layer.heads, layer.kv_heads].map(|heads| heads * layer.head_size);
    let [queries, keys, values] = plan.project(input, [(&q, query_rows), (&k, kv_rows), (&v, kv_rows)])?;
    plan.attention(layer, queries, KeysAndValues::Own(keys, values), norms)
}
