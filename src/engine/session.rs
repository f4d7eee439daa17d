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
}

impl Session {
    pub fn new(backend: Backend, gpu: Option<Rc<Device>>) -> Self {
        Self { backend, gpu, cached: Vec::new() }
    }

    pub fn counters(&self) -> Counters {
        self.gpu.as_ref().map(|gpu| gpu.counters()).unwrap_or_default()
    }

    pub fn forget(&mut self) {
        self.cached.clear();
    }

    /// How many of `tokens` need no computing. The last always does, since logits are not kept.
    pub fn reusable(&self, tokens: &[u32]) -> usize {
        self.cached.iter().zip(&tokens[..tokens.len() - 1]).take_while(|(cached, token)| cached == token).count()
    }

    /// Computes one more batch of `tokens`, and picks the next token once they are all in the cache.
    /// Results do not depend on what was cached, so any sequence may follow any other.
    pub async fn advance(&mut self, tokens: &[u32], pick: &Pick) -> Result<Option<Picked>> {
        let position = self.reusable(tokens);
        let end = tokens.len().min(position + self.backend.capacity().batch);
        self.cached.truncate(position);
        let picked = self.backend.run(&tokens[position..end], position, (end == tokens.len()).then_some(pick)).await?;
        self.cached.extend_from_slice(&tokens[position..end]);
        Ok(picked)
    }
}
