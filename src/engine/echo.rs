//! A prompt that a raw completion returns before its answer.

use crate::request::Prompt;
use crate::text::Tokenizer;

pub struct Echo {
    pub text: String,
    /// Where each of the prompt's tokens starts in the text, in characters.
    pub offsets: Vec<usize>,
    pub characters: usize,
}

impl Echo {
    pub fn new(prompt: &Prompt, tokens: &[u32], tokenizer: &Tokenizer) -> Self {
        let text = match prompt {
            Prompt::Text(text) => text.clone(),
            Prompt::Tokens(tokens) => String::from_utf8_lossy(&tokenizer.decode(tokens)).into_owned(),
        };
        let is_first_of_character = |byte: &&u8| !(0x80..0xc0).contains(*byte);
        let mut spelt = 0;
        let mut offsets = Vec::new();
        for &token in tokens {
            offsets.push(spelt);
            spelt += tokenizer.spelling(token).iter().filter(is_first_of_character).count();
        }
        // Encoding may have put a BOS token and a space before the text.
        let characters = text.chars().count();
        let added = spelt.saturating_sub(characters);
        Self { text, offsets: offsets.into_iter().map(|offset| offset.saturating_sub(added)).collect(), characters }
    }
}
