//! One file per architecture: the names that it goes by, its settings, its tensors and its forward pass.

mod architecture;
mod bert;
mod checkpoint;
mod common;
mod gemma3;
mod gemma4;
mod gpt2;
mod llama;
mod pooling;
mod qwen2;
mod qwen3;
mod registry;
mod roberta;
mod settings;
mod smollm3;

pub use architecture::{Architecture, TensorNames};
pub use checkpoint::{Checkpoint, is_needed, is_worth_fetching, translate, with_embedding};
pub use pooling::{Embedding, Modules, Pooling};
pub use registry::{MODELS, find};
pub use settings::Settings;
