//! The steps that a check runs on a generated model.

use super::Synthetic;
use crate::backend::{Capacity, Driver, Pending, Piece, Started, Target, Wants};
use crate::error::{ErrorCode, Result};
use crate::exact::Random;
use crate::plan::{Ending, Pick, Picked};

/// A numerical error is a result, which two back ends have to agree on; any other ends the check.
pub fn outcome<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code == ErrorCode::Numerical => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Clone)]
pub struct Script {
    /// Where every sequence begins.
    pub start: usize,
    /// For each step, how many tokens each sequence has in it.
    pub steps: Vec<Vec<usize>>,
}

/// What one step left.
pub struct Trace {
    /// Each segment's argmax, if the model has logits; `None` after a fault.
    pub picks: Option<Vec<Picked>>,
    /// By value.
    pub values: Vec<Vec<f32>>,
}

/// A step that a GPU may still be working on.
pub struct StartedStep {
    picks: Started,
    values: Pending<'static, Vec<Vec<f32>>>,
}

impl StartedStep {
    pub async fn finish(self, driver: &mut Driver) -> Result<Trace> {
        Ok(Trace { picks: outcome(driver.finish(self.picks).await)?, values: self.values.await? })
    }
}

impl Script {
    /// One sequence, in batches of these sizes.
    pub fn solo(batches: &[usize]) -> Self {
        Self { start: 0, steps: batches.iter().map(|&count| vec![count]).collect() }
    }

    pub async fn load(&self, model: &Synthetic, target: &Target) -> Result<Driver> {
        let batch = self.steps.iter().map(|counts| counts.iter().sum()).max().unwrap_or(1);
        let sequences = self.steps.iter().map(Vec::len).max().unwrap_or(1);
        model.load(Capacity::new(batch, self.tokens_before(self.steps.len()), sequences), target).await
    }

    /// Starts every step, so that one readback serves them all.
    pub(super) async fn start(&self, model: &Synthetic, driver: &mut Driver) -> Result<Vec<StartedStep>> {
        let mut started = Vec::new();
        for step in 0..self.steps.len() {
            started.push(self.start_step(step, model, driver).await?);
        }
        Ok(started)
    }

    async fn start_step(&self, step: usize, model: &Synthetic, driver: &mut Driver) -> Result<StartedStep> {
        let has_logits = model.plan.main().ending == Ending::Logits;
        let argmax = Pick { candidates: model.plan.vocabulary, ..Pick::default() };
        let wants = if has_logits { Wants::Pick(&argmax) } else { Wants::Nothing };
        let all_tokens = model.tokens(self.tokens_before(step + 1));
        let mut rest = &all_tokens[self.tokens_before(step)..];
        let rows = rest.len();
        let mut random = Random::new(step as u64);
        for &input in &model.plan.main().inputs {
            let count = rows * model.plan.values[input].width();
            driver.backend.write(input, &(0..count).map(|_| random.signed_unit()).collect::<Vec<_>>());
        }
        let mut pieces = Vec::new();
        for (sequence, &count) in self.steps[step].iter().enumerate().filter(|&(_, &count)| count > 0) {
            let tokens;
            (tokens, rest) = rest.split_at(count);
            pieces.push(Piece { sequence, tokens, position: self.position(step, sequence), wants });
        }
        Ok(StartedStep { picks: driver.start(&pieces).await?, values: driver.read_values(rows, pieces.len()) })
    }

    pub(super) fn describe(&self, step: usize) -> String {
        match &self.steps[step][..] {
            [count] => format!("a batch of {count} at position {}", self.position(step, 0)),
            counts => format!("a batch of sequences with {counts:?} tokens"),
        }
    }

    fn position(&self, step: usize, sequence: usize) -> usize {
        self.start + self.steps[..step].iter().filter_map(|counts| counts.get(sequence)).sum::<usize>()
    }

    /// Of all sequences, which take their tokens from one list.
    fn tokens_before(&self, step: usize) -> usize {
        self.start + self.steps[..step].iter().flatten().sum::<usize>()
    }
}
