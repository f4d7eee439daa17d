//! JSON as a template's values, and the steps that a template may spend on them.

use minijinja::Value;
use serde_json::Value as Json;

/// What a template earns for each value and each byte of its input.
const STEPS_PER_VALUE: u64 = 2000;
const STEPS_PER_BYTE: u64 = 4;

/// Adds what the value earns to `steps`.
pub(super) fn to_value(json: &Json, steps: &mut u64) -> Value {
    *steps += STEPS_PER_VALUE + STEPS_PER_BYTE * json.as_str().map_or(0, str::len) as u64;
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => number.as_i64().map_or_else(|| Value::from(number.as_f64()), Value::from),
        Json::String(text) => Value::from(text),
        Json::Array(items) => items.iter().map(|item| to_value(item, steps)).collect(),
        Json::Object(fields) => {
            Value::from_pairs(fields.iter().map(|(key, field)| (key.as_str(), to_value(field, steps))))
        }
    }
}
