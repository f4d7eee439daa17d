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

fn class_with_marks(character: char) -> Class {
    let is_mark = matches!(get_general_category(character), NonspacingMark | SpacingMark | EnclosingMark);
    if is_mark { Class::Letter } else { class(character) }
}

pub fn for_each_word(rule: SplitRule, text: &str, mut visit: impl FnMut(&str)) {
    let word_length = |text: &str| match rule {
        SplitRule::Gpt2 | SplitRule::SmolLm => gpt2_word_length(text),
        SplitRule::Llama3 => llama3_word_length(text, 3, class),
        SplitRule::Qwen => llama3_word_length(text, 1, class),
        SplitRule::Qwen35 => llama3_word_length(text, 1, class_with_marks),
        SplitRule::Gpt4o => gpt4o_word_length(text),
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
const BREAKS: [char; 2] = ['\r', '\n'];

fn run(text: &str, wanted: Class) -> usize {
    run_of(text, |character| class(character) == wanted)
}

fn run_of(text: &str, is_wanted: impl Fn(char) -> bool) -> usize {
    text.find(|character| !is_wanted(character)).unwrap_or(text.len())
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

/// Of a contraction in any case.
fn contraction_length(text: &str) -> Option<usize> {
    let starts_with = |word: &str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    text.strip_prefix('\'')?;
    // The long s is the one other letter that folds to any of theirs.
    CONTRACTIONS.into_iter().chain(["'ſ"]).find(|word| starts_with(word)).map(str::len)
}

/// A contraction; or letters after at most one sign; or what [`other_length`] takes.
fn llama3_word_length(text: &str, digits: usize, class: fn(char) -> Class) -> Option<usize> {
    let first = text.chars().next()?;
    if let Some(length) = contraction_length(text) {
        return Some(length);
    }
    if class(first) != Class::Number && !BREAKS.contains(&first) {
        let letters = run_of(&text[first.len_utf8()..], |character| class(character) == Class::Letter);
        if letters > 0 || class(first) == Class::Letter {
            return Some(first.len_utf8() + letters);
        }
    }
    other_length(text, digits, &BREAKS, class)
}

/// Capitals and then small letters, after at most one sign and with any contraction; or what [`other_length`] takes.
fn gpt4o_word_length(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    let may_lead = !BREAKS.contains(&first) && matches!(class(first), Class::Space | Class::Other);
    let starts = [if may_lead { first.len_utf8() } else { 0 }, 0];
    let with_small = |start: usize| Some(start + ending_in_small(&text[start..])?);
    let only_capitals = |start: usize| Some(start + run_of(&text[start..], may_be_capital)).filter(|&end| end > start);
    match starts.into_iter().find_map(with_small).or_else(|| starts.into_iter().find_map(only_capitals)) {
        Some(end) => Some(end + contraction_length(&text[end..]).unwrap_or(0)),
        None => other_length(text, 3, &['\r', '\n', '/'], class),
    }
}

// Marks, and the letters of scripts without case, count as both.

fn may_be_capital(character: char) -> bool {
    class_with_marks(character) == Class::Letter && get_general_category(character) != LowercaseLetter
}

fn may_be_small(character: char) -> bool {
    class_with_marks(character) == Class::Letter
        && !matches!(get_general_category(character), UppercaseLetter | TitlecaseLetter)
}

/// Any capitals, and at least one small letter.
fn ending_in_small(text: &str) -> Option<usize> {
    let capitals = run_of(text, may_be_capital);
    let end = match run_of(&text[capitals..], may_be_small) {
        0 => text[..capitals].trim_end_matches(|character| !may_be_small(character)).len(),
        small => capitals + small,
    };
    (end > 0).then_some(end)
}

/// Up to `digits` digits; or signs after at most one space, with any `trailers`; or white space up to its last line
/// break; or white space.
fn other_length(text: &str, digits: usize, trailers: &[char], class: fn(char) -> Class) -> Option<usize> {
    let numbers = text.chars().take(digits).take_while(|&character| class(character) == Class::Number);
    let body = text.strip_prefix(' ').unwrap_or(text);
    match (numbers.map(char::len_utf8).sum(), run_of(body, |character| class(character) == Class::Other)) {
        (0, 0) => text[..run(text, Class::Space)].rfind(BREAKS).map(|last| last + 1).or_else(|| space_length(text)),
        (0, signs) => Some(text.len() - body[signs..].trim_start_matches(trailers).len()),
        (number, _) => Some(number),
    }
}
