//! GPT-2: learned positions, LayerNorm before each block, one matrix for queries, keys and values, and plain GELU.

use super::common::{Keys, config, joined_self_attention, layer_norm};
use super::{Architecture, Settings, TensorNames};
use crate::error::Result;
use crate::exact::Activation::Gelu;
use crate::format::{Arrangement, Config, Tensor};
use crate::plan::{Builder, Operand, Plan, RopeSettings, Span, TableKey};

const NAME: &str = "gpt2";

const ALIASES: &[(&str, &str)] = &[
    ("n_embd", "hidden_size"),
    ("n_layer", "num_hidden_layers"),
    ("n_head", "num_attention_heads"),
    ("n_inner", "intermediate_size"),
    ("n_positions", "max_position_embeddings"),
    ("layer_norm_epsilon", "rms_norm_eps"),
    ("activation_function", "hidden_act"),
];
const EPSILON: f64 = 1e-5;
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 768.0),
    ("num_hidden_layers", 12.0),
    ("num_attention_heads", 12.0),
    ("max_position_embeddings", 1024.0),
    ("rms_norm_eps", EPSILON),
];

const TENSORS: TensorNames = &[
    ("wte", "token_embd"),
    ("wpe", "position_embd"),
    ("ln_f", "output_norm"),
    ("lm_head", "output"),
    ("ln_1", "attn_norm"),
    ("ln_2", "ffn_norm"),
    ("attn.c_attn", "attn_qkv"),
    ("attn.c_proj", "attn_output"),
    ("mlp.c_fc", "ffn_up"),
    ("mlp.c_proj", "ffn_down"),
];

pub struct Gpt2;

impl Architecture for Gpt2 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        let epsilon = keys.layer_norm_epsilon(EPSILON as f32)?;
        keys.settings(NAME, epsilon, |index| keys.layer(index, None, RopeSettings::NONE))
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_aliases(&mut file, ALIASES);
        config::set_defaults(&mut file, DEFAULTS);
        file.set_default("intermediate_size", file.required("hidden_size")?.saturating_mul(4));
        config::require_activation(&file, "hidden_act", &["gelu_new", "gelu_pytorch_tanh"])?;
        config::require_plain(&file, "scale_attn_by_inverse_layer_idx", false)?;
        config::require_plain(&file, "scale_attn_weights", true)?;
        config::settings(&file, NAME, |index| config::layer(&file, index, None, RopeSettings::NONE))
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS]
    }

    /// Old checkpoints saved the causal mask.
    fn passes_over(&self, name: &str) -> bool {
        name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")
    }

    /// A layer's matrices are `Conv1D`s, which are stored column by column.
    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, _: &Config) {
        let is_matrix = |name: &str| name.starts_with("blk.") && name.ends_with(".weight") && !name.contains("norm.");
        for tensor in tensors.iter_mut().filter(|tensor| is_matrix(&tensor.name)) {
            std::mem::swap(&mut tensor.rows, &mut tensor.columns);
            tensor.arrangement = Arrangement::Transposed;
        }
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        let tokens = plan.embed(settings.width, 1.0)?;
        let positions = plan.embed_by(TableKey::Position, "position_embd", settings.trained_context, settings.width)?;
        let mut residual = plan.rows(tokens).plus(positions).finish();
        for (index, layer) in settings.layers.iter().enumerate() {
            let plan = &mut plan.scope(format!("blk.{index}"));

            let normed = packed_layer_norm(plan, residual, "attn_norm")?;
            let attended = joined_self_attention(plan, layer, normed)?;
            residual = plan.add_projection(residual, attended.output, "attn_output")?;

            let normed = packed_layer_norm(plan, residual, "ffn_norm")?;
            let hidden = plan.activated(normed, Gelu, ("ffn_up", layer.feed_forward), None)?;
            residual = plan.add_projection(residual, hidden, "ffn_down")?;
        }
        let normed = packed_layer_norm(&mut plan, residual, "output_norm")?;
        plan.end_with_logits(normed, None)?;
        plan.finish()
    }
}

fn packed_layer_norm(plan: &mut Builder<'_>, input: Span, name: &str) -> Result<Operand> {
    let normed = layer_norm(plan, input, name)?;
    Ok(plan.pack(normed))
}
