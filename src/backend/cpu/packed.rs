//! Activations in the forms that matmuls read.

use super::dot::Operand;
use super::simd::Simd;
use super::tile::Tokens;
use crate::backend::host::move_rows;
use crate::error::Result;
use crate::exact::{BLOCK, Norm, row_sum};
use crate::plan::{Matmul, Plan, ValueId};
use crate::reserve::filled;

/// A packed value, by token and block. Only the forms that some matmul reads are made; the others are empty.
pub struct Packed<S: Simd> {
    pub integers: Vec<Operand<S>>,
    pub floats: Vec<[f32; BLOCK]>,
    pub squares: Vec<f32>,
    pub blocks: usize,
}

impl<S: Simd> Packed<S> {
    pub fn new(plan: &Plan, value: ValueId, batch: usize) -> Result<Self> {
        let readers: Vec<&Matmul> = plan.matmuls().filter(|op| op.input == value).collect();
        Self::for_readers(plan, &readers, plan.values[value].blocks, batch)
    }

    pub fn for_readers(plan: &Plan, readers: &[&Matmul], blocks: usize, batch: usize) -> Result<Self> {
        let readers = || readers.iter();
        let count = |is_needed: bool| if is_needed { (batch * blocks) as u64 } else { 0 };
        let reads =
            |floats| readers().flat_map(|op| &op.weights).any(|&id| plan.weights[id].format.is_float() == floats);
        Ok(Self {
            integers: filled(Operand::new(0.0, &[0; BLOCK]), count(reads(false)), "activations")?,
            floats: filled([0.0; BLOCK], count(reads(true) || readers().any(|op| op.addend.is_some())), "activations")?,
            squares: filled(0.0, count(readers().any(|op| op.norm.is_some())), "activations")?,
            blocks,
        })
    }

    pub fn tokens_from(&self, first: usize) -> Tokens<'_, S> {
        let start = first * self.blocks;
        let integers = self.integers.get(start..).unwrap_or_default();
        Tokens { integers, floats: self.floats.get(start..).unwrap_or_default(), blocks: self.blocks }
    }

    /// Copies the forms that both have. The rows of `source` are counted as if they were as long as these.
    pub fn copy_row(&mut self, place: usize, source: &Self, row: usize) {
        fn copy<T: Copy>(to: &mut [T], place: usize, from: &[T], row: usize, blocks: usize) {
            if !to.is_empty() && !from.is_empty() {
                to[place * blocks..][..blocks].copy_from_slice(&from[row * blocks..][..blocks]);
            }
        }
        copy(&mut self.integers, place, &source.integers, row, self.blocks);
        copy(&mut self.floats, place, &source.floats, row, self.blocks);
        copy(&mut self.squares, place, &source.squares, row, self.blocks);
    }

    /// Makes these tokens, which are in ascending order, the first ones.
    pub fn move_to_front(&mut self, tokens: &[usize]) {
        move_rows(&mut self.integers, tokens, self.blocks);
        move_rows(&mut self.floats, tokens, self.blocks);
        move_rows(&mut self.squares, tokens, self.blocks);
    }

    /// What each token's sums are multiplied by.
    pub fn fill_factors(&self, norm: Option<Norm>, scale: f32, factors: &mut [f32]) {
        for (token, factor) in factors.iter_mut().enumerate() {
            let squares = || row_sum(self.blocks, |block| self.squares[token * self.blocks + block]);
            *factor = norm.map_or(1.0, |norm| norm.factor(squares())) * scale;
        }
    }
}
