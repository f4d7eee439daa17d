//! Lets optional properties come after the required ones.
//!
//! The grammar engine takes properties in the schema's order alone. A model tends to write the required ones first, and
//! could then not go back for one that the schema lists earlier. So an object becomes a choice of a few orders.

use super::references::reference_to;
use serde_json::{Map, Value, json};

/// Each order costs as much as the object did, at compilation and at every token.
const MOST_ORDERS: usize = 4;
const MOST_PROPERTIES: usize = 64;
/// An object with more properties than this gets two orders.
const FEW_PROPERTIES: usize = 16;
const MOST_BRANCHES: usize = 8;
const MOST_SCHEMA_BYTES: usize = 64 << 10;
/// A larger property is shared among the orders, by a reference.
const MOST_COPIED_BYTES: usize = 60;

/// `schema` has been rewritten.
pub fn with_free_order(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if schema.to_string().len() > MOST_SCHEMA_BYTES {
        return schema;
    }
    let mut own_definitions = schema["$defs"].take();
    let first_index = own_definitions.as_object().map_or(0, Map::len);
    let mut shared = Shared { first_index, schemas: Vec::new() };
    if !multiplies_references(&schema) && !multiplies_references(&own_definitions) {
        for definition in own_definitions.as_object_mut().into_iter().flat_map(Map::values_mut) {
            free(definition, &mut shared);
        }
    }
    let options = schema["x-guidance"].take();
    free(&mut schema, &mut shared);
    for (index, definition) in (first_index..).zip(shared.schemas) {
        own_definitions[index.to_string()] = definition;
    }
    schema["$defs"] = own_definitions;
    schema["x-guidance"] = options;
    schema
}

/// Whether a reference stands anywhere in an intersection, or among many branches.
fn multiplies_references(json: &Value) -> bool {
    let refers = |list: &Value| list.as_array().is_some_and(|list| list.iter().any(|it| it["$ref"].is_string()));
    let count = |list: &Value| list.as_array().map_or(0, Vec::len);
    let has_properties = json["properties"].is_object();
    match json {
        Value::Array(items) => items.iter().any(multiplies_references),
        Value::Object(fields) => {
            refers(&json["allOf"]) && (has_properties || count(&json["allOf"]) > 1)
                || refers(&json["anyOf"]) && (has_properties || count(&json["anyOf"]) > MOST_BRANCHES)
                || refers(&json["oneOf"])
                || json["$ref"].is_string() && has_properties
                || fields.values().any(multiplies_references)
        }
        _ => false,
    }
}

/// Definitions that follow the schema's own.
struct Shared {
    first_index: usize,
    schemas: Vec<Value>,
}

fn free(schema: &mut Value, shared: &mut Shared) {
    let Value::Object(keywords) = schema else { return };
    // The branches of an intersection multiply, and those of a `oneOf` have to stay as they were compared.
    let is_plain = ["allOf", "anyOf", "oneOf", "$ref", "enum", "const"].iter().all(|&key| !keywords.contains_key(key));
    let has_properties = keywords.contains_key("properties");
    for (key, value) in keywords.iter_mut() {
        match (key.as_str(), value) {
            ("properties" | "patternProperties", Value::Object(named)) => {
                named.values_mut().for_each(|schema| free(schema, shared));
            }
            ("anyOf", Value::Array(branches)) if has_properties || branches.len() > MOST_BRANCHES => {}
            ("anyOf" | "prefixItems", Value::Array(list)) => list.iter_mut().for_each(|schema| free(schema, shared)),
            ("items" | "additionalProperties", value) => free(value, shared),
            _ => {}
        }
    }
    if is_plain && let Some(orders) = orders(keywords, shared) {
        *schema = json!({ "anyOf": orders });
    }
}

/// The object with each of its orders; `None` if the schema's own is enough.
fn orders(keywords: &mut Map<String, Value>, shared: &mut Shared) -> Option<Vec<Value>> {
    let required = keywords.get("required")?.as_array()?.clone();
    let properties = keywords.get("properties")?.as_object().filter(|all| all.len() <= MOST_PROPERTIES)?;
    let names: Vec<String> = properties.keys().cloned().collect();
    let is_required = |name: &String| required.iter().any(|other| other == name.as_str());
    let after_required = names.iter().rposition(is_required)? + 1;
    let early: Vec<_> = names[..after_required].iter().filter(|name| !is_required(name)).collect();
    if early.is_empty() {
        return None;
    }
    keywords.retain(|_, value| !value.is_null());
    for (key, value) in keywords.iter_mut() {
        match (key.as_str(), value) {
            ("properties" | "patternProperties", Value::Object(named)) => {
                named.values_mut().for_each(|schema| shared.share(schema));
            }
            ("prefixItems", Value::Array(list)) => list.iter_mut().for_each(|schema| shared.share(schema)),
            ("items" | "additionalProperties", value) => shared.share(value),
            _ => {}
        }
    }
    // In each order, so many of the early ones stay where they are, and the others follow the last required one.
    let most_orders = if names.len() > FEW_PROPERTIES { 2 } else { MOST_ORDERS };
    let staying = [early.len()].into_iter().chain(0..early.len().min(most_orders - 1));
    let orders = staying.map(|count| {
        let moved = &early[count..];
        let stays = names[..after_required].iter().filter(|name| !moved.contains(name));
        let order = stays.chain(moved.iter().copied()).chain(&names[after_required..]);
        let mut object = Value::from(keywords.clone());
        object["properties"] = order.map(|name| (name.clone(), keywords["properties"][name].clone())).collect();
        object
    });
    Some(orders.collect())
}

impl Shared {
    fn share(&mut self, schema: &mut Value) {
        if schema.to_string().len() > MOST_COPIED_BYTES {
            let reference = json!({ "$ref": reference_to(self.first_index + self.schemas.len()) });
            self.schemas.push(std::mem::replace(schema, reference));
        }
    }
}
