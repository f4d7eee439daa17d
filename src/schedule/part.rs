//! What one sequence has in a step.

use super::pages::PageTable;
use crate::backend::{Backend, Input, Segment, Step, Ticket, Wants};
use crate::error::Result;
use crate::plan::Pick;

/// Names one stay of a sequence in the KV cache. A part whose run has ended is computed for nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunId(pub u64);

pub struct Part {
    pub run: RunId,
    pub position: usize,
    pub source: Source,
    pub goal: Goal,
}

pub enum Source {
    /// The last `drafted` of them are guesses.
    Tokens { tokens: Vec<u32>, drafted: usize },
    /// As [`Input::LastPicked`].
    LastPicked(usize),
}

pub enum Goal {
    /// The prompt goes on.
    Nothing,
    Pick(Pick),
    /// For the host to pick from: those after the last real token, and after each drafted one.
    Logits,
    Rows,
}

impl Part {
    pub fn draft(&self) -> &[u32] {
        match &self.source {
            Source::Tokens { tokens, drafted } => &tokens[tokens.len() - drafted..],
            Source::LastPicked(_) => &[],
        }
    }

    pub fn rows(&self) -> usize {
        match &self.source {
            Source::Tokens { tokens, .. } => tokens.len(),
            Source::LastPicked(_) => 1,
        }
    }

    pub fn end(&self) -> usize {
        self.position + self.rows()
    }

    /// How many rows of the step's outputs are this part's.
    pub fn output_rows(&self) -> usize {
        match self.goal {
            Goal::Nothing | Goal::Pick(_) => 0,
            Goal::Logits => 1 + self.draft().len(),
            Goal::Rows => self.rows(),
        }
    }
}

/// Submits a step of these parts, each with its sequence's pages.
pub async fn submit(backend: &mut dyn Backend, parts: &[Part], tables: &[&PageTable]) -> Result<Ticket> {
    let is_bidirectional = backend.plan().main().is_bidirectional;
    let pages: Vec<_> = parts.iter().zip(tables).map(|(part, table)| table.ids(part.end())).collect();
    let segments = parts.iter().zip(&pages).map(|(part, pages)| Segment {
        pages,
        position: part.position,
        input: match &part.source {
            Source::Tokens { tokens, .. } => Input::Tokens(tokens),
            &Source::LastPicked(segment) => Input::LastPicked(segment),
        },
        sees_until: is_bidirectional.then_some(part.end()),
        wants: match &part.goal {
            Goal::Nothing => Wants::Nothing,
            Goal::Pick(pick) => Wants::Pick(pick),
            Goal::Logits => Wants::Logits(part.output_rows()),
            Goal::Rows => Wants::Rows,
        },
    });
    let segments: Vec<_> = segments.collect();
    let step = Step::whole(backend.plan(), &segments);
    backend.submit(step).await
}
