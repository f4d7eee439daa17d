//! LFM2's notation for arguments: those of a call in Python, each with its keyword.

use super::json_text::{escaped, json_word, quoted};
use serde_json::{Map, Value};

pub fn literal(value: &Value) -> String {
    let field = |(key, field): (&String, &Value)| format!("{}: {}", quoted(key), literal(field));
    match value {
        Value::Null => "None".to_owned(),
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

pub fn write(arguments: &Map<String, Value>) -> String {
    let written: Vec<_> = arguments.iter().map(|(key, value)| format!("{key}={}", literal(value))).collect();
    format!("({})", written.join(", "))
}

/// Turns the notation into JSON as it arrives.
#[derive(Default)]
pub struct Transcriber {
    /// The one that the open string began with.
    quote: Option<char>,
    is_escaped: bool,
    /// A keyword, a number or a constant, which only the mark after it tells.
    word: String,
}

impl Transcriber {
    /// Moves what is certain from `held` to `json`, and returns whether the arguments have ended.
    pub fn advance(&mut self, held: &mut String, json: &mut String) -> bool {
        let end = held.find(|character| self.push(character, json));
        held.drain(..end.map_or(held.len(), |last| last + 1));
        end.is_some()
    }

    /// Returns whether the character ends the arguments.
    fn push(&mut self, character: char, json: &mut String) -> bool {
        if self.quote.is_some() {
            self.push_quoted(character, json);
            return false;
        }
        match character {
            '"' | '\'' => {
                self.quote = Some(character);
                json.push('"');
            }
            '=' => json.extend([&quoted(std::mem::take(&mut self.word).trim()), ":"]),
            '(' => json.push('{'),
            ')' | '[' | ']' | '{' | '}' | ',' | ':' => {
                *json += json_word(std::mem::take(&mut self.word).trim());
                json.push(if character == ')' { '}' } else { character });
            }
            _ => self.word.push(character),
        }
        character == ')'
    }

    fn push_quoted(&mut self, character: char, json: &mut String) {
        match character {
            // JSON has the other escapes too.
            _ if std::mem::take(&mut self.is_escaped) => {
                json.extend(['\\', character].into_iter().skip(usize::from(character == '\'')))
            }
            '\\' => self.is_escaped = true,
            _ if self.quote == Some(character) => {
                self.quote = None;
                json.push('"');
            }
            _ => *json += &escaped(character.encode_utf8(&mut [0; 4])),
        }
    }
}
