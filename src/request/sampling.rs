//! The fields of a request that say how tokens are drawn.

use super::fields::Field;
use super::{Endpoint, Normalized};
use crate::error::Result;
use crate::plan::MAX_TOP_LOGITS;
use crate::sample::Settings;
use serde_json::Value;

/// llama-server's `repeat_last_n`.
const DEFAULT_REPEAT_WINDOW: usize = 64;

pub fn parse(endpoint: Endpoint, normalized: &Normalized, vocabulary: usize) -> Result<Settings> {
    let body = Field::root(normalized.body());
    let temperature = match normalized.temperature()? {
        _ if normalized.is_greedy() => None,
        _ => Some(body.get("temperature").number(0.0..=2.0)?.unwrap_or(1.0)),
    };
    let seed = |value: &Value| {
        let whole_float = || value.as_f64().filter(|seed| seed.fract() == 0.0).map(|seed| seed as i64);
        value.as_u64().or(value.as_i64().or_else(whole_float).map(|seed| seed as u64))
    };
    let (repeat_penalty, default_window) = repeat_penalty(&body)?;
    Ok(Settings {
        temperature,
        top_k: body.get("top_k").limit()?.filter(|&count| count != usize::MAX).unwrap_or(0),
        top_p: body.get("top_p").number(0.0..=1.0)?.unwrap_or(1.0),
        min_p: body.get("min_p").number(0.0..=1.0)?.unwrap_or(0.0),
        seed: body.get("seed").read("a whole number", seed)?,
        presence_penalty: body.get("presence_penalty").number(-2.0..=2.0)?.unwrap_or(0.0),
        frequency_penalty: body.get("frequency_penalty").number(-2.0..=2.0)?.unwrap_or(0.0),
        repeat_penalty,
        repeat_last_n: body.get("repeat_last_n").limit()?.unwrap_or(default_window),
        logit_bias: logit_bias(&body.get("logit_bias"), vocabulary)?,
        logprobs: logprobs(endpoint, &body)?,
    })
}

/// The penalty, and how many tokens it looks at by default. vLLM's name for it looks at all of them.
fn repeat_penalty(body: &Field<'_>) -> Result<(f64, usize)> {
    let llamas = body.get("repeat_penalty").number(0.01..=100.0)?.unwrap_or(1.0);
    let field = body.get("repetition_penalty");
    let vllms = field.number(0.01..=100.0)?.unwrap_or(1.0);
    if vllms == 1.0 || vllms == llamas {
        Ok((llamas, DEFAULT_REPEAT_WINDOW))
    } else if llamas == 1.0 {
        Ok((vllms, usize::MAX))
    } else {
        Err(field.invalid("left out, or equal to repeat_penalty"))
    }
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
