//! Checks chat messages, and brings them into the plain shape that templates expect.

use super::fields::Field;
use crate::error::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const OLD_TOOLS: &str = "function calls in the old form are not supported; use tools, tool_choice and tool_calls";

pub fn parse(messages: &Field<'_>) -> Result<Vec<Value>> {
    messages.require("a list of at least one message", |value| value.as_array()?.first())?;
    let mut called = BTreeMap::new();
    messages.items().map(|message| parse_message(&message, &mut called)).collect()
}

/// `called` has the names of the calls so far, by their ids.
fn parse_message<'a>(message: &Field<'a>, called: &mut BTreeMap<&'a str, &'a str>) -> Result<Value> {
    message.require("an object with a role and content", Value::as_object)?;
    let role = match message.get("role").value.as_str() {
        Some("system" | "developer") => "system",
        Some(role @ ("user" | "assistant" | "tool")) => role,
        Some("function") => return Err(message.get("role").unsupported(OLD_TOOLS)),
        _ => return Err(message.get("role").invalid("system, developer, user, assistant or tool")),
    };
    if !message.get("function_call").is_absent() {
        return Err(message.get("function_call").unsupported(OLD_TOOLS));
    }
    let content = message.get("content");
    let text = match content.value {
        Value::String(text) => text.clone(),
        Value::Array(_) => content.items().map(|part| part_text(&part)).collect::<Result<_>>()?,
        Value::Null if role == "assistant" => String::new(),
        _ => return Err(content.invalid("a string or a list of text parts")),
    };
    let mut plain = json!({ "role": role, "content": text });
    for key in ["name", "reasoning_content"] {
        if let Some(text) = message.get(key).read("a string", Value::as_str)? {
            plain[key] = text.into();
        }
    }
    let calls = message.get("tool_calls");
    if calls.read("a list", Value::as_array)?.is_some_and(|calls| !calls.is_empty()) {
        calls.require("in a message of the assistant's", |_| (role == "assistant").then_some(()))?;
        plain["tool_calls"] = calls.items().map(|call| parse_call(&call, called)).collect::<Result<_>>()?;
    }
    if role == "tool" {
        let id = message.get("tool_call_id").require("the id of a call", Value::as_str)?;
        plain["tool_call_id"] = id.into();
        called.get(id).inspect(|&&name| plain["name"] = name.into());
    }
    Ok(plain)
}

/// Templates want the arguments as an object, where OpenAI has them as text.
fn parse_call<'a>(call: &Field<'a>, called: &mut BTreeMap<&'a str, &'a str>) -> Result<Value> {
    let (id, function) = (call.get("id").require("a string", Value::as_str)?, call.get("function"));
    let name = function.get("name").require("a string", Value::as_str)?;
    let arguments = function.get("arguments").require("a JSON object, as text", |arguments| {
        let parsed = match arguments.as_str() {
            Some("") => json!({}),
            Some(text) => crate::format::parse_json(text.as_bytes()).ok()?,
            None => arguments.clone(),
        };
        parsed.is_object().then_some(parsed)
    })?;
    called.insert(id, name);
    Ok(json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } }))
}

fn part_text<'a>(part: &Field<'a>) -> Result<&'a str> {
    match part.get("type").require("a string such as \"text\"", Value::as_str)? {
        kind @ ("text" | "refusal") => part.get(kind).require("a string", Value::as_str),
        kind => Err(part.unsupported(&format!("only text parts are supported, and this is {kind:.40}"))),
    }
}
