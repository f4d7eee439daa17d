//! The definition of every op: scalar, slow, and written to be read.

mod attention;
mod matmul;
mod normalize;
mod pick;

use super::{Capacity, HostBackend, Step, numerical_error};
use crate::error::Result;
use crate::exact::{BLOCK, settle};
use crate::plan::{Attend, Embed, Op, Pick, Picked, Plan, ValueId, WeightId};
use crate::quant::Block;
use std::rc::Rc;

pub struct Reference {
    plan: Rc<Plan>,
    /// Padded rows, in their plain order.
    weights: Vec<Vec<u8>>,
    floats: Vec<Vec<f32>>,
    /// By value, token and block.
    operands: Vec<Vec<Vec<matmul::Operand>>>,
    /// By cache and position.
    caches: Vec<Vec<attention::Entry>>,
    fault: bool,
}

impl Reference {
    pub fn new(plan: Rc<Plan>, capacity: Capacity) -> Self {
        let floats =
            plan.values.iter().enumerate().map(|(id, value)| vec![0.0; capacity.rows(&plan, id) * value.width()]);
        Self {
            weights: vec![Vec::new(); plan.weights.len()],
            floats: floats.collect(),
            operands: vec![vec![Vec::new(); capacity.batch]; plan.values.len()],
            caches: vec![Vec::new(); plan.caches.len()],
            fault: false,
            plan,
        }
    }

    fn embed(&mut self, op: &Embed, token: usize, row: usize) {
        let scaled =
            self.weight_row(op.table, row).into_iter().map(|weight| settle(weight, &mut self.fault) * op.scale);
        let scaled = scaled.collect();
        self.store(op.output, token, scaled);
    }

    fn block(&self, weight: WeightId, row: usize, block: usize) -> Block {
        let shape = &self.plan.weights[weight];
        shape.format.decode(&self.weights[weight][row * shape.row_bytes()..], block)
    }

    fn weight_row(&self, weight: WeightId, row: usize) -> Vec<f32> {
        (0..self.plan.weights[weight].blocks()).flat_map(|block| self.block(weight, row, block).to_floats()).collect()
    }

    fn vector(&self, weight: Option<WeightId>) -> Option<Vec<f32>> {
        weight.map(|weight| self.weight_row(weight, 0))
    }

    fn row(&self, value: ValueId, token: usize) -> Vec<f32> {
        let width = self.plan.values[value].width();
        self.floats[value][token * width..][..width].to_vec()
    }

    /// Settles a row, pads it with zeros, and stores it.
    fn store(&mut self, value: ValueId, token: usize, mut row: Vec<f32>) {
        row.resize(row.len().next_multiple_of(BLOCK), 0.0);
        for (stored, result) in self.floats[value][token * row.len()..].iter_mut().zip(row) {
            *stored = settle(result, &mut self.fault);
        }
    }
}

impl HostBackend for Reference {
    fn upload(&mut self, weight: WeightId, rows: &[u8]) {
        self.weights[weight].extend_from_slice(rows);
    }

    /// Each op takes one token at a time. Tokens meet only in the cache.
    fn run_ops(&mut self, step: &Step<'_>) -> Result<()> {
        let plan = self.plan.clone();
        for op in &plan.body {
            if let Op::Attend(op @ Attend { stores: true, .. }) = op {
                (0..step.tokens.len()).for_each(|token| self.fill_cache(op, token, step));
            }
            for (token, &id) in step.tokens.iter().enumerate() {
                match op {
                    Op::Embed(op) if op.by_position => self.embed(op, token, step.position + token),
                    Op::Embed(op) => self.embed(op, token, id as usize),
                    Op::Pack(op) => self.pack(op, token),
                    Op::Matmul(op) => self.matmul(op, token, token),
                    Op::Normalize(op) => self.normalize(op, token),
                    Op::Attend(op) => self.attend(op, token, step),
                }
            }
        }
        for row in 0..step.logit_rows {
            self.matmul(&plan.head, step.tokens.len() - step.logit_rows + row, row);
        }
        if std::mem::take(&mut self.fault) { Err(numerical_error()) } else { Ok(()) }
    }

    fn floats(&mut self, value: ValueId) -> &mut [f32] {
        &mut self.floats[value]
    }

    fn pick(&mut self, row: usize, pick: &Pick) -> Result<Picked> {
        pick::pick(&self.row(self.plan.head.output, row)[..self.plan.vocabulary], pick)
    }
}
