//! One token of a recorded answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Token {
    pub id: Option<u32>,
    /// Bytes that are not UTF-8 are written as `\xNN`.
    pub text: String,
    /// The exact value of an f32.
    pub logprob: f64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub top: Vec<Token>,
}

impl Token {
    pub fn from_entry(entry: &Value) -> Option<Self> {
        let bytes = entry["bytes"]
            .as_array()
            .and_then(|bytes| bytes.iter().map(|byte| u8::try_from(byte.as_u64()?).ok()).collect::<Option<Vec<_>>>());
        let top = entry["top_logprobs"].as_array().into_iter().flatten();
        Some(Self {
            id: entry["id"].as_u64().and_then(|id| id.try_into().ok()),
            text: bytes
                .map(|bytes| crate::text::escape_invalid(&bytes))
                .or_else(|| Some(entry["token"].as_str()?.to_owned()))?,
            logprob: Some(entry["logprob"].as_f64()? as f32).filter(|logprob| logprob.is_finite())?.into(),
            // An alternative of probability 0 has a null logprob.
            top: top.filter_map(Self::from_entry).collect(),
        })
    }
}
