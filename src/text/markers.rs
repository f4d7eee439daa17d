//! The tokens that give a chat its structure, which only a template's own text may yield.

use super::Tokenizer;
use super::literal::Protection;
use super::reasoning::Tags;
use super::token_set::TokenSet;
use crate::vocabulary::{TokenKind, Vocabulary};
use rustc_hash::FxHashSet;
use serde_json::Value as Json;

const LONGEST_TAG: usize = 64;

/// How much of users' text a template may see.
#[derive(Clone, Copy)]
pub enum Hiding {
    /// All but the markers that the text spells.
    Markers,
    /// Nothing that could begin or end a marker, however the template cuts and joins the text.
    Brackets,
}

pub struct Markers {
    /// Control tokens, and added tokens that the template spells.
    tokens: TokenSet,
    /// The signs that they begin and end with.
    brackets: Vec<char>,
    pub tags: Option<Tags>,
}

impl Markers {
    pub fn new(template: &str, tokenizer: &Tokenizer) -> Self {
        let is_spelt = |text: &str| text.starts_with(['<', '[']) && template.contains(text);
        let tags = [Tags::CHANNEL, Tags::THINK].into_iter().find(|tags| {
            tokenizer.special_tokens().any(|token| tags.has_token(token.2))
                || is_spelt(tags.opener)
                || is_spelt(tags.close)
        });
        let is_tag = |text: &[u8]| tags.is_some_and(|tags| tags.has_token(text));
        let markers: Vec<_> = tokenizer
            .special_tokens()
            .filter(|&(_, kind, text)| {
                kind == TokenKind::Control || is_tag(text) || str::from_utf8(text).is_ok_and(is_spelt)
            })
            .map(|(id, _, text)| (text, id))
            .collect();
        let mut brackets = Vec::new();
        for text in markers.iter().filter_map(|marker| str::from_utf8(marker.0).ok()) {
            for end in text.chars().take(1).chain(text.chars().next_back()) {
                if !end.is_alphanumeric() && !end.is_whitespace() && !brackets.contains(&end) {
                    brackets.push(end);
                }
            }
        }
        Self { tokens: TokenSet::new(markers.into_iter()), brackets, tags }
    }

    /// Templates look for the reasoning tags in the assistant's earlier turns, so there those stay as they are.
    pub fn protect(&self, json: &Json, hiding: Hiding, is_assistants: bool) -> Json {
        let tags = self.tags.map(|tags| [tags.opener, tags.close]);
        let mut protection = Protection::of(&self.tokens);
        if let Hiding::Brackets = hiding {
            protection.characters = &self.brackets;
        }
        if is_assistants && let Some(tags) = &tags {
            protection.exempt = tags;
        }
        protected(json, protection)
    }

    /// The markers that a rendered prompt holds, in order.
    pub fn found_in(&self, mut text: &str) -> Vec<u32> {
        let mut found = Vec::new();
        while let Some((_, token, rest)) = self.tokens.split(text) {
            found.push(token);
            text = rest;
        }
        found
    }
}

fn protected(json: &Json, protection: Protection<'_>) -> Json {
    match json {
        Json::String(text) => protection.apply(text).into(),
        Json::Array(items) => items.iter().map(|item| protected(item, protection)).collect(),
        Json::Object(fields) => {
            fields.iter().map(|(key, field)| (protection.apply(key), protected(field, protection))).collect()
        }
        other => other.clone(),
    }
}

/// Makes control tokens of the tags that a template spells. Some fine-tunes' files list them as ordinary tokens.
pub fn promote_tags(template: &str, vocabulary: &mut Vocabulary) {
    let tags: FxHashSet<&str> = template.match_indices(['<', '[']).filter_map(|(at, _)| tag(&template[at..])).collect();
    for (text, kind) in vocabulary.tokens.iter().zip(&mut vocabulary.kinds) {
        if *kind == TokenKind::Normal && text.ends_with(['>', ']']) && tags.contains(text) {
            *kind = TokenKind::Control;
        }
    }
}

/// The tag that `text` starts with, such as `<end_of_turn>` or `[/INST]`.
fn tag(text: &str) -> Option<&str> {
    let is_square = text.starts_with('[');
    let closer = if is_square { b']' } else { b'>' };
    let end = text.bytes().take(LONGEST_TAG).position(|byte| byte == closer)?;
    let name = &text[1..end];
    let is_name = if is_square {
        name.len() >= 3 && name.bytes().all(|byte| byte.is_ascii_uppercase() || b"/_".contains(&byte))
    } else {
        name.contains(char::is_alphabetic)
    };
    is_name.then_some(&text[..=end])
}
