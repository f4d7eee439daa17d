//! The readers and the layers that several architectures share.

pub mod config;
mod gguf;
mod layers;

pub use gguf::Keys;
pub use layers::{finish_decoder, finish_with_rows, joined_self_attention, layer_norm, self_attention};
