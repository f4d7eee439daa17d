//! What is asked of every route.

use crate::error::{Result, bail, error};
use crate::format::parse_json;
use crate::plan::MAX_TOP_LOGITS;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_REPEAT: usize = 1000;

/// Saved reports are compared with new runs by these, so they never change.
const PROMPTS: [&str; 8] = [
    "What is the capital of France?",
    "Explain in a few sentences why the sky is blue.",
    "Write a Python function that checks whether a number is prime.",
    "A train covers 120 km in 1.5 hours. What is its average speed? Show your steps.",
    "Translate into German: The library opens at nine and closes at five.",
    "Write a short poem about rain on a tin roof.",
    "List five uses for a paper clip.",
    "Tell a story that begins: The café in 東京 had no menu. ☕",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Each is one user message, or a list of messages.
    pub prompts: Vec<Value>,
    pub repeat: usize,
    pub max_tokens: usize,
    pub top_logprobs: usize,
    pub thinking: bool,
    pub cache_prompt: bool,
    pub temperature: f64,
    /// 32 bits, which every server and JS can hold.
    pub seed: Option<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            prompts: PROMPTS.map(Value::from).into(),
            repeat: 5,
            max_tokens: 64,
            top_logprobs: 5,
            thinking: false,
            cache_prompt: false,
            temperature: 0.0,
            seed: None,
        }
    }
}

impl Settings {
    pub fn checked(self) -> Result<Self> {
        if self.prompts.is_empty() || !self.prompts.iter().all(|prompt| prompt.is_string() || prompt.is_array()) {
            bail!(InvalidOption, "there must be at least one prompt, each a string or a list of messages");
        }
        if !(1..=MAX_REPEAT).contains(&self.repeat) || self.max_tokens == 0 || self.top_logprobs > MAX_TOP_LOGITS {
            bail!(
                InvalidOption,
                "repeat must be 1 to {MAX_REPEAT}, max tokens 1 or more, and top logprobs 0 to {MAX_TOP_LOGITS}"
            );
        }
        if !self.temperature.is_finite() || self.temperature > 0.0 && self.seed.is_none() {
            bail!(InvalidOption, "a temperature above 0 must be finite and needs a seed, or no two runs could agree");
        }
        Ok(self)
    }

    /// A prompt's repeats follow each other, so that a prompt cache is warm for all but the first.
    pub fn requests(&self) -> impl Iterator<Item = Value> {
        self.prompts.iter().flat_map(|prompt| {
            let mut request = json!({
                "messages": if prompt.is_string() { json!([{ "role": "user", "content": prompt }]) } else { prompt.clone() },
                "temperature": self.temperature,
                "max_tokens": self.max_tokens,
                "logprobs": true,
                "top_logprobs": self.top_logprobs,
                "cache_prompt": self.cache_prompt,
                "chat_template_kwargs": { "enable_thinking": self.thinking },
            });
            if let Some(seed) = self.seed {
                request["seed"] = seed.into();
            }
            std::iter::repeat_n(request, self.repeat)
        })
    }

    /// The first setting that makes answers under `other` incomparable. The rest should not change an answer.
    pub(super) fn conflict(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            ("prompts", self.prompts != other.prompts),
            ("max tokens", self.max_tokens != other.max_tokens),
            ("thinking", self.thinking != other.thinking),
            ("temperature", self.temperature != other.temperature),
            ("seed", self.temperature > 0.0 && self.seed != other.seed),
        ];
        differences.into_iter().find_map(|(name, differs)| differs.then_some(name))
    }
}

/// Reads a JSON list of strings, message lists or objects with `messages`; or else one prompt a line.
pub fn parse_prompts(bytes: &[u8], is_json: bool) -> Result<Vec<Value>> {
    match parse_json::<Vec<Value>>(bytes) {
        Ok(list) => Ok(list.into_iter().map(|item| item.get("messages").cloned().unwrap_or(item)).collect()),
        Err(cause) if is_json => bail!(InvalidOption, "the prompts are not a JSON list: {cause}"),
        Err(_) => {
            let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
            let text =
                text.ok_or_else(|| error!(InvalidOption, "the prompts are not UTF-8 text; save them as UTF-8"))?;
            let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
            Ok(lines.filter(|line| !line.is_empty()).map(Value::from).collect())
        }
    }
}
