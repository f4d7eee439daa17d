//! What a generation hands to its reply.

use crate::text::Delta;

/// One step of one choice, or one text's vector. Those of different choices interleave.
#[derive(Default)]
pub struct Event {
    pub choice: usize,
    /// The token that the answer has gained.
    pub token: Option<u32>,
    pub delta: Delta,
    pub logprobs: Option<TokenLogprobs>,
    pub finish: Option<FinishReason>,
    pub vector: Vec<f32>,
    /// An event that has this has nothing else.
    pub progress: Option<PromptProgress>,
    /// Set on a request's first event, since a lost GPU can change it while the request waits.
    pub fingerprint: Option<String>,
    /// Set on a request's last event.
    pub totals: Option<Totals>,
}

/// How far a request's prompts have been read, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct PromptProgress {
    pub total: usize,
    /// Those that came from the prompt cache.
    pub cache: usize,
    /// Those too, and those that have been computed. An image's tokens count half once it is encoded.
    pub processed: usize,
    pub time_ms: f64,
    /// Set while the request waits for the vision tower.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tower: Option<TowerProgress>,
}

/// How far a vision tower has been loaded, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct TowerProgress {
    pub loaded: u64,
    pub total: u64,
}

pub struct TokenLogprobs {
    /// Where the token starts in the answer, in characters.
    pub offset: usize,
    pub chosen: Logprob,
    pub top: Vec<Logprob>,
}

pub struct Logprob {
    pub id: u32,
    /// How the token is written; a control token has a spelling but no bytes.
    pub spelling: Vec<u8>,
    pub bytes: Vec<u8>,
    /// `None` for a prompt's first token, which nothing predicts.
    pub value: Option<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    Stop,
    Length,
    ToolCalls,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub completion_tokens: usize,
    pub reasoning_tokens: usize,
    pub prompt_ms: f64,
    /// An answer's first token comes with its prompt, and its end takes a step too, so steps are counted apart.
    pub decode_steps: usize,
    pub decode_ms: f64,
    /// Tokens that were guessed from the context, and those that were right.
    pub drafted: usize,
    pub drafts_accepted: usize,
}
