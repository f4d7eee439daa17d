//! The CPU back end: SIMD kernels over repacked weights, in memory that is all allocated up front.

mod attention;
mod dot;
mod matmul;
mod pick;
mod pool;
mod simd;

use super::{Capacity, HostBackend};
use crate::error::{Result, filled, reserved};
use crate::exact::{BLOCK, settle};
use crate::plan::{Embed, Matmul, Op, Pick, Picked, Plan, ValueId, WeightId};
pub(super) use pick::Picker;
use simd::{Native, Portable, Simd};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    /// The best that this CPU has.
    Best,
    Portable,
}

impl Instructions {
    pub fn name(self) -> &'static str {
        self.native().map_or(Portable::NAME, |_| Native::NAME)
    }

    fn native(self) -> Option<Native> {
        // A wasm build's instructions are fixed, so its fallback kernels would be dead weight.
        Native::detect().filter(|_| self == Self::Best || cfg!(target_arch = "wasm32"))
    }
}

pub(super) fn compile(
    plan: Rc<Plan>,
    capacity: Capacity,
    instructions: Instructions,
    threads: usize,
) -> Result<Box<dyn HostBackend>> {
    Ok(match instructions.native() {
        Some(simd) => Box::new(Cpu::new(simd, plan, capacity, threads)?),
        None => Box::new(Cpu::new(Portable, plan, capacity, threads)?),
    })
}

struct Cpu<S: Simd> {
    simd: S,
    plan: Rc<Plan>,
    pool: pool::Pool,
    weights: Vec<Vec<u8>>,
    /// By value; a value has its rows either here or in `operands`.
    floats: Vec<Vec<f32>>,
    operands: Vec<Vec<dot::Operand<S>>>,
    caches: Vec<attention::Cache>,
    /// The batch's cosines and sines, by rope.
    angles: Vec<Vec<[f32; 2]>>,
    /// Where threads leave an op's sums before they are put in rows.
    scratch: Vec<f32>,
    picker: Picker,
    fault: bool,
}

impl<S: Simd> Cpu<S> {
    fn new(simd: S, plan: Rc<Plan>, capacity: Capacity, threads: usize) -> Result<Self> {
        const PURPOSE: &str = "activations";
        let blocks = |packed: bool| {
            let plan = &plan;
            plan.values.iter().enumerate().map(move |(id, value)| {
                if value.packed == packed { capacity.rows(plan, id) as u64 * value.blocks as u64 } else { 0 }
            })
        };
        let sums = |op: &Matmul| {
            let rows: u64 = op.weights.iter().map(|&weight| plan.weights[weight].padded_rows() as u64).sum();
            rows * capacity.rows(&plan, op.output) as u64
        };
        let mixed = plan.caches.iter().map(|&heads| attention::scratch_width(heads) as u64 * capacity.batch as u64);
        Ok(Self {
            simd,
            pool: pool::Pool::new(threads)?,
            weights: plan.weights.iter().map(|weight| reserved(weight.bytes(), "weights")).collect::<Result<_>>()?,
            floats: blocks(false).map(|count| filled(0.0, count * BLOCK as u64, PURPOSE)).collect::<Result<_>>()?,
            operands: blocks(true).map(|count| filled(Default::default(), count, PURPOSE)).collect::<Result<_>>()?,
            caches: plan
                .caches
                .iter()
                .map(|&heads| attention::Cache::new(heads, capacity.context))
                .collect::<Result<_>>()?,
            angles: plan.ropes.iter().map(|rope| vec![[0.0; 2]; capacity.batch * rope.pairs()]).collect(),
            scratch: filled(0.0, plan.matmuls().map(sums).chain(mixed).max().unwrap_or(0), PURPOSE)?,
            picker: Picker::new(plan.vocabulary)?,
            fault: false,
            plan,
        })
    }

    fn embed(&mut self, op: &Embed, tokens: &[u32]) {
        let (table, bytes) = (&self.plan.weights[op.table], &self.weights[op.table]);
        for (row, &id) in self.floats[op.output].as_chunks_mut().0.chunks_exact_mut(table.blocks()).zip(tokens) {
            for (block, output) in row.iter_mut().enumerate() {
                let weights = dot::layout(table.format).block(table.format, bytes, table.blocks(), id as usize, block);
                *output = weights.to_floats().map(|weight| settle(weight, &mut self.fault));
            }
        }
    }
}

impl<S: Simd> HostBackend for Cpu<S> {
    fn upload(&mut self, weight: WeightId, rows: &[u8]) {
        let (shape, stored) = (&self.plan.weights[weight], &mut self.weights[weight]);
        if shape.is_gain {
            stored.extend_from_slice(rows);
        } else {
            dot::layout(shape.format).repack(shape.format, shape.columns, rows, stored);
        }
    }

    fn forward(&mut self, tokens: &[u32], position: usize, with_head: bool) -> bool {
        let (plan, count) = (self.plan.clone(), tokens.len());
        for (rope, angles) in plan.ropes.iter().zip(&mut self.angles) {
            rope.fill(position, &mut angles[..count * rope.pairs()]);
        }
        for op in &plan.body {
            match op {
                Op::Embed(op) => self.embed(op, tokens),
                Op::Pack(op) => self.pack(op, count),
                Op::Matmul(op) => self.matmul(op, 0..count),
                Op::Rotate(op) => self.rotate(op, count, position),
                Op::Attend(op) => self.attend(op, count, position),
            }
        }
        if with_head {
            self.matmul(&plan.head, count - 1..count);
        }
        std::mem::take(&mut self.fault)
    }

    fn floats(&mut self, value: ValueId) -> &mut [f32] {
        &mut self.floats[value]
    }

    fn pick(&mut self, pick: &Pick) -> Result<Picked> {
        self.picker.pick(&self.floats[self.plan.head.output][..self.plan.vocabulary], pick)
    }
}
