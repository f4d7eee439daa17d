//! A checked request for text: its prompts, and all that its choices share.

use super::guide::Guide;
use super::mask;
use super::model::Model;
use crate::error::{Result, bail, error};
use crate::exact::random;
use crate::request::{Input, Prompt, Request};
use crate::text::{AnswerDecoder, CallParser, Chat, Date, Thinking, Tokenizer, too_long};
use std::sync::Arc;

pub struct Generation {
    pub model: Arc<Model>,
    pub request: Request,
    pub prompts: Vec<Vec<u32>>,
    thinking: Thinking,
    /// At the start of an answer.
    pub guide: Option<Guide>,
    /// The mask of `allowed_token_ids`.
    pub allowed: Vec<u32>,
    /// The mask of the tokens that do not end an answer, where `min_tokens` needs it.
    pub not_ending: Vec<u32>,
    pub seed: u64,
}

impl Generation {
    /// Makes the prompts, and refuses any that cannot be answered.
    pub fn new(model: Arc<Model>, request: Request) -> Result<Self> {
        if matches!(&request.input, Input::Chat(input) if input.has_documents) && !model.chat.reads_documents {
            let advice = "the chat template has no place for them; put them in a message";
            return Err(error!(UnsupportedParameter, "documents cannot be honoured: {advice}").with_param("documents"));
        }
        let field = if matches!(request.input, Input::Chat(_)) { "messages" } else { "prompt" };
        let (prompts, thinking) = prompts(&model, &request).map_err(|error| error.with_param(field))?;
        let constraint = &request.constraint;
        let guide =
            |thinking| Guide::new(&model, &constraint.grammar(thinking, model.chat.call_syntax)?, constraint.field());
        // A format that nothing fits would otherwise show only after the reasoning. With tools, a call always fits.
        let is_format_alone = !constraint.is_empty() && constraint.tools.is_empty();
        if is_format_alone && matches!(thinking, Thinking::Possible(_) | Thinking::Opened(_)) {
            guide(Thinking::Never)?;
        }
        let guide = (!constraint.is_empty()).then(|| guide(thinking)).transpose()?;
        let seed = request.sampling.seed.unwrap_or_else(model.platform.entropy);
        let mut generation =
            Self { model, request, prompts, thinking, guide, allowed: Vec::new(), not_ending: Vec::new(), seed };
        let size = generation.model.info().vocabulary_size;
        if !generation.request.allowed_tokens.is_empty() {
            generation.allowed = mask::of(&generation.request.allowed_tokens, size);
        }
        if generation.request.text.min_tokens > 0 {
            let tokens: Vec<_> = (0..size as u32).filter(|&token| !generation.ends_answer(token)).collect();
            generation.not_ending = mask::of(&tokens, size);
        }
        Ok(generation)
    }

    pub fn ends_answer(&self, token: u32) -> bool {
        let heeds_eos = !self.request.ignore_eos || self.guide.is_some();
        heeds_eos && self.model.tokenizer.ends_answer(token) || self.request.stop_tokens.binary_search(&token).is_ok()
    }

    /// The same on every route, and another in each turn of a conversation.
    pub fn key(&self) -> u64 {
        self.prompts[0].iter().fold(self.request.sampling.seed.unwrap_or(0), |key, &token| random(key, token.into()))
    }

    /// Counts through the choices of every prompt.
    pub fn choices(&self) -> usize {
        self.prompts.len() * self.request.choices
    }

    pub fn decoder(&self) -> AnswerDecoder {
        let (constraint, chat) = (&self.request.constraint, &self.model.chat);
        let decoder = AnswerDecoder::new(&self.request.stops, self.thinking).with_options(self.request.text);
        let calls = || CallParser::new(chat.call_syntax, chat.call_syntax.is_tagged && constraint.allows_free_text());
        if self.guide.is_some() {
            decoder.guided(chat.markers(), (!constraint.tools.is_empty()).then(calls))
        } else {
            decoder
        }
    }
}

/// Also returns what the prompt leaves open about reasoning.
fn prompts(model: &Model, request: &Request) -> Result<(Vec<Vec<u32>>, Thinking)> {
    let (tokenizer, context) = (&model.tokenizer, model.info().context_length);
    let checked = |tokens: Vec<u32>| match tokens.len() {
        0 => bail!(InvalidRequest, "the prompt has no tokens; the model needs at least one to continue"),
        length if length >= context => Err(too_long(&length, context)),
        _ => Ok(tokens),
    };
    let encoded = |text: &str, encode: fn(&Tokenizer, &str) -> Vec<u32>| {
        tokenizer.check_size(text, context)?;
        checked(encode(tokenizer, text))
    };
    match &request.input {
        Input::Chat(input) => {
            let tools: Vec<_> = request.constraint.tools.iter().map(|tool| tool.declaration.clone()).collect();
            let prompt = model.chat.prompt(Chat {
                messages: &input.messages,
                tools: &tools,
                kwargs: &input.template_kwargs,
                today: input.today.unwrap_or_else(|| Date::from_unix_seconds((model.platform.unix_seconds)())),
                ending: input.ending,
            })?;
            Ok((vec![encoded(&prompt.text, Tokenizer::encode_protected)?], prompt.thinking))
        }
        Input::Prompts(prompts) => {
            let prompts = prompts.iter().map(|prompt| match prompt {
                Prompt::Text(text) if request.adds_bos => encoded(text, Tokenizer::encode_prompt),
                Prompt::Text(text) => encoded(text, Tokenizer::encode),
                Prompt::Tokens(tokens) => checked(tokens.clone()),
            });
            Ok((prompts.collect::<Result<_>>()?, Thinking::Never))
        }
    }
}
