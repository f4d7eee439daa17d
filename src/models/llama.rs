//! Llama: RMS norm before each block, RoPE attention with grouped KV heads, and a SiLU-gated feed-forward.

use super::common::{Keys, add_feed_forward, config, finish_decoder, self_attention};
use super::{Architecture, Settings, TensorNames};
use crate::error::Result;
use crate::format::{Arrangement, Config, Tensor};
use crate::plan::{Builder, HeadNorms, Plan, RopeSettings};

const NAME: &str = "llama";
pub const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 4096.0),
    ("intermediate_size", 11_008.0),
    ("num_hidden_layers", 32.0),
    ("num_attention_heads", 32.0),
];

pub const TENSORS: TensorNames = &[
    ("embed_tokens", "token_embd"),
    ("norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

pub struct Llama;

impl Architecture for Llama {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "idefics3", "smolvlm"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        let rope = keys.rope(RopeSettings::USUAL_THETA)?;
        keys.settings(NAME, keys.rms_epsilon()?, |index| keys.layer(index, None, rope))
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        require_silu(&file)?;
        config::settings(&file, NAME, |index| config::layer(&file, index, None, config::rope(&file)?))
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS]
    }

    /// The converter reorders each query and key head, so that RoPE turns neighbours.
    fn arrange_gguf(&self, tensors: &mut Vec<Tensor>, settings: &Settings) {
        for tensor in tensors {
            if tensor.name.contains(".attn_q.") || tensor.name.contains(".attn_k.") {
                tensor.arrangement = Arrangement::Paired(settings.layers[0].head_size);
            }
        }
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        forward(plan, settings, HeadNorms::None)
    }
}

pub fn require_silu(file: &Config) -> Result<()> {
    config::require_activation(file, "hidden_act", &["silu", "swish"])
}

pub fn forward(mut plan: Builder<'_>, settings: &Settings, head_norms: HeadNorms) -> Result<Plan> {
    if settings.embedding.is_some_and(|embedding| embedding.is_bidirectional) {
        plan.attend_bidirectionally();
    }
    let multipliers = settings.multipliers();
    let mut residual = plan.embed(settings.width, multipliers.embedding)?;
    for (index, layer) in settings.layers.iter().enumerate() {
        let plan = &mut plan.scope(format!("blk.{index}"));

        let normed = plan.rms_norm(residual, "attn_norm")?;
        let attended = self_attention(plan, layer, normed, head_norms)?;
        residual = plan.add_scaled_projection(residual, attended.output, "attn_output", multipliers.residual)?;
        residual = add_feed_forward(plan, layer, residual, multipliers.residual)?;
    }
    finish_decoder(plan, settings, residual)
}
