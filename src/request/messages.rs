//! Checks chat messages, and brings them into the plain shape that templates expect.

use super::body::{JsonText, count_values};
use super::cut_json;
use super::fields::Field;
use super::unsupported::OLD_TOOLS;
use crate::error::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MAX_MESSAGES: usize = 16_384;
/// For the arguments of all calls together, and for a template's other variables. Each value is copied several times.
pub const MAX_TEMPLATE_VALUES: usize = 100_000;

/// The calls in the messages so far.
#[derive(Default)]
struct Calls<'a> {
    /// By their ids.
    names: BTreeMap<&'a str, &'a str>,
    /// In their arguments.
    values: usize,
}

pub fn parse(messages: &Field<'_>) -> Result<Vec<Value>> {
    let list =
        messages.require("a list of at least one message", |value| value.as_array().filter(|it| !it.is_empty()))?;
    if list.len() > MAX_MESSAGES {
        return Err(messages.invalid(&format!("within the limit of {MAX_MESSAGES} messages")));
    }
    let mut called = Calls::default();
    messages.items().map(|message| parse_message(&message, &mut called)).collect()
}

fn parse_message<'a>(message: &Field<'a>, called: &mut Calls<'a>) -> Result<Value> {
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
    if let Some(name) = message.get("name").read("a string", Value::as_str)? {
        plain["name"] = name.into();
    }
    // The second is vLLM's name for it.
    let reasoning = message.get("reasoning_content").read("a string", Value::as_str)?;
    if let Some(reasoning) = reasoning.or(message.get("reasoning").value.as_str()) {
        plain["reasoning_content"] = reasoning.into();
        // LFM2.5's templates read this one.
        plain["thinking"] = reasoning.into();
    }
    let calls = message.get("tool_calls");
    if calls.read("a list", Value::as_array)?.is_some_and(|calls| !calls.is_empty()) {
        calls.require("in a message of the assistant's", |_| (role == "assistant").then_some(()))?;
        plain["tool_calls"] = calls.items().map(|call| parse_call(&call, called)).collect::<Result<_>>()?;
    }
    if role == "tool" {
        let id = message.get("tool_call_id").require("the id of a call", Value::as_str)?;
        plain["tool_call_id"] = id.into();
        if let Some(&name) = called.names.get(id) {
            plain["name"] = name.into();
        }
    }
    Ok(plain)
}

fn parse_call<'a>(call: &Field<'a>, called: &mut Calls<'a>) -> Result<Value> {
    let (id, function) = (call.get("id").require("a string", Value::as_str)?, call.get("function"));
    let name = function.get("name").require("a string", Value::as_str)?;
    let arguments = parse_arguments(&function.get("arguments"), &mut called.values)?;
    called.names.insert(id, name);
    Ok(json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } }))
}

/// Templates want the arguments as an object, where OpenAI has them as text. Adds what they hold to `values`.
fn parse_arguments(arguments: &Field<'_>, values: &mut usize) -> Result<Value> {
    let text = arguments.value.as_str();
    let scanned = text.map(|text| JsonText::scan(text.as_bytes()));
    *values += scanned.as_ref().map_or_else(|| count_values(arguments.value), |scanned| scanned.values);
    if *values > MAX_TEMPLATE_VALUES {
        return Err(arguments.invalid(&format!("within the limit of {MAX_TEMPLATE_VALUES} JSON values for all calls")));
    }
    arguments.require("a JSON object, as text", |value| {
        let parsed = match text.zip(scanned) {
            None => value.clone(),
            Some((text, _)) if text.trim().is_empty() => json!({}),
            Some((text, scanned)) => match scanned.parse() {
                Ok(parsed) => parsed,
                Err(_) => JsonText::scan(cut_json::closed(text)?.as_bytes()).parse().ok()?,
            },
        };
        parsed.is_object().then_some(parsed)
    })
}

fn part_text<'a>(part: &Field<'a>) -> Result<&'a str> {
    match part.get("type").require("a string such as \"text\"", Value::as_str)? {
        kind @ ("text" | "refusal") => part.get(kind).require("a string", Value::as_str),
        kind => Err(part.unsupported(&format!("only text parts are supported, and this is {kind:.40}"))),
    }
}
