//! What the scheduler runs.

use crate::error::Error;
use crate::plan::{AdapterId, Pick, Picked};

/// Rises in the order that requests came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

/// What a request shares through the prompt cache.
#[derive(Clone, Copy)]
pub enum Sharing {
    /// It reuses any prompt, and leaves its own to later requests.
    Open,
    /// Only the choices of one prompt share. They are this many tasks in a row.
    Private { choices: usize },
}

/// A request's tasks, each made when it gets a slot.
pub type Tasks = Box<dyn ExactSizeIterator<Item = Box<dyn Task>>>;

/// One choice of an answer, or one text to embed. It says what it wants, and never sees a back end.
pub trait Task {
    /// The prompt, and the answer so far. It is never empty, and only grows.
    fn tokens(&self) -> &[u32];

    /// Tokens that are certain to be picked next, which makes them the best draft.
    fn known_ahead(&self) -> &[u32] {
        &[]
    }

    /// As [`crate::backend::Segment::second_text`].
    fn second_text(&self) -> Option<usize> {
        None
    }

    /// What the tower has made for a position whose token stands for an image.
    fn image_row(&self, _position: usize) -> &[f32] {
        &[]
    }

    fn adapter(&self) -> Option<AdapterId> {
        None
    }

    fn wants(&self) -> Want;

    /// How to pick the next token; or, with `ahead` above 0, the one that many after it. That may be a guess,
    /// and is `None` where none is worth making.
    fn pick(&mut self, _ahead: usize) -> Option<Pick> {
        None
    }

    /// Whether a pick that was made ahead has turned out to be the one for the next token.
    fn confirms(&self, _pick: &Pick) -> bool {
        true
    }

    fn accept_token(&mut self, _picked: &Picked) {}

    /// A row may come again, if its pages were lost.
    fn accept_row(&mut self, _position: usize, _row: &[f32]) {}

    /// The first note is a [`Note::Reused`].
    fn note(&mut self, _note: Note) {}

    /// Ends the task's whole request.
    fn fail(&mut self, error: Error);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// The next token. `most` counts it and those that may follow, which the context has room for.
    Tokens { most: usize },
    /// The row of each position from this one on.
    Rows { from: usize },
    /// The task is done.
    Nothing,
}

/// What a task is told for its reply's usage and timings.
#[derive(Clone, Copy, Debug)]
pub enum Note {
    /// The positions before `end` have come from the prompt cache.
    Reused {
        end: usize,
    },
    /// The step of this number has computed the positions before `end`.
    Computed {
        end: usize,
        step: u64,
        milliseconds: f64,
    },
    Drafted {
        count: usize,
    },
    DraftAccepted,
}
