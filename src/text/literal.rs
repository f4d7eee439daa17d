//! Carries users' text through a chat template so that it cannot become a control token.
//!
//! Where a message spells such a token, its first character is swapped for a mark and its code. The template sees
//! ordinary text otherwise. The characters come back once the template's own tokens have been found.

use super::token_set::TokenSet;
use std::borrow::Cow;

/// A Unicode noncharacter, meant for such internal use. A message that holds one gets it escaped too.
pub const MARK: char = '\u{fdd0}';
const CODE_DIGITS: usize = 7;

pub fn protect(text: &str, tokens: &TokenSet) -> String {
    let mut protected = String::with_capacity(text.len());
    for (start, character) in text.char_indices() {
        if character == MARK || tokens.at_start(&text.as_bytes()[start..]).is_some() {
            protected += &format!("{MARK}{:0CODE_DIGITS$}", u32::from(character));
        } else {
            protected.push(character);
        }
    }
    protected
}

pub fn restore(text: &str) -> Cow<'_, str> {
    let Some((first, rest)) = text.split_once(MARK) else { return text.into() };
    let mut restored = first.to_owned();
    for piece in rest.split(MARK) {
        let decoded = piece
            .split_at_checked(CODE_DIGITS)
            .and_then(|(code, rest)| Some((char::from_u32(code.parse().ok()?)?, rest)));
        let (character, rest) = decoded.unwrap_or((MARK, piece));
        restored.push(character);
        restored += rest;
    }
    restored.into()
}
