//! Parts calls from the text of an answer that arrives in pieces. A grammar has held the text to the syntax.

use super::{CallSyntax, Notation, ParameterTypes, gemma, python, xml};
use crate::text::stop::partial_match;
use crate::text::{CallDelta, Delta};
use std::sync::Arc;

#[derive(Default)]
struct JsonScanner {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl JsonScanner {
    /// As [`gemma::Transcriber::advance`].
    fn advance(&mut self, held: &mut String, json: &mut String) -> bool {
        if self.depth == 0 {
            *held = held.trim_start().to_owned();
        }
        let end = held.bytes().position(|byte| {
            match byte {
                _ if std::mem::take(&mut self.is_escaped) => {}
                b'\\' => self.is_escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.depth == 0 && byte.is_ascii()
        });
        json.extend(held.drain(..end.map_or(held.len(), |last| last + 1)));
        end.is_some()
    }
}

enum Phase {
    /// Nothing but white space has come.
    Start,
    /// `true` while a call may yet follow.
    Text(bool),
    Name,
    Json(JsonScanner),
    Gemma(gemma::Transcriber),
    Python(python::Transcriber),
    Xml(xml::Transcriber),
    /// What stands between calls is dropped.
    Between,
}

pub struct CallParser {
    syntax: &'static CallSyntax,
    follows_text: bool,
    parameters: Arc<[ParameterTypes]>,
    phase: Phase,
    held: String,
    calls: usize,
}

impl CallParser {
    /// Unless a call `follows_text`, an opener counts only at the start.
    pub fn new(syntax: &'static CallSyntax, follows_text: bool, parameters: Arc<[ParameterTypes]>) -> Self {
        Self { syntax, follows_text, parameters, phase: Phase::Start, held: String::new(), calls: 0 }
    }

    /// Whether there are calls, all of them whole.
    pub fn has_called(&self) -> bool {
        matches!(self.phase, Phase::Between)
    }

    /// Takes the calls out of the delta's content.
    pub fn push(&mut self, delta: &mut Delta) {
        self.held += &std::mem::take(&mut delta.content);
        while let Some(phase) = self.advance(delta) {
            self.phase = phase;
        }
    }

    /// A call that is cut before its name is dropped.
    pub fn finish(&mut self, delta: &mut Delta) {
        self.push(delta);
        if matches!(self.phase, Phase::Start | Phase::Text(_)) {
            delta.content += &std::mem::take(&mut self.held);
        }
    }

    fn arguments_of(&self, tool: &str) -> Phase {
        match self.syntax.notation {
            Notation::Json => Phase::Json(Default::default()),
            Notation::Gemma => Phase::Gemma(Default::default()),
            Notation::Python => Phase::Python(Default::default()),
            Notation::Xml => {
                let own = self.parameters.iter().filter(|parameter| parameter.tool == tool);
                Phase::Xml(xml::Transcriber::new(own.cloned().collect()))
            }
        }
    }

    /// Moves what is certain from `held` to `delta`, and returns the next phase if this one is over.
    fn advance(&mut self, delta: &mut Delta) -> Option<Phase> {
        let (syntax, held, mut arguments) = (self.syntax, &mut self.held, String::new());
        let opener = syntax.openers[0];
        let has_ended = match &mut self.phase {
            Phase::Start => {
                let text = held.trim_start();
                let Some(rest) = syntax.openers.iter().find_map(|opener| text.strip_prefix(opener)) else {
                    let may_open = syntax.openers.iter().any(|opener| opener.starts_with(text));
                    return (!may_open).then_some(Phase::Text(self.follows_text));
                };
                *held = rest.to_owned();
                return Some(Phase::Name);
            }
            Phase::Text(false) => {
                delta.content += &std::mem::take(held);
                return None;
            }
            Phase::Between if syntax.joiner.is_some() => {
                *held = held.strip_prefix(syntax.joiner?)?.to_owned();
                return Some(Phase::Name);
            }
            phase @ (Phase::Text(true) | Phase::Between) => {
                let found = held.find(opener).filter(|_| syntax.is_tagged);
                let text = held[..found.unwrap_or(held.len() - partial_match(held, opener))].trim_end();
                if matches!(phase, Phase::Text(_)) {
                    delta.content += text;
                }
                held.drain(..found.map_or(text.len(), |start| start + opener.len()));
                return found.map(|_| Phase::Name);
            }
            Phase::Name => {
                let rest = held.strip_prefix(syntax.before_name)?;
                let (name, rest) = rest.split_at(rest.find(['"', '{', '(', '>'])?);
                let (name, rest) = (name.to_owned(), rest.strip_prefix(syntax.after_name)?.to_owned());
                *held = rest;
                let phase = self.arguments_of(&name);
                delta.calls.push(CallDelta { index: self.calls, name: Some(name), arguments });
                self.calls += 1;
                return Some(phase);
            }
            Phase::Json(scanner) => scanner.advance(held, &mut arguments),
            Phase::Gemma(transcriber) => transcriber.advance(held, &mut arguments),
            Phase::Python(transcriber) => transcriber.advance(held, &mut arguments),
            Phase::Xml(transcriber) => transcriber.advance(held, &mut arguments),
        };
        if !arguments.is_empty() {
            delta.calls.push(CallDelta { index: self.calls - 1, name: None, arguments });
        }
        has_ended.then_some(Phase::Between)
    }
}
