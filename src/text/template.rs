//! Chat templates, rendered as Transformers renders them.

use super::jinja_value::to_value;
use super::{Date, literal, python_json};
use crate::error::{Error, Result, bail, error};
use crate::reserve::with_stack;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, Value};
use serde_json::{Map, Value as Json};

/// A template gets this many steps, and more for its input. A step also pays for 64 bytes
/// that the template makes or prints, so this bounds its memory and its output too.
const BASE_STEPS: u64 = 250_000;
/// A template can nest a list once a step, and minijinja prints and frees it by recursion.
const STACK_BYTES_PER_STEP: u64 = 512;
const MAX_STACK_BYTES: u64 = 1 << 30;
/// Most chats need no more steps than this, and so no large stack. Others begin again with four times as many.
const FIRST_STEPS: u64 = 32_000;
const MAX_SOURCE_BYTES: usize = 1 << 20;
const NAME: &str = "chat_template";

/// A template with the additions that Transformers makes to Jinja.
pub struct Template(Environment<'static>);

/// Why a template gave no text.
pub(super) enum Failure {
    /// It refused its input, or made a mistake with it.
    Raised(Error),
    /// It ran out of steps or memory.
    Exhausted(Error),
}

impl Template {
    pub fn new(source: &str) -> Result<Self> {
        if source.len() > MAX_SOURCE_BYTES {
            bail!(TemplateFailed, "the model's chat template is larger than the limit of 1 MiB");
        }
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failed)?);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", python_json::tojson);
        environment.add_function("raise_exception", |message: String| -> Result<Value, minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        // Jinja reads every kind of line ending as a line feed.
        environment
            .add_template_owned(NAME, without_generation_tags(&source.replace("\r\n", "\n").replace('\r', "\n")))
            .map_err(failed)?;
        Ok(Self(environment))
    }

    pub fn render(&self, variables: &Map<String, Json>, today: Date) -> Result<String> {
        self.attempt(variables, today).map_err(|(Failure::Raised(error) | Failure::Exhausted(error))| error)
    }

    pub(super) fn attempt(&self, variables: &Map<String, Json>, today: Date) -> Result<String, Failure> {
        let mut most_steps = BASE_STEPS;
        let context =
            Value::from_pairs(variables.iter().map(|(name, json)| (name.as_str(), to_value(json, &mut most_steps))));
        let mut environment = self.0.clone();
        environment.add_function("strftime_now", move |pattern: String| {
            let unknown =
                || minijinja::Error::new(ErrorKind::InvalidOperation, format!("unknown date format {pattern}"));
            today.format(&pattern).ok_or_else(unknown)
        });
        let mut steps = FIRST_STEPS;
        loop {
            environment.set_fuel(Some(steps));
            let render = || environment.get_template(NAME)?.render(context.clone());
            let stack_bytes = (STACK_BYTES_PER_STEP * steps).min(MAX_STACK_BYTES);
            let broken =
                || Failure::Exhausted(error!(TemplateFailed, "the model's chat template broke the template engine"));
            match with_stack(stack_bytes as usize, render).map_err(Failure::Exhausted)?.ok_or_else(broken)? {
                Ok(text) => return Ok(text),
                Err(cause) if cause.kind() != ErrorKind::OutOfFuel => return Err(Failure::Raised(failed(cause))),
                Err(cause) if steps == most_steps => return Err(Failure::Exhausted(failed(cause))),
                Err(_) => steps = most_steps.min(4 * steps),
            }
        }
    }
}

/// `generation` blocks only mark text for training. They become blocks that do nothing, with the same trimming.
fn without_generation_tags(source: &str) -> String {
    let tags = source.split("{%").map(|piece| {
        match piece.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+', ' ', '\t', '\n'])) {
            Some("generation") => piece.replacen("generation", "if true", 1),
            Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
            _ => piece.to_owned(),
        }
    });
    tags.collect::<Vec<_>>().join("{%")
}

fn failed(cause: minijinja::Error) -> Error {
    error!(TemplateFailed, "the model's chat template failed: {}", literal::restore(&cause.to_string()))
}
