//! Where a request's tasks leave their events, and add up its usage.

use crate::error::{Error, Result};
use crate::request::{Event, PromptProgress, Totals, TowerProgress};
use crate::schedule::Note;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

#[derive(Default)]
pub struct Outbox {
    /// Those that the reader has no room for yet.
    pub events: VecDeque<Result<Event>>,
    /// Set with the last event, or with an error.
    pub is_finished: bool,
    /// Set when a task finds less of itself in the KV cache than it had computed.
    pub has_lost_pages: bool,
    totals: Totals,
    unfinished_tasks: usize,
    reports_progress: bool,
    /// Prompt tokens that have been reused or computed.
    processed: usize,
    /// What the encoding of images counts for, in tokens.
    head_start: usize,
    tower: Option<TowerProgress>,
    /// The last step whose time has been counted. Several of the tasks may share one.
    last_step: Option<u64>,
}

impl Outbox {
    pub fn new(tasks: usize, prompt_tokens: usize, reports_progress: bool) -> Rc<RefCell<Self>> {
        let totals = Totals { prompt_tokens, ..Totals::default() };
        let mut outbox = Self { totals, unfinished_tasks: tasks, reports_progress, ..Self::default() };
        // A search may find no document to rerank.
        if tasks == 0 {
            outbox.push(Ok(Event { totals: Some(totals), ..Event::default() }));
        }
        Rc::new(RefCell::new(outbox))
    }

    /// The work on the request's images amounts to so many of their `rows`, and has taken so long.
    pub fn note_images(&mut self, rows: usize, milliseconds: f64, tower: Option<TowerProgress>) {
        self.totals.prompt_ms = milliseconds;
        if (rows / 2, tower) != (self.head_start, self.tower) {
            self.head_start = rows / 2;
            self.tower = tower;
            self.report_progress(0);
        }
    }

    fn report_progress(&mut self, choice: usize) {
        if self.reports_progress {
            let Totals { prompt_tokens: total, cached_tokens: cache, prompt_ms: time_ms, .. } = self.totals;
            // The head start shrinks as the prompt is read, so that both end together.
            let lead = self.head_start as u64 * (total - self.processed) as u64 / total as u64;
            let processed = self.processed + lead as usize;
            let progress = Some(PromptProgress { total, cache, processed, time_ms, tower: self.tower });
            self.push(Ok(Event { choice, progress, ..Event::default() }));
        }
    }

    pub fn push(&mut self, event: Result<Event>) {
        if !self.is_finished {
            self.is_finished = event.as_ref().map_or(true, |event| event.totals.is_some());
            self.events.push_back(event);
        }
    }
}

/// One task's way to its request's outbox.
pub struct Reporter {
    outbox: Rc<RefCell<Outbox>>,
    choice: usize,
    /// How much of the request's `prompt_tokens` is this task's: none for a prompt's later choices.
    prompt_tokens: usize,
    /// The furthest that the task's pages have reached; `None` before it has any.
    reached: Option<usize>,
}

impl Reporter {
    pub fn new(outbox: &Rc<RefCell<Outbox>>, choice: usize, prompt_tokens: usize) -> Self {
        Self { outbox: outbox.clone(), choice, prompt_tokens, reached: None }
    }

    pub fn send(&self, event: Event) {
        self.outbox.borrow_mut().push(Ok(Event { choice: self.choice, ..event }));
    }

    /// Sends the task's last event. That of the request's last task has the totals.
    pub fn finish(&self, mut event: Event) {
        let mut outbox = self.outbox.borrow_mut();
        outbox.unfinished_tasks -= 1;
        event.choice = self.choice;
        event.totals = (outbox.unfinished_tasks == 0).then_some(outbox.totals);
        outbox.push(Ok(event));
    }

    pub fn fail(&self, error: Error) {
        self.outbox.borrow_mut().push(Err(error));
    }

    pub fn count(&self, change: impl FnOnce(&mut Totals)) {
        change(&mut self.outbox.borrow_mut().totals);
    }

    /// A step's time counts as the prompt's until the task `is_answering`.
    pub fn note(&mut self, note: Note, is_answering: bool) {
        let outbox = &mut *self.outbox.borrow_mut();
        let before = self.reached.unwrap_or(0);
        let gained = |end: usize| end.min(self.prompt_tokens).saturating_sub(before);
        let end = match note {
            Note::Drafted { count } => return outbox.totals.drafted += count,
            Note::DraftAccepted => return outbox.totals.drafts_accepted += 1,
            Note::Reused { end } => {
                outbox.has_lost_pages |= end < before;
                outbox.totals.cached_tokens += gained(end);
                end
            }
            Note::Computed { end, step, milliseconds } => {
                if outbox.last_step.replace(step) != Some(step) {
                    let totals = &mut outbox.totals;
                    *if is_answering { &mut totals.decode_ms } else { &mut totals.prompt_ms } += milliseconds;
                }
                end
            }
        };
        outbox.processed += gained(end);
        let is_news = gained(end) > 0 || self.reached.is_none() && self.prompt_tokens > 0;
        self.reached = Some(before.max(end));
        if is_news {
            outbox.report_progress(self.choice);
        }
    }
}
