//! Llama: RMS norm before each block, RoPE attention with grouped KV heads, and a SiLU-gated feed-forward.
//!
//! Llama 3's scaled RoPE, SmolLM3's layers without RoPE and Qwen2's biases are all in the settings and the tensors.

use super::own_attention;
use crate::error::Result;
use crate::exact::Activation::Silu;
use crate::format::Settings;
use crate::plan::{Builder, HeadNorms, Plan, RowSteps};

pub fn record(plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
    record_with(plan, settings, None)
}

/// `head_gains` names the norms of each layer's query and key heads.
pub fn record_with(mut plan: Builder<'_>, settings: &Settings, head_gains: Option<[&str; 2]>) -> Result<Plan> {
    let mut stream = plan.embed(settings.width, 1.0)?;
    for (index, layer) in settings.layers.iter().enumerate() {
        let name = |part: &str| format!("blk.{index}.{part}");

        let normed = plan.rms_norm(stream, &name("attn_norm"))?;
        let gains = head_gains.map(|gains| gains.map(name));
        let norms = HeadNorms { gains: gains.as_ref().map(|[query, key]| [&**query, key]), values: false };
        let (attended, _) = own_attention(&mut plan, index, layer, normed, norms)?;
        stream = plan.add_projection(stream, attended, &name("attn_output"))?;

        let normed = plan.rms_norm(stream, &name("ffn_norm"))?;
        let hidden = plan.gated(normed, Silu, [&name("ffn_gate"), &name("ffn_up")], layer.feed_forward)?;
        stream = plan.add_projection(stream, hidden, &name("ffn_down"))?;
    }
    if settings.embedding.is_some() {
        let rows = plan.normalize(stream, RowSteps { norm: Some("output_norm"), ..RowSteps::default() })?;
        return plan.finish_embedding(rows);
    }
    let normed = plan.rms_norm(stream, "output_norm")?;
    plan.finish(normed, settings.soft_cap)
}
