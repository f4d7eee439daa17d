//! Qwen3.5's notation for arguments: each stands between two tags, a string as it is and any other value as JSON.
//!
//! Only the tool's schema tells the string "5" from the number. Where it allows both, the text means the number.

use super::Types;
use super::json_text::{escaped, json_word, quoted};
use crate::text::python_json;
use crate::text::stop::partial_match;
use serde_json::{Map, Value};

pub const BEFORE_KEY: &str = "<parameter=";
pub const AFTER_KEY: &str = ">\n";
pub const AFTER_VALUE: &str = "\n</parameter>\n";
/// Models sometimes leave out the line break before the tag.
pub const CLOSER: &str = "</parameter>\n";
pub const END: &str = "</function>";

/// What one parameter of one tool may be. One that is not listed may be anything.
#[derive(Clone)]
pub struct ParameterTypes {
    pub tool: String,
    pub key: String,
    pub types: Types,
}

/// One argument's.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| python_json::dumps(value), str::to_owned)
}

pub(super) fn write(arguments: &Map<String, Value>) -> String {
    let written = arguments.iter().map(|(key, value)| [BEFORE_KEY, key, AFTER_KEY, &text(value), AFTER_VALUE].concat());
    written.collect::<String>() + END
}

#[derive(Clone, Copy)]
enum Phase {
    Key,
    /// The value has begun, and may still turn out to be any of these.
    Undecided(Types),
    String,
    /// A list or an object.
    Json,
}

/// Turns the notation into JSON as it arrives.
pub(super) struct Transcriber {
    /// Of the tool that is called.
    parameters: Vec<ParameterTypes>,
    phase: Phase,
    is_first: bool,
}

impl Transcriber {
    pub fn new(parameters: Vec<ParameterTypes>) -> Self {
        Self { parameters, phase: Phase::Key, is_first: true }
    }

    /// Moves what is certain from `held` to `json`, and returns whether the arguments have ended.
    pub fn advance(&mut self, held: &mut String, json: &mut String) -> bool {
        while let Some(phase) = self.next_phase(held, json) {
            self.phase = phase;
        }
        let has_ended = matches!(self.phase, Phase::Key) && held.starts_with(END);
        if has_ended {
            held.drain(..END.len());
            *json += if self.is_first { "{}" } else { "}" };
        }
        has_ended
    }

    fn next_phase(&mut self, held: &mut String, json: &mut String) -> Option<Phase> {
        let end = held.find(CLOSER);
        let before_closer = &held[..end.unwrap_or(held.len() - partial_match(held, CLOSER))];
        let certain = before_closer.strip_suffix('\n').unwrap_or(before_closer).len();
        let value = &held[..certain];
        match self.phase {
            Phase::Key => {
                let (key, rest) = held.strip_prefix(BEFORE_KEY)?.split_once(AFTER_KEY)?;
                json.extend([if std::mem::take(&mut self.is_first) { "{" } else { "," }, quoted(key).as_str(), ":"]);
                let types =
                    self.parameters.iter().find(|known| known.key == key).map_or(Types::ALL, |known| known.types);
                *held = rest.to_owned();
                return Some(Phase::Undecided(types));
            }
            Phase::Undecided(types) => {
                let opens = |bracket, kind| value.starts_with(bracket) && types.includes(kind);
                if opens('[', Types::ARRAY) || opens('{', Types::OBJECT) {
                    return Some(Phase::Json);
                }
                let is_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
                if is_word && end.is_none() && (types != Types::STRING || value.is_empty()) {
                    return None;
                }
                if !is_word || !is_among(json_word(value), types) {
                    json.push('"');
                    return Some(Phase::String);
                }
                *json += json_word(value);
            }
            Phase::String => json.extend([escaped(value).as_str(), if end.is_some() { "\"" } else { "" }]),
            Phase::Json => *json += value,
        }
        held.drain(..end.map_or(certain, |end| end + CLOSER.len()));
        end.map(|_| Phase::Key)
    }
}

/// Whether a word is a number or a constant, of one of these types.
fn is_among(word: &str, types: Types) -> bool {
    match serde_json::from_str(word) {
        Ok(Value::Number(_)) => types.overlaps(Types::NUMBER),
        Ok(constant) => types.includes(Types::of_value(&constant)),
        Err(_) => false,
    }
}
