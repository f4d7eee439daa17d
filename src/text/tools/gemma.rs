//! Gemma 4's notation for arguments: JSON with bare keys, and strings that stand unescaped between two marks.

use super::json_text::{escaped, json_word, quoted};
use serde_json::Value;

pub const QUOTE: &str = "<|\"|>";

pub fn write(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{QUOTE}{text}{QUOTE}"),
        Value::Array(items) => format!("[{}]", items.iter().map(write).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let fields: Vec<_> = fields.iter().map(|(key, field)| format!("{key}:{}", write(field))).collect();
            format!("{{{}}}", fields.join(","))
        }
        other => other.to_string(),
    }
}

/// Turns the notation into JSON as it arrives.
#[derive(Default)]
pub struct Transcriber {
    depth: usize,
    in_string: bool,
}

impl Transcriber {
    /// Moves what is certain from `held` to `json`, and returns whether the arguments have ended.
    pub fn advance(&mut self, held: &mut String, json: &mut String) -> bool {
        loop {
            if let Some(rest) = held.strip_prefix(QUOTE) {
                *held = rest.to_owned();
                json.push('"');
                self.in_string = !self.in_string;
            } else if self.in_string {
                let end = held.find(QUOTE).unwrap_or(held.len() - crate::text::stop::partial_match(held, QUOTE));
                *json += &escaped(held.drain(..end).as_str());
                if !held.starts_with(QUOTE) {
                    return false;
                }
            } else {
                // A bare word is a key or a value, which only the mark after it tells.
                let Some(end) = held.find(['{', '}', '[', ']', ',', ':']) else { return false };
                let mark = char::from(held.as_bytes()[end]);
                match held[..end].trim() {
                    key if mark == ':' => *json += &quoted(key),
                    word => *json += json_word(word),
                }
                held.drain(..=end);
                json.push(mark);
                match mark {
                    '{' | '[' => self.depth += 1,
                    '}' | ']' if self.depth <= 1 => return true,
                    '}' | ']' => self.depth -= 1,
                    _ => {}
                }
            }
        }
    }
}
