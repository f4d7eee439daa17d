//! One file per architecture: the names that it goes by, its settings, its tensors and its forward pass.

mod architecture;
mod bert;
mod checkpoint;
mod common;
mod embedding_gemma;
mod gemma3;
mod gemma4;
mod gpt2;
mod llama;
mod mpnet;
mod nomic_bert;
mod pooling;
mod qwen2;
mod qwen3;
mod registry;
mod reranker;
mod roberta;
mod settings;
mod smollm3;

pub use architecture::{Architecture, TensorNames};
pub use checkpoint::{Checkpoint, is_needed, is_worth_fetching, translate, with_embedding};
pub use pooling::{DENSE_TENSORS, Dense, Embedding, Modules, Pooling, max_tokens};
pub use registry::{MODELS, find};
pub use reranker::find_reranker;
pub use settings::Settings;
