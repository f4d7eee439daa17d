//! What one sequence has in a step.

use super::long_text::LongText;
use super::pace::StepSize;
use crate::backend::{Backend, Input, Pages, RecurrentPages, Segment, Step, Ticket, Wants};
use crate::error::Result;
use crate::plan::{AdapterId, Pick};
use std::ops::Range;

/// Names one stay of a sequence in the KV cache. A part whose run has ended is computed for nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunId(pub u64);

pub struct Part {
    pub run: RunId,
    pub adapter: Option<AdapterId>,
    pub position: usize,
    pub source: Source,
    /// Each position that is in an image, and its row.
    pub image_rows: Vec<(usize, Vec<f32>)>,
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
    Rows {
        second_text: Option<usize>,
    },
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

    pub fn segment<'a>(&'a self, pages: &'a PartPages, is_bidirectional: bool) -> Segment<'a> {
        let input = match &self.source {
            Source::Tokens { tokens, .. } => Input::Tokens(tokens),
            &Source::LastPicked(segment) => Input::LastPicked(segment),
        };
        let (wants, second_text) = match &self.goal {
            Goal::Nothing => (Wants::Nothing, None),
            Goal::Pick(pick) => (Wants::Pick(pick), None),
            Goal::Logits => (Wants::Logits(self.output_rows()), None),
            Goal::Rows { second_text } => (Wants::Rows, *second_text),
        };
        let sees_until = is_bidirectional.then_some(self.end());
        Segment {
            pages: &pages.tiles,
            recurrent: pages.recurrent,
            adapter: self.adapter,
            position: self.position,
            input,
            sees_until,
            second_text,
            grid_width: 1,
            wants,
        }
    }

    /// How many rows of the step's outputs are this part's.
    pub fn output_rows(&self) -> usize {
        match self.goal {
            Goal::Nothing | Goal::Pick(_) => 0,
            Goal::Logits => 1 + self.draft().len(),
            Goal::Rows { .. } => self.rows(),
        }
    }
}

/// What a part reads and writes of its sequence's page table.
pub struct PartPages {
    pub tiles: Vec<Pages>,
    pub recurrent: RecurrentPages,
}

/// A step that has been composed, and not yet sent to its end.
pub struct Outgoing {
    pub parts: Vec<Part>,
    pub pages: Vec<PartPages>,
    /// The first op that has not been sent, and how long those before it took.
    pub next_op: usize,
    pub milliseconds: f64,
    /// Set once a text that is longer than a batch has begun. It is then the only part.
    pub long_text: Option<LongText>,
}

impl Outgoing {
    pub fn size(&self) -> StepSize {
        let logit_rows = |part: &Part| usize::from(matches!(part.goal, Goal::Pick(_) | Goal::Logits));
        StepSize {
            rows: self.parts.iter().map(Part::rows).sum(),
            logit_rows: self.parts.iter().map(logit_rows).sum(),
            context: self.parts.iter().map(Part::end).max().unwrap_or(0),
        }
    }

    pub async fn submit(&self, backend: &mut dyn Backend, ops: Range<usize>) -> Result<Ticket> {
        if ops.start == 0 && self.parts.iter().any(|part| !part.image_rows.is_empty()) {
            self.write_images(backend);
        }
        let is_bidirectional = backend.plan().main().is_bidirectional;
        let segments = self.parts.iter().zip(&self.pages).map(|(part, pages)| part.segment(pages, is_bidirectional));
        let segments: Vec<_> = segments.collect();
        let step = Step { ops, ..Step::whole(backend.plan(), &segments) };
        backend.submit(step).await
    }

    /// The step's first op fills the other rows.
    fn write_images(&self, backend: &mut dyn Backend) {
        let value = backend.plan().image_value().expect("a model that writes text embeds its tokens");
        let width = backend.plan().values[value].width();
        let mut floats = vec![0.0; self.size().rows * width];
        let mut first_row = 0;
        for part in &self.parts {
            for (position, row) in &part.image_rows {
                floats[(first_row + position - part.position) * width..][..row.len()].copy_from_slice(row);
            }
            first_row += part.rows();
        }
        backend.write(value, &floats);
    }
}
