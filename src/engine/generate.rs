//! A checked request for text: its prompts, and all that its choices share.

use super::budget::Budget;
use super::guide::Guide;
use super::image::Image;
use super::mask;
use super::model::Model;
use super::prompt::Prompts;
use crate::error::Result;
use crate::exact::random;
use crate::plan::{AdapterId, FIRST_IMAGE_TOKEN};
use crate::request::{Input, Request};
use crate::text::{AnswerDecoder, Thinking};
use std::sync::Arc;

pub struct Generation {
    pub model: Arc<Model>,
    pub request: Request,
    pub adapter: Option<AdapterId>,
    pub prompts: Vec<Vec<u32>>,
    /// Those of a chat, and each position of its prompt that is in one.
    pub images: Vec<Arc<Image>>,
    image_positions: Vec<usize>,
    pub dropped_messages: Option<usize>,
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
        let Prompts { tokens: prompts, thinking, dropped_messages, images } = Prompts::new(&model, &request)?;
        let constraint = &request.constraint;
        let guide =
            |thinking| Guide::new(&model, &constraint.grammar(thinking, model.chat.call_syntax)?, constraint.field());
        // A format that nothing fits would otherwise show only after the reasoning. With tools, a call always fits.
        let is_format_alone = !constraint.is_empty() && constraint.tools.is_empty();
        if is_format_alone && matches!(thinking, Thinking::Possible(_) | Thinking::Opened(_)) {
            guide(Thinking::Never)?;
        }
        let guide = (!constraint.is_empty()).then(|| guide(thinking)).transpose()?;
        let seed = request.sampling.seed.unwrap_or_else(|| model.entropy(&request));
        let adapter = model.info().adapters.iter().position(|name| request.model.as_ref() == Some(name)).map(AdapterId);
        let mut generation = Self {
            image_positions: (0..prompts[0].len())
                .filter(|&position| prompts[0][position] >= FIRST_IMAGE_TOKEN)
                .collect(),
            images,
            adapter,
            model,
            request,
            prompts,
            dropped_messages,
            thinking,
            guide,
            allowed: Vec::new(),
            not_ending: Vec::new(),
            seed,
        };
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
        // An image's token differs from engine to engine.
        let tokens = self.prompts[0].iter().map(|&token| token.min(FIRST_IMAGE_TOKEN));
        tokens.fold(self.request.sampling.seed.unwrap_or(0), |key, token| random(key, token.into()))
    }

    pub fn image_row(&self, position: usize) -> &[f32] {
        let mut index = self.image_positions.partition_point(|&earlier| earlier < position);
        for image in &self.images {
            match index.checked_sub(image.layout.rows) {
                Some(later) => index = later,
                None => return image.row(index),
            }
        }
        unreachable!("each image has a position for each of its rows")
    }

    /// Counts through the choices of every prompt.
    pub fn choices(&self) -> usize {
        self.prompts.len() * self.request.choices
    }

    /// `None` where the model does not reason, or may do so for as long as it likes.
    pub fn budget(&self) -> Option<Budget> {
        let Input::Chat(input) = &self.request.input else { return None };
        Some(Budget::new(input.reasoning_budget?, self.model.tokenizer.encode(self.thinking.tags()?.close)))
    }

    /// The tokens that another engine has answered for this choice.
    pub fn resumed(&self, choice: usize) -> &[u32] {
        self.request.resume.as_ref().and_then(|resume| resume.token_ids.get(choice)).map_or(&[], Vec::as_slice)
    }

    pub fn decoder(&self) -> AnswerDecoder {
        let (constraint, chat) = (&self.request.constraint, &self.model.chat);
        let decoder = AnswerDecoder::new(&self.request.stops, self.thinking).with_options(self.request.text);
        let calls = || constraint.call_parser(chat.call_syntax);
        if self.guide.is_some() {
            decoder.guided(chat.markers(), (!constraint.tools.is_empty()).then(calls))
        } else {
            decoder
        }
    }
}
