//! A back end, and the tokens that its KV cache holds.

use crate::backend::Backend;
use crate::backend::gpu::{Counters, Device};
use crate::error::Result;
use crate::plan::{Pick, Picked};
use std::rc::Rc;

pub struct Session {
    backend: Backend,
    gpu: Option<Rc<Device>>,
    cached: Vec<u32>,
    /// Sliding layers have overwritten what it would take to go on from a position before this, other than 0.
    earliest: usize,
}

impl Session {
    pub fn new(backend: Backend, gpu: Option<Rc<Device>>) -> Self {
        Self { backend, gpu, cached: Vec::new(), earliest: 0 }
    }

    pub fn counters(&self) -> Counters {
        self.gpu.as_ref().map(|gpu| gpu.counters()).unwrap_or_default()
    }

    /// For measurements that feed the back end themselves.
    pub fn into_backend(self) -> Backend {
        self.backend
    }

    /// Notes that a step is about to write the positions from `position` to `end`.
    fn replace(&mut self, position: usize, end: usize) {
        self.cached.truncate(position);
        self.earliest = self.backend.earliest_after(end).max(if position == 0 { 0 } else { self.earliest });
    }

    pub fn forget(&mut self) {
        self.cached.clear();
    }

    /// How many of `tokens` need no computing. The last always does, since logits are not kept.
    pub fn reusable(&self, tokens: &[u32]) -> usize {
        let common = self.cached.iter().zip(&tokens[..tokens.len() - 1]).take_while(|(cached, token)| cached == token);
        Some(common.count()).filter(|&common| common >= self.earliest).unwrap_or(0)
    }

    /// Computes one more batch of `tokens`, and picks the next token once they are all in the cache.
    /// Results do not depend on what was cached, so any sequence may follow any other.
    pub async fn advance(&mut self, tokens: &[u32], pick: &Pick) -> Result<Option<Picked>> {
        let position = self.reusable(tokens);
        let end = tokens.len().min(position + self.backend.capacity().batch);
        self.replace(position, end);
        let picked = self.backend.run(&tokens[position..end], position, (end == tokens.len()).then_some(pick)).await?;
        self.cached.extend_from_slice(&tokens[position..end]);
        Ok(picked)
    }
}
