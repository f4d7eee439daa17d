//! Says what a file is when it is not what it should be.

use crate::error::{Error, error};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Text without its byte order mark.
pub(super) fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

/// The error for a file that should have been `expected`, saying what it seems to be instead.
pub fn not_a_model(start: &[u8], expected: &str) -> Error {
    let text = without_mark(start).trim_ascii_start();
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
