//! OpenAI's requests and replies, for the JS API and the server alike.

mod body;
mod chat;
mod constraint;
mod cut_json;
mod defaults;
mod embeddings;
mod event;
mod fields;
mod image;
mod messages;
mod normalize;
mod parse;
mod query;
mod reply;
mod rerank;
mod resume;
mod sampling;
mod unsupported;

pub use body::{MAX_BODY_BYTES, MAX_BODY_BYTES_WITH_IMAGES, body_too_large, parse_body};
pub use chat::ChatInput;
pub use constraint::Constraint;
pub use defaults::{check_defaults, with_defaults};
pub use embeddings::{EmbeddingReply, EmbeddingRequest, VectorForm};
pub use event::{Event, FinishReason, Logprob, PromptProgress, TokenLogprobs, Totals, TowerProgress};
pub use image::ImagePart;
pub use normalize::{Normalized, normalize};
pub use parse::{Input, Prompt, Request};
pub use query::{Query, text_to_tokenize, tokens_to_detokenize};
pub use reply::{Reply, error_body};
pub use rerank::{Ranking, RerankRequest};
pub use resume::{RESUME, Resume};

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
