//! The format of an answer, under each name that OpenAI, llama-server and vLLM have for it.

use super::notation::literal;
use super::schema::{self, Budget};
use crate::error::Result;
use crate::request::fields::Field;
use serde_json::{Value, json};

pub enum Format {
    Schema(Value),
    Regex(String),
    Lark(String),
}

#[derive(Clone, Copy)]
enum Notation {
    Schema,
    Regex,
    Choice,
    Lark,
}

/// The fields that hold a format by themselves.
const FIELDS: [(&str, Notation); 7] = [
    ("json_schema", Notation::Schema),
    ("regex", Notation::Regex),
    ("grammar", Notation::Lark),
    ("guided_json", Notation::Schema),
    ("guided_regex", Notation::Regex),
    ("guided_choice", Notation::Choice),
    ("guided_grammar", Notation::Lark),
];
const STRUCTURED_OUTPUTS: [(&str, Notation); 4] =
    [("json", Notation::Schema), ("regex", Notation::Regex), ("choice", Notation::Choice), ("grammar", Notation::Lark)];

impl Format {
    /// With the field that asked for it.
    pub fn parse(body: &Field<'_>, budget: &mut Budget) -> Result<Option<(Self, &'static str)>> {
        let mut formats = Vec::new();
        formats.extend(response_format(&body.get("response_format"), budget)?.map(|it| (it, "response_format")));
        for (name, notation) in FIELDS {
            formats.extend(read(&body.get(name), notation, budget)?.map(|format| (format, name)));
        }
        let structured = body.get("structured_outputs");
        for (name, value) in structured.object()?.into_iter().flatten() {
            let field = structured.get(name);
            let format = match STRUCTURED_OUTPUTS.iter().find(|known| known.0 == name) {
                Some(&(_, notation)) => read(&field, notation, budget)?,
                None if value.is_null() || *value == false => None,
                None if name == "json_object" => Some(any_object(&field)?),
                None => {
                    return Err(field.unsupported("only json, json_object, regex, choice and grammar are supported"));
                }
            };
            formats.extend(format.map(|format| (format, "structured_outputs")));
        }
        if let [(_, first), (_, second), ..] = formats[..] {
            return Err(body.get(second).unsupported(&format!("{first} is set too, and an answer has one format")));
        }
        Ok(formats.pop())
    }
}

fn response_format(asked: &Field<'_>, budget: &mut Budget) -> Result<Option<Format>> {
    if asked.object()?.is_none() {
        return Ok(None);
    }
    Ok(Some(match asked.get("type").value.as_str() {
        Some("text") => return Ok(None),
        Some("json_schema") => {
            let is_strict = asked.get("json_schema").get("strict").flag()?.unwrap_or(true);
            from_schema(&asked.get("json_schema").get("schema"), is_strict, budget)?
        }
        // llama-server takes a schema here too.
        Some("json_object") if !asked.get("schema").is_absent() => from_schema(&asked.get("schema"), true, budget)?,
        Some("json_object") => any_object(asked)?,
        _ => return Err(asked.get("type").invalid("text, json_object or json_schema")),
    }))
}

fn read(field: &Field<'_>, notation: Notation, budget: &mut Budget) -> Result<Option<Format>> {
    if field.is_absent() {
        return Ok(None);
    }
    let text = || field.require("a string", Value::as_str);
    Ok(Some(match notation {
        Notation::Schema => from_schema(field, true, budget)?,
        Notation::Regex => Format::Regex(text()?.to_owned()),
        Notation::Choice => {
            let choices = field.require("a list of at least one string", |list| {
                let choices = list.as_array().filter(|list| !list.is_empty())?.iter();
                choices.map(|choice| choice.as_str().map(literal)).collect::<Option<Vec<_>>>()
            })?;
            Format::Lark(format!("start: CHOICE\nCHOICE: {}\n", choices.join(" | ")))
        }
        Notation::Lark => {
            let lark = text()?.trim_start_matches('\u{feff}');
            if lark.is_empty() {
                return Ok(None);
            }
            if lark.trim_start().starts_with("root") && lark.contains("::=") {
                return Err(field.unsupported("this is GBNF; write it in Lark, with a rule called start"));
            }
            Format::Lark(lark.replace("\r\n", "\n"))
        }
    }))
}

fn from_schema(field: &Field<'_>, is_strict: bool, budget: &mut Budget) -> Result<Format> {
    field.require("a JSON schema", Value::as_object)?;
    budget.admit(field)?;
    rewritten(field, field.value, is_strict)
}

fn any_object(field: &Field<'_>) -> Result<Format> {
    rewritten(field, &json!({ "type": "object" }), true)
}

fn rewritten(field: &Field<'_>, schema: &Value, is_strict: bool) -> Result<Format> {
    let refusal = |what| field.unsupported(&format!("{what} cannot be enforced; leave it out, or set strict to false"));
    schema::rewrite(schema, is_strict).map(Format::Schema).map_err(refusal)
}
