//! What a Lark grammar costs to compile.

use super::Meter;
use super::regex::optional_units;
use crate::Result;
use serde_json::Value;
use std::collections::BTreeMap;

/// Symbols, and alternatives, cost the square of their number.
const WORD_PAIRS_PER_UNIT: u64 = 1_000;
const ALTERNATIVE_PAIRS_PER_UNIT: u64 = 100;
/// A byte of a Lark string that ignores case, or of the text whose substrings `%regex` allows.
const EXPANDED_BYTE: u64 = 40;
/// More optional parts than this are far past the limit, and so is a terminal that is this many references deep.
const MANY_PARTS: u64 = 1 << 20;
const MAX_TERMINAL_DEPTH: usize = 200;

impl Meter {
    /// Finds the regular expressions and the schemas in a Lark grammar.
    pub fn lark(&mut self, mut lark: &str) -> Result<()> {
        self.spend(lark.len() as u64 + (words(lark).count() as u64).pow(2) / WORD_PAIRS_PER_UNIT)?;
        self.spend(optional_units(Terminals::of(lark).most_optional_parts()))?;
        let mut optional_parts = 0;
        let mut alternatives = 0;
        while let Some(start) = lark.find(['"', '/', '#', '%', '?', '*', '[', '{', '~', '|']) {
            let rest = &lark[start..];
            lark = if let Some(after) = rest.strip_prefix(['?', '*', '[', '{', '~']) {
                optional_parts += 1;
                after
            } else if let Some(after) = rest.strip_prefix('|') {
                alternatives += 1;
                after
            } else if rest.starts_with("//") || rest.starts_with('#') {
                rest.split_once('\n').map_or("", |(_, next)| next)
            } else if let Some(json) = rest.strip_prefix("%json") {
                let (schema, after) = leading_json(json);
                self.schema(&schema)?;
                after
            } else if let Some(json) = rest.strip_prefix("%regex") {
                let (_, after) = leading_json(json);
                self.spend(EXPANDED_BYTE * (json.len() - after.len()) as u64)?;
                after
            } else if let Some(directive) = rest.strip_prefix('%') {
                directive
            } else {
                let (inner, after) = delimited(rest);
                if rest.starts_with('/') {
                    let flags = after.split(|letter| !"imslux".contains(letter)).next().unwrap_or_default();
                    self.regex(&if flags.contains('i') { format!("(?i){inner}") } else { inner.to_owned() })?;
                } else if after.starts_with('i') {
                    self.spend(EXPANDED_BYTE * inner.len() as u64)?;
                }
                after
            };
        }
        self.spend(optional_units(optional_parts) + u64::pow(alternatives, 2) / ALTERNATIVE_PAIRS_PER_UNIT)
    }
}

/// The value that `text` starts with, and what follows. After one that is malformed, llguidance reads no further.
fn leading_json(text: &str) -> (Value, &str) {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    match values.next() {
        Some(Ok(value)) => (value, &text[values.byte_offset()..]),
        _ => (Value::Null, ""),
    }
}

/// What stands between the first character of `text` and its next like that is not escaped, and what follows.
fn delimited(text: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let is_end = |character| {
        let is_end = !is_escaped && text.starts_with(character);
        is_escaped = !is_escaped && character == '\\';
        is_end
    };
    text[1..].split_once(is_end).unwrap_or((&text[1..], ""))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// A terminal is written out wherever another names it, so a few lines can double it many times over.
#[derive(Default)]
struct Terminals<'a> {
    lines: BTreeMap<&'a str, Vec<&'a str>>,
    optional_parts: BTreeMap<&'a str, u64>,
}

impl<'a> Terminals<'a> {
    fn of(lark: &'a str) -> Self {
        let mut terminals = Self::default();
        let mut current = "";
        for line in lark.lines() {
            let body = match line.split_once(':') {
                Some((head, body)) if !head.trim_start().starts_with('|') => {
                    current = words(head).next().unwrap_or_default();
                    body
                }
                _ => line,
            };
            if current.contains(char::is_uppercase) {
                terminals.lines.entry(current).or_default().push(body);
            }
        }
        terminals
    }

    fn most_optional_parts(mut self) -> u64 {
        let names: Vec<_> = self.lines.keys().copied().collect();
        names.into_iter().map(|name| self.count(name, 0)).max().unwrap_or(0)
    }

    fn count(&mut self, name: &'a str, depth: usize) -> u64 {
        // Its lines are taken out, so a terminal that spells its own name in a string counts once.
        let Some(lines) = self.lines.remove(name) else { return self.optional_parts.get(name).copied().unwrap_or(0) };
        if depth > MAX_TERMINAL_DEPTH {
            return MANY_PARTS;
        }
        let mut parts = 0;
        for line in lines {
            parts += line.matches(['?', '*', '[']).count() as u64;
            parts += words(line).map(|word| self.count(word, depth + 1)).sum::<u64>();
        }
        *self.optional_parts.entry(name).or_insert(parts.min(MANY_PARTS))
    }
}
