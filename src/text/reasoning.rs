//! Parts a model's reasoning from its answer, in text that arrives in pieces.

use super::Delta;
use super::stop::partial_match;

pub const OPEN: &str = "<think>";
pub const CLOSE: &str = "</think>";

/// What a prompt leaves open about reasoning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking {
    /// Tags are text like any other.
    Never,
    /// The model may open a block before it answers.
    Possible,
    /// The prompt has opened a block.
    Opened,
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
    /// What may yet turn out to be a tag, or the white space before one.
    held: String,
}

impl ReasoningSplitter {
    pub fn new(thinking: Thinking) -> Self {
        let phase = match thinking {
            Thinking::Never => Phase::Answer,
            Thinking::Possible => Phase::Undecided,
            Thinking::Opened => Phase::BeforeReasoning,
        };
        Self { phase, held: String::new() }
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
            Phase::Undecided => match trimmed.strip_prefix(OPEN) {
                Some(rest) => (self.held.len() - rest.len(), Some(Phase::BeforeReasoning)),
                None => (0, (!OPEN.starts_with(trimmed)).then_some(Phase::Answer)),
            },
            Phase::BeforeReasoning | Phase::BeforeAnswer => {
                let next = if self.phase == Phase::BeforeAnswer { Phase::Answer } else { Phase::Reasoning };
                (self.held.len() - trimmed.len(), (!trimmed.is_empty()).then_some(next))
            }
            Phase::Reasoning => {
                let close = self.held.find(CLOSE);
                let certain =
                    self.held[..close.unwrap_or(self.held.len() - partial_match(&self.held, CLOSE))].trim_end();
                delta.reasoning += certain;
                close.map_or((certain.len(), None), |close| (close + CLOSE.len(), Some(Phase::BeforeAnswer)))
            }
            Phase::Answer => {
                delta.content += &self.held;
                (self.held.len(), None)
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
