//! From a normalised body to a checked request. Unknown fields are ignored; known ones are honoured or refused.

use super::fields::{Field, whole_number};
use super::messages::{self, OLD_TOOLS};
use super::{Constraint, Endpoint, Normalized};
use crate::error::Result;
use crate::plan::MAX_TOP_LOGITS;
use crate::sample::Settings;
use crate::text::Date;
use serde_json::{Map, Value, json};

/// `n` times the number of prompts.
const MAX_CHOICES: usize = 128;
const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;
const ANY: std::ops::RangeInclusive<usize> = 0..=usize::MAX;

pub struct Request {
    pub input: Input,
    pub sampling: Settings,
    pub constraint: Constraint,
    /// For each prompt.
    pub choices: usize,
    pub max_tokens: usize,
    pub stops: Vec<String>,
    pub ignore_eos: bool,
    pub cache_prompt: bool,
    pub return_progress: bool,
    pub stream: bool,
    pub include_usage: bool,
}

pub enum Input {
    Chat { messages: Vec<Value>, template_kwargs: Map<String, Value>, today: Option<Date> },
    Prompts(Vec<Prompt>),
}

pub enum Prompt {
    Text(String),
    Tokens(Vec<u32>),
}

impl Request {
    /// Token ids must be below `vocabulary`.
    pub fn parse(endpoint: Endpoint, normalized: &Normalized, vocabulary: usize) -> Result<Self> {
        let body = Field::root(normalized.body());
        let sampling = sampling(endpoint, normalized, vocabulary)?;
        let input = match endpoint {
            Endpoint::Chat => chat_input(&body)?,
            Endpoint::Text => Input::Prompts(prompts(&body.get("prompt"), vocabulary, MAX_CHOICES)?),
        };
        let prompt_count = if let Input::Prompts(prompts) = &input { prompts.len() } else { 1 };
        let choices = body.get("n").count(1..=MAX_CHOICES / prompt_count)?.unwrap_or(1);
        refuse_unsupported(&body, choices)?;
        body.get("model").read("a string", Value::as_str)?;
        body.get("stream_options").object()?;

        let limit = body.get("max_completion_tokens").count(ANY)?.or(body.get("max_tokens").count(ANY)?);
        Ok(Self {
            input,
            sampling,
            constraint: Constraint::parse(&body, endpoint == Endpoint::Chat)?,
            choices,
            // OpenAI's defaults.
            max_tokens: limit.unwrap_or(if endpoint == Endpoint::Text { 16 } else { usize::MAX }),
            stops: stops(&body.get("stop"))?,
            ignore_eos: body.get("ignore_eos").flag()?.unwrap_or(false),
            cache_prompt: body.get("cache_prompt").flag()?.unwrap_or(true),
            return_progress: body.get("return_progress").flag()?.unwrap_or(false),
            stream: body.get("stream").flag()?.unwrap_or(false),
            include_usage: body.get("stream_options").get("include_usage").flag()?.unwrap_or(false),
        })
    }
}

fn chat_input(body: &Field<'_>) -> Result<Input> {
    let kwargs = body.get("chat_template_kwargs");
    let mut template_kwargs = kwargs.object()?.cloned().unwrap_or_default();
    // Templates test `is false`, so the string "false" would quietly leave thinking on.
    if kwargs.get("enable_thinking").flag()?.is_none() {
        template_kwargs.shift_remove("enable_thinking");
    }
    if *body.get("reasoning_effort").value == "none" {
        template_kwargs.entry("enable_thinking").or_insert(false.into());
    }
    let today = kwargs.get("today").read("a date such as 2026-01-31", |value| Date::parse(value.as_str()?))?;
    Ok(Input::Chat { messages: messages::parse(&body.get("messages"))?, template_kwargs, today })
}

pub(super) fn prompts(field: &Field<'_>, vocabulary: usize, most: usize) -> Result<Vec<Prompt>> {
    let one = |field: &Field<'_>| match field.value {
        Value::String(text) => Ok(Prompt::Text(text.clone())),
        Value::Array(ids) => {
            let id = |value| whole_number(value).filter(|&id| id < vocabulary).map(|id| id as u32);
            match field.items().find(|item| id(item.value).is_none()) {
                Some(item) => Err(item.invalid(&format!("a token id below {vocabulary}"))),
                None => Ok(Prompt::Tokens(ids.iter().filter_map(id).collect())),
            }
        }
        _ => Err(field.invalid("a string or a list of token ids")),
    };
    match field.value.as_array() {
        Some(list) if list.first().is_some_and(|first| !first.is_number()) => {
            field.require(&format!("a list of at most {most}"), |_| (list.len() <= most).then_some(()))?;
            field.items().map(|item| one(&item)).collect()
        }
        _ => Ok(vec![one(field)?]),
    }
}

fn sampling(endpoint: Endpoint, normalized: &Normalized, vocabulary: usize) -> Result<Settings> {
    let body = Field::root(normalized.body());
    let temperature = match normalized.temperature()? {
        _ if normalized.is_greedy() => None,
        _ => Some(body.get("temperature").number(0.0..=2.0)?.unwrap_or(1.0)),
    };
    let window = body.get("repeat_last_n");
    let seed = |value: &Value| {
        let whole_float = || value.as_f64().filter(|seed| seed.fract() == 0.0).map(|seed| seed as i64);
        value.as_u64().or(value.as_i64().or_else(whole_float).map(|seed| seed as u64))
    };
    Ok(Settings {
        temperature,
        top_k: body.get("top_k").count(ANY)?.unwrap_or(0),
        top_p: body.get("top_p").number(0.0..=1.0)?.unwrap_or(1.0),
        min_p: body.get("min_p").number(0.0..=1.0)?.unwrap_or(0.0),
        seed: body.get("seed").read("a whole number", seed)?,
        presence_penalty: body.get("presence_penalty").number(-2.0..=2.0)?.unwrap_or(0.0),
        frequency_penalty: body.get("frequency_penalty").number(-2.0..=2.0)?.unwrap_or(0.0),
        repeat_penalty: body.get("repeat_penalty").number(0.01..=100.0)?.unwrap_or(1.0),
        repeat_last_n: if *window.value == -1 { usize::MAX } else { window.count(ANY)?.unwrap_or(64) },
        logit_bias: logit_bias(&body.get("logit_bias"), vocabulary)?,
        logprobs: logprobs(endpoint, &body)?,
    })
}

fn logprobs(endpoint: Endpoint, body: &Field<'_>) -> Result<Option<usize>> {
    let (wanted, top) = (body.get("logprobs"), body.get("top_logprobs"));
    let alternatives = top.count(0..=MAX_TOP_LOGITS)?;
    if endpoint == Endpoint::Text && !wanted.value.is_boolean() && !wanted.is_absent() {
        return Ok(wanted.count(0..=MAX_TOP_LOGITS)?.max(alternatives));
    }
    match (wanted.flag()?, alternatives) {
        (Some(true), _) => Ok(Some(alternatives.unwrap_or(0))),
        (_, Some(1..)) => Err(top.invalid("left out unless logprobs is true")),
        _ => Ok(None),
    }
}

fn logit_bias(field: &Field<'_>, vocabulary: usize) -> Result<Vec<(u32, f64)>> {
    let entries = field.object()?.into_iter().flatten().map(|(key, bias)| {
        let token = key.parse::<u32>().ok().filter(|&token| (token as usize) < vocabulary);
        token.zip(bias.as_f64().filter(|bias| bias.abs() <= 100.0)).ok_or_else(|| {
            field.invalid(&format!(
                "a map from token ids below {vocabulary} to numbers from -100 to 100 (see {key:.20})"
            ))
        })
    });
    entries.collect()
}

fn stops(field: &Field<'_>) -> Result<Vec<String>> {
    let expected = format!("a string or up to {MAX_STOPS} strings, of at most {MAX_STOP_BYTES} bytes each");
    let stops = field.read(&expected, |value| {
        let list = Some(value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .filter(|list| list.len() <= MAX_STOPS)?;
        list.iter().map(|stop| stop.as_str().filter(|stop| stop.len() <= MAX_STOP_BYTES)).collect::<Option<Vec<_>>>()
    })?;
    Ok(stops.into_iter().flatten().filter(|stop| !stop.is_empty()).map(str::to_owned).collect())
}

/// Fields that would change the answer if they were honoured, each with the values that ask for nothing.
fn refuse_unsupported(body: &Field<'_>, choices: usize) -> Result<()> {
    const NO_SAMPLER: &str = "this sampler is not supported; use top_k, top_p, min_p or the penalties";
    const TEXT_ONLY: &str = "only text is supported";
    let fields = [
        ("functions", json!([[]]), OLD_TOOLS),
        ("function_call", json!(["none", "auto"]), OLD_TOOLS),
        ("web_search_options", json!([]), "the model cannot search; give it a tool that does"),
        ("modalities", json!([["text"]]), TEXT_ONLY),
        ("audio", json!([]), TEXT_ONLY),
        ("reasoning_effort", json!(["none"]), "set chat_template_kwargs.enable_thinking instead"),
        ("verbosity", json!(["medium"]), "ask for it in a message, or set max_tokens"),
        ("store", json!([false]), "replies are not stored"),
        ("echo", json!([false]), "the prompt is not returned or scored"),
        ("suffix", json!([""]), "filling in the middle is not supported"),
        ("best_of", json!([1, choices]), "use n, and choose by logprobs"),
        ("mirostat", json!([0]), NO_SAMPLER),
        ("typical_p", json!([1]), NO_SAMPLER),
        ("dry_multiplier", json!([0]), NO_SAMPLER),
        ("xtc_probability", json!([0]), NO_SAMPLER),
        ("dynatemp_range", json!([0]), NO_SAMPLER),
        ("top_n_sigma", json!([-1]), NO_SAMPLER),
        ("n_predict", json!([-1]), "use max_tokens"),
        ("repetition_penalty", json!([1]), "use repeat_penalty"),
        ("min_tokens", json!([0]), "use ignore_eos, or logit_bias"),
        ("stop_token_ids", json!([[]]), "use stop"),
    ];
    for (name, harmless, advice) in fields {
        let field = body.get(name);
        let same = |other: &Value| other == field.value || other.is_number() && other.as_f64() == field.value.as_f64();
        if !field.is_absent() && !harmless.as_array().is_some_and(|values| values.iter().any(same)) {
            return Err(field.unsupported(advice));
        }
    }
    Ok(())
}
