//! Cuts text into the words that BPE merges within. The rules are regular expressions with look-ahead in their
//! original form; written out, they need no regex engine and take linear time.

use crate::format::SplitRule;
use unicode_general_category::{GeneralCategory::*, get_general_category};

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
    let mut gpt2 = |mut rest: &str| {
        while let Some(length) = gpt2_word_length(rest) {
            visit(&rest[..length]);
            rest = &rest[length..];
        }
    };
    let mut start = 0;
    if rule == SplitRule::SmolLm {
        for (at, digit) in text.match_indices(|character| class(character) == Class::Number) {
            gpt2(&text[start..at]);
            gpt2(digit);
            start = at + digit.len();
        }
    }
    gpt2(&text[start..]);
}

/// A contraction; or a run of one class after at most one space; or white space, less its last character if more follows.
fn gpt2_word_length(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    if let Some(contraction) =
        ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"].iter().find(|&&word| text.starts_with(word))
    {
        return Some(contraction.len());
    }
    let run = |text: &str, wanted| text.find(|character| class(character) != wanted).unwrap_or(text.len());
    let body = text.strip_prefix(' ').unwrap_or(text);
    if let Some(wanted) = body.chars().next().map(class).filter(|&class| class != Class::Space) {
        return Some(text.len() - body.len() + run(body, wanted));
    }
    let spaces = run(text, Class::Space);
    let last = text[..spaces].chars().next_back()?.len_utf8();
    Some(if spaces == text.len() || spaces == first.len_utf8() { spaces } else { spaces - last })
}
