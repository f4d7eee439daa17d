//! Readies a JSON schema for llguidance, and refuses what that would pass over in silence.

use crate::error::Result;
use crate::request::fields::Field;
use serde_json::{Value, json};

/// Counted in objects and lists, so a level of `properties` takes two.
const MAX_DEPTH: usize = 64;

/// One space, or a line break with its indent: enough for any layout, and nowhere to stall.
const WHITE_SPACE: &str = r" |\n[ \t]{0,24}";

/// Keywords that assert something, in any draft, and that are not enforced.
const UNSUPPORTED: [&str; 19] = [
    "$dynamicRef",
    "$recursiveRef",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "disallow",
    "divisibleBy",
    "else",
    "extends",
    "if",
    "maxContains",
    "minContains",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
    "uniqueItems",
];

/// Keywords whose value is a schema or a list of them, and those whose value maps names to schemas.
const HOLDERS: [&str; 7] =
    ["additionalItems", "additionalProperties", "allOf", "anyOf", "items", "oneOf", "prefixItems"];
const MAPS: [&str; 4] = ["$defs", "definitions", "patternProperties", "properties"];

/// `field` is blamed. If the schema `is_lenient`, what cannot be enforced is left out.
pub fn checked(field: &Field<'_>, schema: &Value, is_lenient: bool) -> Result<Value> {
    if depth(schema) > MAX_DEPTH {
        return Err(field.invalid(&format!("nested no deeper than the limit of {MAX_DEPTH} levels")));
    }
    let mut schema = schema.clone();
    if let Err(keyword) = simplify(&mut schema, is_lenient) {
        return Err(field.unsupported(&format!("the keyword {keyword} cannot be enforced; leave it out")));
    }
    schema["x-guidance"] = json!({ "whitespace_pattern": WHITE_SPACE, "lenient": is_lenient });
    Ok(schema)
}

/// A pattern for the values of a format that every validator takes.
pub fn usual_form(format: &str) -> Option<String> {
    const DAY: &str = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31";
    const TIME: &str = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)";
    let date = format!(r"\d{{4}}-({DAY})|(\d\d(0[48]|[2468][048]|[13579][26])|2000)-02-29");
    Some(match format {
        "date" => date,
        "time" => TIME.to_owned(),
        "date-time" => format!("({date})T{TIME}"),
        "email" => r"[a-zA-Z0-9_+-]+(\.[a-zA-Z0-9_+-]+)*@([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*\.)+[a-zA-Z]+".to_owned(),
        "uri" => r"[a-z][a-z0-9+.-]*:([a-zA-Z0-9_.~:/?@!$&'()*+,;=-]|%[0-9a-fA-F]{2})+(#[a-zA-Z0-9_.~/-]*)?".to_owned(),
        "uuid" => r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}".to_owned(),
        _ => return None,
    })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Drops what asserts nothing. Fails with a keyword.
fn simplify(schema: &mut Value, is_lenient: bool) -> Result<(), String> {
    let fields = match schema {
        Value::Array(schemas) => return schemas.iter_mut().try_for_each(|schema| simplify(schema, is_lenient)),
        Value::Object(fields) => fields,
        _ => return Ok(()),
    };
    fields.retain(|key, value| match key.as_str() {
        "const" | "default" => true,
        _ if value.is_null() => false,
        "uniqueItems" if *value == false => false,
        // zod writes this for every record.
        "propertyNames" if *value == json!({ "type": "string" }) => false,
        key => key != "deprecated" && !(is_lenient && UNSUPPORTED.contains(&key)),
    });
    // llguidance's own formats let through a 29 February in any year, and a domain without a dot.
    if let Some(form) = fields.get("format").and_then(Value::as_str).and_then(usual_form) {
        fields.entry("pattern").or_insert(format!("^({form})$").into());
    }
    for (key, value) in fields {
        match value {
            _ if UNSUPPORTED.contains(&&**key) => return Err(key.clone()),
            Value::Object(named) if MAPS.contains(&&**key) => {
                named.values_mut().try_for_each(|schema| simplify(schema, is_lenient))?
            }
            _ if HOLDERS.contains(&&**key) => simplify(value, is_lenient)?,
            _ => {}
        }
    }
    Ok(())
}
