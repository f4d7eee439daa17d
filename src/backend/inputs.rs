//! What the host prepares for a step, the same for every back end.

use super::{Capacity, MAX_LOGIT_ROWS, numerical_error};
use crate::error::Result;
use crate::exact::settle;
use crate::plan::{Plan, Rope, ValueId, WeightId};
use futures_util::future::LocalBoxFuture;

/// A table that stays in storage.
pub trait StoredRows {
    /// The tokens' rows, one after another.
    fn read<'a>(&'a self, tokens: &'a [u32]) -> LocalBoxFuture<'a, Result<Vec<f32>>>;
}

pub struct Step<'a> {
    pub tokens: &'a [u32],
    /// Of the first token.
    pub position: usize,
    /// How many of the last tokens get logits.
    pub logit_rows: usize,
    /// Cosines and sines, by rope, token and pair.
    pub angles: &'a [Vec<[f32; 2]>],
    /// The result of the plan's stored lookup.
    pub supplied: Option<(ValueId, Vec<f32>)>,
}

impl Step<'_> {
    pub fn end(&self) -> usize {
        self.position + self.tokens.len()
    }
}

pub struct Inputs {
    capacity: Capacity,
    ropes: Vec<Rope>,
    angles: Vec<Vec<[f32; 2]>>,
    stored: Option<Box<dyn StoredRows>>,
}

impl Inputs {
    pub fn new(plan: &Plan, capacity: Capacity) -> Self {
        let angles = plan.ropes.iter().map(|rope| Vec::with_capacity(capacity.batch * rope.pairs())).collect();
        Self { capacity, ropes: plan.ropes.clone(), angles, stored: None }
    }

    pub fn divide_ropes(&mut self, weight: WeightId, divisors: &[u8]) -> Result<()> {
        self.ropes.iter_mut().filter(|rope| rope.divisors == Some(weight)).try_for_each(|rope| rope.divide(divisors))
    }

    pub fn attach(&mut self, rows: Box<dyn StoredRows>) {
        self.stored = Some(rows);
    }

    pub async fn step<'a>(
        &'a mut self,
        plan: &Plan,
        tokens: &'a [u32],
        position: usize,
        logit_rows: usize,
    ) -> Result<Step<'a>> {
        assert!((1..=self.capacity.batch).contains(&tokens.len()) && position + tokens.len() <= self.capacity.context);
        assert!(logit_rows <= tokens.len().min(MAX_LOGIT_ROWS));
        for (rope, angles) in self.ropes.iter().zip(&mut self.angles) {
            angles.resize(tokens.len() * rope.pairs(), [0.0; 2]);
            rope.fill(position, angles);
        }
        let mut supplied = None;
        if let Some(lookup) = &plan.stored {
            let mut rows = self.stored.as_ref().expect("the stored table is attached").read(tokens).await?;
            let mut fault = false;
            rows.iter_mut().for_each(|value| *value = settle(settle(*value, &mut fault) * lookup.scale, &mut fault));
            if fault {
                return Err(numerical_error());
            }
            supplied = Some((lookup.output, rows));
        }
        Ok(Step { tokens, position, logit_rows, angles: &self.angles, supplied })
    }
}
