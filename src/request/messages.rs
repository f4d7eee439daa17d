//! Checks chat messages, and brings them into the plain shape that templates expect.

use super::body::{JsonText, count_values};
use super::cut_json;
use super::fields::Field;
use super::image::{IMAGE_TYPE, ImagePart};
use super::unsupported::OLD_TOOLS;
use crate::error::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MAX_MESSAGES: usize = 16_384;
const MAX_IMAGES: usize = 256;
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

/// The content of a message with images becomes a list of the texts around them.
pub fn parse(messages: &Field<'_>) -> Result<(Vec<Value>, Vec<ImagePart>)> {
    let list =
        messages.require("a list of at least one message", |value| value.as_array().filter(|it| !it.is_empty()))?;
    if list.len() > MAX_MESSAGES {
        return Err(messages.invalid(&format!("within the limit of {MAX_MESSAGES} messages")));
    }
    let mut called = Calls::default();
    let mut plain = Vec::new();
    let mut images = Vec::new();
    for (index, message) in messages.items().enumerate() {
        plain.push(parse_message(&message, &mut called)?);
        for part in message.get("content").items().filter(is_image) {
            if images.len() == MAX_IMAGES {
                return Err(part.unsupported(&format!("a request may have {MAX_IMAGES} images")));
            }
            if plain[index]["role"] == "system" {
                return Err(part.unsupported("a system message has only text; put the image in a user's"));
            }
            images.push(ImagePart::parse(&part, index)?);
        }
    }
    Ok((plain, images))
}

fn is_image(part: &Field<'_>) -> bool {
    part.value["type"] == IMAGE_TYPE
}

fn join_parts(content: &Field<'_>) -> Result<Value> {
    let mut earlier = Vec::new();
    let mut text = String::new();
    for part in content.items() {
        if is_image(&part) {
            earlier.push(std::mem::take(&mut text));
        } else {
            text += part_text(&part)?;
        }
    }
    Ok(if earlier.is_empty() { text.into() } else { earlier.into_iter().chain([text]).collect() })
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
        Value::String(_) => content.value.clone(),
        Value::Array(_) => join_parts(&content)?,
        Value::Null if role == "assistant" => "".into(),
        _ => return Err(content.invalid("a string or a list of parts")),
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
        kind => Err(part.unsupported(&format!("only text and image_url parts are supported, and this is {kind:.40}"))),
    }
}
