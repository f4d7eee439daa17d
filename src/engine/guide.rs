//! Holds an answer to its request's grammar, token by token.

use super::model::Model;
use crate::error::{Error, Result, error};
use crate::sample::Matcher;

/// How much of the grammar engine's message an error repeats.
const SHOWN_CHARACTERS: usize = 400;
/// toktrie cannot nest much deeper, and no real token is as long.
const MAX_TOKEN_BYTES: usize = 255;
const MAX_ENDS: usize = 1024;

pub struct Guide {
    ends: Vec<u32>,
    vocabulary_size: usize,
    matcher: Box<dyn Matcher>,
    field: &'static str,
}

impl Guide {
    /// `field` is blamed for a grammar that fails.
    pub fn new(model: &Model, grammar: &str, field: &'static str) -> Result<Self> {
        let matcher = model.grammars.compile(&|| vocabulary(model), grammar).map_err(|cause| refusal(field, &cause))?;
        Ok(Self { ends: ends(model), vocabulary_size: model.tokenizer.vocabulary_size(), matcher, field })
    }

    /// A bit for each token that may come next; `None` if nothing but an end may.
    pub fn allowed(&mut self) -> Result<Option<Vec<u32>>> {
        let mut mask = self.matcher.allowed().map_err(|cause| refusal(self.field, &cause))?;
        let is_set = |token: &u32| mask.get(*token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1);
        let ends = self.ends.iter().filter(|token| is_set(token)).count() as u32;
        let has_text = mask.iter().map(|word| word.count_ones()).sum::<u32>() > ends;
        mask.resize(self.vocabulary_size.div_ceil(32), 0);
        Ok(has_text.then_some(mask))
    }

    pub fn accept(&mut self, token: u32) -> Result<()> {
        self.matcher.accept(token).map_err(|cause| refusal(self.field, &cause))
    }

    /// Each choice follows the grammar by itself.
    pub fn fork(&self) -> Result<Self> {
        let matcher = self.matcher.fork().map_err(|cause| refusal(self.field, &cause))?;
        Ok(Self { ends: self.ends.clone(), matcher, ..*self })
    }
}

fn refusal(field: &'static str, cause: &str) -> Error {
    error!(UnsupportedParameter, "{field} cannot be honoured: {cause:.SHOWN_CHARACTERS$}").with_param(field)
}

/// The last is an id past the vocabulary, so that a model without an end token has one.
fn ends(model: &Model) -> Vec<u32> {
    let (stops, size) = (model.tokenizer.stop_ids(), model.tokenizer.vocabulary_size() as u32);
    let is_first = |&(index, id): &(usize, &u32)| *id < size && !stops[..index].contains(id);
    stops.iter().enumerate().take(MAX_ENDS).filter(is_first).map(|(_, &id)| id).chain([size]).collect()
}

/// Each token as the text that the decoder would make of it.
fn vocabulary(model: &Model) -> Vec<u8> {
    let (tokenizer, ends, markers) = (&model.tokenizer, ends(model), model.chat.markers());
    let mut bytes: Vec<u8> = [ends.len() as u32].iter().chain(&ends).flat_map(|word| word.to_le_bytes()).collect();
    for token in 0..=tokenizer.vocabulary_size() as u32 {
        let parts: [&[u8]; 2] = match tokenizer.shown_bytes(token, &markers) {
            _ if ends.contains(&token) => [b"\xff<end>", &token.to_le_bytes()],
            text if text.contains(&0xff) || text.len() > MAX_TOKEN_BYTES => [b"", b""],
            text => [text, b""],
        };
        bytes.extend(((parts[0].len() + parts[1].len()) as u32).to_le_bytes());
        bytes.extend(parts.concat());
    }
    bytes
}
