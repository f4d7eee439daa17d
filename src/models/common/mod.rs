//! The readers and the layers that several architectures share.

pub mod config;
mod gguf;
mod layers;

pub use gguf::Keys;
pub use layers::{layer_norm, self_attention};
