//! The types that each of a tool's parameters may have, for a notation whose text does not show them.

use super::Tool;
use crate::text::{ParameterTypes, Types};
use serde_json::Value;

/// How many references are followed for one parameter. They may form a circle.
pub const MOST_REFERENCES: usize = 64;

pub fn types_by_key(tool: &Tool) -> impl Iterator<Item = ParameterTypes> {
    tool.schema["properties"].as_object().into_iter().flatten().map(|(key, schema)| ParameterTypes {
        tool: tool.name.clone(),
        key: key.clone(),
        types: types_of(schema, &tool.schema),
    })
}

/// `root` is what the schema's references point into.
pub fn types_of(schema: &Value, root: &Value) -> Types {
    narrowed(schema, root, &mut 0)
}

fn narrowed(schema: &Value, root: &Value, followed: &mut usize) -> Types {
    let mut types = Types::of_schema(schema);
    if let Some(constants) =
        schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
    {
        types = types & constants.iter().fold(Types::NONE, |all, constant| all | Types::of_value(constant));
    }
    if let Some(branches) = schema["anyOf"].as_array() {
        types = types & branches.iter().fold(Types::NONE, |all, branch| all | narrowed(branch, root, followed));
    }
    let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    *followed += usize::from(target.is_some());
    let target = target.filter(|_| *followed <= MOST_REFERENCES);
    let parts = schema["allOf"].as_array().into_iter().flatten().chain(target);
    parts.fold(types, |types, part| types & narrowed(part, root, followed))
}
