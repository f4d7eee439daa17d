//! The pieces of JSON that the other notations are turned into.

use serde_json::Value;

/// JSON's spelling of one of Python's constants, or else the word itself.
pub fn json_word(word: &str) -> &str {
    match word {
        "None" => "null",
        "True" => "true",
        "False" => "false",
        other => other,
    }
}

pub fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// As it stands between a JSON string's quotes.
pub fn escaped(text: &str) -> String {
    let quoted = quoted(text);
    quoted[1..quoted.len() - 1].to_owned()
}
