//! Pieces of Lark's notation.

use serde_json::Value;

pub const MAX_BYTES: usize = 1 << 20;
pub const ANYTHING: &str = "/(?s:.*)/";

pub fn literal(text: &str) -> String {
    Value::from(text).to_string()
}
