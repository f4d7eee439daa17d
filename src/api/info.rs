//! What the engine tells about itself, and about a load.

use super::Route;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Info {
    pub model: String,
    /// Of the weights, `quantize`, adapters, settings, tokenizer and chat template. It is the same on every route.
    pub model_digest: String,
    /// The names that a request's `model` chooses a LoRA adapter by.
    pub adapters: Vec<String>,
    pub architecture: String,
    /// `text`, and `image` for a model with a vision tower, loaded or not.
    pub inputs: &'static [&'static str],
    /// Never `Auto`.
    pub route: Route,
    /// Why this route was chosen.
    pub reason: String,
    /// The adapter's name, or the CPU's instruction set.
    pub device: String,
    /// Whether results have the bits of every other route.
    pub exact: bool,
    pub system_fingerprint: String,
    /// Where tokens are drawn. A plain argmax always runs on `route`.
    pub sampler: Route,
    pub threads: usize,
    pub context_length: usize,
    /// How many choices or texts may run at once.
    pub max_sequences: usize,
    /// How many positions the KV cache may hold in all, running and cached.
    pub cache_tokens: usize,
    pub vocabulary_size: usize,
    /// Set for a model that embeds texts, which does nothing else.
    pub embedding_size: Option<usize>,
    /// Whether the model scores documents against a query, and does nothing else.
    pub reranks: bool,
    pub memory: Memory,
    /// The variants of a GPU's kernels, as the load option of this name spells them.
    pub kernels: Option<String>,
    /// How long the device check ran, shader compilation aside; 0 on the CPU.
    pub check_ms: f64,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Memory {
    pub weights: u64,
    /// What one full context needs.
    pub kv_cache: u64,
    /// What the KV cache may grow to.
    pub kv_cache_max: u64,
}

/// How the engine has shared its steps and its memory so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stats {
    pub steps: u64,
    /// Those that held more than one sequence.
    pub batched_steps: u64,
    /// In any one step.
    pub most_sequences: usize,
    /// What the KV cache has allocated now.
    pub cache_bytes: u64,
    /// How many images the vision tower has encoded.
    pub encoded_images: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// Settings, tokenizer and tensor table; the total is not known yet.
    Header,
    /// Compiling kernels and checking the device.
    Prepare,
    Weights,
}

/// Counts the bytes of the weight file's tensors.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Progress {
    pub phase: Phase,
    pub loaded: u64,
    pub total: u64,
}

impl Progress {
    /// For a vision tower, which follows so many bytes of its model.
    pub(crate) fn after(self, bytes: u64) -> Self {
        Self { loaded: self.loaded.saturating_add(bytes), total: self.total.saturating_add(bytes), ..self }
    }
}
