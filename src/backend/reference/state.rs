//! What the reference holds between ops.

use crate::backend::Capacity;
use crate::exact::{BLOCK, settle};
use crate::plan::{Plan, ValueId, WeightId};
use crate::quant::Block;
use std::rc::Rc;

/// One block of activations, in the form that each kind of weight is multiplied with.
#[derive(Clone)]
pub struct Operand {
    pub scale: f32,
    pub integers: [i8; BLOCK],
    pub floats: [f32; BLOCK],
    /// Of the values before their gain.
    pub squares: f32,
}

/// What the cache holds for one position, rounded to f16.
#[derive(Clone)]
pub struct Entry {
    pub keys: Vec<f32>,
    pub values: Vec<f32>,
}

pub struct Reference {
    pub plan: Rc<Plan>,
    /// Padded rows, in their plain order.
    pub weights: Vec<Vec<u8>>,
    pub floats: Vec<Vec<f32>>,
    /// By value, row and block.
    pub operands: Vec<Vec<Vec<Operand>>>,
    /// By cache, page and slot.
    pub caches: Vec<Vec<Vec<Entry>>>,
    pub fault: bool,
}

impl Reference {
    pub fn new(plan: Rc<Plan>, capacity: Capacity) -> Self {
        let floats = ValueId::each(&plan.values).map(|(id, value)| vec![0.0; capacity.rows(&plan, id) * value.width()]);
        Self {
            weights: vec![Vec::new(); plan.weights.len()],
            floats: floats.collect(),
            operands: vec![vec![Vec::new(); capacity.batch]; plan.values.len()],
            caches: vec![Vec::new(); plan.caches.len()],
            fault: false,
            plan,
        }
    }

    pub fn block(&self, weight: WeightId, row: usize, block: usize) -> Block {
        let shape = &self.plan.weights[weight];
        shape.format.decode(&self.weights[weight][row * shape.row_bytes()..], block)
    }

    pub fn weight_row(&self, weight: WeightId, row: usize) -> Vec<f32> {
        (0..self.plan.weights[weight].blocks()).flat_map(|block| self.block(weight, row, block).to_floats()).collect()
    }

    pub fn vector(&self, weight: Option<WeightId>) -> Option<Vec<f32>> {
        weight.map(|weight| self.weight_row(weight, 0))
    }

    pub fn row(&self, value: ValueId, token: usize) -> Vec<f32> {
        let width = self.plan.values[value].width();
        self.floats[value][token * width..][..width].to_vec()
    }

    /// Settles a row, pads it with zeros, and stores it.
    pub fn store(&mut self, value: ValueId, token: usize, mut row: Vec<f32>) {
        row.resize(row.len().next_multiple_of(BLOCK), 0.0);
        for (stored, result) in self.floats[value][token * row.len()..].iter_mut().zip(row) {
            *stored = settle(result, &mut self.fault);
        }
    }
}
