//! What a request holds an answer to: a format, tools, or both.

mod gemma;
mod lark;
mod notation;
mod schema;

use super::fields::Field;
use crate::error::Result;
use serde_json::{Value, json};

const MAX_TOOLS: usize = 128;
const MAX_NAME_BYTES: usize = 128;

pub enum Format {
    Schema(Value),
    Regex(String),
    Lark(String),
}

pub struct Tool {
    pub name: String,
    /// As the request gave it, for the prompt.
    pub declaration: Value,
    schema: Value,
}

/// It may hold an answer to nothing.
#[derive(Default)]
pub struct Constraint {
    /// With the field that asked for it.
    format: Option<(Format, &'static str)>,
    pub tools: Vec<Tool>,
    /// Which of them may be called, if not all.
    only: Option<usize>,
    must_call: bool,
    is_parallel: bool,
}

impl Constraint {
    pub(super) fn parse(body: &Field<'_>, is_chat: bool) -> Result<Self> {
        let (list, choice) = (body.get("tools"), body.get("tool_choice"));
        list.read(&format!("a list of at most {MAX_TOOLS} tools"), |list| {
            list.as_array().filter(|list| list.len() <= MAX_TOOLS)
        })?;
        let mut tools: Vec<Tool> = Vec::new();
        for tool in list.items().filter(|_| *choice.value != "none") {
            if !is_chat {
                return Err(list.unsupported("raw completions have no template to describe them; use chat"));
            }
            tools.push(Tool::parse(&tool, &tools)?);
        }
        let (only, must_call) = match choice.value {
            Value::Null => (None, false),
            name if name == "auto" || name == "none" => (None, false),
            name if name == "required" && !tools.is_empty() => (None, true),
            named if named["type"] == "function" => {
                let find = |name: &Value| tools.iter().position(|tool| *name == tool.name);
                (Some(choice.get("function").get("name").require("the name of one of the tools", find)?), true)
            }
            _ => return Err(choice.invalid("none, auto, or with tools: required or a named function")),
        };
        let is_parallel = body.get("parallel_tool_calls").flag()?.unwrap_or(true) && only.is_none();
        Ok(Self { format: format(body)?, tools, only, must_call, is_parallel })
    }

    pub fn is_empty(&self) -> bool {
        self.format.is_none() && self.tools.is_empty()
    }

    /// Whether an answer may have text before its calls.
    pub fn allows_free_text(&self) -> bool {
        self.format.is_none() && !self.must_call
    }

    /// The field to blame for a grammar that fails.
    pub fn field(&self) -> &'static str {
        self.format.as_ref().filter(|_| !self.must_call).map_or("tools", |format| format.1)
    }
}

impl Tool {
    fn parse(tool: &Field<'_>, earlier: &[Self]) -> Result<Self> {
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

        let (field, none) = (function.get("parameters"), json!({ "type": "object", "properties": {} }));
        let parameters = if field.object()?.is_some_and(|fields| !fields.is_empty()) { field.value } else { &none };
        let is_lenient = function.get("strict").flag()? == Some(false);
        let mut schema = schema::checked(&field, parameters, is_lenient)?;
        if schema["type"] != "object" && !schema["type"].is_null() {
            return Err(field.get("type").invalid("\"object\""));
        }
        schema["type"] = "object".into();
        if *parameters == none {
            schema["additionalProperties"] = false.into();
        }
        let declared = json!({ "name": name, "description": description, "parameters": parameters });
        Ok(Self { name: name.to_owned(), declaration: json!({ "type": "function", "function": declared }), schema })
    }
}

fn format(body: &Field<'_>) -> Result<Option<(Format, &'static str)>> {
    let schema = |field: Field<'_>| {
        field.require("a JSON schema", Value::as_object)?;
        schema::checked(&field, field.value, false).map(Format::Schema)
    };
    let mut formats = Vec::new();
    let asked = body.get("response_format");
    if asked.object()?.is_some() {
        let format = match asked.get("type").value.as_str() {
            Some("text") => None,
            Some("json_schema") => Some(schema(asked.get("json_schema").get("schema"))?),
            // llama-server takes a schema here too.
            Some("json_object") if !asked.get("schema").is_absent() => Some(schema(asked.get("schema"))?),
            Some("json_object") => Some(Format::Schema(schema::checked(&asked, &json!({ "type": "object" }), false)?)),
            _ => return Err(asked.get("type").invalid("text, json_object or json_schema")),
        };
        formats.extend(format.map(|format| (format, "response_format")));
    }
    if !body.get("json_schema").is_absent() {
        formats.push((schema(body.get("json_schema"))?, "json_schema"));
    }
    if let Some(regex) = body.get("regex").read("a string", Value::as_str)? {
        formats.push((Format::Regex(regex.to_owned()), "regex"));
    }
    if let Some(lark) = body.get("grammar").read("a string", Value::as_str)?.filter(|lark| !lark.is_empty()) {
        if lark.trim_start().starts_with("root") && lark.contains("::=") {
            return Err(body.get("grammar").unsupported("this is GBNF; write it in Lark, with a rule called start"));
        }
        formats.push((Format::Lark(lark.trim_start_matches('\u{feff}').replace("\r\n", "\n")), "grammar"));
    }
    if let [(_, first), (_, second), ..] = formats[..] {
        return Err(body.get(second).unsupported(&format!("{first} is set too, and an answer has one format")));
    }
    Ok(formats.pop())
}
