//! From a request's bytes to its JSON, within limits that are counted before anything is built.

use crate::error::{Error, Result, bail, error};
use crate::format::parse_json;
use serde_json::Value;
use std::borrow::Cow;

/// The most bytes in a request's JSON: without its `data:` URLs, and with them.
pub const MAX_BODY_BYTES: usize = 16 << 20;
pub const MAX_BODY_BYTES_WITH_IMAGES: usize = 64 << 20;
/// There is room for 2,048 texts of 512 token ids. pkg/src/json.ts has the same two limits.
const MAX_VALUES: usize = 1_250_000;
/// Objects, lists and strings each take an allocation of their own.
const MAX_ALLOCATED_VALUES: usize = 250_000;

pub fn parse_body(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MAX_BODY_BYTES_WITH_IMAGES {
        return Err(body_too_large());
    }
    let text = JsonText::scan(bytes);
    if bytes.len() - text.data_url_bytes > MAX_BODY_BYTES {
        return Err(body_too_large());
    }
    if text.values > MAX_VALUES || text.allocated_values > MAX_ALLOCATED_VALUES {
        bail!(
            BodyTooLarge,
            "the body holds more than the limit of {MAX_VALUES} JSON values, or {MAX_ALLOCATED_VALUES} objects, lists and strings"
        );
    }
    match text.parse().map_err(|cause| error!(InvalidRequest, "the body is not JSON: {cause}"))? {
        body @ Value::Object(_) => Ok(body),
        _ => bail!(InvalidRequest, "the body must be a JSON object"),
    }
}

pub fn body_too_large() -> Error {
    let [plain, with_images] = [MAX_BODY_BYTES, MAX_BODY_BYTES_WITH_IMAGES].map(|bytes| bytes >> 20);
    error!(BodyTooLarge, "the body is larger than the limit of {plain} MiB, or of {with_images} with a model's images")
}

/// Text that may be JSON, and what parsing it would make.
pub struct JsonText<'a> {
    bytes: Cow<'a, [u8]>,
    pub values: usize,
    allocated_values: usize,
    data_url_bytes: usize,
}

impl<'a> JsonText<'a> {
    /// Half a surrogate pair, which JS writes for a string that was cut inside an emoji, becomes U+FFFD.
    pub fn scan(bytes: &'a [u8]) -> Self {
        let mut text = Self { bytes: bytes.into(), values: 1, allocated_values: 0, data_url_bytes: 0 };
        let mut string_start = 0;
        let mut in_string = false;
        let mut at = 0;
        while let Some(byte) = bytes.get(at) {
            match (byte, in_string) {
                (b'"', false) => {
                    in_string = true;
                    string_start = at + 1;
                    text.allocated_values += 1;
                }
                (b'"', true) => {
                    in_string = false;
                    if bytes[string_start..at].starts_with(b"data:") {
                        text.data_url_bytes += at - string_start;
                    }
                }
                (b'\\', true) => match (code_unit(bytes, at), code_unit(bytes, at + ESCAPE_BYTES)) {
                    (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 2 * ESCAPE_BYTES - 1,
                    (Some(0xd800..0xe000), _) => text.bytes.to_mut()[at..][..ESCAPE_BYTES].copy_from_slice(br"\ufffd"),
                    _ => at += 1,
                },
                (b'{' | b'[', false) => {
                    text.values += 1;
                    text.allocated_values += 1;
                }
                (b',', false) => text.values += 1,
                // An opening bracket was counted for its first value, which an empty list or object lacks.
                (b'}' | b']', false) if matches!(bytes[..at].trim_ascii_end(), [.., b'{' | b'[']) => text.values -= 1,
                // The string before a colon was a key.
                (b':', false) if bytes[..at].trim_ascii_end().ends_with(b"\"") => text.allocated_values -= 1,
                _ => {}
            }
            at += 1;
        }
        text
    }

    pub fn parse(&self) -> serde_json::Result<Value> {
        parse_json(&self.bytes)
    }
}

const ESCAPE_BYTES: usize = r"\u0000".len();

/// The UTF-16 code unit that an escape at this offset stands for.
fn code_unit(bytes: &[u8], at: usize) -> Option<u16> {
    let digits = bytes.get(at..at + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// How many values this one is and holds.
pub fn count_values(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(count_values).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(count_values).sum::<usize>(),
        _ => 1,
    }
}
