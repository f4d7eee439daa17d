//! Cuts text into the words that BPE merges within. The rules are regular expressions with look-ahead in their
//! original form; written out, they need no regex engine and take linear time.

use crate::vocabulary::SplitRule;
use unicode_general_category::GeneralCategory::*;
use unicode_general_category::get_general_category;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Number,
    Space,
    Other,
}

fn class(character: char) -> Class {
    match get_general_category(character) {
        UppercaseLetter | LowercaseLetter | TitlecaseLetter | ModifierLetter | OtherLetter => Class::Letter,
        DecimalNumber | LetterNumber | OtherNumber => Class::Number,
        _ if character.is_whitespace() => Class::Space,
        _ => Class::Other,
    }
}

pub fn for_each_word(rule: SplitRule, text: &str, mut visit: impl FnMut(&str)) {
    let word_length = |text: &str| match rule {
        SplitRule::Gpt2 | SplitRule::SmolLm => gpt2_word_length(text),
        SplitRule::Llama3 => llama3_word_length(text, 3),
        SplitRule::Qwen => llama3_word_length(text, 1),
    };
    let mut cut = |mut rest: &str| {
        while let Some(length) = word_length(rest) {
            visit(&rest[..length]);
            rest = &rest[length..];
        }
    };
    let mut start = 0;
    if rule == SplitRule::SmolLm {
        for (at, digit) in text.match_indices(|character| class(character) == Class::Number) {
            cut(&text[start..at]);
            cut(digit);
            start = at + digit.len();
        }
    }
    cut(&text[start..]);
}

const CONTRACTIONS: [&str; 7] = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"];

fn run(text: &str, wanted: Class) -> usize {
    text.find(|character| class(character) != wanted).unwrap_or(text.len())
}

/// White space, less its last character if more follows.
fn space_length(text: &str) -> Option<usize> {
    let spaces = run(text, Class::Space);
    let last = text[..spaces].chars().next_back()?.len_utf8();
    Some(if spaces == text.len() || spaces == last { spaces } else { spaces - last })
}

/// A contraction; or a run of one class after at most one space; or white space.
fn gpt2_word_length(text: &str) -> Option<usize> {
    if let Some(contraction) = CONTRACTIONS.iter().find(|&&word| text.starts_with(word)) {
        return Some(contraction.len());
    }
    let body = text.strip_prefix(' ').unwrap_or(text);
    match body.chars().next().map(class) {
        None | Some(Class::Space) => space_length(text),
        Some(wanted) => Some(text.len() - body.len() + run(body, wanted)),
    }
}

/// A contraction in any case; or letters after at most one mark; or up to `digits` digits; or marks after at most one
/// space, with the line breaks after them; or white space up to its last line break; or white space.
fn llama3_word_length(text: &str, digits: usize) -> Option<usize> {
    const BREAKS: [char; 2] = ['\r', '\n'];
    let first = text.chars().next()?;
    let starts_with = |word: &str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    // The long s is the one other letter that folds to any of theirs.
    if let Some(contraction) = CONTRACTIONS.into_iter().chain(["'ſ"]).find(|word| first == '\'' && starts_with(word)) {
        return Some(contraction.len());
    }
    if class(first) == Class::Number {
        let numbers = text.chars().take(digits).take_while(|&character| class(character) == Class::Number);
        return Some(numbers.map(char::len_utf8).sum());
    }
    let letters = if BREAKS.contains(&first) { 0 } else { run(&text[first.len_utf8()..], Class::Letter) };
    if letters > 0 || class(first) == Class::Letter {
        return Some(first.len_utf8() + letters);
    }
    let body = text.strip_prefix(' ').unwrap_or(text);
    match run(body, Class::Other) {
        0 => text[..run(text, Class::Space)].rfind(BREAKS).map(|last| last + 1).or_else(|| space_length(text)),
        marks => Some(text.len() - body[marks..].trim_start_matches(BREAKS).len()),
    }
}
