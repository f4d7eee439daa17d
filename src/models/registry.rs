//! The architectures that run.

use super::{Architecture, gemma3, gemma4, gpt2, llama, qwen2, qwen3, smollm3};
use super::{bert, embedding_gemma, mpnet, nomic_bert, roberta};
use super::{granite, lfm2, lfm2moe, lfm3, phi3, qwen3moe, qwen35, qwen35moe};
use crate::error::{Result, error};

pub const MODELS: [&dyn Architecture; 20] = [
    &llama::Llama,
    &smollm3::SmolLm3,
    &qwen2::Qwen2,
    &qwen3::Qwen3,
    &qwen3moe::Qwen3Moe,
    &qwen35::Qwen35,
    &qwen35moe::Qwen35Moe,
    &lfm2::Lfm2,
    &lfm2moe::Lfm2Moe,
    &lfm3::Lfm3,
    &granite::Granite,
    &phi3::Phi3,
    &gemma3::Gemma3,
    &gemma4::Gemma4,
    &gpt2::Gpt2,
    &bert::Bert,
    &roberta::Roberta,
    &mpnet::MpNet,
    &nomic_bert::NomicBert,
    &embedding_gemma::EmbeddingGemma,
];

/// By any of its names.
pub fn find(name: &str) -> Result<&'static dyn Architecture> {
    MODELS.into_iter().find(|model| model.names().contains(&name)).ok_or_else(|| {
        let supported = MODELS.map(|model| model.names()[0]).join(", ");
        error!(UnsupportedArchitecture, "the architecture {name:?} is not supported; these are: {supported}")
    })
}
