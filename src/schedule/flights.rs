//! GPU steps that have been sent and not yet read. Each takes its token from the one before it, on the GPU.
//!
//! Steps sent past the end of an answer are wasted work, so there are only as many as it takes to keep the GPU busy.

use crate::backend::Backend;
use crate::backend::gpu::{Flight, MAX_FLIGHTS};
use crate::error::Result;
use crate::plan::{Pick, Picked};
use std::collections::VecDeque;

/// One step runs while the next is encoded.
const LEAST_DEPTH: usize = 2;

pub struct Flights {
    /// Oldest first.
    sent: VecDeque<(Flight, Pick)>,
    /// The token that the oldest was fed.
    fed: u32,
    depth: usize,
    most: usize,
    /// How long each of the last reads waited.
    waits: Vec<f64>,
    clock: fn() -> f64,
}

impl Flights {
    pub fn new(most: usize, clock: fn() -> f64) -> Self {
        let most = most.clamp(LEAST_DEPTH, MAX_FLIGHTS);
        Self { sent: VecDeque::new(), fed: 0, depth: LEAST_DEPTH, most, waits: Vec::new(), clock }
    }

    pub fn abandon(&mut self) {
        self.sent.clear();
        self.waits.clear();
    }

    /// Whether the oldest step is the very one that would be run for `tokens` and `pick`.
    pub fn is_next(&self, cached: &[u32], tokens: &[u32], pick: &Pick) -> bool {
        self.sent.front().is_some_and(|(_, sent)| sent == pick) && tokens.split_last() == Some((&self.fed, cached))
    }

    /// How many steps are in flight, if there is room for another.
    pub fn room(&self, remaining: usize) -> Option<usize> {
        Some(self.sent.len()).filter(|&count| count < self.depth.min(remaining))
    }

    /// As [`Backend::launch`].
    pub async fn launch(
        &mut self,
        backend: &mut Backend,
        tokens: Option<&[u32]>,
        position: usize,
        pick: &Pick,
    ) -> Result<()> {
        self.sent.push_back((backend.launch(tokens, position, pick).await?, pick.clone()));
        Ok(())
    }

    /// Waits for the oldest step.
    pub async fn land(&mut self, backend: &mut Backend) -> Result<Picked> {
        let ((flight, pick), start) = (self.sent.pop_front().expect("a step is in flight"), (self.clock)());
        let picked = backend.land(flight, &pick).await.inspect_err(|_| self.abandon())?;
        self.fed = picked.token;
        self.waits.push((self.clock)() - start);
        if self.waits.len() >= self.depth {
            self.depth = depth_for(&self.waits).clamp(LEAST_DEPTH, self.most);
            self.waits.clear();
        }
        Ok(picked)
    }
}

/// Where results come in bursts, as in Firefox, one read waits and the others do not. Twice a burst keeps the GPU busy.
fn depth_for(waits: &[f64]) -> usize {
    let longest = waits.iter().copied().fold(0.0, f64::max);
    // Waits this short say nothing: the host is the slower side.
    if longest < 1.0 { 0 } else { (2.0 * longest * waits.len() as f64 / waits.iter().sum::<f64>()).round() as usize }
}

#[cfg(test)]
mod tests {
    use super::depth_for;

    #[test]
    fn the_depth_is_twice_a_burst() {
        assert_eq!(depth_for(&[20.0, 21.0]), 2);
        assert_eq!(depth_for(&[99.0, 0.1, 0.2, 0.1]), 8);
        assert_eq!(depth_for(&[0.0, 99.0, 0.0, 0.0, 99.0, 0.0]), 6);
        assert_eq!(depth_for(&[0.0, 0.0]), 0);
    }
}
