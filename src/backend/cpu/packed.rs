//! Activations in the forms that matmuls read.

use super::dot::Operand;
use super::simd::Simd;
use super::tile::Tokens;
use crate::backend::host::move_rows;
use crate::error::Result;
use crate::exact::BLOCK;
use crate::plan::{Plan, ValueId};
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
        let (blocks, readers) = (plan.values[value].blocks, || plan.matmuls().filter(|op| op.input == value));
        let count = |is_needed: bool| if is_needed { (batch * blocks) as u64 } else { 0 };
        let reads =
            |floats| readers().flat_map(|op| &op.weights).any(|&id| plan.weights[id].format.is_float() == floats);
        Ok(Self {
            integers: filled(Operand::new(0.0, &[0; BLOCK]), count(reads(false)), "activations")?,
            floats: filled([0.0; BLOCK], count(reads(true)), "activations")?,
            squares: filled(0.0, count(readers().any(|op| op.norm.is_some())), "activations")?,
            blocks,
        })
    }

    pub fn tokens(&self) -> Tokens<'_, S> {
        Tokens { integers: &self.integers, floats: &self.floats, blocks: self.blocks }
    }

    /// Makes these tokens, which are in ascending order, the first ones.
    pub fn move_to_front(&mut self, tokens: &[usize]) {
        move_rows(&mut self.integers, tokens, self.blocks);
        move_rows(&mut self.floats, tokens, self.blocks);
        move_rows(&mut self.squares, tokens, self.blocks);
    }

    pub fn squares(&self, token: usize) -> &[f32] {
        &self.squares[token * self.blocks..][..self.blocks]
    }
}
