//! nomic-bert: BERT with RoPE in place of learned positions, and a SiLU-gated feed-forward.

use super::bert::{self, Bert};
use super::common::{Keys, config, finish_with_rows, joined_self_attention, layer_norm};
use super::{Architecture, Embedding, Pooling, Settings, TensorNames};
use crate::error::Result;
use crate::exact::Activation::Silu;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan, RopeScaling, RopeSettings};

const NAME: &str = "nomic-bert";
const THETA: f64 = 1000.0;

/// The spellings of the publisher's own code, which is older than Transformers' class.
const ALIASES: &[(&str, &str)] = &[
    ("layer_norm_eps", "rms_norm_eps"),
    ("layer_norm_epsilon", "rms_norm_eps"),
    ("n_embd", "hidden_size"),
    ("n_layer", "num_hidden_layers"),
    ("n_head", "num_attention_heads"),
    ("n_inner", "intermediate_size"),
    ("max_trained_positions", "max_position_embeddings"),
    ("rotary_emb_base", "rope_theta"),
];
const DEFAULTS: &[(&str, f64)] = &[("max_position_embeddings", 2048.0), ("rope_theta", THETA)];
/// What that code can do besides, and no published embedder does.
const SWITCHES: [&str; 5] = ["causal", "prenorm", "parallel_block", "use_rms_norm", "rotary_emb_interleaved"];

const TENSORS: TensorNames = &[
    ("emb_ln", "token_embd_norm"),
    ("attn.Wqkv", "attn_qkv"),
    ("attn.out_proj", "attn_output"),
    ("norm1", "attn_output_norm"),
    ("mlp.fc11", "ffn_up"),
    ("mlp.fc12", "ffn_gate"),
    ("mlp.fc2", "ffn_down"),
    ("norm2", "layer_output_norm"),
];

pub struct NomicBert;

impl Architecture for NomicBert {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "nomic_bert"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        let mut settings = Bert.read_gguf(keys)?;
        let rope = keys.rope(THETA as f32)?;
        settings.layers.iter_mut().for_each(|layer| layer.rope = rope);
        Ok(Settings { architecture: NAME, ..settings })
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_aliases(&mut file, ALIASES);
        config::set_defaults(&mut file, DEFAULTS);
        config::set_defaults(&mut file, bert::DEFAULTS);
        config::require_activation(&file, "hidden_act", &["silu", "swish"])?;
        config::require_activation(&file, "activation_function", &["swiglu"])?;
        for key in SWITCHES {
            config::require_plain(&file, key, false)?;
        }
        config::require_plain(&file, "rotary_emb_scale_base", serde_json::Value::Null)?;
        if file.float("rotary_emb_fraction")? != Some(1.0) {
            config::require_plain(&file, "rotary_emb_fraction", 1)?;
        }
        let rope = rope(&file)?;
        let settings = config::settings(&file, NAME, |index| config::layer(&file, index, None, rope))?;
        Ok(Settings { embedding: Some(Embedding::new(Pooling::Mean, false)), ..settings })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, bert::TENSORS]
    }

    fn passes_over(&self, name: &str) -> bool {
        Bert.passes_over(name)
    }

    fn arrange_gguf(&self, tensors: &mut Vec<Tensor>, settings: &Settings) {
        Bert.arrange_gguf(tensors, settings);
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, file: &Config) {
        Bert.arrange_folder(tensors, file);
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        plan.attend_bidirectionally();
        let tokens = plan.embed(settings.width, 1.0)?;
        let summed = plan.rows(tokens).plus_learned("token_types")?.finish();
        let mut residual = layer_norm(&mut plan, summed, "token_embd_norm")?;
        for (index, layer) in settings.layers.iter().enumerate() {
            let plan = &mut plan.scope(format!("blk.{index}"));

            let input = plan.pack_finely(residual);
            let attended = joined_self_attention(plan, layer, input)?;
            let summed = plan.add_projection(residual, attended.output, "attn_output")?;
            residual = layer_norm(plan, summed, "attn_output_norm")?;

            let input = plan.pack_finely(residual);
            let hidden = plan.gated(input, Silu, ["ffn_gate", "ffn_up"], layer.feed_forward)?;
            let summed = plan.add_projection(residual, hidden, "ffn_down")?;
            residual = layer_norm(plan, summed, "layer_output_norm")?;
        }
        finish_with_rows(plan, settings, residual)
    }
}

/// The first release has dynamic scaling, in either spelling.
fn rope(file: &Config) -> Result<RopeSettings> {
    let parameters = config::with_scaling(file.section("rope_parameters"), file);
    if config::rope_type(&parameters) != Some("dynamic") && file.get("rotary_scaling_factor").is_none() {
        return config::rope(file);
    }
    let theta = parameters.float("rope_theta")?.or(file.float("rope_theta")?).unwrap_or(THETA as f32);
    Ok(RopeSettings { scaling: RopeScaling::Dynamic, ..RopeSettings::plain(theta) })
}
