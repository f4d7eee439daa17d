//! From the files of a Hugging Face folder to the parts of a [`Checkpoint`](super::Checkpoint).

mod config;
mod modules;
mod names;
mod pipeline;
pub mod safetensors;
mod settings;
mod tokenizer;

pub use config::Config;
pub use modules::Modules;
pub use names::translate;
pub use settings::settings;
pub use tokenizer::{TextFiles, vocabulary};

use super::{json, not_a_model, parse_json};
use crate::error::{Result, error};

/// Parses a file that holds one JSON object.
fn parse_file<'a, T: serde::Deserialize<'a>>(name: &str, bytes: &'a [u8]) -> Result<T> {
    parse_json(bytes).map_err(|cause| {
        let text = bytes.strip_prefix(json::BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start();
        let error = match text.first() {
            Some(b'{') if cause.is_eof() => error!(TruncatedFile, "the file is cut short; fetch it again"),
            Some(b'{' | 0xfe | 0xff) => error!(InvalidModel, "{cause}"),
            _ => not_a_model(bytes, "a JSON object"),
        };
        error.about(name)
    })
}
