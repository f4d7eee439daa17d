//! Steps that have been submitted and not yet collected.
//!
//! Steps sent past the end of an answer are wasted work, so there are only as many as it takes to keep the GPU busy.

use super::part::Part;
use crate::backend::Ticket;
use std::collections::VecDeque;

/// One step runs while the next is encoded.
const LEAST_DEPTH: usize = 2;

pub struct Flight {
    pub ticket: Ticket,
    pub parts: Vec<Part>,
    /// What the step's earlier pieces took.
    pub milliseconds: f64,
    /// Set for a piece that the pace learns from.
    pub timed: Option<Timed>,
}

pub struct Timed {
    pub work: f64,
    pub sent_at: f64,
}

#[derive(Default)]
pub struct Flights {
    /// Oldest first.
    pub sent: VecDeque<Flight>,
    /// How many it takes to keep the GPU busy, by the last waits.
    depth: usize,
    /// How long each of the last reads waited.
    waits: Vec<f64>,
}

impl Flights {
    /// Steps with prefill are long, and a new request waits behind all of them, so those stay few.
    pub fn has_room(&self, has_prefill: bool) -> bool {
        self.sent.len() < if has_prefill { LEAST_DEPTH } else { self.depth.max(LEAST_DEPTH) }
    }

    pub fn last_parts(&self) -> &[Part] {
        self.sent.back().map_or(&[], |flight| &flight.parts)
    }

    pub fn abandon(&mut self) {
        self.sent.clear();
        self.waits.clear();
    }

    /// `most` is the back end's limit on steps in flight.
    pub fn note_wait(&mut self, milliseconds: f64, most: usize) {
        self.waits.push(milliseconds);
        if self.waits.len() >= self.depth.max(LEAST_DEPTH) {
            self.depth = depth_for(&self.waits).min(most);
            self.waits.clear();
        }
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
