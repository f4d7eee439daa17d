//! From a request's messages or texts to its prompts.

use super::model::Model;
use super::overflow::{History, prompt_room};
use crate::error::{Result, bail, error};
use crate::request::{ChatInput, Input, Prompt, Request};
use crate::text::{Chat, ChatPrompt, Date, Thinking, Tokenizer, too_long};
use serde_json::Value;
use std::ops::Range;

/// About what a template writes around a message.
const FRAME_TOKENS: usize = 5;

pub struct Prompts {
    pub tokens: Vec<Vec<u32>>,
    /// What the prompt leaves open about reasoning.
    pub thinking: Thinking,
    /// Set for a chat that may drop some.
    pub dropped_messages: Option<usize>,
}

impl Prompts {
    /// Refuses any prompt that cannot be answered.
    pub fn new(model: &Model, request: &Request) -> Result<Self> {
        let tokenizer = &model.tokenizer;
        let context = model.info().context_length;
        let checked = |tokens: Vec<u32>| match tokens.len() {
            0 => bail!(InvalidRequest, "the prompt has no tokens; the model needs at least one to continue"),
            length if length >= context => Err(too_long("", length, context)),
            _ => Ok(tokens),
        };
        let encoded = |text: &str, encode: fn(&Tokenizer, &str) -> Vec<u32>| {
            tokenizer.check_size(text, context)?;
            checked(encode(tokenizer, text))
        };
        match &request.input {
            Input::Chat(input) => {
                let (prompt, dropped) = chat_prompt(model, request, input)?;
                let tokens = encoded(&prompt.text, Tokenizer::encode_protected);
                Ok(Self {
                    tokens: vec![tokens.map_err(|error| error.with_param("messages"))?],
                    thinking: prompt.thinking,
                    dropped_messages: input.drops_oldest.then_some(dropped),
                })
            }
            Input::Prompts(prompts) => {
                let tokens = prompts.iter().map(|prompt| match prompt {
                    Prompt::Text(text) if request.adds_bos => encoded(text, Tokenizer::encode_prompt),
                    Prompt::Text(text) => encoded(text, Tokenizer::encode),
                    Prompt::Tokens(tokens) => checked(tokens.clone()),
                });
                let tokens = tokens.collect::<Result<_>>().map_err(|error| error.with_param("prompt"))?;
                Ok(Self { tokens, thinking: Thinking::Never, dropped_messages: None })
            }
        }
    }
}

/// The prompt, which may be too long, and how many messages it has dropped.
pub fn chat_prompt(model: &Model, request: &Request, input: &ChatInput) -> Result<(ChatPrompt, usize)> {
    if input.has_documents && !model.chat.reads_documents {
        let advice = "the chat template has no place for them; put them in a message";
        return Err(error!(UnsupportedParameter, "documents cannot be honoured: {advice}").with_param("documents"));
    }
    let tools: Vec<_> = request.constraint.tools.iter().map(|tool| tool.declaration.clone()).collect();
    let today = input.today.unwrap_or_else(|| Date::from_unix_seconds(model.unix_seconds(request)));
    let render = |messages: &[Value]| {
        let chat = Chat { messages, tools: &tools, kwargs: &input.template_kwargs, today, ending: input.ending };
        model.chat.prompt(chat).map_err(|error| error.with_param("messages"))
    };
    if !input.drops_oldest {
        return Ok((render(&input.messages)?, 0));
    }

    let tokenizer = &model.tokenizer;
    let room = prompt_room(model.info().context_length, request.max_tokens);
    let render_without =
        |dropped: Range<usize>| render(&[&input.messages[..dropped.start], &input.messages[dropped.end..]].concat());
    let fits_without = |dropped| {
        let text = render_without(dropped)?.text;
        Ok(tokenizer.check_size(&text, room + 1).is_ok() && tokenizer.encode_protected(&text).len() <= room)
    };
    let count = |text: &str| if tokenizer.check_size(text, room).is_ok() { tokenizer.encode(text).len() } else { room };
    let size = |message: &Value| {
        let calls = message.get("tool_calls").map_or(0, |calls| count(&calls.to_string()));
        FRAME_TOKENS + count(message["content"].as_str().unwrap_or_default()) + calls
    };
    let tools_size: usize = tools.iter().map(|tool| count(&tool.to_string())).sum();
    let history = History {
        messages: &input.messages,
        room: room.saturating_sub(tools_size),
        size: &size,
        fits_without: &fits_without,
    };
    let dropped = history.oldest()?;
    Ok((render_without(dropped.clone())?, dropped.len()))
}
