//! The load option `defaults`: fields for the requests that leave them out.

use super::chat::REASONING_BUDGETS;
use super::resume::RESUME;
use super::{EmbeddingRequest, Endpoint, Request, RerankRequest, normalize};
use crate::error::{Result, error};
use serde_json::{Map, Value, json};

/// These say what is asked or what shape the reply has, which the caller has to know.
const NEVER_DEFAULTS: [&str; 8] =
    ["messages", "prompt", "input", "query", "documents", "stream", "encoding_format", RESUME];

/// Each list holds the names of one setting. A request that gives one gets no default for the others.
const SYNONYMS: [&[&str]; 5] = [
    &["max_completion_tokens", "max_tokens", "n_predict"],
    &["n", "n_cmpl"],
    &["repeat_penalty", "repetition_penalty"],
    REASONING_BUDGETS,
    &[
        "response_format",
        "json_schema",
        "regex",
        "grammar",
        "structured_outputs",
        "guided_json",
        "guided_regex",
        "guided_choice",
        "guided_grammar",
    ],
];

const KWARGS: &str = "chat_template_kwargs";

/// A request that may move between engines brings its own defaults, in place of the engine's.
pub fn with_defaults(mut body: Value, engines: &Map<String, Value>) -> Value {
    let brought = body[RESUME]["defaults"].as_object().cloned();
    let mut defaults = brought.unwrap_or_else(|| engines.clone());
    let Some(fields) = body.as_object_mut() else { return body };
    let is_given = |name: &str| fields.get(name).is_some_and(|value| !value.is_null());
    for names in SYNONYMS {
        if names.iter().any(|name| is_given(name)) {
            defaults.retain(|name, _| !names.contains(&name.as_str()));
        }
    }
    // These two would be refused without the field that they belong to.
    if !is_given("tools") && !defaults.contains_key("tools") {
        defaults.remove("tool_choice");
    }
    if fields.get("logprobs").is_some_and(|wanted| *wanted == false) {
        defaults.remove("top_logprobs");
    }
    if let Some(Value::Object(kwargs)) = defaults.get_mut(KWARGS) {
        // A template's variables outrank this field, which the request has chosen.
        if is_given("reasoning_effort") {
            kwargs.retain(|name, _| name != "enable_thinking" && name != "reasoning_effort");
        }
        if let Some(Value::Object(given)) = fields.get_mut(KWARGS) {
            fill(given, std::mem::take(kwargs));
        }
    }
    fill(fields, defaults);
    body
}

fn fill(fields: &mut Map<String, Value>, defaults: Map<String, Value>) {
    for (name, default) in defaults {
        let field = fields.entry(name).or_insert(Value::Null);
        if field.is_null() {
            *field = default;
        }
    }
}

/// Refuses at load what would otherwise fail every request.
pub fn check_defaults(defaults: &Map<String, Value>) -> Result<()> {
    let refuse = |reason: String| error!(InvalidOption, "defaults: {reason}").with_param("defaults");
    if let Some(name) = NEVER_DEFAULTS.iter().find(|&&name| defaults.contains_key(name)) {
        return Err(refuse(format!("{name} has to be given by each request")));
    }
    let least = json!({ "messages": [{ "role": "user", "content": "" }], "prompt": "", "input": "", "query": "", "documents": [] });
    let body = normalize(with_defaults(least, defaults));
    let parse = |endpoint| Request::parse(endpoint, &body, usize::MAX);
    // Some fields suit only one of the two endpoints.
    let text = parse(Endpoint::Chat).or_else(|error| parse(Endpoint::Text).or(Err(error)));
    let vectors = EmbeddingRequest::parse(body.body(), usize::MAX, usize::MAX);
    text.and(vectors).and(RerankRequest::parse(body.body())).map(drop).map_err(|error| refuse(error.message))
}
