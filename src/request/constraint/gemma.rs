//! A JSON schema as a Lark grammar of Gemma 4's notation, which llguidance's own schemas cannot describe.
//!
//! The schema has been rewritten. The grammar may allow less than it does: an object with properties has no others, and a
//! format is its usual form.

use super::lark_patterns::{regex, search};
use super::notation::{ANYTHING, MAX_BYTES, literal};
use super::schema::usual_form;
use super::types::Types;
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

struct Writer<'a> {
    root: &'a Value,
    is_lenient: bool,
    lark: String,
    count: usize,
    /// Each reference's rule, and those that are still to be written.
    references: BTreeMap<(&'a str, Types), String>,
    waiting: Vec<(String, &'a Value, Types)>,
}

pub fn grammar(schema: &Value) -> Made {
    let (quote, is_lenient) = (literal(GEMMA_QUOTE), schema["x-guidance"]["lenient"] == true);
    let lark = format!(
        "QUOTE: {quote}\nUNQUOTED: {ANYTHING} & ~({ANYTHING} QUOTE {ANYTHING})\nKEY: /[\\w.-]{{1,64}}:/\n\
         STRING: QUOTE UNQUOTED QUOTE\nNUMBER: /-?(0|[1-9][0-9]*)(\\.[0-9]+)?/\n\
         any: STRING | NUMBER | \"true\" | \"false\" | \"null\" | \"[\" (any (\",\" any)*)? \"]\" \
         | \"{{\" (KEY any (\",\" KEY any)*)? \"}}\"\n"
    );
    let waiting = vec![("start".to_owned(), schema, Types::ALL)];
    let mut writer = Writer { root: schema, is_lenient, lark, count: 0, references: BTreeMap::new(), waiting };
    while let Some((name, schema, types)) = writer.waiting.pop() {
        let body = writer.value_of(schema, types)?;
        writer.lark += &format!("{name}: {body}\n");
    }
    Ok(writer.lark)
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
        self.value_of(schema, Types::ALL)
    }

    /// `types` are those that the schemas around this one allow.
    fn value_of(&mut self, schema: &'a Value, types: Types) -> Made {
        let mut choices = self.choices(schema, types)?;
        if choices.is_empty() {
            self.cannot_enforce("a schema that nothing fits".to_owned())?;
            choices = self.choices(&Value::Null, types)?;
        }
        Ok(self.define("choice", &choices.join(" | ")))
    }

    fn choices(&mut self, schema: &'a Value, types: Types) -> Result<Vec<String>, String> {
        // A part of the schema may be written many times over, at every level.
        if self.lark.len() > MAX_BYTES {
            return Err("a schema this large, which passes the limit of 1 MiB,".to_owned());
        }
        let types = types & Types::of_schema(schema);
        let has_any = |keywords: &[&str]| keywords.iter().any(|&keyword| schema.get(keyword).is_some());
        self.refuse(schema, &UNSUPPORTED)?;
        let is_pattern = |part: &Value| part.as_object().is_some_and(|part| part.keys().all(|key| key == "pattern"));
        match schema["allOf"].as_array().map(Vec::as_slice) {
            Some(parts) if parts.iter().all(is_pattern) => self.refuse(schema, &ALTERNATIVES)?,
            // Pydantic 1 wraps a reference in this, to give it a description.
            Some([only]) if !has_any(&SHAPING) && !has_any(&ALTERNATIVES) => return self.choices(only, types),
            _ => self.refuse(schema, &["allOf"])?,
        }
        let mut given = ALTERNATIVES.iter().copied().filter(|&keyword| schema.get(keyword).is_some());
        if given.next().is_some() {
            self.refuse(schema, &SHAPING)?;
            self.refuse(schema, &given.filter(|&keyword| keyword != "enum").collect::<Vec<_>>())?;
        }
        let listed = schema["enum"].as_array().map(Vec::as_slice);
        if let Some(constants) = schema.get("const").map(std::slice::from_ref).or(listed) {
            let is_listed = |constant| schema.get("const").is_none() || listed.is_none_or(|all| all.contains(constant));
            let fitting = constants.iter().filter(|&it| types.includes(Types::of_value(it)) && is_listed(it));
            return Ok(fitting.map(|constant| literal(&gemma_value(constant))).collect());
        }
        if types == Types::NONE {
            return Ok(Vec::new());
        }
        if let Some(reference) = schema["$ref"].as_str() {
            return Ok(vec![self.reference(reference, types)?]);
        }
        let mut choices = Vec::new();
        if let Some(branches) = schema["anyOf"].as_array().filter(|_| !has_any(&SHAPING)) {
            for branch in branches {
                choices.extend(self.choices(branch, types)?);
            }
        } else if types == Types::ALL && !has_any(&SHAPING) && !has_any(&["allOf"]) {
            choices.push("any".to_owned());
        } else {
            for (name, named) in Types::NAMED {
                let is_among_numbers = named == Types::INTEGER && types.includes(Types::NUMBER);
                if types.includes(named) && !is_among_numbers {
                    let body = self.typed(schema, name)?;
                    choices.push(self.define("typed", &body));
                }
            }
        }
        Ok(choices)
    }

    fn reference(&mut self, reference: &'a str, types: Types) -> Made {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let (target, name) = (target.ok_or(format!("the $ref {reference}"))?, format!("ref{}", self.references.len()));
        let name = self.references.entry((reference, types)).or_insert_with(|| {
            self.waiting.push((name.clone(), target, types));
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
            _ => self.object(schema)?,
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
