//! The CPU back end: SIMD kernels over repacked weights, in memory that is allocated up front, but for the
//! KV cache's later pages.

mod attention;
mod cache;
mod dot;
mod matmul;
mod normalize;
mod pack;
mod pick;
mod pool;
mod simd;
mod softmax;
mod tile;

use super::{Capacity, HostBackend, Step, numerical_error};
use crate::error::Result;
use crate::exact::settle;
use crate::plan::{Embed, Matmul, Op, Pick, Picked, Plan, Role, ValueId, Weight, WeightId};
use crate::reserve::{filled, reserved};
pub(super) use pick::Picker;
pub use pool::HAS_THREADS;
#[cfg(target_arch = "wasm32")]
pub use pool::{join_pool, report_trap};
use simd::{Native, Portable, Simd};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    /// The best that this CPU has.
    Best,
    Portable,
    /// Lets the tests' one build check the kernels of the relaxed builds too.
    #[cfg(all(target_feature = "simd128", debug_assertions))]
    RelaxedSimd,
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
    #[cfg(all(target_feature = "simd128", debug_assertions))]
    if let Some(simd) = simd::Simd128::<true>::detect().filter(|_| instructions == Instructions::RelaxedSimd) {
        return Ok(Box::new(Cpu::new(simd, plan, capacity, threads)?));
    }
    Ok(match instructions.native() {
        Some(simd) => Box::new(Cpu::new(simd, plan, capacity, threads)?),
        None => Box::new(Cpu::new(Portable, plan, capacity, threads)?),
    })
}

struct Cpu<S: Simd> {
    simd: S,
    plan: Rc<Plan>,
    pool: pool::Pool,
    /// By weight; a weight is either here or in `vectors`.
    weights: Vec<Vec<u8>>,
    vectors: Vec<Vec<f32>>,
    /// By value; a value has its rows either here or in `packed`.
    floats: Vec<Vec<f32>>,
    packed: Vec<pack::Packed<S>>,
    caches: Vec<cache::Cache>,
    /// Where threads leave an op's sums before they are put in rows.
    scratch: Vec<f32>,
    /// What a matmul's norm multiplies each token's sums by.
    factors: Vec<f32>,
    picker: Picker,
    fault: bool,
}

impl<S: Simd> Cpu<S> {
    fn new(simd: S, plan: Rc<Plan>, capacity: Capacity, threads: usize) -> Result<Self> {
        let floats = plan.values.iter().enumerate().map(|(id, value)| {
            let count = if value.packed { 0 } else { capacity.rows(&plan, id) as u64 * value.width() as u64 };
            filled(0.0, count, "activations")
        });
        let matrix =
            |weight: &Weight| reserved(if weight.role == Role::Matrix { weight.bytes() } else { 0 }, "weights");
        let sums = |op: &Matmul| {
            let rows: u64 = op.weights.iter().map(|&weight| plan.weights[weight].padded_rows() as u64).sum();
            rows * capacity.rows(&plan, op.output) as u64
        };
        let mixed = plan.caches.iter().map(|&cache| attention::scratch_size(cache, capacity.batch));
        let packed = (0..plan.values.len()).map(|value| pack::Packed::new(&plan, value, capacity.batch));
        Ok(Self {
            simd,
            pool: pool::Pool::new(threads)?,
            weights: plan.weights.iter().map(matrix).collect::<Result<_>>()?,
            vectors: vec![Vec::new(); plan.weights.len()],
            floats: floats.collect::<Result<_>>()?,
            packed: packed.collect::<Result<_>>()?,
            caches: plan.caches.iter().map(|&shape| cache::Cache::new(shape, capacity)).collect::<Result<_>>()?,
            scratch: filled(0.0, plan.matmuls().map(sums).chain(mixed).max().unwrap_or(0), "activations")?,
            factors: vec![1.0; capacity.batch],
            picker: Picker::new(plan.vocabulary)?,
            fault: false,
            plan,
        })
    }

    fn embed(&mut self, op: &Embed, step: &Step<'_>) {
        let (table, bytes) = (&self.plan.weights[op.table], &self.weights[op.table]);
        let outputs = self.floats[op.output].as_chunks_mut().0.chunks_exact_mut(table.blocks());
        for (token, (outputs, &id)) in outputs.zip(step.tokens).enumerate() {
            let row = if op.by_position { step.position + token } else { id as usize };
            for (block, output) in outputs.iter_mut().enumerate() {
                *output = dot::layout(table.format).block(table.format, bytes, table.blocks(), row, block).to_floats();
                for value in output {
                    *value = settle(settle(*value, &mut self.fault) * op.scale, &mut self.fault);
                }
            }
        }
    }
}

impl<S: Simd> HostBackend for Cpu<S> {
    fn upload(&mut self, weight: WeightId, rows: &[u8]) {
        let shape = &self.plan.weights[weight];
        if shape.role == Role::Matrix {
            dot::layout(shape.format).repack(shape.format, shape.blocks(), rows, &mut self.weights[weight]);
        } else {
            self.vectors[weight] = rows.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        }
    }

    fn run_ops(&mut self, step: &Step<'_>) -> Result<()> {
        let (plan, count) = (self.plan.clone(), step.tokens.len());
        self.caches.iter_mut().try_for_each(|cache| cache.grow(step.end()))?;
        for op in &plan.body {
            match op {
                Op::Embed(op) => self.embed(op, step),
                Op::Pack(op) => self.pack(op, count),
                Op::Matmul(op) => self.matmul(op, 0..count),
                Op::Normalize(op) => self.normalize(op, count),
                Op::Attend(op) => self.attend(op, step),
            }
        }
        if step.logit_rows > 0 {
            self.matmul(&plan.head, count - step.logit_rows..count);
        }
        if std::mem::take(&mut self.fault) { Err(numerical_error()) } else { Ok(()) }
    }

    fn floats(&mut self, value: ValueId) -> &mut [f32] {
        &mut self.floats[value]
    }

    fn pick(&mut self, row: usize, pick: &Pick) -> Result<Picked> {
        let (logits, plan) = (self.plan.head.output, &self.plan);
        self.picker.pick(&self.floats[logits][row * plan.values[logits].width()..][..plan.vocabulary], pick)
    }
}

#[inline(always)]
fn vector(vectors: &[Vec<f32>], weight: Option<WeightId>) -> Option<&[f32]> {
    weight.map(|weight| &vectors[weight][..])
}

/// Sets each value to the settled `join` of it and its partner, if there are partners. Returns the fault flag.
#[inline(always)]
fn combine_with(values: &mut [f32], partners: Option<&[f32]>, join: impl Fn(f32, f32) -> f32) -> bool {
    let mut fault = false;
    for (value, &partner) in values.iter_mut().zip(partners.unwrap_or_default()) {
        *value = settle(join(*value, partner), &mut fault);
    }
    fault
}
