//! Readies a schema's patterns, which are written for JavaScript, for llguidance, which has no look-ahead.

use crate::Result;
use crate::cost::Meter;
use crate::look_ahead::{self, NEGATIVE, POSITIVE};
use crate::schemas::subschemas;
use regex_syntax::hir::{Hir, HirKind, Look};
use serde_json::{Value, json};

/// Rewriting can make a pattern 30 times as long.
const UNITS_PER_BYTE: u64 = 4;

/// In a schema, `\d` and `\w` are ASCII.
pub fn with_ascii_classes(pattern: &str) -> String {
    llguidance::regex_to_lark(pattern, "dw")
}

/// A lenient schema goes on without a pattern that cannot be enforced.
pub fn prepare(schema: &mut Value, is_lenient: bool, meter: &mut Meter) -> Result<()> {
    for subschema in subschemas(schema) {
        prepare(subschema, is_lenient, meter)?;
    }
    let Some(pattern) = schema["pattern"].as_str().map(str::to_owned) else { return Ok(()) };
    meter.spend(pattern.len() as u64 * UNITS_PER_BYTE)?;
    let narrowed = with_javascripts_classes(&with_certain_pictographs(&pattern));
    let named = with_named_look_aheads(&with_ascii_classes(&narrowed));
    schema["pattern"] = narrowed.into();
    meter.regex(&named)?;
    let replacements = match replacements(&named, meter)? {
        Ok(None) => return Ok(()),
        Ok(Some(replacements)) => replacements,
        Err(_) if is_lenient => Vec::new(),
        Err(reason) => return Err(format!("the pattern {pattern:.100} cannot be enforced: {reason}")),
    };
    let Value::Object(keywords) = schema else { return Ok(()) };
    keywords.shift_remove("pattern");
    if let Value::Array(all) = keywords.entry("allOf").or_insert(json!([])) {
        all.extend(replacements.into_iter().map(|pattern| json!({ "pattern": pattern })));
    }
    Ok(())
}

/// Unicode 17 took the pictographs that are no emoji out of this class, so validators disagree on those. A pattern that
/// negates nothing allows less without them.
fn with_certain_pictographs(pattern: &str) -> String {
    if pattern.contains("[^") || pattern.contains("(?!") {
        return pattern.to_owned();
    }
    pattern.replace(r"\p{Extended_Pictographic}", r"[\p{Extended_Pictographic}&&\p{Emoji}]")
}

/// Replaces pieces of a pattern. At each character or escape, `replace` gets the rest of the pattern and whether that is
/// within a class, and may return a length and what to write in its place.
fn rewritten(pattern: &str, replace: impl Fn(&str, bool) -> Option<(usize, String)>) -> String {
    let mut text = String::new();
    let mut rest = pattern;
    let mut class_depth = 0usize;
    while let Some(character) = rest.chars().next() {
        if let Some((length, replacement)) = replace(rest, class_depth > 0) {
            text += &replacement;
            rest = &rest[length..];
            continue;
        }
        let mut length = character.len_utf8();
        match character {
            '\\' => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' => class_depth += 1,
            ']' => class_depth = class_depth.saturating_sub(1),
            _ => {}
        }
        text += &rest[..length];
        rest = &rest[length..];
    }
    text
}

/// JavaScript's white space has U+FEFF and lacks U+0085, and its dot stops at three more line ends.
fn with_javascripts_classes(pattern: &str) -> String {
    const SPACES: &str = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff";
    let has_plain_dots = !pattern.contains("(?s");
    rewritten(pattern, |rest, in_class| match rest.as_bytes() {
        [b'\\', b's', ..] => Some((2, format!("[{SPACES}]"))),
        [b'\\', b'S', ..] => Some((2, format!("[^{SPACES}]"))),
        [b'.', ..] if has_plain_dots && !in_class => Some((1, r"[^\n\r\u2028\u2029]".to_owned())),
        _ => None,
    })
}

/// Turns look-aheads into named groups, which regex-syntax can parse.
fn with_named_look_aheads(pattern: &str) -> String {
    rewritten(pattern, |rest, in_class| match rest.as_bytes() {
        [b'(', b'?', b'=', ..] if !in_class => Some((3, format!("(?<{POSITIVE}{}>", rest.len()))),
        [b'(', b'?', b'!', ..] if !in_class => Some((3, format!("(?<{NEGATIVE}{}>", rest.len()))),
        _ => None,
    })
}

/// Patterns without look-ahead that a string matches all of just if it matches this one; `None` if it has none.
/// The outer error is the meter's, and the inner one says why the pattern cannot be enforced.
fn replacements(named: &str, meter: &mut Meter) -> Result<Result<Option<Vec<String>>>> {
    let hir = match regex_syntax::parse(named) {
        Ok(hir) => hir,
        Err(regex_syntax::Error::Parse(error)) => return Ok(Err(error.kind().to_string())),
        Err(regex_syntax::Error::Translate(error)) => return Ok(Err(error.kind().to_string())),
        Err(other) => return Ok(Err(other.to_string())),
    };
    if hir.properties().look_set().contains_word() {
        return Ok(Err("word boundaries are not supported".to_owned()));
    }
    if !look_ahead::is_in(&hir) {
        return Ok(Ok(None));
    }
    let mut patterns = Vec::new();
    for condition in conditions(hir) {
        if !look_ahead::is_in(&condition) {
            patterns.push(look_ahead::written(&condition));
        } else if let Some(pattern) = look_ahead::removed(&condition, meter)? {
            patterns.push(pattern);
        } else {
            return Ok(Err("its look-aheads are too intricate".to_owned()));
        }
    }
    Ok(Ok(Some(patterns)))
}

/// Each look-ahead at the very start is a condition of its own, which keeps the automata small or spares them.
fn conditions(hir: Hir) -> Vec<Hir> {
    let start = Hir::look(Look::Start);
    let HirKind::Concat(parts) = hir.kind() else { return vec![hir] };
    if parts[0] != start {
        return vec![hir];
    }
    let leading = parts[1..].iter().take_while(|part| look_ahead::of(part).is_some()).count();
    let (look_aheads, rest) = parts[1..].split_at(leading);
    let own = look_aheads.iter().map(|part| match look_ahead::of(part) {
        Some((true, inner)) => vec![inner.clone()],
        _ => vec![part.clone()],
    });
    own.chain([rest.to_vec()]).map(|parts| Hir::concat([vec![start.clone()], parts].concat())).collect()
}
