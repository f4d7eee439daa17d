//! From a request's messages or texts to its prompts.

use super::gallery::Shown;
use super::image::Image;
use super::model::Model;
use super::overflow::{History, prompt_room};
use super::placeholders::{decode_images, lay_out_images, with_images};
use crate::error::{Result, bail, error};
use crate::request::{ChatInput, Input, Prompt, Request};
use crate::text::{Chat, ChatPrompt, Date, Thinking, Tokenizer, too_long};
use serde_json::Value;
use std::ops::Range;
use std::sync::Arc;

/// About what a template writes around a message.
const FRAME_TOKENS: usize = 5;

pub struct Prompts {
    pub tokens: Vec<Vec<u32>>,
    /// What the prompt leaves open about reasoning.
    pub thinking: Thinking,
    /// Set for a chat that may drop some.
    pub dropped_messages: Option<usize>,
    /// Those of a chat, in order.
    pub images: Vec<Arc<Image>>,
}

/// A chat's prompt, which may be too long.
pub struct Rendered<'a> {
    pub prompt: ChatPrompt,
    dropped_messages: usize,
    /// Of the messages that are left.
    images: Vec<Shown<'a>>,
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
                let Rendered { prompt, dropped_messages, images } = chat_prompt(model, request, input)?;
                let tokens = encoded(&prompt.text, Tokenizer::encode_protected);
                let mut tokens = tokens.map_err(|error| error.with_param("messages"))?;
                Ok(Self {
                    images: decode_images(model, &images, &mut tokens, request.cache_prompt)?,
                    tokens: vec![tokens],
                    thinking: prompt.thinking,
                    dropped_messages: input.drops_oldest.then_some(dropped_messages),
                })
            }
            Input::Prompts(prompts) => {
                let tokens = prompts.iter().map(|prompt| match prompt {
                    Prompt::Text(text) if request.adds_bos => encoded(text, Tokenizer::encode_prompt),
                    Prompt::Text(text) => encoded(text, Tokenizer::encode),
                    Prompt::Tokens(tokens) => checked(tokens.clone()),
                });
                let tokens = tokens.collect::<Result<_>>().map_err(|error| error.with_param("prompt"))?;
                Ok(Self { tokens, thinking: Thinking::Never, dropped_messages: None, images: Vec::new() })
            }
        }
    }
}

pub fn chat_prompt<'a>(model: &'a Model, request: &Request, input: &'a ChatInput) -> Result<Rendered<'a>> {
    if input.has_documents && !model.chat.reads_documents {
        let advice = "the chat template has no place for them; put them in a message";
        return Err(error!(UnsupportedParameter, "documents cannot be honoured: {advice}").with_param("documents"));
    }
    let mut images = lay_out_images(model, &input.images)?;
    let tools: Vec<_> = request.constraint.tools.iter().map(|tool| tool.declaration.clone()).collect();
    let today = input.today.unwrap_or_else(|| Date::from_unix_seconds(model.unix_seconds(request)));
    let render = |messages: &[Value], dropped: Range<usize>| {
        let chat = Chat { messages, tools: &tools, kwargs: &input.template_kwargs, today, ending: input.ending };
        let kept = images.iter().filter(|image| !dropped.contains(&image.part.message));
        let prompt = with_images(&model.chat, chat, &kept.map(|image| &image.layout).collect::<Vec<_>>());
        prompt.map_err(|error| error.with_param("messages"))
    };
    if !input.drops_oldest {
        return Ok(Rendered { prompt: render(&input.messages, 0..0)?, dropped_messages: 0, images });
    }

    let tokenizer = &model.tokenizer;
    let room = prompt_room(model.info().context_length, request.max_tokens);
    let render_without = |dropped: Range<usize>| {
        render(&[&input.messages[..dropped.start], &input.messages[dropped.end..]].concat(), dropped)
    };
    let fits_without = |dropped| {
        let text = render_without(dropped)?.text;
        Ok(tokenizer.check_size(&text, room + 1).is_ok() && tokenizer.encode_protected(&text).len() <= room)
    };
    let count = |text: &str| if tokenizer.check_size(text, room).is_ok() { tokenizer.encode(text).len() } else { room };
    let size = |index: usize| {
        let message = &input.messages[index];
        let calls = message.get("tool_calls").map_or(0, |calls| count(&calls.to_string()));
        let texts = message["content"].as_array().map_or(std::slice::from_ref(&message["content"]), Vec::as_slice);
        let rows = images.iter().filter(|image| image.part.message == index).map(|image| image.layout.rows);
        FRAME_TOKENS + texts.iter().filter_map(Value::as_str).map(count).chain(rows).sum::<usize>() + calls
    };
    let tools_size: usize = tools.iter().map(|tool| count(&tool.to_string())).sum();
    let history = History {
        messages: &input.messages,
        room: room.saturating_sub(tools_size),
        size: &size,
        fits_without: &fits_without,
    };
    let dropped = history.oldest()?;
    let prompt = render_without(dropped.clone())?;
    images.retain(|image| !dropped.contains(&image.part.message));
    Ok(Rendered { prompt, dropped_messages: dropped.len(), images })
}
