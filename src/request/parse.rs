//! From a normalised body to a checked request. Unknown fields are ignored; known ones are honoured or refused.

use super::chat::ChatInput;
use super::fields::Field;
use super::{Constraint, Endpoint, Normalized, Resume, sampling, unsupported};
use crate::error::Result;
use crate::sample::Settings;
use crate::text::{Ending, TextOptions};
use serde_json::Value;

/// `n` times the number of prompts.
const MAX_CHOICES: usize = 128;
const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;

pub struct Request {
    /// It may name an adapter.
    pub model: Option<String>,
    pub input: Input,
    pub sampling: Settings,
    pub constraint: Constraint,
    /// For each prompt.
    pub choices: usize,
    pub max_tokens: usize,
    pub stops: Vec<String>,
    /// These end an answer whatever `ignore_eos` says. They are sorted.
    pub stop_tokens: Vec<u32>,
    /// The only tokens that may be drawn, unless there are none.
    pub allowed_tokens: Vec<u32>,
    pub text: TextOptions,
    /// Whether a raw completion starts with its prompt.
    pub echo: bool,
    /// Whether a raw text gets the BOS token, if the model wants one.
    pub adds_bos: bool,
    pub ignore_eos: bool,
    pub cache_prompt: bool,
    pub return_progress: bool,
    pub stream: bool,
    pub include_usage: bool,
    pub resume: Option<Resume>,
}

pub enum Input {
    Chat(ChatInput),
    Prompts(Vec<Prompt>),
}

pub enum Prompt {
    Text(String),
    Tokens(Vec<u32>),
}

impl Request {
    pub fn has_images(&self) -> bool {
        matches!(&self.input, Input::Chat(chat) if !chat.images.is_empty())
    }

    /// Token ids must be below `vocabulary`.
    pub fn parse(endpoint: Endpoint, normalized: &Normalized, vocabulary: usize) -> Result<Self> {
        let body = Field::root(normalized.body());
        let sampling = sampling::parse(endpoint, normalized, vocabulary)?;
        let input = match endpoint {
            Endpoint::Chat => Input::Chat(ChatInput::parse(&body)?),
            Endpoint::Text => Input::Prompts(prompts(&body.get("prompt"), vocabulary, MAX_CHOICES)?),
        };
        let prompt_count = if let Input::Prompts(prompts) = &input { prompts.len() } else { 1 };
        let choices = body.first_of(&["n", "n_cmpl"]).count(1..=MAX_CHOICES / prompt_count)?.unwrap_or(1);
        let is_chat = endpoint == Endpoint::Chat;
        unsupported::refuse(&body, unsupported::OF_COMPLETIONS)?;
        if is_chat {
            unsupported::refuse(&body, unsupported::OF_CHAT)?;
        }
        if body.get("best_of").count(0..=usize::MAX)?.is_some_and(|count| count != 1 && count != choices) {
            return Err(body.get("best_of").unsupported("use n, and choose by logprobs"));
        }
        let model = body.get("model").read("a string", Value::as_str)?.map(str::to_owned);
        body.get("stream_options").object()?;

        let constraint = Constraint::parse(&body, is_chat)?;
        if matches!(&input, Input::Chat(chat) if chat.ending == Ending::LastText) && !constraint.allows_free_text() {
            let advice = "it holds an answer from its start, so the last message cannot be continued";
            return Err(body.get(constraint.field()).unsupported(advice));
        }
        let mut stop_tokens = body.get("stop_token_ids").token_ids(vocabulary)?;
        stop_tokens.sort_unstable();
        Ok(Self {
            model,
            input,
            sampling,
            constraint,
            choices,
            max_tokens: max_tokens(&body, endpoint)?,
            stops: stops(&body.get("stop"))?,
            stop_tokens,
            allowed_tokens: body.get("allowed_token_ids").token_ids(vocabulary)?,
            text: TextOptions {
                spells_control_tokens: body.get("skip_special_tokens").flag()? == Some(false),
                keeps_stop: body.get("include_stop_str_in_output").flag()?.unwrap_or(false),
                min_tokens: body.get("min_tokens").count(0..=usize::MAX)?.unwrap_or(0),
            },
            echo: body.get("echo").flag()?.unwrap_or(false),
            adds_bos: body.get("add_special_tokens").flag()?.unwrap_or(true),
            ignore_eos: body.get("ignore_eos").flag()?.unwrap_or(false),
            cache_prompt: body.get("cache_prompt").flag()?.unwrap_or(true),
            return_progress: body.get("return_progress").flag()?.unwrap_or(false),
            stream: body.get("stream").flag()?.unwrap_or(false),
            include_usage: body.get("stream_options").get("include_usage").flag()?.unwrap_or(false),
            resume: Resume::parse(&body, vocabulary)?,
        })
    }
}

fn max_tokens(body: &Field<'_>, endpoint: Endpoint) -> Result<usize> {
    let limit = body.get("max_completion_tokens").limit()?.or(body.get("max_tokens").limit()?);
    let llamas = body.get("n_predict").limit()?;
    let openais_default = if endpoint == Endpoint::Text { 16 } else { usize::MAX };
    Ok(limit.or(llamas).unwrap_or(openais_default))
}

pub(super) fn prompts(field: &Field<'_>, vocabulary: usize, most: usize) -> Result<Vec<Prompt>> {
    let one = |field: &Field<'_>| match field.value {
        Value::String(text) => Ok(Prompt::Text(text.clone())),
        Value::Array(_) => field.token_ids(vocabulary).map(Prompt::Tokens),
        _ => Err(field.invalid("a string or a list of token ids")),
    };
    match field.value.as_array() {
        Some(list) if list.first().is_some_and(|first| !first.is_number()) => {
            field.require(&format!("a list of at most {most}"), |_| (list.len() <= most).then_some(()))?;
            field.items().map(|item| one(&item)).collect()
        }
        _ => Ok(vec![one(field)?]),
    }
}

fn stops(field: &Field<'_>) -> Result<Vec<String>> {
    let expected = format!("a string or up to {MAX_STOPS} strings, of at most {MAX_STOP_BYTES} bytes each");
    let stops = field.read(&expected, |value| {
        let list = Some(value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .filter(|list| list.len() <= MAX_STOPS)?;
        list.iter().map(|stop| stop.as_str().filter(|stop| stop.len() <= MAX_STOP_BYTES)).collect::<Option<Vec<_>>>()
    })?;
    Ok(stops.into_iter().flatten().filter(|stop| !stop.is_empty()).map(str::to_owned).collect())
}
