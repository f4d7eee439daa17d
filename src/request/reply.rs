//! Writes what a generation does as OpenAI's chunks, or as one whole reply.

use super::{Endpoint, Event, FinishReason, Logprob, TokenLogprobs, Totals};
use crate::error::Error;
use crate::exact::random;
use crate::text::{CallDelta, Delta, escape_invalid};
use serde_json::{Map, Value, json};

pub struct Reply {
    pub endpoint: Endpoint,
    pub id: String,
    pub created: u64,
    pub model: String,
    pub fingerprint: String,
    pub with_logprobs: bool,
    pub include_usage: bool,
    /// What the ids of calls are made from.
    pub call_key: u64,
    /// Set under `context_overflow: "drop_oldest"`.
    pub dropped_messages: Option<usize>,
}

impl Reply {
    /// The chunks for one event.
    pub fn chunks(&self, event: &Event, starts_choice: bool) -> Vec<Value> {
        let mut choices = Vec::new();
        let mut add = |delta: Value, logprobs: Value, finish: Option<FinishReason>| {
            let (key, body) = match self.endpoint {
                Endpoint::Chat => ("delta", delta),
                Endpoint::Text => ("text", delta["content"].as_str().unwrap_or_default().into()),
            };
            choices.push(json!([{ "index": event.choice, key: body, "logprobs": logprobs, "finish_reason": finish }]));
        };
        if starts_choice && self.endpoint == Endpoint::Chat {
            add(json!({ "role": "assistant", "content": "" }), Value::Null, None);
        }
        let Delta { reasoning, content, calls } = &event.delta;
        if event.logprobs.is_some() || event.delta != Delta::default() {
            let mut delta = json!({ "content": content });
            if !calls.is_empty() {
                let calls = calls.iter().map(|call| {
                    let mut entry = self.call(event.choice, call);
                    entry["index"] = call.index.into();
                    entry
                });
                delta["tool_calls"] = calls.collect();
            }
            if !reasoning.is_empty() {
                delta["reasoning_content"] = reasoning.as_str().into();
            }
            add(delta, self.logprobs(std::slice::from_ref(event)), None);
        }
        if event.finish.is_some() || event.progress.is_some() {
            add(json!({}), Value::Null, event.finish);
        }
        if self.include_usage && event.totals.is_some() {
            choices.push(json!([]));
        }

        let object = if self.endpoint == Endpoint::Chat { "chat.completion.chunk" } else { "text_completion" };
        let mut chunks: Vec<_> = choices.into_iter().map(|choices| self.envelope(object, choices)).collect();
        if self.include_usage {
            chunks.iter_mut().for_each(|chunk| chunk["usage"] = Value::Null);
        }
        if let (Some(progress), Some(last)) = (&event.progress, chunks.last_mut()) {
            last["prompt_progress"] = json!(progress);
        }
        if let (Some(totals), Some(last)) = (&event.totals, chunks.last_mut()) {
            if self.include_usage {
                last["usage"] = totals.usage();
            }
            last["timings"] = totals.timings();
        }
        chunks
    }

    /// The reply for all of a request's events, in the order of their choices.
    pub fn whole(&self, events: &[Event]) -> Value {
        let choices = events.chunk_by(|a, b| a.choice == b.choice).map(|events| {
            let mut all = Delta::default();
            events.iter().for_each(|event| all.append(&event.delta));
            let Delta { reasoning, content, calls } = all;
            let content = Some(content).filter(|content| calls.is_empty() || !content.is_empty());
            let (key, mut body) = match self.endpoint {
                Endpoint::Chat => ("message", json!({ "role": "assistant", "content": content, "refusal": null })),
                Endpoint::Text => ("text", content.into()),
            };
            if !reasoning.is_empty() {
                body["reasoning_content"] = reasoning.into();
            }
            if !calls.is_empty() {
                body["tool_calls"] = calls.iter().map(|call| self.call(events[0].choice, call)).collect();
            }
            let finish = events.iter().find_map(|event| event.finish);
            json!({ "index": events[0].choice, key: body, "logprobs": self.logprobs(events), "finish_reason": finish })
        });
        let object = if self.endpoint == Endpoint::Chat { "chat.completion" } else { "text_completion" };
        let mut reply = self.envelope(object, choices.collect());
        let totals = events.iter().find_map(|event| event.totals).unwrap_or_default();
        reply["usage"] = totals.usage();
        reply["timings"] = totals.timings();
        reply
    }

    fn call(&self, choice: usize, call: &CallDelta) -> Value {
        let Some(name) = &call.name else { return json!({ "function": { "arguments": call.arguments } }) };
        let id = format!("call_{:016x}", random(random(self.call_key, choice as u64), call.index as u64));
        json!({ "id": id, "type": "function", "function": { "name": name, "arguments": call.arguments } })
    }

    fn envelope(&self, object: &str, choices: Value) -> Value {
        let mut envelope = json!({
            "id": self.id,
            "object": object,
            "created": self.created,
            "model": self.model,
            "system_fingerprint": self.fingerprint,
        });
        if let Some(count) = self.dropped_messages {
            envelope["dropped_messages"] = count.into();
        }
        envelope["choices"] = choices;
        envelope
    }

    /// Raw completions get the legacy lists beside `content`, which alone carries ids and bytes.
    fn logprobs(&self, events: &[Event]) -> Value {
        if !self.with_logprobs {
            return Value::Null;
        }
        let tokens = || events.iter().filter_map(|event| event.logprobs.as_ref());
        let content = tokens().map(|token| {
            let mut entry = token.chosen.entry();
            entry["top_logprobs"] = token.top.iter().map(Logprob::entry).collect();
            entry
        });
        let mut logprobs = json!({});
        logprobs["content"] = content.collect();
        if self.endpoint == Endpoint::Chat {
            logprobs["refusal"] = Value::Null;
            return logprobs;
        }
        let top = |token: &TokenLogprobs| -> Option<Map<_, _>> {
            token.chosen.value?;
            Some(token.top.iter().chain([&token.chosen]).map(|entry| (entry.text(), entry.number())).collect())
        };
        logprobs["text_offset"] = tokens().map(|token| token.offset).collect();
        logprobs["tokens"] = tokens().map(|token| token.chosen.text()).collect();
        logprobs["token_logprobs"] = tokens().map(|token| token.chosen.number()).collect();
        logprobs["top_logprobs"] = tokens().map(top).collect();
        logprobs
    }
}

impl Logprob {
    fn entry(&self) -> Value {
        json!({ "id": self.id, "token": self.text(), "logprob": self.number(), "bytes": self.bytes })
    }

    fn text(&self) -> String {
        escape_invalid(&self.spelling)
    }

    /// Written as the equal f64, so that any JSON reader gets the f32's exact value.
    fn number(&self) -> Value {
        self.value.map(f64::from).into()
    }
}

impl Totals {
    fn usage(&self) -> Value {
        json!({
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
            "total_tokens": self.prompt_tokens + self.completion_tokens,
            "prompt_tokens_details": { "cached_tokens": self.cached_tokens },
            "completion_tokens_details": { "reasoning_tokens": self.reasoning_tokens },
        })
    }

    fn timings(&self) -> Value {
        let per_second = |count: usize, ms: f64| if ms > 0.0 { 1000.0 * count as f64 / ms } else { 0.0 };
        let computed = self.prompt_tokens - self.cached_tokens;
        json!({
            "cache_n": self.cached_tokens,
            "prompt_n": computed,
            "prompt_ms": self.prompt_ms,
            "prompt_per_second": per_second(computed, self.prompt_ms),
            "predicted_n": self.completion_tokens,
            "predicted_ms": self.decode_ms,
            "predicted_per_second": per_second(self.decode_steps, self.decode_ms),
            "draft_n": self.drafted,
            "draft_n_accepted": self.drafts_accepted,
        })
    }
}

/// An error as OpenAI's clients read it.
pub fn error_body(error: &Error) -> Value {
    let kind = match error.code.http_status() {
        401 => "authentication_error",
        429 => "rate_limit_error",
        ..500 => "invalid_request_error",
        _ => "server_error",
    };
    let mut fields = json!({ "message": error.message, "type": kind, "param": error.param, "code": error.code.name() });
    if let Some(overflow) = error.overflow {
        // These are llama-server's names.
        fields["n_prompt_tokens"] = overflow.prompt_tokens.into();
        fields["n_ctx"] = overflow.context_length.into();
    }
    json!({ "error": fields })
}
