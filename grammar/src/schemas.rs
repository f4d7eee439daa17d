//! Walks a schema that the main crate has rewritten, and loosens one that need not be enforced in full.

use serde_json::Value;

/// The keywords that give a value its shape, without narrowing its strings and numbers.
const SHAPE: [&str; 12] = [
    "$defs",
    "$ref",
    "additionalProperties",
    "anyOf",
    "const",
    "enum",
    "items",
    "prefixItems",
    "properties",
    "required",
    "type",
    "x-guidance",
];

pub fn is_lenient(schema: &Value) -> bool {
    schema["x-guidance"]["lenient"] == true
}

/// The schemas directly within this one.
pub fn subschemas(schema: &mut Value) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("$defs" | "properties" | "patternProperties", Value::Object(named)) => found.extend(named.values_mut()),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(list)) => found.extend(list),
            ("items" | "additionalProperties", value) => found.push(value),
            _ => {}
        }
    }
    found
}

pub fn reduce_to_shape(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    if keywords.contains_key("patternProperties") {
        keywords.shift_remove("additionalProperties");
    }
    keywords.retain(|key, _| SHAPE.contains(&key.as_str()));
    subschemas(schema).into_iter().for_each(reduce_to_shape);
}
