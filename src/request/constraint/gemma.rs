//! A JSON schema as a Lark grammar of Gemma 4's notation, which llguidance's own schemas cannot describe.
//!
//! It may allow less than the schema does: an object with properties has no others, and a format is its usual form.

use super::notation::{ANYTHING, MAX_BYTES, literal};
use super::schema::usual_form;
use crate::text::{GEMMA_QUOTE, gemma_value};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Fails with what cannot be enforced.
type Made = Result<String, String>;

const UNSUPPORTED: [&str; 7] =
    ["additionalItems", "allOf", "maxProperties", "minProperties", "oneOf", "patternProperties", "prefixItems"];
/// Those that say what a value is, of which only `type` may stand beside a choice or a reference.
const SHAPING: [&str; 15] = [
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

    fn refuse(&self, schema: &Value, keywords: &[&str]) -> Result<(), String> {
        let found = keywords.iter().find(|&&keyword| schema.get(keyword).is_some() && !self.is_lenient);
        found.map_or(Ok(()), |keyword| Err(format!("the keyword {keyword}")))
    }

    fn value(&mut self, schema: &'a Value) -> Made {
        if *schema == false {
            return Err("a schema of false".to_owned());
        }
        // A part of the schema may be written many times over, at every level.
        if self.lark.len() > MAX_BYTES {
            return Err("a schema this large".to_owned());
        }
        self.refuse(schema, &UNSUPPORTED)?;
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
            choices.iter().map(|choice| self.value(choice)).collect::<Result<_, _>>()?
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
            return Err("an empty enum, anyOf or type".to_owned());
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
            "array" => {
                if schema["items"].is_array() {
                    return Err("a list in items".to_owned());
                }
                let (item, least) = (self.value(&schema["items"])?, schema["minItems"].as_u64().unwrap_or(0));
                let most = schema["maxItems"].as_u64().map_or(String::new(), |most| most.saturating_sub(1).to_string());
                let items = match &*most {
                    _ if schema["maxItems"] == 0 => return Ok("\"[\" \"]\"".to_owned()),
                    "0" => item,
                    _ => format!("{item} (\",\" {item}){{{},{most}}}", least.saturating_sub(1)),
                };
                format!("\"[\" ({items}){} \"]\"", if least == 0 { "?" } else { "" })
            }
            "object" => self.object(schema)?,
            other => return Err(format!("the type {other}")),
        })
    }

    fn string(&mut self, schema: &Value) -> Made {
        let most = schema["maxLength"].as_u64().map_or(String::new(), |most| most.to_string());
        let mut body = format!("UNQUOTED & /(?s:.{{{},{most}}})/", schema["minLength"].as_u64().unwrap_or(0));
        if let Some(pattern) = schema["pattern"].as_str() {
            // A pattern may match anywhere. One that matches all of the text certainly does.
            let (before, rest) = pattern.strip_prefix('^').map_or((ANYTHING, pattern), |rest| ("", rest));
            let anchored = rest.strip_suffix('$').filter(|rest| !rest.ends_with('\\'));
            let (rest, after) = anchored.map_or((rest, ANYTHING), |rest| (rest, ""));
            body += &format!(" & ({before} {} {after})", regex(rest));
        }
        let format = match schema["format"].as_str().map(|name| (name, usual_form(name))) {
            Some((_, Some(form))) => form,
            Some((name, None)) if !self.is_lenient => return Err(format!("the format {name}")),
            _ => "(?s:.*)".to_owned(),
        };
        Ok(self.define("STRING", &format!("QUOTE ({body} & {}) QUOTE", regex(&format))))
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
        if fields.is_empty() && schema["additionalProperties"] != false {
            let value = self.value(&schema["additionalProperties"])?;
            return Ok(format!("\"{{\" (KEY {value} (\",\" KEY {value})*)? \"}}\""));
        }
        // From the last field back: what may follow when no field has come yet, and when one has.
        let (mut first, mut later) = ("\"}\"".to_owned(), "\"}\"".to_owned());
        for ((_, key), (value, is_required)) in fields.into_iter().rev() {
            if key.is_empty() || key.trim() != key || key.contains(['{', '}', '[', ']', ',', ':', '<']) {
                return Err(format!("the property name {key:?}"));
            }
            let field = format!("{} {} {later}", literal(&format!("{key}:")), self.value(value)?);
            let or = |rest: &str| if is_required { String::new() } else { format!(" | {rest}") };
            first = self.define("first", &format!("{field}{}", or(&first)));
            later = self.define("later", &format!("\",\" {field}{}", or(&later)));
        }
        Ok(format!("\"{{\" {first}"))
    }
}
