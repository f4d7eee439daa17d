//! Brings tools, calls and results to a template. Whatever it would drop is written into the messages instead.

use super::{CallSyntax, Notation};
use crate::text::turns::append;
use crate::text::{Date, Template, python_json};
use serde_json::{Map, Value, json};

/// Follows the results that a template has no place for. Without it, a small model writes its call again.
const ASK_FOR_ANSWER: &str = "Now answer in plain words, using this result.";
const ASK_FOR_ANSWER_OR_CALL: &str =
    "Now answer in plain words, using this result, or call another function if needed.";

/// What a template was seen to do.
#[derive(Clone, Copy, Debug)]
pub struct ToolSupport {
    syntax: &'static CallSyntax,
    lists_tools: bool,
    shows_calls: bool,
    shows_results: bool,
    /// Those that do not follow their call, as in a history that has been trimmed.
    shows_stray_results: bool,
}

impl ToolSupport {
    pub(in crate::text) fn probe(template: &Template, syntax: &'static CallSyntax, base: &Map<String, Value>) -> Self {
        let shows = |needle: &str, tools: Value, messages: &[Value]| {
            let mut variables = base.clone();
            variables.extend([("tools".to_owned(), tools), ("messages".to_owned(), messages.into())]);
            let text = template.render(&variables, Date::from_unix_seconds(0));
            *syntax != CallSyntax::PLAIN && text.is_ok_and(|text| text.contains(needle))
        };
        let parameters = json!({ "type": "object", "properties": {} });
        let tool = json!({ "type": "function", "function": { "name": "probed", "description": "", "parameters": parameters } });
        let call = json!({ "id": "a", "type": "function", "function": { "name": "probed", "arguments": {} } });
        let turns = [
            json!({ "role": "user", "content": "Hi" }),
            json!({ "role": "assistant", "content": "", "tool_calls": [call] }),
            json!({ "role": "tool", "content": "answered", "tool_call_id": "a" }),
        ];
        Self {
            syntax,
            lists_tools: shows("probed", json!([tool]), &turns[..1]),
            shows_calls: shows("probed", Value::Null, &turns),
            shows_results: shows("answered", Value::Null, &turns),
            shows_stray_results: shows("answered", Value::Null, &[turns[0].clone(), turns[2].clone()]),
        }
    }

    /// Rewrites `messages` where the template needs it, and returns its `tools` variable.
    pub(in crate::text) fn adapt(self, messages: &mut Vec<Value>, tools: Vec<Value>) -> Value {
        let mut given = std::mem::take(messages).into_iter().peekable();
        while let Some(mut message) = given.next() {
            let content = message["content"].as_str().unwrap_or_default().to_owned();
            let follows_call =
                messages.last().is_some_and(|last| last["role"] == "tool" || last["tool_calls"].is_array());
            let is_shown = self.shows_results && (follows_call || !self.shows_calls || self.shows_stray_results);
            if message["role"] == "tool" && !is_shown {
                let mut result = format!("The result of {}: {content}", message["name"].as_str().unwrap_or("the call"));
                if given.peek().is_none_or(|next| next["role"] == "assistant") {
                    result.push('\n');
                    result += if tools.is_empty() { ASK_FOR_ANSWER } else { ASK_FOR_ANSWER_OR_CALL };
                }
                // Some templates insist that the roles alternate.
                match messages.last_mut().filter(|last| last["role"] == "user") {
                    Some(last) => append(last, "\n", &result),
                    None => messages.push(json!({ "role": "user", "content": result })),
                }
                continue;
            }
            if let Some(fields) = message.as_object_mut().filter(|_| !self.shows_calls) {
                let calls = fields.shift_remove("tool_calls").unwrap_or_default();
                let calls = calls.as_array().into_iter().flatten().map(|call| {
                    let function = &call["function"];
                    self.call(
                        function["name"].as_str().unwrap_or_default(),
                        &self.syntax.notation.arguments(&function["arguments"]),
                    )
                });
                let calls: Vec<_> = calls.collect();
                if !calls.is_empty() {
                    append(&mut message, "\n", &self.enclosed(&calls));
                }
            }
            messages.push(message);
        }
        match tools.is_empty() {
            true => Value::Null,
            false if self.lists_tools => tools.into(),
            false => {
                self.describe(&tools, messages);
                Value::Null
            }
        }
    }

    fn call(self, name: &str, arguments: &str) -> String {
        [self.syntax.before_name, name, self.syntax.after_name, arguments].concat()
    }

    fn enclosed(self, calls: &[String]) -> String {
        let CallSyntax { openers, closer, joiner, .. } = self.syntax;
        let apart = [closer, "\n", openers[0]].concat();
        [openers[0], &calls.join(joiner.unwrap_or(&apart)), closer].concat()
    }

    fn describe(self, tools: &[Value], messages: &mut Vec<Value>) {
        let list: Vec<_> = tools.iter().map(|tool| python_json::dumps(&tool["function"])).collect();
        let list = list.join("\n");
        let arguments = match self.syntax.notation {
            Notation::Json | Notation::Gemma => "{...}".to_owned(),
            notation => notation.arguments(&json!({ "KEY": "VALUE" })),
        };
        let call = self.enclosed(&[self.call("NAME", &arguments)]);
        if messages[0]["role"] != "system" {
            messages.insert(0, json!({ "role": "system", "content": "" }));
        }
        append(
            &mut messages[0],
            "\n",
            &format!("You can call these functions:\n{list}\nWrite a call like this:\n{call}"),
        );
    }
}
