//! Qwen3: Qwen2, with an RMS norm on each query and key head.

use super::common::Keys;
use super::qwen2::Qwen2;
use super::{Architecture, Settings, TensorNames, llama};
use crate::error::Result;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, HeadNorms, Plan};

const NAME: &str = "qwen3";

pub struct Qwen3;

impl Architecture for Qwen3 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        Ok(Settings { architecture: NAME, ..Qwen2.read_gguf(keys)? })
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        file.set_default("head_dim", 128);
        Ok(Settings { architecture: NAME, ..Qwen2.read_config(file)? })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[llama::TENSORS]
    }

    /// The small models store their embedding table a second time, as the head.
    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, config: &Config) {
        if config.flag("tie_word_embeddings") == Some(true) {
            tensors.retain(|tensor| tensor.name != "output.weight");
        }
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        llama::forward(plan, settings, HeadNorms::QueriesAndKeys)
    }
}
