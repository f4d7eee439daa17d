//! A JSON schema as a Lark grammar of a notation for arguments that is not JSON, which llguidance's own schemas cannot describe.
//!
//! The schema has been rewritten. The grammar may allow less than it does: an object with properties has no others, and a
//! format is its usual form.

use super::lark_patterns::{regex, search};
use super::notation::{MAX_BYTES, literal};
use super::parameters::{MOST_REFERENCES, types_of};
use super::schema::usual_form;
use super::spelling::{self, Fields};
use crate::text::{Notation, Types, xml};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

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
    notation: Notation,
    is_lenient: bool,
    /// The value that is being written is all of a call's arguments.
    is_outermost: bool,
    /// It is one of them, in XML.
    tagged: Option<Tagged>,
    outermost_references: usize,
    lark: String,
    count: usize,
    /// Each reference's rule, and those that are still to be written.
    references: BTreeMap<(&'a str, Types), String>,
    waiting: Vec<(String, &'a Value, Types)>,
}

/// An argument that stands between XML's tags.
#[derive(Clone, Copy)]
struct Tagged {
    /// All that it may be.
    types: Types,
    references: usize,
}

pub fn grammar(schema: &Value, notation: Notation) -> Made {
    let booleans = spelling::booleans(notation == Notation::Python);
    let null = spelling::null(notation == Notation::Python);
    let lark = format!(
        "{}NUMBER: /-?(0|[1-9][0-9]*)(\\.[0-9]+)?/\n\
         any: STRING | NUMBER | {booleans} | {null} | \"[\" (any (COMMA any)*)? \"]\" \
         | \"{{\" (KEY any (COMMA KEY any)*)? \"}}\"\n",
        spelling::terminals(notation)
    );
    let mut writer = Writer {
        root: schema,
        notation,
        is_lenient: schema["x-guidance"]["lenient"] == true,
        is_outermost: true,
        tagged: None,
        outermost_references: 0,
        lark,
        count: 0,
        references: BTreeMap::new(),
        waiting: vec![("start".to_owned(), schema, Types::OBJECT)],
    };
    while let Some((name, schema, types)) = writer.waiting.pop() {
        let body = writer.value_of(schema, types)?;
        writer.lark += &format!("{name}: {body}\n");
        writer.is_outermost = false;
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

    /// One that lies inside the value that is being written.
    fn value(&mut self, schema: &'a Value) -> Made {
        self.within(None, schema)
    }

    fn within(&mut self, tagged: Option<Tagged>, schema: &'a Value) -> Made {
        let outer_tagged = std::mem::replace(&mut self.tagged, tagged);
        let was_outermost = std::mem::take(&mut self.is_outermost);
        let rule = self.value_of(schema, Types::ALL);
        self.tagged = outer_tagged;
        self.is_outermost = was_outermost;
        rule
    }

    /// Whether the value that is being written has a rule that serves wherever it stands.
    fn is_nested(&self) -> bool {
        self.notation == Notation::Gemma || !self.is_outermost && self.tagged.is_none()
    }

    fn constant(&self, value: &Value) -> String {
        match self.tagged {
            Some(_) => literal(&(xml::text(value) + xml::AFTER_VALUE)),
            None if self.is_outermost => literal(&self.notation.arguments(value)),
            None => spelling::constant(self.notation, value),
        }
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
            return Ok(fitting.map(|constant| self.constant(constant)).collect());
        }
        if types == Types::NONE {
            return Ok(Vec::new());
        }
        if let Some(reference) = schema["$ref"].as_str() {
            return self.reference(reference, types);
        }
        let mut choices = Vec::new();
        if let Some(branches) = schema["anyOf"].as_array().filter(|_| !has_any(&SHAPING)) {
            for branch in branches {
                choices.extend(self.choices(branch, types)?);
            }
        } else if types == Types::ALL && self.is_nested() && !has_any(&SHAPING) && !has_any(&["allOf"]) {
            choices.push("any".to_owned());
        } else {
            for (name, named) in Types::NAMED {
                let is_among_numbers = named == Types::INTEGER && types.includes(Types::NUMBER);
                if types.includes(named) && !is_among_numbers {
                    let mut body = self.typed(schema, name)?;
                    if self.tagged.is_some() && named != Types::STRING {
                        body = format!("({body}) {}", literal(xml::AFTER_VALUE));
                    }
                    choices.push(self.define("typed", &body));
                }
            }
        }
        Ok(choices)
    }

    fn reference(&mut self, reference: &'a str, types: Types) -> Result<Vec<String>, String> {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let target = target.ok_or(format!("the $ref {reference}"))?;
        if !self.is_nested() {
            let followed = self.tagged.as_mut().map_or(&mut self.outermost_references, |tagged| &mut tagged.references);
            *followed += 1;
            if *followed > MOST_REFERENCES {
                return Err(format!("an argument with more than {MOST_REFERENCES} references"));
            }
            return self.choices(target, types);
        }
        let name = format!("ref{}", self.references.len());
        let name = self.references.entry((reference, types)).or_insert_with(|| {
            self.waiting.push((name.clone(), target, types));
            name
        });
        Ok(vec![name.clone()])
    }

    fn typed(&mut self, schema: &'a Value, name: &str) -> Made {
        let takes_python = self.notation == Notation::Python || self.tagged.is_some();
        Ok(match name {
            "null" => spelling::null(takes_python || self.notation == Notation::Gemma).to_owned(),
            "boolean" => spelling::booleans(takes_python).to_owned(),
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
            rest = format!("(COMMA {}){{{},{most}}}", self.value(&schema["items"])?, least.saturating_sub(written));
        }
        for index in (0..written).rev() {
            let item = self.value(tuple.get(index as usize).unwrap_or(&schema["items"]))?;
            let comma = if index > 0 { "COMMA" } else { "" };
            rest = self.define("items", &format!("({comma} {item} {rest}){}", if index < least { "" } else { "?" }));
        }
        Ok(format!("\"[\" {rest} \"]\""))
    }

    fn string(&mut self, schema: &Value) -> Made {
        let most = schema["maxLength"].as_u64().map_or(String::new(), |most| most.to_string());
        let length = format!("{},{most}", schema["minLength"].as_u64().unwrap_or(0));
        let mut conditions = String::new();
        let parts = [schema].into_iter().chain(schema["allOf"].as_array().into_iter().flatten());
        for pattern in parts.filter_map(|part| part["pattern"].as_str()) {
            if ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|opener| pattern.contains(opener)) {
                self.cannot_enforce("a pattern that looks ahead or behind".to_owned())?;
            } else {
                conditions += &format!(" & {}", search(pattern));
            }
        }
        if let Some(form) = schema["format"].as_str().and_then(usual_form) {
            conditions += &format!(" & {}", regex(&form));
        }
        let body = match self.tagged {
            Some(tagged) => spelling::tagged_string(&length, &conditions, tagged.types),
            None => spelling::string(self.notation, &length, &conditions),
        };
        Ok(self.define("STRING", &body))
    }

    fn object(&mut self, schema: &'a Value) -> Made {
        let Fields { open, separator, close, any_key, forbidden, key: spell } =
            Fields::of(self.notation, self.is_outermost);
        let fields = self.fields(schema);
        let patterned = schema["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
        let other = patterned.unwrap_or(&schema["additionalProperties"]);
        if fields.is_empty() && *other != false && schema["properties"].as_object().is_none_or(|all| all.is_empty()) {
            let value = self.field_value(other, false)?;
            return Ok(format!("{open} ({any_key} {value} ({separator} {any_key} {value})*)? {close}"));
        }
        let mut written = Vec::new();
        for (key, value, is_required) in fields {
            let is_unfit =
                |signs: &str| key.is_empty() || key.trim() != key || key.contains(|sign| signs.contains(sign));
            if forbidden.is_some_and(is_unfit) {
                self.cannot_enforce(format!("the property name {key:?}"))?;
                continue;
            }
            let is_listed = schema["properties"].get(key).is_some();
            written.push((format!("{} {}", spell(key), self.field_value(value, is_listed)?), is_required));
        }
        let mut orders = vec![self.in_order(&written, separator, &close)];
        // A model tends to write the required fields first, and could then not go back for an earlier one.
        if self.notation != Notation::Gemma && !written.is_sorted_by_key(|(_, is_required)| !is_required) {
            let (required, optional): (Vec<_>, Vec<_>) = written.into_iter().partition(|(_, is_required)| *is_required);
            orders.push(self.in_order(&[required, optional].concat(), separator, &close));
        }
        Ok(format!("{open} ({})", orders.join(" | ")))
    }

    /// Each key, its schema, and whether it is required. Gemma's template sorts them, and so does its model.
    fn fields(&self, schema: &'a Value) -> Vec<(&'a str, &'a Value, bool)> {
        let required: BTreeSet<_> =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let properties = schema["properties"].as_object().into_iter().flatten();
        let listed = properties.map(|(key, value)| (key.as_str(), value, required.contains(key.as_str())));
        let unlisted = required.iter().filter(|&&key| schema["properties"].get(key).is_none());
        let all = listed.chain(unlisted.map(|&key| (key, &schema["additionalProperties"], true)));
        let fields = all.filter(|&(_, value, is_required)| *value != false || is_required);
        if self.notation != Notation::Gemma {
            return fields.collect();
        }
        let mut sorted = BTreeMap::new();
        sorted.extend(fields.map(|field| ((field.0.to_lowercase(), field.0), field)));
        sorted.into_values().collect()
    }

    /// A rule for these fields, each with whether it is required, and then `close`.
    fn in_order(&mut self, fields: &[(String, bool)], separator: &str, close: &str) -> String {
        // From the last field back: what may follow when no field has come yet, and when one has.
        let mut first = close.to_owned();
        let mut later = close.to_owned();
        for (field, is_required) in fields.iter().rev() {
            let or = |rest: &str| if *is_required { String::new() } else { format!(" | {rest}") };
            first = self.define("first", &format!("{field} {later}{}", or(&first)));
            later = self.define("later", &format!("{separator} {field} {later}{}", or(&later)));
        }
        first
    }

    /// The parser knows the types only of a parameter that `is_listed` among the outermost schema's own properties.
    fn field_value(&mut self, schema: &'a Value, is_listed: bool) -> Made {
        if !self.is_outermost || self.notation != Notation::Xml {
            return self.value(schema);
        }
        let types =
            if is_listed && self.root["properties"].is_object() { types_of(schema, self.root) } else { Types::ALL };
        self.within(Some(Tagged { types, references: 0 }), schema)
    }
}
