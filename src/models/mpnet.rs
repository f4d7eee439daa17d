//! MPNet: RoBERTa without token types, whose attention adds a learned bias for the distance between two tokens.
//!
//! llama.cpp lacks it, so it has no GGUF files.

use super::bert::{self, Bert};
use super::common::{Keys, config};
use super::roberta::{Roberta, skip_positions};
use super::{Architecture, Settings, TensorNames};
use crate::error::{Result, bail};
use crate::exact::DISTANCE_BUCKETS;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan};

const NAME: &str = "mpnet";
/// The row of a text's first token, whatever config.json says of padding.
const FIRST_POSITION: usize = 2;

const TENSORS: TensorNames = &[
    ("encoder.relative_attention_bias", "attn_rel_b"),
    ("attention.attn.q", "attn_q"),
    ("attention.attn.k", "attn_k"),
    ("attention.attn.v", "attn_v"),
    ("attention.attn.o", "attn_output"),
    ("attention.LayerNorm", "attn_output_norm"),
];

pub struct MpNet;

impl Architecture for MpNet {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, _: &Keys<'_>) -> Result<Settings> {
        bail!(UnsupportedArchitecture, "MPNet is read only from a folder")
    }

    fn read_config(&self, file: Config) -> Result<Settings> {
        config::require_plain(&file, "relative_attention_num_buckets", DISTANCE_BUCKETS)?;
        let settings = Bert.read_config(file)?;
        let trained_context = settings.trained_context.saturating_sub(FIRST_POSITION);
        Ok(Settings { architecture: NAME, trained_context, ..settings })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, bert::TENSORS]
    }

    fn passes_over(&self, name: &str) -> bool {
        Roberta.passes_over(name)
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, _: &Config) {
        skip_positions(tensors, FIRST_POSITION);
        // The bias is read as one vector, by bucket and head.
        let is_bias = |tensor: &Tensor| tensor.name == "attn_rel_b.weight" && tensor.rows == DISTANCE_BUCKETS;
        for bias in tensors.iter_mut().filter(|tensor| is_bias(tensor)) {
            bias.columns *= std::mem::replace(&mut bias.rows, 1);
        }
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        plan.bias_by_distance("attn_rel_b", settings.layers[0].heads)?;
        let tokens = plan.embed(settings.width, 1.0)?;
        let positions = bert::embed_positions(&mut plan, settings)?;
        let summed = plan.rows(tokens).plus(positions).finish();
        bert::encode(plan, settings, summed)
    }
}
