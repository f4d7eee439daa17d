//! A JSON schema as a Lark grammar of Gemma 4's notation, which llguidance's own schemas cannot describe.
//!
//! The schema has been rewritten. The grammar may allow less than it does: an object with properties has no others, and a
//! format is its usual form.

use super::notation::{ANYTHING, MAX_BYTES, literal};
use super::schema::usual_form;
use crate::text::{GEMMA_QUOTE, gemma_value};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Fails with what cannot be enforced.
type Made = Result<String, String>;

const UNSUPPORTED: [&str; 4] = ["maxProperties", "minProperties", "oneOf", "patternProperties"];
/// Those that say what a value is, of which only `type` may stand beside a choice or a reference.
const SHAPING: [&str; 16] = [
    "additionalProperties",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "items",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "multipleOf",
    "pattern",
    "prefixItems",
    "properties",
    "required",
];
/// Only the first of these in a schema is followed.
const ALTERNATIVES: [&str; 4] = ["const", "enum", "$ref", "anyOf"];
const TYPES: [&str; 6] = ["string", "number", "boolean", "null", "array", "object"];

struct Writer<'a> {
    root: &'a Value,
    is_lenient: bool,
    lark: String,
    count: usize,
    /// Each reference's rule, and those that are still to be written.
    references: BTreeMap<&'a str, String>,
    waiting: Vec<(String, &'a Value)>,
}

pub fn grammar(schema: &Value) -> Made {
    let (quote, is_lenient) = (literal(GEMMA_QUOTE), schema["x-guidance"]["lenient"] == true);
    let lark = format!(
        "QUOTE: {quote}\nUNQUOTED: {ANYTHING} & ~({ANYTHING} QUOTE {ANYTHING})\nKEY: /[\\w.-]{{1,64}}:/\n\
         STRING: QUOTE UNQUOTED QUOTE\nNUMBER: /-?(0|[1-9][0-9]*)(\\.[0-9]+)?/\n\
         any: STRING | NUMBER | \"true\" | \"false\" | \"null\" | \"[\" (any (\",\" any)*)? \"]\" \
         | \"{{\" (KEY any (\",\" KEY any)*)? \"}}\"\n"
    );
    let waiting = vec![("start".to_owned(), schema)];
    let mut writer = Writer { root: schema, is_lenient, lark, count: 0, references: BTreeMap::new(), waiting };
    while let Some((name, schema)) = writer.waiting.pop() {
        let body = writer.value(schema)?;
        writer.lark += &format!("{name}: {body}\n");
    }
    Ok(writer.lark)
}

/// A regular expression in which `\d` and `\w` are ASCII, as they are in a schema.
fn regex(pattern: &str) -> String {
    let (mut text, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character, (character == '\\').then(|| characters.next()).flatten()) {
            ('/', _) => text += "\\/",
            ('\n', _) => text += "\\n",
            (_, Some('d')) => text += "[0-9]",
            (_, Some('w')) => text += "[0-9A-Za-z_]",
            (_, escaped) => text.extend([character].into_iter().chain(escaped)),
        }
    }
    format!("/({text})/")
}

/// A terminal for the strings that a pattern matches, anywhere in them.
fn search(pattern: &str) -> String {
    let branches = top_level_branches(pattern).into_iter().map(|branch| {
        let (before, rest) = branch.strip_prefix('^').map_or((ANYTHING, branch), |rest| ("", rest));
        let anchored = rest.strip_suffix('$').filter(|rest| !rest.ends_with('\\'));
        let (rest, after) = anchored.map_or((rest, ANYTHING), |rest| (rest, ""));
        format!("{before} {} {after}", regex(rest))
    });
    format!("({})", branches.collect::<Vec<_>>().join(" | "))
}

/// Each has anchors of its own, as in `^$|^a+$`.
fn top_level_branches(pattern: &str) -> Vec<&str> {
    let mut depth = 0usize;
    let mut in_class = false;
    let mut is_escaped = false;
    let is_bar = |character| {
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '[' | ']' => in_class = character == '[',
            _ if in_class => {}
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => return character == '|' && depth == 0,
        }
        false
    };
    pattern.split(is_bar).collect()
}

/// `wanted` is a schema's `type`, which may be absent.
fn has_type(value: &Value, wanted: &Value) -> bool {
    match wanted.as_str() {
        Some("string") => value.is_string(),
        Some("number") => value.is_number(),
        Some("integer") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        Some("boolean") => value.is_boolean(),
        Some("null") => value.is_null(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        _ => wanted.as_array().is_none_or(|types| types.iter().any(|wanted| has_type(value, wanted))),
    }
}

impl<'a> Writer<'a> {
    /// Adds a rule, or with a capital `kind` a terminal, and returns its name.
    fn define(&mut self, kind: &str, body: &str) -> String {
        self.count += 1;
        self.lark += &format!("{kind}{}: {body}\n", self.count);
        format!("{kind}{}", self.count)
    }

    /// A strict schema is refused. Any other goes on without the thing.
    fn cannot_enforce(&self, what: String) -> Result<(), String> {
        if self.is_lenient { Ok(()) } else { Err(what) }
    }

    fn refuse(&self, schema: &Value, keywords: &[&str]) -> Result<(), String> {
        let found = keywords.iter().find(|&&keyword| schema.get(keyword).is_some());
        found.map_or(Ok(()), |keyword| self.cannot_enforce(format!("the keyword {keyword}")))
    }

    fn value(&mut self, schema: &'a Value) -> Made {
        if *schema == false {
            self.cannot_enforce("a schema of false".to_owned())?;
        }
        // A part of the schema may be written many times over, at every level.
        if self.lark.len() > MAX_BYTES {
            return Err("a schema this large, which passes the limit of 1 MiB,".to_owned());
        }
        self.refuse(schema, &UNSUPPORTED)?;
        let is_pattern = |part: &Value| part.as_object().is_some_and(|part| part.keys().all(|key| key == "pattern"));
        match schema["allOf"].as_array().map(Vec::as_slice) {
            Some(parts) if schema["type"] == "string" && parts.iter().all(is_pattern) => {
                self.refuse(schema, &ALTERNATIVES)?;
            }
            // Pydantic 1 wraps a reference in this, to give it a description.
            Some([only]) if schema.as_object().is_some_and(|keywords| keywords.len() == 1) => return self.value(only),
            _ => self.refuse(schema, &["allOf"])?,
        }
        let constants = schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice));
        let mut given = ALTERNATIVES.iter().filter(|&&keyword| schema.get(keyword).is_some());
        if given.next().is_some() {
            self.refuse(schema, &SHAPING)?;
            self.refuse(schema, &given.copied().filter(|&keyword| keyword != "enum").collect::<Vec<_>>())?;
        }
        let choices: Vec<String> = if let Some(constants) = constants {
            constants
                .iter()
                .filter(|constant| has_type(constant, &schema["type"]))
                .map(|constant| literal(&gemma_value(constant)))
                .collect()
        } else if let Some(reference) = schema["$ref"].as_str() {
            return self.reference(reference);
        } else if let Some(choices) = schema["anyOf"].as_array() {
            choices
                .iter()
                .filter(|&choice| *choice != false)
                .map(|choice| self.value(choice))
                .collect::<Result<_, _>>()?
        } else {
            let types: Vec<&str> = match &schema["type"] {
                Value::String(name) => vec![name],
                Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
                _ if SHAPING.iter().all(|keyword| schema.get(keyword).is_none()) => return Ok("any".to_owned()),
                _ => TYPES.to_vec(),
            };
            types.into_iter().map(|name| self.typed(schema, name)).collect::<Result<_, _>>()?
        };
        if choices.is_empty() {
            self.cannot_enforce("an empty enum, anyOf or type".to_owned())?;
            return Ok("any".to_owned());
        }
        Ok(self.define("choice", &choices.join(" | ")))
    }

    fn reference(&mut self, reference: &'a str) -> Made {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let (target, name) = (target.ok_or(format!("the $ref {reference}"))?, format!("ref{}", self.references.len()));
        let name = self.references.entry(reference).or_insert_with(|| {
            self.waiting.push((name.clone(), target));
            name
        });
        Ok(name.clone())
    }

    fn typed(&mut self, schema: &'a Value, name: &str) -> Made {
        Ok(match name {
            "null" => "\"null\" | \"None\"".to_owned(),
            "boolean" => "\"true\" | \"false\"".to_owned(),
            "number" | "integer" => {
                let mut number = json!({ "type": name, "x-guidance": { "whitespace_flexible": false } });
                for key in ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"] {
                    schema.get(key).inspect(|&bound| number[key] = bound.clone());
                }
                self.define("number", &format!("%json {number}"))
            }
            "string" => self.string(schema)?,
            "array" => self.array(schema)?,
            "object" => self.object(schema)?,
            other => {
                self.cannot_enforce(format!("the type {other:.40}"))?;
                "any".to_owned()
            }
        })
    }

    fn array(&mut self, schema: &'a Value) -> Made {
        let tuple = schema["prefixItems"].as_array().map_or(&[][..], Vec::as_slice);
        let least = schema["minItems"].as_u64().unwrap_or(0);
        let mut most = schema["maxItems"].as_u64();
        if schema["items"] == false {
            most = Some(most.unwrap_or(u64::MAX).min(tuple.len() as u64));
        }
        if most.is_some_and(|most| most < least) {
            self.cannot_enforce("a list that cannot have its minItems".to_owned())?;
        }
        // The first item has no comma before it, so it is written as part of the tuple.
        let written = (tuple.len().max(1) as u64).min(most.unwrap_or(u64::MAX));
        let mut rest = String::new();
        if most != Some(written) {
            let most = most.map_or(String::new(), |most| (most - written).to_string());
            rest = format!("(\",\" {}){{{},{most}}}", self.value(&schema["items"])?, least.saturating_sub(written));
        }
        for index in (0..written).rev() {
            let item = self.value(tuple.get(index as usize).unwrap_or(&schema["items"]))?;
            let comma = if index > 0 { "\",\"" } else { "" };
            rest = self.define("items", &format!("({comma} {item} {rest}){}", if index < least { "" } else { "?" }));
        }
        Ok(format!("\"[\" {rest} \"]\""))
    }

    fn string(&mut self, schema: &Value) -> Made {
        let most = schema["maxLength"].as_u64().map_or(String::new(), |most| most.to_string());
        let mut body = format!("UNQUOTED & /(?s:.{{{},{most}}})/", schema["minLength"].as_u64().unwrap_or(0));
        let parts = [schema].into_iter().chain(schema["allOf"].as_array().into_iter().flatten());
        for pattern in parts.filter_map(|part| part["pattern"].as_str()) {
            if ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|opener| pattern.contains(opener)) {
                self.cannot_enforce("a pattern that looks ahead or behind".to_owned())?;
            } else {
                body += &format!(" & {}", search(pattern));
            }
        }
        if let Some(form) = schema["format"].as_str().and_then(usual_form) {
            body += &format!(" & {}", regex(&form));
        }
        Ok(self.define("STRING", &format!("QUOTE ({body}) QUOTE")))
    }

    /// Keys come in the order that the template writes them in.
    fn object(&mut self, schema: &'a Value) -> Made {
        // Each key's schema, and whether it is required.
        let mut fields: BTreeMap<(String, &str), (&'a Value, bool)> = BTreeMap::new();
        for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            fields.entry((key.to_lowercase(), key)).or_insert((&schema["additionalProperties"], true));
        }
        for (key, value) in schema["properties"].as_object().into_iter().flatten() {
            fields.entry((key.to_lowercase(), key.as_str())).or_insert((value, false)).0 = value;
        }
        fields.retain(|_, (value, is_required)| **value != false || *is_required);
        let patterned = schema["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
        let other = patterned.unwrap_or(&schema["additionalProperties"]);
        if fields.is_empty() && *other != false && schema["properties"].as_object().is_none_or(|all| all.is_empty()) {
            let value = self.value(other)?;
            return Ok(format!("\"{{\" (KEY {value} (\",\" KEY {value})*)? \"}}\""));
        }
        // From the last field back: what may follow when no field has come yet, and when one has.
        let (mut first, mut later) = ("\"}\"".to_owned(), "\"}\"".to_owned());
        for ((_, key), (value, is_required)) in fields.into_iter().rev() {
            if key.is_empty() || key.trim() != key || key.contains(['{', '}', '[', ']', ',', ':', '<']) {
                self.cannot_enforce(format!("the property name {key:?}"))?;
                continue;
            }
            let field = format!("{} {} {later}", literal(&format!("{key}:")), self.value(value)?);
            let or = |rest: &str| if is_required { String::new() } else { format!(" | {rest}") };
            first = self.define("first", &format!("{field}{}", or(&first)));
            later = self.define("later", &format!("\",\" {field}{}", or(&later)));
        }
        Ok(format!("\"{{\" {first}"))
    }
}
