//! Byte-level BPE with added tokens.

use super::bpe::{Bpe, Scratch, byte_alphabet};
use super::token_set::TokenSet;
use super::{literal, split};
use crate::error::{Error, Result, bail, error};
use crate::format::{SplitRule, TokenKind, Vocabulary};
use rustc_hash::FxHashMap;
use std::borrow::Cow;

/// Models often end a turn with a token that their files do not list as an end.
const END_OF_TURN: [&str; 7] =
    ["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|end|>", "<end_of_turn>"];

/// A prompt up to this size is always counted in full, so that the error for a long one can give its length.
const ALWAYS_COUNTED_BYTES: usize = 1 << 20;

pub struct Tokenizer {
    /// Every token's bytes, one after another, and where each starts.
    bytes: Vec<u8>,
    starts: Vec<usize>,
    kinds: Vec<TokenKind>,
    bpe: Bpe,
    split: SplitRule,
    /// Control and added tokens.
    special: TokenSet,
    /// Words that are taken whole, where the model ignores merges for them.
    whole_words: Option<TokenSet>,
    /// What a raw prompt starts with.
    opening: Option<u32>,
    stop_ids: Vec<u32>,
}

impl Tokenizer {
    pub fn new(vocabulary: &Vocabulary) -> Result<Self> {
        let count = vocabulary.tokens.len();
        if count == 0 {
            bail!(InvalidModel, "the tokenizer has no tokens");
        }
        let alphabet: FxHashMap<char, u8> = byte_alphabet().into_iter().zip(0..=u8::MAX).collect();
        let (mut bytes, mut starts) = (Vec::new(), vec![0]);
        for (text, kind) in vocabulary.tokens.iter().zip(&vocabulary.kinds) {
            if *kind == TokenKind::Normal && text.chars().all(|letter| alphabet.contains_key(&letter)) {
                bytes.extend(text.chars().map(|letter| alphabet[&letter]));
            } else {
                bytes.extend(text.bytes());
            }
            starts.push(bytes.len());
        }
        let of_kinds = |kinds: &[TokenKind]| {
            let ids = (0..count).filter(|&id| kinds.contains(&vocabulary.kinds[id]));
            TokenSet::new(ids.map(|id| (&bytes[starts[id]..starts[id + 1]], id as u32)))
        };
        let special = of_kinds(&[TokenKind::Control, TokenKind::Added]);
        let named_stops = END_OF_TURN.iter().filter_map(|text| special.id(text));
        Ok(Self {
            stop_ids: vocabulary
                .eos
                .into_iter()
                .chain(vocabulary.stop_ids.iter().copied())
                .chain(named_stops)
                .collect(),
            whole_words: vocabulary.ignore_merges.then(|| of_kinds(&[TokenKind::Normal])),
            opening: vocabulary.bos.filter(|&bos| vocabulary.add_bos && (bos as usize) < count),
            kinds: vocabulary.kinds.clone(),
            bpe: Bpe::new(vocabulary),
            split: vocabulary.split,
            special,
            bytes,
            starts,
        })
    }

    pub fn vocabulary_size(&self) -> usize {
        self.kinds.len()
    }

    /// Refuses a huge text by its size alone, if no way of cutting it could fit `context` tokens.
    pub fn check_size(&self, text: &str, context: usize) -> Result<()> {
        if text.len() > ALWAYS_COUNTED_BYTES {
            let longest = self.starts.windows(2).map(|pair| pair[1] - pair[0]).fold(1, usize::max);
            let fewest = text.len().div_ceil(longest);
            if fewest >= context {
                return Err(too_long(&format!("at least {fewest}"), context));
            }
        }
        Ok(())
    }

    /// Control tokens that `text` spells are recognised, and nothing is added.
    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.encode_with(text, |plain| plain.into())
    }

    /// For raw completions: starts with the BOS token if the model wants one, and never with two.
    pub fn encode_prompt(&self, text: &str) -> Vec<u32> {
        let mut tokens = self.encode(text);
        if let Some(opening) = self.opening.filter(|opening| tokens.first() != Some(opening)) {
            tokens.insert(0, opening);
        }
        tokens
    }

    /// For a rendered template whose messages have been protected.
    pub fn encode_protected(&self, text: &str) -> Vec<u32> {
        self.encode_with(text, literal::restore)
    }

    fn encode_with(&self, mut text: &str, prepare: fn(&str) -> Cow<'_, str>) -> Vec<u32> {
        let (mut tokens, mut scratch) = (Vec::new(), Scratch::default());
        loop {
            let found = self.special.split(text);
            split::for_each_word(self.split, &prepare(found.map_or(text, |found| found.0)), |word| {
                match self.whole_words.as_ref().and_then(|words| words.id(word)) {
                    Some(token) => tokens.push(token),
                    None => self.bpe.encode_word(word, &mut scratch, &mut tokens),
                }
            });
            let Some((_, token, rest)) = found else { return tokens };
            tokens.push(token);
            text = rest;
        }
    }

    /// How a token is written, a control token too. Empty for an id that is none.
    pub fn spelling(&self, token: u32) -> &[u8] {
        match self.starts.get(token as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start..end],
            _ => &[],
        }
    }

    /// What a token adds to an answer.
    pub fn visible_bytes(&self, token: u32) -> &[u8] {
        match self.kinds.get(token as usize) {
            Some(TokenKind::Normal | TokenKind::Added) => self.spelling(token),
            _ => &[],
        }
    }

    pub fn ends_answer(&self, token: u32) -> bool {
        self.stop_ids.contains(&token)
    }

    /// The tokens that are matched whole, with their kinds and spellings.
    pub(super) fn special_tokens(&self) -> impl Iterator<Item = (u32, TokenKind, &[u8])> {
        let tokens = (0..).zip(&self.kinds).map(|(id, &kind)| (id, kind, self.spelling(id)));
        tokens.filter(|(_, kind, _)| matches!(kind, TokenKind::Control | TokenKind::Added))
    }
}

pub fn too_long(tokens: &dyn std::fmt::Display, context: usize) -> Error {
    error!(
        ContextLengthExceeded,
        "the prompt has {tokens} tokens, and the context of {context} tokens must hold it and the answer; \
         shorten it, or load the model with a longer context"
    )
}
