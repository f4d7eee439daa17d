//! Sorts a step's rows by expert, so that each chosen expert is read once, and the others not at all.
//!
//! A *pair* is a row with one of its chosen experts. Pairs are counted by row, and then as the row lists them.

use super::packed::Packed;
use super::simd::Simd;
use crate::backend::routing::chosen;
use crate::error::Result;
use crate::exact::BLOCK;
use crate::plan::{Experts, MAX_EXPERTS, MAX_USED_EXPERTS, Matmul, Plan, Route};
use std::ops::Range;

/// The rows of a matmul's input that meet one expert.
pub struct Group {
    pub expert: usize,
    pub rows: Range<usize>,
}

pub struct Grouping<S: Simd> {
    pub groups: Vec<Group>,
    /// By pair: its row in `sorted`.
    pub places: Vec<usize>,
    /// The input of the matmul that is running.
    pub sorted: Packed<S>,
}

impl<S: Simd> Grouping<S> {
    pub fn new(plan: &Plan, batch: usize) -> Result<Self> {
        let readers: Vec<&Matmul> = plan.matmuls().filter(|op| op.experts.is_some()).collect();
        let blocks = |op: &&Matmul| op.experts.map_or(0, |experts| experts.used) * plan.weights[op.weights[0]].blocks();
        let sorted = Packed::for_readers(plan, &readers, readers.iter().map(blocks).max().unwrap_or(0), batch)?;
        let places = Vec::with_capacity(batch * MAX_USED_EXPERTS);
        Ok(Self { groups: Vec::with_capacity(MAX_EXPERTS), places, sorted })
    }

    /// A counting sort of the pairs in the op's `choices`.
    pub fn sort(&mut self, op: &Route, choices: &[f32]) {
        let experts = || choices.chunks_exact(BLOCK).flat_map(|row| chosen(row, op.used)).map(|(expert, _)| expert);
        let counts = &mut [0; MAX_EXPERTS][..op.count];
        for expert in experts() {
            counts[expert] += 1;
        }
        let next_places = &mut [0; MAX_EXPERTS][..op.count];
        let mut start = 0;
        self.groups.clear();
        for (expert, &count) in counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
            self.groups.push(Group { expert, rows: start..start + count });
            next_places[expert] = start;
            start += count;
        }
        self.places.clear();
        for expert in experts() {
            self.places.push(next_places[expert]);
            next_places[expert] += 1;
        }
    }

    /// Fills [`Self::sorted`].
    pub fn gather(&mut self, experts: Experts, input: &Packed<S>) {
        self.sorted.blocks = if experts.splits_input { input.blocks / experts.used } else { input.blocks };
        for (pair, &place) in self.places.iter().enumerate() {
            let row = if experts.splits_input { pair } else { pair / experts.used };
            self.sorted.copy_row(place, input, row);
        }
    }
}
