//! A function that the model may call.

use super::schema::{self, Budget};
use crate::error::Result;
use crate::request::fields::Field;
use serde_json::{Value, json};

const MAX_NAME_BYTES: usize = 128;

pub struct Tool {
    pub name: String,
    /// As the request gave it, for the prompt.
    pub declaration: Value,
    /// Of its arguments, rewritten.
    pub(super) schema: Value,
    /// Whether the request is refused unless all of the schema can be enforced.
    pub(super) is_strict: bool,
    /// `tool_choice` may rule out a tool that the prompt still lists.
    pub(super) may_be_called: bool,
}

impl Tool {
    pub(super) fn parse(tool: &Field<'_>, earlier: &[Self], budget: &mut Budget) -> Result<Self> {
        if tool.get("type").require("\"function\"", Value::as_str)? != "function" {
            return Err(tool.get("type").unsupported("only function tools are supported"));
        }
        let function = tool.get("function");
        let is_plain = |name: &&str| {
            (1..=MAX_NAME_BYTES).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
                && earlier.iter().all(|tool| tool.name != *name)
        };
        let expected = format!("a name of its own, of at most {MAX_NAME_BYTES} letters, digits, _, - and .");
        let name = function.get("name").require(&expected, |name| name.as_str().filter(is_plain))?;
        let description = function.get("description").read("a string", Value::as_str)?.unwrap_or_default();
        let is_strict = function.get("strict").flag()?.unwrap_or(false);

        let field = function.get("parameters");
        let none = json!({ "type": "object", "properties": {} });
        let parameters = if field.object()?.is_some_and(|fields| !fields.is_empty()) { field.value } else { &none };
        budget.admit(&field)?;
        if parameters["type"] != "object" && !parameters["type"].is_null() {
            return Err(field.get("type").invalid("\"object\""));
        }
        let mut schema = schema::rewrite(parameters, is_strict)
            .map_err(|what| field.unsupported(&format!("in the tool {name}, {what} cannot be enforced")))?;
        schema["type"] = "object".into();
        if *parameters == none {
            schema["additionalProperties"] = false.into();
        }
        let declared = json!({ "name": name, "description": description, "parameters": parameters });
        let declaration = json!({ "type": "function", "function": declared });
        Ok(Self { name: name.to_owned(), declaration, schema, is_strict, may_be_called: true })
    }
}
