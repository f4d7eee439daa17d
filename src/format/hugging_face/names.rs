//! From Transformers' tensors to GGUF's: their names, and how their values are arranged.

use super::Config;
use crate::error::{Result, bail};
use crate::format::{Arrangement, Tensor};

/// Without the layer prefix and the `.weight` or `.bias`.
const NAMES: [(&str, &str); 32] = [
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
];

const WRAPPERS: [&str; 3] = ["model.", "language_model.", "transformer."];
const NOT_TEXT: [&str; 5] =
    ["vision_tower.", "audio_tower.", "multi_modal_projector.", "embed_vision.", "embed_audio."];
/// Old checkpoints saved what follows from the settings: RoPE's frequencies, and GPT-2's masks.
const DERIVED: [&str; 3] = [".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"];

fn unwrapped(mut name: &str) -> &str {
    while let Some(rest) = WRAPPERS.iter().find_map(|wrapper| name.strip_prefix(wrapper)) {
        name = rest;
    }
    name
}

/// Whether the text model reads this tensor.
pub fn is_needed(name: &str) -> bool {
    !NOT_TEXT.iter().any(|part| unwrapped(name).starts_with(part)) && !DERIVED.iter().any(|end| name.ends_with(end))
}

/// Renames the tensors of all of a folder's files.
pub fn translate(tensors: &mut Vec<Tensor>, config: &Config) -> Result<()> {
    let architecture = config.architecture()?;
    for tensor in tensors.iter_mut() {
        // A name that has no GGUF twin stays as it is, and is reported as unused.
        tensor.name = gguf_name(&tensor.name, architecture).unwrap_or_else(|| tensor.name.clone());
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
    let name = unwrapped(name);
    let (path, suffix) =
        name.strip_suffix(".bias").map_or((name.trim_end_matches(".weight"), "weight"), |path| (path, "bias"));
    let in_layer = path.strip_prefix("layers.").or(path.strip_prefix("h.")).and_then(|rest| rest.split_once('.'));
    let (prefix, module) = in_layer.map_or((String::new(), path), |(layer, module)| (format!("blk.{layer}."), module));
    let stem = match module {
        // In Gemma it is what its name says; elsewhere it comes before the feed-forward.
        "post_attention_layernorm" if architecture.starts_with("gemma") => "post_attention_norm",
        _ => NAMES.iter().find(|(theirs, _)| *theirs == module)?.1,
    };
    Some(format!("{prefix}{stem}.{suffix}"))
}
