//! JSON as editors really save it.

use serde::Deserialize;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Parses UTF-8 JSON, with or without a byte order mark. Nesting is limited to 128 levels.
pub fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<T> {
    if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) {
        return Err(serde::de::Error::custom("the text is UTF-16; save it as UTF-8"));
    }
    serde_json::from_slice(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes))
}
