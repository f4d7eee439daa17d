//! What a request holds an answer to: a format, tools, or both.

mod arguments;
mod format;
mod lark;
mod lark_patterns;
mod notation;
mod parameters;
mod schema;
mod spelling;
mod tool;

use super::fields::Field;
use crate::error::Result;
use crate::text::{CallParser, CallSyntax, Notation};
use format::Format;
use schema::Budget;
use serde_json::Value;
use tool::Tool;

const MAX_TOOLS: usize = 128;

/// It may hold an answer to nothing.
#[derive(Default)]
pub struct Constraint {
    /// With the field that asked for it.
    format: Option<(Format, &'static str)>,
    pub tools: Vec<Tool>,
    must_call: bool,
    is_parallel: bool,
}

impl Constraint {
    pub(super) fn parse(body: &Field<'_>, is_chat: bool) -> Result<Self> {
        let list = body.get("tools");
        let choice = body.get("tool_choice");
        list.read(&format!("a list of at most {MAX_TOOLS} tools"), |list| {
            list.as_array().filter(|list| list.len() <= MAX_TOOLS)
        })?;
        let mut budget = Budget::default();
        let mut tools: Vec<Tool> = Vec::new();
        for tool in list.items().filter(|_| *choice.value != "none") {
            if !is_chat {
                return Err(list.unsupported("raw completions have no template to describe them; use chat"));
            }
            tools.push(Tool::parse(&tool, &tools, &mut budget)?);
        }
        let is_named = choice.value["type"] == "function";
        let must_call = match choice.value {
            Value::Null => false,
            name if name == "auto" || name == "none" => false,
            name if name == "required" && !tools.is_empty() => true,
            _ if is_named => {
                allow_only(&mut tools, [body.get("tool_choice")])?;
                true
            }
            subset if subset["type"] == "allowed_tools" => allow_subset(&mut tools, &choice.get("allowed_tools"))?,
            _ => return Err(choice.invalid("none, auto, or with tools: required, allowed_tools or a named function")),
        };
        let is_parallel = body.get("parallel_tool_calls").flag()?.unwrap_or(true) && !is_named;
        Ok(Self { format: Format::parse(body, &mut budget)?, tools, must_call, is_parallel })
    }

    pub fn is_empty(&self) -> bool {
        self.format.is_none() && self.tools.is_empty()
    }

    /// Whether an answer may have text before its calls.
    pub fn allows_free_text(&self) -> bool {
        self.format.is_none() && !self.must_call
    }

    /// Reads the calls of an answer that the grammar of this syntax holds.
    pub fn call_parser(&self, syntax: &'static CallSyntax) -> CallParser {
        let typed_tools = self.tools.iter().filter(|_| syntax.notation == Notation::Xml);
        let parameters = typed_tools.flat_map(parameters::types_by_key).collect();
        CallParser::new(syntax, syntax.is_tagged && self.allows_free_text(), parameters)
    }

    /// The field to blame for a grammar that fails.
    pub fn field(&self) -> &'static str {
        match &self.format {
            Some((_, field)) if !self.must_call => field,
            _ => "tools",
        }
    }
}

/// Returns whether one of the subset must be called.
fn allow_subset(tools: &mut [Tool], subset: &Field<'_>) -> Result<bool> {
    let list = subset.get("tools");
    list.require("a list of at least one tool", |list| list.as_array()?.first())?;
    allow_only(tools, list.items())?;
    subset.get("mode").require("auto or required", |mode| match mode.as_str()? {
        "auto" => Some(false),
        "required" => Some(true),
        _ => None,
    })
}

fn allow_only<'a>(tools: &mut [Tool], named: impl IntoIterator<Item = Field<'a>>) -> Result<()> {
    tools.iter_mut().for_each(|tool| tool.may_be_called = false);
    for field in named {
        let find = |name: &Value| tools.iter().position(|tool| *name == tool.name);
        let index = field.get("function").get("name").require("the name of one of the tools", find)?;
        tools[index].may_be_called = true;
    }
    Ok(())
}
