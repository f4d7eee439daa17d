//! OpenAI's requests and replies, for the JS API and the server alike.

mod constraint;
mod embeddings;
mod event;
mod fields;
mod messages;
mod normalize;
mod parse;
mod reply;

pub use constraint::Constraint;
pub use embeddings::{EmbeddingReply, EmbeddingRequest};
pub use event::{Event, FinishReason, Logprob, PromptProgress, TokenLogprobs, Totals};
pub use normalize::{Normalized, normalize};
pub use parse::{Input, Prompt, Request};
pub use reply::{Reply, error_body};

use crate::error::{Result, bail, error};
use serde_json::Value;

/// The most bytes in a request's JSON.
pub const MAX_BODY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Chat,
    /// Raw completions.
    Text,
}

impl Endpoint {
    /// Below `/v1`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Text => "/completions",
        }
    }
}

pub fn parse_body(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MAX_BODY_BYTES {
        return Err(body_too_large());
    }
    match crate::format::parse_json(bytes).map_err(|cause| error!(InvalidRequest, "the body is not JSON: {cause}"))? {
        body @ Value::Object(_) => Ok(body),
        _ => bail!(InvalidRequest, "the body must be a JSON object"),
    }
}

pub fn body_too_large() -> crate::Error {
    error!(BodyTooLarge, "the body is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20)
}
