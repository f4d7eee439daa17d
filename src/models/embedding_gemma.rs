//! EmbeddingGemma: Gemma 3 as an encoder, with two dense layers after the pooling.
//!
//! Only GGUF has a name for it. Its folder is a Gemma 3 that sets `use_bidirectional_attention`.

use super::common::Keys;
use super::gemma3::{self, Gemma3};
use super::{Architecture, DENSE_TENSORS, Dense, Pooling, Settings, TensorNames};
use crate::error::{Result, bail};
use crate::format::Config;
use crate::plan::{Builder, Plan};

pub struct EmbeddingGemma;

impl Architecture for EmbeddingGemma {
    fn names(&self) -> &'static [&'static str] {
        &["gemma-embedding"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        let mut settings = gemma3::read_gguf(keys, Gemma3.names()[0], None)?;
        gemma3::centre_windows(&mut settings);
        let embedding = settings.embedding.get_or_insert(keys.embedding(Pooling::Mean)?);
        embedding.is_bidirectional = true;
        // The converter leaves these out unless it is asked for them.
        let dense = |name| keys.rows(&format!("{name}.weight")).map(|rows| Dense { rows, has_tanh: false });
        embedding.dense = DENSE_TENSORS.map(dense);
        Ok(settings)
    }

    fn read_config(&self, _: Config) -> Result<Settings> {
        bail!(UnsupportedArchitecture, "EmbeddingGemma's config.json has the model_type \"gemma3_text\"")
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        Gemma3.tensor_names()
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Gemma3.record(plan, settings)
    }
}
