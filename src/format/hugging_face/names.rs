//! From Transformers' tensors to GGUF's: their names, and how their values are arranged.

use super::Config;
use crate::error::{Result, bail};
use crate::format::{Arrangement, Tensor};

/// Without the layer prefix and the `.weight` or `.bias`.
const NAMES: [(&str, &str); 44] = [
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
    // Gemma
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
    ("embed_tokens_per_layer", "per_layer_token_embd"),
    ("per_layer_model_projection", "per_layer_model_proj"),
    ("per_layer_projection_norm", "per_layer_proj_norm"),
    ("per_layer_input_gate", "inp_gate"),
    ("per_layer_projection", "proj"),
    ("post_per_layer_input_norm", "post_norm"),
    ("layer_scalar", "layer_output_scale"),
    // GPT-2
    ("wte", "token_embd"),
    ("wpe", "position_embd"),
    ("ln_f", "output_norm"),
    ("ln_1", "attn_norm"),
    ("ln_2", "ffn_norm"),
    ("attn.c_attn", "attn_qkv"),
    ("attn.c_proj", "attn_output"),
    ("mlp.c_fc", "ffn_up"),
    ("mlp.c_proj", "ffn_down"),
    // BERT
    ("embeddings.word_embeddings", "token_embd"),
    ("embeddings.position_embeddings", "position_embd"),
    ("embeddings.token_type_embeddings", "token_types"),
    ("embeddings.LayerNorm", "token_embd_norm"),
    ("attention.self.query", "attn_q"),
    ("attention.self.key", "attn_k"),
    ("attention.self.value", "attn_v"),
    ("attention.output.dense", "attn_output"),
    ("attention.output.LayerNorm", "attn_output_norm"),
    ("intermediate.dense", "ffn_up"),
    ("output.dense", "ffn_down"),
    ("output.LayerNorm", "layer_output_norm"),
];

const WRAPPERS: [&str; 4] = ["model.", "language_model.", "transformer.", "bert."];
/// Towers for images and sound, and the heads that BERT was pretrained with.
const UNUSED: [&str; 8] = [
    "vision_tower.",
    "audio_tower.",
    "multi_modal_projector.",
    "embed_vision.",
    "embed_audio.",
    "pooler.",
    "cls.predictions.",
    "cls.seq_relationship.",
];
/// Old checkpoints saved what follows from the settings: RoPE's frequencies, GPT-2's masks, BERT's positions.
const DERIVED: [&str; 4] = [".position_ids", ".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"];

fn unwrapped(mut name: &str) -> &str {
    while let Some(rest) = WRAPPERS.iter().find_map(|wrapper| name.strip_prefix(wrapper)) {
        name = rest;
    }
    name
}

/// Whether the text model reads this tensor.
pub fn is_needed(name: &str) -> bool {
    !UNUSED.iter().any(|part| unwrapped(name).starts_with(part)) && !DERIVED.iter().any(|end| name.ends_with(end))
}

/// Renames the tensors of all of a folder's files.
pub fn translate(tensors: &mut Vec<Tensor>, config: &Config, embeds: bool) -> Result<()> {
    let architecture = config.architecture()?;
    for tensor in tensors.iter_mut() {
        // A name that has no GGUF twin stays as it is, and is reported as unused.
        tensor.name = gguf_name(&tensor.name, architecture).unwrap_or_else(|| tensor.name.clone());
        tensor.drop_other_segments();
        let is_norm = tensor.name.contains("norm.");
        if architecture == "gemma3" && is_norm {
            tensor.arrangement = Arrangement::LessOne;
        } else if architecture == "gpt2"
            && !is_norm
            && tensor.name.starts_with("blk.")
            && tensor.name.ends_with(".weight")
        {
            (tensor.rows, tensor.columns) = (tensor.columns, tensor.rows);
            tensor.arrangement = Arrangement::Transposed;
        }
    }
    let is_head = |tensor: &Tensor| tensor.name == "output.weight";
    match config.flag("tie_word_embeddings") {
        _ if embeds => tensors.retain(|tensor| !is_head(tensor)),
        Some(false) if !tensors.iter().any(is_head) => {
            bail!(
                InvalidModel,
                "the model lacks lm_head.weight, and config.json says that it is not the embedding table"
            )
        }
        // The small Qwen3 models store their embedding table a second time, as the head.
        Some(true) if architecture == "qwen3" => tensors.retain(|tensor| !is_head(tensor)),
        _ => {}
    }
    Ok(())
}

fn gguf_name(name: &str, architecture: &str) -> Option<String> {
    let name = unwrapped(name).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
    let (path, suffix) =
        name.strip_suffix(".bias").map_or((name.trim_end_matches(".weight"), "weight"), |path| (path, "bias"));
    let in_layer = ["layers.", "h.", "encoder.layer."].iter().find_map(|list| path.strip_prefix(list));
    let in_layer = in_layer.and_then(|rest| rest.split_once('.'));
    let (prefix, module) = in_layer.map_or((String::new(), path), |(layer, module)| (format!("blk.{layer}."), module));
    let stem = match module {
        // In Gemma it is what its name says; elsewhere it comes before the feed-forward.
        "post_attention_layernorm" if architecture.starts_with("gemma") => "post_attention_norm",
        _ => NAMES.iter().find(|(theirs, _)| *theirs == module)?.1,
    };
    Some(format!("{prefix}{stem}.{suffix}"))
}
