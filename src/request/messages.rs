//! Checks chat messages, and brings them into the plain shape that templates expect.

use super::fields::Field;
use crate::error::Result;
use serde_json::{Value, json};

pub const NO_TOOLS: &str = "tool calls are not supported";

pub fn parse(messages: &Field<'_>) -> Result<Vec<Value>> {
    messages.require("a list of at least one message", |value| value.as_array()?.first())?;
    messages.items().map(|message| parse_message(&message)).collect()
}

fn parse_message(message: &Field<'_>) -> Result<Value> {
    message.require("an object with a role and content", Value::as_object)?;
    let role = match message.get("role").value.as_str() {
        Some("system" | "developer") => "system",
        Some(role @ ("user" | "assistant")) => role,
        Some("tool" | "function") => return Err(message.get("role").unsupported(NO_TOOLS)),
        _ => return Err(message.get("role").invalid("system, developer, user or assistant")),
    };
    for calls in [message.get("tool_calls"), message.get("function_call")] {
        if !calls.is_absent() && *calls.value != json!([]) {
            return Err(calls.unsupported(NO_TOOLS));
        }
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
    Ok(plain)
}

fn part_text<'a>(part: &Field<'a>) -> Result<&'a str> {
    match part.get("type").require("a string such as \"text\"", Value::as_str)? {
        kind @ ("text" | "refusal") => part.get(kind).require("a string", Value::as_str),
        kind => Err(part.unsupported(&format!("only text parts are supported, and this is {kind:.40}"))),
    }
}
