//! The definition of every op: scalar, slow, and written to be read.

mod attention;
mod matmul;
mod pick;

use super::{Capacity, HostBackend};
use crate::error::Result;
use crate::exact::{BLOCK, settle};
use crate::plan::{Embed, Op, Pick, Picked, Plan, ValueId, WeightId};
use crate::quant::Block;
use std::rc::Rc;

pub struct Reference {
    plan: Rc<Plan>,
    /// Padded rows, in the order and format of a file.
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

    fn embed(&mut self, op: &Embed, token: usize, id: u32) {
        let blocks = 0..self.plan.weights[op.table].blocks();
        let row = blocks.flat_map(|block| self.block(op.table, id as usize, block).to_floats()).collect();
        self.store(op.output, token, row);
    }

    fn block(&self, weight: WeightId, row: usize, block: usize) -> Block {
        let shape = &self.plan.weights[weight];
        let format = shape.format.row();
        (format.decode)(
            &self.weights[weight][(row * shape.blocks() + block) * format.block_bytes..][..format.block_bytes],
        )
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

    /// One token at a time: a batch is defined to equal that.
    fn forward(&mut self, tokens: &[u32], position: usize, with_head: bool) -> bool {
        let plan = self.plan.clone();
        for (token, &id) in tokens.iter().enumerate() {
            for op in &plan.body {
                match op {
                    Op::Embed(op) => self.embed(op, token, id),
                    Op::Pack(op) => self.pack(op, token),
                    Op::Matmul(op) => self.matmul(op, token, token),
                    Op::Rotate(op) => self.rotate(op, token, position + token),
                    Op::Attend(op) => self.attend(op, token),
                }
            }
        }
        if with_head {
            self.matmul(&plan.head, tokens.len() - 1, 0);
        }
        std::mem::take(&mut self.fault)
    }

    fn floats(&mut self, value: ValueId) -> &mut [f32] {
        &mut self.floats[value]
    }

    fn pick(&mut self, pick: &Pick) -> Result<Picked> {
        pick::pick(&self.floats[self.plan.head.output][..self.plan.vocabulary], pick)
    }
}
