//! BERT: learned positions, bidirectional attention, and LayerNorm after each block. It embeds, or reranks.
//!
//! Its GELU is the tanh form here, which moves MiniLM's vectors less than a cosine of 0.999997 from the erf form.

use super::common::{Keys, config, finish_with_rows, layer_norm, self_attention};
use super::{Architecture, Embedding, Pooling, Settings, TensorNames};
use crate::error::{Result, bail};
use crate::exact::Activation::Gelu;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, HeadNorms, Plan, RopeSettings, Span, TableKey};

const NAME: &str = "bert";
const EPSILON: f64 = 1e-12;
pub const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 768.0),
    ("intermediate_size", 3072.0),
    ("num_hidden_layers", 12.0),
    ("num_attention_heads", 12.0),
    ("max_position_embeddings", 512.0),
    ("rms_norm_eps", EPSILON),
];
/// The heads that it was pretrained with.
const HEADS: [&str; 2] = ["cls.predictions.", "cls.seq_relationship."];

pub const TENSORS: TensorNames = &[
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
    ("pooler.dense", "cls"),
    ("classifier", "cls.output"),
];

pub struct Bert;

impl Architecture for Bert {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        if keys.count(Keys::CAUSAL)? == Some(1) {
            bail!(
                UnsupportedArchitecture,
                "{} makes this BERT a decoder, which is not supported",
                keys.name(Keys::CAUSAL)
            );
        }
        let layer = |index| keys.layer(index, None, RopeSettings::NONE);
        let mut settings = keys.settings(NAME, keys.layer_norm_epsilon(EPSILON as f32)?, layer)?;
        settings.embedding.get_or_insert(keys.embedding(Pooling::Mean)?);
        Ok(settings)
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_aliases(&mut file, &[("layer_norm_eps", "rms_norm_eps")]);
        config::set_defaults(&mut file, DEFAULTS);
        config::require_activation(&file, "hidden_act", &["gelu", "gelu_new"])?;
        config::require_plain(&file, "is_decoder", false)?;
        config::require_plain(&file, "position_embedding_type", "absolute")?;
        let settings = config::settings(&file, NAME, |index| config::layer(&file, index, None, RopeSettings::NONE))?;
        // What sentence-transformers does with a bare BERT. modules.json overrides it.
        let embedding = Embedding::new(Pooling::Mean, false);
        Ok(Settings { embedding: Some(embedding), ..settings })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS]
    }

    fn passes_over(&self, name: &str) -> bool {
        HEADS.iter().any(|head| name.starts_with(head))
    }

    fn arrange_gguf(&self, tensors: &mut Vec<Tensor>, _: &Settings) {
        if !has_classifier(tensors) {
            keep_first_token_type(tensors);
        }
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, _: &Config) {
        if !has_classifier(tensors) {
            keep_first_token_type(tensors);
            // The pooler is in every checkpoint, and only a classifier reads it.
            tensors.retain(|tensor| !tensor.name.starts_with("cls."));
        }
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        let tokens = plan.embed(settings.width, 1.0)?;
        let positions = embed_positions(&mut plan, settings)?;
        let summed = match settings.embedding.map_or(1, |embedding| embedding.token_types) {
            1 => plan.rows(tokens).plus_learned("token_types")?.plus(positions).finish(),
            count => {
                let types = plan.embed_by(TableKey::TokenType, "token_types", count, settings.width)?;
                let typed = plan.rows(tokens).plus(types).finish();
                plan.rows(typed).plus(positions).finish()
            }
        };
        encode(plan, settings, summed)
    }
}

fn has_classifier(tensors: &[Tensor]) -> bool {
    tensors.iter().any(|tensor| tensor.name == "cls.output.weight")
}

/// A text on its own is all of the first token type, so only that row of the table is read.
fn keep_first_token_type(tensors: &mut [Tensor]) {
    for tensor in tensors.iter_mut().filter(|tensor| tensor.name == "token_types.weight") {
        tensor.rows = tensor.rows.min(1);
    }
}

// MPNet shares what follows.

pub fn embed_positions(plan: &mut Builder<'_>, settings: &Settings) -> Result<Span> {
    plan.embed_by(TableKey::Position, "position_embd", settings.trained_context, settings.width)
}

/// All that comes after the sum of the embeddings.
pub fn encode(mut plan: Builder<'_>, settings: &Settings, embedded: Span) -> Result<Plan> {
    plan.attend_bidirectionally();
    let mut residual = layer_norm(&mut plan, embedded, "token_embd_norm")?;
    for (index, layer) in settings.layers.iter().enumerate() {
        let plan = &mut plan.scope(format!("blk.{index}"));

        let input = plan.pack_finely(residual);
        let attended = self_attention(plan, layer, input, HeadNorms::None)?;
        let summed = plan.add_projection(residual, attended.output, "attn_output")?;
        residual = layer_norm(plan, summed, "attn_output_norm")?;

        let input = plan.pack_finely(residual);
        let hidden = plan.activated(input, Gelu, ("ffn_up", layer.feed_forward), None)?;
        let summed = plan.add_projection(residual, hidden, "ffn_down")?;
        residual = layer_norm(plan, summed, "layer_output_norm")?;
    }
    finish_with_rows(plan, settings, residual)
}
