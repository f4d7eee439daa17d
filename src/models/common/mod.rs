//! The readers and the layers that several architectures share.

pub mod config;
mod gguf;
mod layers;
pub mod tensors;

pub use gguf::Keys;
pub use layers::{
    add_feed_forward, finish_decoder, finish_with_rows, joined_self_attention, layer_norm, self_attention,
};
