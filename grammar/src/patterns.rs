//! Readies a schema's patterns, which are written for JavaScript, for llguidance, which has no look-ahead.

use crate::Result;
use crate::cost::Meter;
use crate::look_ahead::{self, NEGATIVE, POSITIVE};
use crate::schemas::subschemas;
use regex_syntax::hir::{Hir, HirKind, Look};
use serde_json::{Value, json};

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
    let named = with_named_look_aheads(&with_ascii_classes(&pattern));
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

/// Turns look-aheads into named groups, which regex-syntax can parse.
fn with_named_look_aheads(pattern: &str) -> String {
    let mut named = String::new();
    let mut rest = pattern;
    let mut class_depth = 0usize;
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        let name = if rest.starts_with("(?=") { Some(POSITIVE) } else { rest.starts_with("(?!").then_some(NEGATIVE) };
        match (character, name) {
            (_, Some(name)) if class_depth == 0 => {
                named += &format!("(?<{name}{}>", rest.len());
                rest = &rest["(?=".len()..];
                continue;
            }
            ('\\', _) => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            ('[', _) => class_depth += 1,
            (']', _) => class_depth = class_depth.saturating_sub(1),
            _ => {}
        }
        named += &rest[..length];
        rest = &rest[length..];
    }
    named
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
            patterns.push(condition.to_string());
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
