//! Parts a model's reasoning from its answer, in text that arrives in pieces.

use super::Delta;
use super::stop::partial_match;

/// What a family of models puts around its reasoning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tags {
    /// Starts with the token `opener`.
    pub open: &'static str,
    pub opener: &'static str,
    pub close: &'static str,
    /// Those that are never meant as text, and are dropped from an answer that has begun.
    strays: &'static [&'static str],
}

impl Tags {
    pub const THINK: Self = Self { open: "<think>", opener: "<think>", close: "</think>", strays: &[] };
    /// Gemma 4's.
    pub const CHANNEL: Self = Self {
        open: "<|channel>thought",
        opener: "<|channel>",
        close: "<channel|>",
        strays: &["<|channel>thought", "<channel|>"],
    };

    pub fn has_token(self, spelling: &[u8]) -> bool {
        spelling == self.opener.as_bytes() || spelling == self.close.as_bytes()
    }
}

/// What a prompt leaves open about reasoning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking {
    /// Tags are text like any other.
    Never,
    /// The model may open a block before it answers.
    Possible(Tags),
    /// The prompt has opened a block.
    Opened(Tags),
    /// The prompt ends with a closed block, as it does when thinking is off. A grammar allows no further one.
    Closed(Tags),
}

impl Thinking {
    pub fn tags(self) -> Option<Tags> {
        match self {
            Self::Never => None,
            Self::Possible(tags) | Self::Opened(tags) | Self::Closed(tags) => Some(tags),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Undecided,
    /// White space after either tag is dropped.
    BeforeReasoning,
    Reasoning,
    BeforeAnswer,
    Answer,
}

pub struct ReasoningSplitter {
    phase: Phase,
    tags: Tags,
    /// What may yet turn out to be a tag, or the white space before one.
    held: String,
}

impl ReasoningSplitter {
    pub fn new(thinking: Thinking) -> Self {
        let phase = match thinking {
            Thinking::Never => Phase::Answer,
            Thinking::Possible(_) | Thinking::Closed(_) => Phase::Undecided,
            Thinking::Opened(_) => Phase::BeforeReasoning,
        };
        Self { phase, tags: thinking.tags().unwrap_or(Tags::THINK), held: String::new() }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::BeforeReasoning | Phase::Reasoning)
    }

    /// Whether a block is open, or has closed with nothing but white space after it.
    pub fn is_before_answer(&self) -> bool {
        matches!(self.phase, Phase::BeforeReasoning | Phase::Reasoning | Phase::BeforeAnswer)
    }

    pub fn push(&mut self, text: &str) -> Delta {
        self.held += text;
        let mut delta = Delta::default();
        while let Some(phase) = self.advance(&mut delta) {
            self.phase = phase;
        }
        delta
    }

    /// Moves what is certain from `held` to `delta`, and returns the next phase if this one is over.
    fn advance(&mut self, delta: &mut Delta) -> Option<Phase> {
        let trimmed = self.held.trim_start();
        let (used, next) = match self.phase {
            Phase::Undecided => match trimmed.strip_prefix(self.tags.open) {
                Some(rest) => (self.held.len() - rest.len(), Some(Phase::BeforeReasoning)),
                None => (0, (!self.tags.open.starts_with(trimmed)).then_some(Phase::Answer)),
            },
            Phase::BeforeReasoning | Phase::BeforeAnswer => {
                let next = if self.phase == Phase::BeforeAnswer { Phase::Answer } else { Phase::Reasoning };
                (self.held.len() - trimmed.len(), (!trimmed.is_empty()).then_some(next))
            }
            Phase::Reasoning => {
                let close = self.held.find(self.tags.close);
                let certain = self.held
                    [..close.unwrap_or(self.held.len() - partial_match(&self.held, self.tags.close))]
                    .trim_end();
                delta.reasoning += certain;
                close.map_or((certain.len(), None), |close| (close + self.tags.close.len(), Some(Phase::BeforeAnswer)))
            }
            Phase::Answer => {
                let strays = self.tags.strays.iter();
                let first = strays.clone().filter_map(|tag| Some((self.held.find(tag)?, tag.len()))).min();
                let doubtful = strays.map(|tag| partial_match(&self.held, tag)).max().unwrap_or(0);
                let (end, dropped) = first.unwrap_or((self.held.len() - doubtful, 0));
                delta.content += &self.held[..end];
                (end + dropped, first.map(|_| Phase::Answer))
            }
        };
        self.held.drain(..used);
        next
    }

    /// Ends the text with `last`. A block that is still open stays reasoning.
    pub fn finish(&mut self, last: &str) -> Delta {
        let mut delta = self.push(last);
        let rest = std::mem::take(&mut self.held);
        if self.phase == Phase::Reasoning {
            delta.reasoning += rest.trim_end();
        } else {
            delta.content += &rest;
        }
        delta
    }
}
