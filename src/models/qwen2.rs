//! Qwen2: Llama, with biases on the queries, keys and values, and windows that its files may switch on.

use super::common::{Keys, config};
use super::llama::{self, Llama};
use super::{Architecture, Settings, TensorNames};
use crate::error::Result;
use crate::format::Config;
use crate::plan::{Builder, Plan};

const NAME: &str = "qwen2";

pub struct Qwen2;

impl Architecture for Qwen2 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        keys.settings(NAME, Keys::RMS_EPSILON, |index| keys.layer(index, None, keys.rope()?))
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        file.set_default("max_position_embeddings", 32_768);
        file.set_default("max_window_layers", 28);
        llama::require_silu(&file)?;
        config::settings(&file, NAME, |index| {
            let window = config::optional_window(&file, index, || Ok(index >= file.required("max_window_layers")?))?;
            config::layer(&file, index, window, config::rope(&file)?)
        })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[llama::TENSORS]
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Llama.record(plan, settings)
    }
}
