//! Times greedy answers, through the scheduler that requests use.

use crate::backend::{Backend, Driver, Piece, Wants};
use crate::error::{Error, Result, error};
use crate::exact::Random;
use crate::native::PLATFORM;
use crate::plan::{Ending, Pick, Picked};
use crate::schedule::{Reload, RequestId, Scheduler, Sharing, Task, Want};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Each `seed` gives another.
fn prompt(vocabulary: usize, length: usize, seed: usize) -> Vec<u32> {
    let mut random = Random::new(1 + seed as u64);
    (0..length).map(|_| random.below(vocabulary) as u32).collect()
}

/// A greedy answer that goes on to a fixed length.
struct Stream {
    tokens: Vec<u32>,
    end: usize,
    vocabulary: usize,
    failure: Rc<RefCell<Option<Error>>>,
}

impl Task for Stream {
    fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    fn wants(&self) -> Want {
        if self.tokens.len() < self.end { Want::Tokens { most: self.end - self.tokens.len() } } else { Want::Nothing }
    }

    fn pick(&mut self, _ahead: usize) -> Option<Pick> {
        Some(Pick { candidates: self.vocabulary, ..Pick::default() })
    }

    fn accept_token(&mut self, picked: &Picked) {
        self.tokens.push(picked.token);
    }

    fn fail(&mut self, error: Error) {
        self.failure.replace(Some(error));
    }
}

/// A measurement cannot go on with another device.
struct NoReload(Error);

impl Reload for NoReload {
    fn note_loss(&mut self, cause: &Error) {
        self.0 = cause.clone();
    }

    fn reload(&mut self) -> LocalBoxFuture<'_, Result<Box<dyn Backend>>> {
        std::future::ready(Err(self.0.clone())).boxed_local()
    }
}

fn lost() -> Error {
    error!(GpuFailed, "the GPU was lost")
}

const UNCACHED: Sharing = Sharing::Private { choices: 1 };

pub struct Timer {
    scheduler: Scheduler,
    vocabulary: usize,
    requests: u64,
}

impl Timer {
    pub fn new(backend: Box<dyn Backend>) -> Result<Self> {
        if backend.plan().main().ending != Ending::Logits {
            return Err(error!(UnsupportedParameter, "this is an embedding model, which decodes nothing"));
        }
        let vocabulary = backend.plan().vocabulary;
        let scheduler = Scheduler::new(backend, Box::new(NoReload(lost())), false, PLATFORM.milliseconds)?;
        Ok(Self { scheduler, vocabulary, requests: 0 })
    }

    pub fn into_backend(self) -> Result<Box<dyn Backend>> {
        self.scheduler.into_backend().ok_or_else(lost)
    }

    pub async fn prefill(&mut self, length: usize, repeats: usize) -> Result<Vec<f64>> {
        // Drivers finish compiling, and pages are first touched, in the first step.
        self.answer(1, length.min(8), 1, UNCACHED).await?;
        let mut rates = Vec::new();
        for _ in 0..repeats {
            rates.push(self.prefill_once(length).await?);
        }
        Ok(rates)
    }

    pub async fn prefill_once(&mut self, length: usize) -> Result<f64> {
        Ok(length as f64 / self.answer(1, length, 1, UNCACHED).await?)
    }

    /// The rates are of all `streams` together.
    pub async fn decode(&mut self, streams: usize, depth: usize, count: usize, repeats: usize) -> Result<Vec<f64>> {
        let mut rates = Vec::new();
        for _ in 0..repeats {
            // This leaves the prompts cached, so that every step that is timed has one token of each stream.
            self.answer(streams, depth, 1, Sharing::Open).await?;
            rates.push((streams * count) as f64 / self.answer(streams, depth, count, Sharing::Open).await?);
        }
        Ok(rates)
    }

    /// Answers so many prompts of `length` tokens at once, each with `count` tokens. Returns the seconds that it took.
    async fn answer(&mut self, streams: usize, length: usize, count: usize, sharing: Sharing) -> Result<f64> {
        let failure = Rc::new(RefCell::new(None));
        for seed in 0..streams {
            let tokens = prompt(self.vocabulary, length, seed);
            let stream = Stream { tokens, end: length + count, vocabulary: self.vocabulary, failure: failure.clone() };
            self.requests += 1;
            let tasks = std::iter::once(Box::new(stream) as Box<dyn Task>);
            self.scheduler.add(RequestId(self.requests), Box::new(tasks), sharing);
        }
        let start = (PLATFORM.milliseconds)();
        while self.scheduler.has_work() {
            self.scheduler.step().await;
        }
        failure.take().map_or(Ok(((PLATFORM.milliseconds)() - start) / 1000.0), Err)
    }
}

/// The GPU's time by kind of op, in one batch of prefill and in one decode step.
pub async fn ops(driver: &mut Driver, depth: usize) -> Result<Vec<Value>> {
    let capacity = driver.backend.capacity();
    let tokens = prompt(driver.backend.plan().vocabulary, capacity.batch.min(capacity.context), 0);
    let mut rows = Vec::new();
    for (step, tokens, position) in [("prefill", &tokens[..], 0), ("decode", &tokens[..1], depth)] {
        let mut totals = BTreeMap::<String, (usize, f64)>::new();
        for (name, milliseconds) in
            driver.profile(Piece { sequence: 0, tokens, position, wants: Wants::Logits(1) }).await?
        {
            let total = totals.entry(name).or_default();
            *total = (total.0 + 1, total.1 + milliseconds);
        }
        for (name, (count, ms)) in totals {
            rows.push(json!({ "step": step, "name": name, "dispatches": count, "ms": ms }));
        }
    }
    Ok(rows)
}
