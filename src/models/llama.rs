//! Llama: RMS norm before each block, RoPE attention with grouped KV heads, and a SiLU-gated feed-forward.

use crate::error::Result;
use crate::format::Settings;
use crate::plan::{Builder, Heads, Plan};

const EMBEDDING: &str = "token_embd.weight";
const HEAD: &str = "output.weight";

pub fn record(mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
    let heads = Heads { queries: settings.heads, kv: settings.kv_heads, size: settings.head_size };
    let (query_rows, kv_rows) = (heads.queries * heads.size, heads.kv * heads.size);
    let vocabulary = plan.vocabulary(EMBEDDING)?;

    let mut stream = plan.embed(EMBEDDING, vocabulary, settings.width)?;
    for layer in 0..settings.layers {
        let name = |part: &str| format!("blk.{layer}.{part}.weight");

        let normed = plan.rms_norm(stream, &name("attn_norm"), settings.norm_epsilon)?;
        let qkv = [(&*name("attn_q"), query_rows), (&name("attn_k"), kv_rows), (&name("attn_v"), kv_rows)];
        let qkv = plan.project(normed, qkv)?;
        let attended = plan.attention(qkv, heads, settings.rope_theta)?;
        let attended = plan.pack(attended);
        stream = plan.add_projection(stream, attended, &name("attn_output"))?;

        let normed = plan.rms_norm(stream, &name("ffn_norm"), settings.norm_epsilon)?;
        let hidden = plan.gated_silu(normed, &name("ffn_gate"), &name("ffn_up"), settings.feed_forward)?;
        let hidden = plan.pack(hidden);
        stream = plan.add_projection(stream, hidden, &name("ffn_down"))?;
    }

    let normed = plan.rms_norm(stream, "output_norm.weight", settings.norm_epsilon)?;
    let head = if plan.has(HEAD) { HEAD } else { EMBEDDING };
    plan.finish(normed, head, vocabulary)
}
