//! Qwen2: Llama, with biases on the queries, keys and values, and windows that its files may switch on.

use super::common::{Keys, config};
use super::llama::{self, Llama};
use super::{Architecture, Settings, TensorNames};
use crate::error::Result;
use crate::format::Config;
use crate::plan::{Builder, Plan};

const NAME: &str = "qwen2";
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 4096.0),
    ("intermediate_size", 22_016.0),
    ("num_hidden_layers", 32.0),
    ("num_attention_heads", 32.0),
    ("max_position_embeddings", 32_768.0),
    ("max_window_layers", 28.0),
];
const WINDOW: usize = 4096;

pub struct Qwen2;

impl Architecture for Qwen2 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        Ok(Settings { architecture: NAME, ..Llama.read_gguf(keys)? })
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        // A null is no window, where an absent key is the default one.
        file.0.entry("sliding_window").or_insert(WINDOW.into());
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
