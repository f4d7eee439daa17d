//! One of the named grammars that a request's whole is made of.

use crate::cost::Meter;
use crate::{Result, patterns, schemas};
use llguidance::api::GrammarWithLexer;
use serde_json::Value;

#[derive(Clone)]
enum Source {
    Lark(String),
    Regex(String),
    Schema(Value),
}

pub struct Part {
    name: String,
    /// What an error says that it is about.
    subject: Option<String>,
    source: Source,
    fallback: Option<Source>,
}

impl Source {
    fn read(json: &mut Value) -> Option<Self> {
        Some(match (json["lark"].as_str(), json["regex"].as_str()) {
            (Some(lark), _) => Self::Lark(lark.to_owned()),
            (_, Some(regex)) => Self::Regex(regex.to_owned()),
            _ => Self::Schema(json.get_mut("schema")?.take()),
        })
    }
}

impl Part {
    pub fn read(json: &mut Value) -> Option<Self> {
        Some(Self {
            name: json["name"].as_str()?.to_owned(),
            subject: json["subject"].as_str().map(str::to_owned),
            fallback: json.get_mut("fallback").and_then(Source::read),
            source: Source::read(json)?,
        })
    }

    /// Readies its patterns, and counts what compiling it will take.
    pub fn prepare(&mut self, meter: &mut Meter) -> Result<()> {
        match &mut self.source {
            Source::Lark(lark) => meter.lark(lark),
            Source::Regex(regex) => meter.regex(regex),
            Source::Schema(schema) => {
                patterns::prepare(schema, schemas::is_lenient(schema), meter).and_then(|()| meter.schema(schema))
            }
        }
        .map_err(|cause| self.blame(&cause))
    }

    /// Enforces less from now on. Returns false if it may not, or there is nothing looser.
    pub fn loosen(&mut self) -> bool {
        if let Source::Schema(schema) = &mut self.source
            && schemas::is_lenient(schema)
        {
            let before = schema.clone();
            schemas::reduce_to_shape(schema);
            if *schema != before {
                return true;
            }
        }
        self.fallback.take().map(|fallback| self.source = fallback).is_some()
    }

    pub fn blame(&self, cause: &str) -> String {
        self.subject.as_ref().map_or_else(|| cause.to_owned(), |subject| format!("in {subject}, {cause}"))
    }

    pub fn grammar(&self) -> GrammarWithLexer {
        let grammar = match self.source.clone() {
            Source::Lark(lark) => GrammarWithLexer::from_lark(lark),
            Source::Regex(regex) => GrammarWithLexer::from_regex(&regex),
            Source::Schema(schema) => GrammarWithLexer::from_json_schema(schema),
        };
        GrammarWithLexer { name: Some(self.name.clone()), ..grammar }
    }
}
