//! BERT's tokenizer: cleans a text, cuts it at spaces and punctuation, and covers each word with the longest pieces.

use icu_normalizer::DecomposingNormalizerBorrowed;
use unicode_general_category::GeneralCategory::*;
use unicode_general_category::get_general_category;

/// Marks a piece that goes on a word.
pub const CONTINUES: &str = "##";
const MAX_WORD_CHARACTERS: usize = 100;

/// The ideographs, which stand alone since their texts have no spaces.
fn is_ideograph(character: char) -> bool {
    matches!(
        u32::from(character),
        0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x2a6df | 0x2a700..=0x2b81f | 0x2b920..=0x2ceaf | 0x2f800..=0x2fa1f
    )
}

fn is_punctuation(character: char) -> bool {
    character.is_ascii_punctuation()
        || matches!(
            get_general_category(character),
            ConnectorPunctuation
                | DashPunctuation
                | OpenPunctuation
                | ClosePunctuation
                | InitialPunctuation
                | FinalPunctuation
                | OtherPunctuation
        )
}

/// Returns the words with spaces between them.
pub fn words(text: &str, lowercases: bool, strips_accents: bool) -> String {
    let mut clean = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' | '\n' | '\r' => clean.push(' '),
            _ if character == '\u{fffd}'
                || matches!(get_general_category(character), Control | Format | PrivateUse) => {}
            _ if is_ideograph(character) => clean.extend([' ', character, ' ']),
            _ => clean.push(character),
        }
    }
    let clean =
        if strips_accents { DecomposingNormalizerBorrowed::new_nfd().normalize(&clean) } else { (&clean).into() };
    let mut spaced = String::with_capacity(clean.len());
    for character in clean.chars().filter(|&mark| !strips_accents || get_general_category(mark) != NonspacingMark) {
        match character {
            _ if is_punctuation(character) => spaced.extend([' ', character, ' ']),
            // By the character, so that a final sigma is like any other.
            _ if lowercases => spaced.extend(character.to_lowercase()),
            _ => spaced.push(character),
        }
    }
    spaced
}

/// `None` if some part of the word has no piece.
pub fn pieces(word: &str, id: impl Fn(&str) -> Option<u32>) -> Option<Vec<u32>> {
    if word.chars().count() > MAX_WORD_CHARACTERS {
        return None;
    }
    let (mut ids, mut rest) = (Vec::new(), word);
    while !rest.is_empty() {
        let prefix = if ids.is_empty() { "" } else { CONTINUES };
        let spelt = format!("{prefix}{rest}");
        let mut ends = (1..=rest.len()).rev().filter(|&end| rest.is_char_boundary(end));
        let (piece, end) = ends.find_map(|end| Some((id(&spelt[..prefix.len() + end])?, end)))?;
        ids.push(piece);
        rest = &rest[end..];
    }
    Some(ids)
}
