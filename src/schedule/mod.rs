//! A back end, the tokens that its KV cache holds, and the work that it does ahead of being asked.
//!
//! Results do not depend on what was cached or guessed, so any sequence may follow any other.

mod draft;
mod flights;

use crate::backend::gpu::{Counters, Device};
use crate::backend::{Backend, MAX_LOGIT_ROWS};
use crate::error::{ErrorCode, Result};
use crate::plan::{Picked, Plan};
use crate::sample::Sampler;
use flights::Flights;
use std::ops::Range;
use std::rc::Rc;

pub struct Session {
    backend: Backend,
    gpu: Option<Rc<Device>>,
    cached: Vec<u32>,
    /// Sliding layers have overwritten what it would take to go on from a position before this, other than 0.
    earliest: usize,
    speculates: bool,
    /// The lengths of `cached` that end in a drafted token. The back end's logits follow them, from its second row on.
    drafted: Range<usize>,
    /// A step's tokens, its draft among them.
    batch: Vec<u32>,
    /// How many tokens have been drafted, and accepted, since they were last taken.
    drafts: [usize; 2],
    flights: Flights,
}

impl Session {
    pub fn new(backend: Backend, gpu: Option<Rc<Device>>, speculates: bool, clock: fn() -> f64) -> Self {
        // What a step in flight writes past a stop has to fit the room that a sliding cache keeps for a batch.
        let slides = backend.plan().caches.iter().any(|cache| cache.window.is_some());
        let flights = Flights::new(if slides { backend.capacity().batch } else { usize::MAX }, clock);
        Self {
            backend,
            gpu,
            cached: Vec::new(),
            earliest: 0,
            speculates,
            drafted: 0..0,
            batch: Vec::new(),
            drafts: [0; 2],
            flights,
        }
    }

    pub fn counters(&self) -> Counters {
        self.gpu.as_ref().map(|gpu| gpu.counters()).unwrap_or_default()
    }

    pub fn gpu(&self) -> Option<&Device> {
        self.gpu.as_deref()
    }

    pub fn plan(&self) -> &Plan {
        self.backend.plan()
    }

    /// For measurements that feed the back end themselves.
    pub fn backend(&mut self) -> &mut Backend {
        self.forget();
        &mut self.backend
    }

    pub fn take_drafts(&mut self) -> [usize; 2] {
        std::mem::take(&mut self.drafts)
    }

    pub fn forget(&mut self) {
        self.cached.clear();
        self.drafted = 0..0;
        self.flights.abandon();
    }

    /// How many of `tokens` need no computing. The last counts as needed, since its logits may be gone.
    pub fn reusable(&self, tokens: &[u32]) -> usize {
        Some(self.common(&tokens[..tokens.len() - 1])).filter(|&common| common >= self.earliest).unwrap_or(0)
    }

    fn common(&self, tokens: &[u32]) -> usize {
        self.cached.iter().zip(tokens).take_while(|(cached, token)| cached == token).count()
    }

    /// Computes one more batch of `tokens`, and picks the next token once they are all in the cache. `remaining` counts
    /// that token and those that may be asked for after it, which the context has room for.
    pub async fn advance(&mut self, tokens: &[u32], sampler: &mut Sampler, remaining: usize) -> Result<Option<Picked>> {
        let pick = sampler.pick(tokens);
        if self.drafted.contains(&tokens.len()) && self.common(tokens) == tokens.len() {
            self.drafts[1] += 1;
            return self.backend.pick_row(tokens.len() + 1 - self.drafted.start, pick).map(Some);
        }
        if self.flights.is_next(&self.cached, tokens, pick) {
            return self.land(tokens, sampler, remaining).await.map(Some);
        }
        self.flights.abandon();
        let (position, batch) = (self.reusable(tokens), self.backend.capacity().batch);
        let end = tokens.len().min(position + batch);
        if end < tokens.len() {
            self.begin_step(position, end);
            self.backend.run(&tokens[position..end], position, None).await?;
            self.cached.extend_from_slice(&tokens[position..end]);
            return Ok(None);
        }
        if self.gpu.is_some() {
            self.begin_step(position, end);
            self.flights.launch(&mut self.backend, Some(&tokens[position..]), position, pick).await?;
            return self.land(tokens, sampler, remaining).await.map(Some);
        }
        let may_draft = self.speculates && position + 1 == end;
        let draft =
            draft::from_context(tokens, if may_draft { remaining.min(batch).min(MAX_LOGIT_ROWS) - 1 } else { 0 });
        match self.run_with(tokens, position, draft).await {
            // The fault may be the draft's, which must not fail the request.
            Err(error) if error.code == ErrorCode::Numerical && !draft.is_empty() => {
                self.run_with(tokens, position, &[]).await?
            }
            outcome => outcome?,
        }
        self.backend.pick_row(0, pick).map(Some)
    }

    /// Runs one more batch of a text that is being embedded, from `position` on, or from earlier if the cache has lost
    /// those tokens. Returns where the batch starts, and its rows.
    pub async fn features(&mut self, tokens: &[u32], position: usize) -> Result<(usize, Vec<Vec<f32>>)> {
        let start = self.reusable(&tokens[..=position]);
        let batch = &tokens[start..tokens.len().min(start + self.backend.capacity().batch)];
        self.begin_step(start, start + batch.len());
        let rows = self.backend.features(batch, start).await?;
        self.cached.extend_from_slice(batch);
        Ok((start, rows))
    }

    /// Notes that a step is about to write the positions from `position` to `end`.
    fn begin_step(&mut self, position: usize, end: usize) {
        self.cached.truncate(position);
        self.drafted = 0..0;
        self.earliest = self.backend.earliest_after(end).max(if position == 0 { 0 } else { self.earliest });
    }

    /// Makes the logits that follow `tokens`, and those that follow each token of `draft` after them.
    async fn run_with(&mut self, tokens: &[u32], position: usize, draft: &[u32]) -> Result<()> {
        self.begin_step(position, tokens.len() + draft.len());
        self.batch.clear();
        self.batch.extend(tokens[position..].iter().chain(draft));
        self.backend.forward(&self.batch, position, 1 + draft.len()).await?;
        self.cached.extend_from_slice(&self.batch);
        self.drafted = tokens.len() + 1..self.cached.len() + 1;
        self.drafts[0] += draft.len();
        Ok(())
    }

    /// Sends further steps after the one that picks what follows `tokens`, and waits for that one.
    async fn land(&mut self, tokens: &[u32], sampler: &Sampler, remaining: usize) -> Result<Picked> {
        while let Some(ahead) = self.flights.room(remaining)
            && let Some(pick) = sampler.pick_ahead(tokens.len() + ahead).filter(|pick| self.backend.can_feed(pick))
        {
            let end = tokens.len() + ahead;
            self.earliest = self.earliest.max(self.backend.earliest_after(end));
            // If the cache cannot grow, that is for the step that needs the room to say.
            if self.flights.launch(&mut self.backend, None, end - 1, &pick).await.is_err() {
                break;
            }
        }
        let picked = self.flights.land(&mut self.backend).await?;
        self.cached.extend_from_slice(&tokens[self.cached.len()..]);
        Ok(picked)
    }
}
