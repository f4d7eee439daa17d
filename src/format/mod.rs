//! Reads model files into a [`Checkpoint`]. Parsers are handed bytes and do no I/O.

mod checkpoint;
pub mod gguf;
pub mod hugging_face;
mod json;
mod settings;
mod strings;
mod vocabulary;

pub use checkpoint::{Arrangement, Checkpoint, MAX_DIMENSION, Tensor};
pub use json::parse_json;
pub use settings::{Embedding, Layer, Pooling, RopeScaling, RopeSettings, Settings};
pub use strings::Strings;
pub use vocabulary::{Merges, Scheme, SpacePrefix, SplitRule, Strip, TokenKind, Vocabulary};

use crate::error::{Error, error};

/// The most bytes that a weight file's header, or one JSON file of a model, may take.
pub const MAX_HEADER_BYTES: usize = 128 << 20;

/// The error for a file that should have been `expected`, saying what it seems to be instead.
pub fn not_a_model(start: &[u8], expected: &str) -> Error {
    let text = start.strip_prefix(json::BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
    let found = if start.is_empty() {
        "is empty".to_owned()
    } else if text.starts_with(b"<") {
        "is an HTML page; check the address, and link to the file itself (/resolve/, not /blob/)".to_owned()
    } else if text.starts_with(b"version https://git-lfs") {
        "is a Git LFS pointer; run `git lfs pull`, or link to /resolve/ instead of /raw/".to_owned()
    } else if text.starts_with(b"PK\x03\x04") {
        "is a zip archive or a PyTorch pickle; use the model's safetensors or GGUF files".to_owned()
    } else {
        format!("starts with \"{}\"", start[..start.len().min(12)].escape_ascii())
    };
    error!(NotAModel, "this is not {expected}: it {found}")
}
