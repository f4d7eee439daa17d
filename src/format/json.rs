//! JSON as editors really save it.

use super::sniff::{not_a_model, without_mark};
use crate::error::{Result, error};
use serde::Deserialize;

/// Parses UTF-8 JSON, with or without a byte order mark. Nesting is limited to 128 levels.
pub fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<T> {
    if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) {
        return Err(serde::de::Error::custom("the text is UTF-16; save it as UTF-8"));
    }
    serde_json::from_slice(without_mark(bytes))
}

/// Parses a file that holds one JSON object.
pub fn parse_file<'a, T: Deserialize<'a>>(name: &str, bytes: &'a [u8]) -> Result<T> {
    parse_json(bytes).map_err(|cause| {
        let text = without_mark(bytes).trim_ascii_start();
        let error = match text.first() {
            Some(b'{') if cause.is_eof() => error!(TruncatedFile, "the file is cut short; fetch it again"),
            Some(b'{' | 0xfe | 0xff) => error!(InvalidModel, "{cause}"),
            _ => not_a_model(bytes, "a JSON object"),
        };
        error.about(name)
    })
}
