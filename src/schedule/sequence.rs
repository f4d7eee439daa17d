//! A task, and how much of it the KV cache holds.

use super::pages::PageTable;
use super::part::{Goal, Part, RunId};
use super::prompts::{Audience, End, Prompts};
use super::{Note, RequestId, Task, Want};
use crate::backend::Backend;
use crate::backend::cpu::Picker;
use crate::error::Error;
use crate::plan::{Pick, Picked};

pub struct Sequence {
    pub request: RequestId,
    /// Among its request's tasks.
    pub index: usize,
    pub task: Box<dyn Task>,
    pub audience: Audience,
    pub prompt_length: usize,
    /// Set while the sequence has pages.
    pub run: Option<Run>,
    /// It has asked for pages in vain, and later sequences wait behind it.
    pub lacks_room: bool,
    /// Ends its request.
    pub failure: Option<Error>,
}

pub struct Run {
    pub id: RunId,
    pub table: PageTable,
    /// The positions before this have been computed and collected.
    pub computed: usize,
    /// Those before this have been submitted.
    pub sent: usize,
    /// After a fault in a shared step, how many rows have to run alone to clear this sequence.
    pub suspect_rows: usize,
    pub stops: Stops,
}

/// Where a step of the prefill ends, and the prompt so far is kept. 0 stands for none.
#[derive(Clone, Copy, Default)]
pub struct Stops {
    /// Where the prompt parts from a cached one that could not be rewound so far. The next to part there finds it.
    pub branch: usize,
    /// Serves the request's other choices and a chat's next turn, and holds on to its window however long the answer.
    pub prompt: usize,
}

impl Stops {
    pub fn next_after(self, position: usize) -> Option<usize> {
        [self.branch, self.prompt].into_iter().filter(|&stop| stop > position).min()
    }
}

/// Whether a sequence whose next token is still on the GPU can take another step.
pub enum Ahead {
    /// The steps in flight are all that it wants.
    Satisfied,
    Possible(Pick),
    /// The host has to see the token first.
    Blocked,
}

/// One part's share of a step's outputs.
pub struct Landing<'a> {
    pub picked: Option<&'a Picked>,
    pub rows: Vec<&'a [f32]>,
    pub step: u64,
    pub milliseconds: f64,
}

impl Sequence {
    pub fn new(request: RequestId, index: usize, task: Box<dyn Task>, audience: Audience) -> Self {
        let prompt_length = task.tokens().len();
        Self { request, index, task, audience, prompt_length, run: None, lacks_room: false, failure: None }
    }

    /// The older of two sequences has the lower one.
    pub fn age(&self) -> (RequestId, usize) {
        (self.request, self.index)
    }

    pub fn is(&self, run: RunId) -> bool {
        self.run.as_ref().is_some_and(|own| own.id == run)
    }

    /// The tokens that may come from the prompt cache. An answer's last does not, since its logits are needed.
    pub fn reusable_tokens(&self) -> &[u32] {
        let tokens = self.task.tokens();
        match self.task.wants() {
            Want::Rows { from } => &tokens[..from],
            _ => &tokens[..tokens.len() - 1],
        }
    }

    /// How many of its known tokens no step has been sent for.
    pub fn unsent(&self) -> usize {
        self.task.tokens().len().saturating_sub(self.run.as_ref().map_or(0, |run| run.sent))
    }

    pub fn is_decoding(&self) -> bool {
        self.run.is_some() && self.unsent() <= 1 && matches!(self.task.wants(), Want::Tokens { .. })
    }

    pub fn is_prefilling(&self) -> bool {
        self.unsent() > 0 && !self.is_decoding()
    }

    /// `None` if it has known tokens left to send.
    pub fn ahead(&mut self, backend: &dyn Backend) -> Option<Ahead> {
        let picks_in_flight = self.run.as_ref()?.sent.checked_sub(self.task.tokens().len())? + 1;
        if !matches!(self.task.wants(), Want::Tokens { most } if most > picks_in_flight) {
            return Some(Ahead::Satisfied);
        }
        // A stored table is read by the host, which has to know the token.
        let can_feed = backend.plan().main().stored.is_none();
        Some(match self.task.pick(picks_in_flight) {
            Some(pick) if can_feed && backend.can_pick(&pick) => Ahead::Possible(pick),
            _ => Ahead::Blocked,
        })
    }

    /// Leaves the sequence's pages to the prompt cache, where it may find them again.
    pub fn park(&mut self, prompts: &mut Prompts) {
        self.lacks_room = false;
        if let Some(run) = self.run.take() {
            prompts.keep(&self.task.tokens()[..run.computed], &run.table, self.audience, End::Answer);
        }
    }

    /// Hands the task what one of its parts has computed.
    pub fn land(&mut self, part: &Part, landing: Landing<'_>, prompts: &mut Prompts, picker: &mut Picker) {
        let Some(run) = &mut self.run else { return };
        let draft = part.draft();
        run.computed = part.end() - draft.len();
        run.suspect_rows = 0;
        self.task.note(Note::Computed { end: run.computed, step: landing.step, milliseconds: landing.milliseconds });
        run.table.keep_states(run.computed..usize::MAX);
        if run.stops.next_after(part.position) == Some(run.computed) {
            let end = if run.computed == run.stops.prompt { End::Prompt } else { End::Branch };
            prompts.keep(&self.task.tokens()[..run.computed], &run.table, self.audience, end);
        }
        match part.goal {
            Goal::Nothing => {}
            Goal::Pick(_) => self.task.accept_token(landing.picked.expect("a pick was wanted")),
            Goal::Rows { .. } => {
                for (position, row) in (part.position..).zip(landing.rows) {
                    self.task.accept_row(position, row);
                }
            }
            Goal::Logits => {
                self.task.note(Note::Drafted { count: draft.len() });
                // Logit row i + 1 predicts the token after `draft[i]`, so it counts only if that guess was right.
                for (index, logits) in landing.rows.into_iter().enumerate() {
                    let pick = self.task.pick(0).expect("a task that wants a token says how to pick it");
                    match picker.pick(logits, &pick) {
                        Ok(picked) => self.task.accept_token(&picked),
                        Err(error) => self.failure = Some(error),
                    }
                    let is_going_on = self.failure.is_none() && self.task.wants() != Want::Nothing;
                    if !is_going_on || draft.get(index) != self.task.tokens().last() {
                        break;
                    }
                    run.computed += 1;
                    self.task.note(Note::DraftAccepted);
                }
                run.sent = run.computed;
            }
        }
    }
}
