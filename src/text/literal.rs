//! Carries users' text through a chat template so that it cannot become a control token.
//!
//! Where a message spells such a token, its first character is swapped for a stand-in. The template sees ordinary text
//! otherwise. The characters come back once the template's own tokens have been found.

use super::token_set::TokenSet;
use std::borrow::Cow;

/// A character of the basic plane stands as its twin in this private plane, so a template counts the same length.
const STAND_IN_PLANE: u32 = 0x10_0000;
/// Any other stands as this Unicode noncharacter and its code. So do a mark or a stand-in that a message holds.
pub const MARK: char = '\u{fdd0}';
const CODE_DIGITS: usize = 7;

/// Which characters of a text are hidden from a template.
#[derive(Clone, Copy)]
pub struct Protection<'a> {
    /// The first character of each of these is hidden.
    pub markers: &'a TokenSet,
    /// These are hidden wherever they stand.
    pub characters: &'a [char],
    /// Nothing of these is hidden.
    pub exempt: &'a [&'a str],
}

impl<'a> Protection<'a> {
    pub fn of(markers: &'a TokenSet) -> Self {
        Self { markers, characters: &[], exempt: &[] }
    }

    pub fn apply(self, text: &str) -> String {
        let mut protected = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(character) = rest.chars().next() {
            let mut length = character.len_utf8();
            let is_reserved = character == MARK || u32::from(character) >= STAND_IN_PLANE;
            if !is_reserved && !self.characters.contains(&character) && self.markers.at_start(rest.as_bytes()).is_none()
            {
                protected.push(character);
            } else if let Some(tag) = self.exempt.iter().find(|&tag| rest.starts_with(tag)) {
                protected += tag;
                length = tag.len();
            } else if let Some(stand_in) = char::from_u32(STAND_IN_PLANE + u32::from(character)) {
                protected.push(stand_in);
            } else {
                protected += &format!("{MARK}{:0CODE_DIGITS$}", u32::from(character));
            }
            rest = &rest[length..];
        }
        protected
    }
}

/// The character that this one stands in for, or else itself.
pub fn original(character: char) -> char {
    u32::from(character).checked_sub(STAND_IN_PLANE).and_then(char::from_u32).unwrap_or(character)
}

pub fn restore(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut pieces = text.split(MARK);
    let mut restored: String = pieces.next().unwrap_or_default().chars().map(original).collect();
    for piece in pieces {
        let decoded = piece
            .split_at_checked(CODE_DIGITS)
            .and_then(|(code, rest)| Some((char::from_u32(code.parse().ok()?)?, rest)));
        let (character, rest) = decoded.unwrap_or((MARK, piece));
        restored.push(character);
        restored.extend(rest.chars().map(original));
    }
    restored.into()
}
