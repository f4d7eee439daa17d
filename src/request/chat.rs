//! The fields of a request that a chat template is given.

use super::body::count_values;
use super::fields::Field;
use super::image::ImagePart;
use super::messages::{self, MAX_TEMPLATE_VALUES};
use crate::error::Result;
use crate::text::{Date, Ending};
use serde_json::{Map, Value};

const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
/// Ours, and then llama-server's and vLLM's names for it.
pub const REASONING_BUDGETS: &[&str] =
    &["reasoning_budget_tokens", "thinking_budget_tokens", "reasoning_budget", "thinking_token_budget"];

pub struct ChatInput {
    pub messages: Vec<Value>,
    pub images: Vec<ImagePart>,
    pub template_kwargs: Map<String, Value>,
    pub has_documents: bool,
    pub today: Option<Date>,
    pub ending: Ending,
    /// Whether old turns make way for the answer, where a prompt would be too long.
    pub drops_oldest: bool,
    /// How many tokens a block of reasoning may have.
    pub reasoning_budget: Option<usize>,
}

impl ChatInput {
    pub(super) fn parse(body: &Field<'_>) -> Result<Self> {
        let template_kwargs = template_kwargs(body)?;
        let today = body.get("chat_template_kwargs").get("today");
        let today = today.read("a date such as 2026-01-31", |value| Date::parse(value.as_str()?))?;
        let (messages, images) = messages::parse(&body.get("messages"))?;
        let has_documents = body.get("documents").items().next().is_some();
        let drops_oldest =
            body.get("context_overflow").read("error or drop_oldest", |value| match value.as_str()? {
                "error" => Some(false),
                "drop_oldest" => Some(true),
                _ => None,
            })?;
        Ok(Self {
            messages,
            images,
            template_kwargs,
            has_documents,
            today,
            ending: ending(body)?,
            drops_oldest: drops_oldest.unwrap_or(false),
            reasoning_budget: body.first_of(REASONING_BUDGETS).limit()?,
        })
    }
}

fn template_kwargs(body: &Field<'_>) -> Result<Map<String, Value>> {
    let given = body.get("chat_template_kwargs");
    let documents = body.get("documents");
    for field in [&given, &documents] {
        if count_values(field.value) > MAX_TEMPLATE_VALUES {
            return Err(field.invalid(&format!("within the limit of {MAX_TEMPLATE_VALUES} JSON values")));
        }
    }
    let mut kwargs = given.object()?.cloned().unwrap_or_default();
    // Templates test `is false`, so the string "false" would quietly leave thinking on.
    if given.get("enable_thinking").flag()?.is_none() {
        kwargs.shift_remove("enable_thinking");
    }
    let is_effort = |effort: &&str| EFFORTS.contains(effort);
    let expected = format!("one of {}", EFFORTS.join(", "));
    if let Some(effort) = body.get("reasoning_effort").read(&expected, |value| value.as_str().filter(is_effort))? {
        kwargs.entry("reasoning_effort").or_insert(effort.into());
        kwargs.entry("enable_thinking").or_insert((effort != "none").into());
    }
    if documents.read("a list", Value::as_array)?.is_some_and(|list| !list.is_empty()) {
        kwargs.insert("documents".into(), documents.value.clone());
    }
    Ok(kwargs)
}

/// vLLM, llama-server and Mistral each have a way to ask that the last message be continued.
fn ending(body: &Field<'_>) -> Result<Ending> {
    let last = body.get("messages").last();
    let is_assistants = *last.get("role").value == "assistant";
    let opens_turn = body.get("add_generation_prompt");
    let is_prefix = is_assistants && last.get("prefix").flag()? == Some(true);
    let continues = body.get("continue_final_message").flag()?.or(is_prefix.then_some(true));
    let has_calls = last.get("tool_calls").items().next().is_some();
    match (continues, opens_turn.flag()?) {
        (Some(true), Some(true)) => Err(opens_turn.invalid("false where the last message is continued")),
        (Some(true), _) if has_calls => Err(last.unsupported("a message with calls cannot be continued")),
        (Some(true), _) => Ok(Ending::LastText),
        (None, Some(false)) if is_assistants && !has_calls => Ok(Ending::LastText),
        (_, Some(false)) => Ok(Ending::LastTurn),
        _ => Ok(Ending::NewTurn),
    }
}
