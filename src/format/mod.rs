//! The containers of model files: their metadata and tensors, as they are written. Parsers are handed bytes and do no
//! I/O, and know no model.

mod config;
pub mod gguf;
mod json;
pub mod safetensors;
mod sniff;
mod strings;
mod tensor;

pub use config::Config;
pub use json::{parse_file, parse_json};
pub use sniff::not_a_model;
pub use strings::Strings;
pub use tensor::{Arrangement, MAX_DIMENSION, Tensor};

/// The most bytes that a weight file's header, or one JSON file of a model, may take.
pub const MAX_HEADER_BYTES: usize = 128 << 20;
