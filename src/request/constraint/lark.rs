//! One grammar for a whole answer: its reasoning, and then its text or its calls.
//!
//! Tags are plain text to it, as they are to the decoder, so the two agree however the model spells them.

use super::notation::{ANYTHING, MAX_BYTES, literal};
use super::schema::with_free_order;
use super::{Constraint, Format, Tool, arguments};
use crate::error::{Result, error};
use crate::text::{CallSyntax, Notation, Thinking};
use serde_json::{Value, json};

/// A terminal for text that has `tag` at its end, and nowhere before.
fn until(tag: &str) -> String {
    format!("({ANYTHING} {tag}) & ~({ANYTHING} {tag} /(?s:.+)/)")
}

impl Constraint {
    /// For [`Grammars::compile`](crate::sample::Grammars::compile).
    pub fn grammar(&self, thinking: Thinking, syntax: &CallSyntax) -> Result<String> {
        let mut parts = vec![Value::Null];
        let tags = thinking.tags().map(|tags| (literal(tags.open), until(&literal(tags.close))));
        let mut lark = match (&tags, thinking) {
            (Some((_, closed)), Thinking::Opened(_)) => {
                format!("start: THOUGHT body\nTHOUGHT: ({closed}) /\\n{{0,2}}/\n")
            }
            (Some((open, closed)), Thinking::Possible(_)) => {
                format!("start: THOUGHT? body\nTHOUGHT: {open} ({closed}) /\\n{{0,2}}/\n")
            }
            _ => "start: body\n".to_owned(),
        };
        let mut bodies = Vec::new();
        if let Some((format, _)) = self.format.as_ref().filter(|_| !self.must_call) {
            bodies.push("@format".to_owned());
            parts.push(match format {
                Format::Schema(schema) => json!({ "name": "format", "schema": with_free_order(schema) }),
                Format::Regex(regex) => json!({ "name": "format", "regex": regex }),
                Format::Lark(lark) => json!({ "name": "format", "lark": lark }),
            });
        }
        if !self.tools.is_empty() {
            self.check_choice(syntax)?;
            let openers: Vec<_> = syntax.openers.iter().map(|opener| literal(opener)).collect();
            let closer = literal(syntax.closer);
            let more = match syntax.joiner {
                _ if !self.is_parallel || !syntax.is_tagged => closer,
                Some(joiner) => format!("({} call)* {closer}", literal(joiner)),
                None => format!("{closer} (NEXT call {closer})*"),
            };
            bodies.push(format!("FIRST call {more}"));
            lark += &format!("OPENER: {}\nNEXT: /\\n?/ OPENER\n", openers.join(" | "));
            lark += &format!("call: {}\n", self.calls(syntax, &mut parts)?);
            if self.allows_free_text() {
                bodies.push("TEXT?".to_owned());
                // What starts like reasoning is that, to the decoder.
                let plain = tags.map_or(String::new(), |(open, _)| format!(" & ~(/\\s*/ {open} {ANYTHING})"));
                let mut first = "/\\s{0,2}/ OPENER".to_owned();
                let mut call_start = "/\\s*/ OPENER".to_owned();
                if syntax.is_tagged {
                    // An opener's tag alone commits the model to a call, though a bracket may have to follow it.
                    call_start = format!("{ANYTHING} {}", literal(syntax.markers[0]));
                    first = format!("({ANYTHING} OPENER) & ~({call_start} {ANYTHING} OPENER){plain}");
                }
                lark += &format!("FIRST: {first}\nTEXT: /(?s:.+)/ & ~({call_start} {ANYTHING}){plain}\n");
            } else {
                lark += "FIRST: OPENER\n";
            }
        }
        parts[0] = json!({ "name": "answer", "lark": format!("{lark}body: {}\n", bodies.join(" | ")) });
        let grammar = Value::from(parts).to_string();
        if grammar.len() > MAX_BYTES {
            return Err(error!(InvalidRequest, "{} makes a grammar over the limit of 1 MiB", self.field())
                .with_param(self.field()));
        }
        Ok(grammar)
    }

    fn check_choice(&self, syntax: &CallSyntax) -> Result<()> {
        let reason = match &self.format {
            _ if self.must_call => return Ok(()),
            Some((Format::Schema(_), _)) if syntax.is_tagged => return Ok(()),
            Some(_) => "a call could not be told from an answer in this format; leave out one of the two",
            None => return Ok(()),
        };
        Err(error!(UnsupportedParameter, "tool_choice auto cannot be honoured: {reason}").with_param("tool_choice"))
    }

    /// The alternatives for a call's name and arguments.
    fn calls(&self, syntax: &CallSyntax, parts: &mut Vec<Value>) -> Result<String> {
        let mut calls = Vec::new();
        for (index, tool) in self.tools.iter().enumerate().filter(|(_, tool)| tool.may_be_called) {
            let name = format!("tool{index}");
            let mut part = arguments_part(tool, syntax).map_err(|what| {
                let param = format!("tools[{index}].function.parameters");
                let reason = format!("in the tool {}, {what} cannot be enforced in this model's calls", tool.name);
                error!(UnsupportedParameter, "{param} cannot be honoured: {reason}").with_param(param)
            })?;
            part["name"] = name.as_str().into();
            part["subject"] = format!("the tool {}", tool.name).into();
            parts.push(part);
            let head = literal(&[syntax.before_name, &tool.name, syntax.after_name].concat());
            calls.push(format!("{head} @{name}"));
        }
        Ok(calls.join(" | "))
    }
}

/// The part of a grammar for a tool's arguments. Unless the tool is strict, any object will do if nothing closer can.
fn arguments_part(tool: &Tool, syntax: &CallSyntax) -> Result<Value, String> {
    let any_object = json!({ "type": "object", "x-guidance": tool.schema["x-guidance"] });
    let (mut part, fallback) = if syntax.notation == Notation::Json {
        (json!({ "schema": with_free_order(&tool.schema) }), json!({ "schema": any_object }))
    } else {
        (
            json!({ "lark": arguments::grammar(&tool.schema, syntax.notation)? }),
            json!({ "lark": arguments::grammar(&any_object, syntax.notation)? }),
        )
    };
    if !tool.is_strict {
        part["fallback"] = fallback;
    }
    Ok(part)
}
