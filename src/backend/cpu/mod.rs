//! The CPU back end: SIMD kernels over repacked weights, in memory that is allocated up front, but for the
//! KV cache's pages.

mod adapt;
mod attention;
mod cache;
mod clip;
mod convolve;
mod delta_rule;
mod dot;
mod elementwise;
mod embed;
mod experts;
mod float_dot;
mod grouping;
mod headcount;
mod matmul;
mod matrix;
mod normalize;
mod pack;
mod packed;
mod pick;
mod pool;
mod simd;
mod softmax;
mod spin;
mod state;
mod tile;
mod unpack;

use super::host::{Kernels, move_rows};
use super::inputs::Batch;
use super::states::StatePages;
use super::{Capacity, Segment};
use crate::error::Result;
use crate::plan::{Attend, CacheId, MAX_USED_EXPERTS, Op, PageId, Pick, Picked, Plan, Role, ValueId, Weight, WeightId};
use crate::reserve::filled;
use grouping::Grouping;
use matrix::Matrix;
pub use pick::Picker;
pub use pool::{HAS_THREADS, Pool};
#[cfg(target_arch = "wasm32")]
pub use pool::{join_pool, report_trap};
use simd::{Lanes, Native, Portable, Simd};
use state::Cpu;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    /// The best that this CPU has.
    Best,
    /// Lets the tests check, on a CPU with VNNI, the kernels for those without.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
    /// Lets the tests' one build check the kernels of the relaxed builds too.
    #[cfg(all(target_feature = "simd128", debug_assertions))]
    RelaxedSimd,
}

impl Instructions {
    pub fn name(self) -> &'static str {
        #[cfg(target_arch = "x86_64")]
        if self.vnni().is_some() {
            return simd::Vnni::NAME;
        }
        self.native().map_or(Portable::NAME, |_| Native::NAME)
    }

    fn native(self) -> Option<Native> {
        // A wasm build's instructions are fixed, so its fallback kernels would be dead weight.
        Native::detect().filter(|_| self != Self::Portable || cfg!(target_arch = "wasm32"))
    }

    #[cfg(target_arch = "x86_64")]
    fn vnni(self) -> Option<simd::Vnni> {
        simd::Vnni::detect().filter(|_| self == Self::Best)
    }
}

pub(super) fn compile(
    plan: Rc<Plan>,
    capacity: Capacity,
    instructions: Instructions,
    pool: Pool,
) -> Result<Box<dyn Kernels>> {
    #[cfg(all(target_feature = "simd128", debug_assertions))]
    if let Some(simd) = simd::Simd128::<true>::detect().filter(|_| instructions == Instructions::RelaxedSimd) {
        return Ok(Box::new(Cpu::new(simd, plan, capacity, pool)?));
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = instructions.vnni() {
        return Ok(Box::new(Cpu::new(simd, plan, capacity, pool)?));
    }
    Ok(match instructions.native() {
        Some(simd) => Box::new(Cpu::new(simd, plan, capacity, pool)?),
        None => Box::new(Cpu::new(Portable, plan, capacity, pool)?),
    })
}

impl<S: Simd> Cpu<S> {
    fn new(simd: S, plan: Rc<Plan>, capacity: Capacity, pool: Pool) -> Result<Self> {
        let floats = ValueId::each(&plan.values).map(|(id, value)| {
            let count = if value.packed { 0 } else { capacity.rows(&plan, id) as u64 * value.width() as u64 };
            filled(0.0, count, "activations")
        });
        let matrix = |weight: &Weight| {
            Matrix::new(weight.format, weight.blocks(), if weight.role == Role::Matrix { weight.tiles() } else { 0 })
        };
        let scratch = plan.ops().map(|op| scratch_size(&plan, op, capacity)).max().unwrap_or(0);
        let grouping = Grouping::new(&plan, capacity.batch)?;
        let packed = ValueId::each(&plan.values).map(|(value, _)| packed::Packed::new(&plan, value, capacity.batch));
        Ok(Self {
            simd,
            pool,
            weights: plan.weights.iter().map(matrix).collect::<Result<_>>()?,
            vectors: vec![Vec::new(); plan.weights.len()],
            floats: floats.collect::<Result<_>>()?,
            packed: packed.collect::<Result<_>>()?,
            caches: plan.caches.iter().map(|&shape| cache::Cache::new(shape)).collect(),
            scratch: filled(0.0, scratch, "activations")?,
            factors: vec![1.0; capacity.batch * MAX_USED_EXPERTS],
            grouping,
            picker: Picker::new(plan.vocabulary)?,
            fault: false,
            plan,
        })
    }
}

/// The floats that an op needs in the scratch.
fn scratch_size(plan: &Plan, op: &Op, capacity: Capacity) -> u64 {
    let of_a_row = match op {
        Op::Matmul(op) | Op::Head(op) => {
            op.weights.iter().map(|&id| op.rows_used(plan.weights[id].padded_rows())).sum()
        }
        Op::Attend(op) => return attention::scratch_size(plan.caches[op.cache], capacity),
        Op::Adapt(op) => op.lowered_width(),
        Op::Convolve(op) => op.width,
        Op::DeltaRule(op) => op.shape.readied_width() + op.shape.value_width(),
        Op::Embed(_) | Op::Pack(_) | Op::Normalize(_) | Op::Route(_) | Op::Mix(_) | Op::Clip(_) => 0,
    };
    of_a_row as u64 * capacity.rows(plan, op.output()) as u64
}

impl<S: Simd> Kernels for Cpu<S> {
    fn upload(&mut self, weight: WeightId, first_row: usize, rows: &[u8]) {
        if self.plan.weights[weight].role == Role::Matrix {
            self.weights[weight].write(first_row, rows);
        } else {
            self.vectors[weight] = rows.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        }
    }

    fn grow(&mut self, cache: CacheId, pages: usize) -> Result<()> {
        self.caches[cache].grow(pages)
    }

    fn copy(&mut self, cache: CacheId, from: PageId, to: PageId) {
        self.caches[cache].copy(from, to);
    }

    fn run(&mut self, op: &Op, batch: &Batch, segments: &[Segment<'_>], states: &mut [StatePages]) {
        match op {
            Op::Embed(op) => self.embed(op, &batch.rows),
            Op::Pack(op) => self.pack(op, batch.rows.len()),
            Op::Matmul(op) => self.matmul(op, batch.rows.len()),
            Op::Normalize(op) => self.normalize(op, batch.rows.len()),
            Op::Attend(op) => self.attend(op, batch, segments),
            Op::Convolve(op) => self.convolve(op, batch, segments, &mut states[op.state.0]),
            Op::DeltaRule(op) => self.delta_rule(op, batch.rows.len(), segments, &mut states[op.state.0]),
            Op::Route(op) => self.route(op, batch.rows.len()),
            Op::Mix(op) => self.mix_experts(op, batch.rows.len()),
            Op::Adapt(op) => self.adapt(op, &batch.rows),
            Op::Clip(op) => self.clip(op, batch.rows.len()),
            Op::Head(_) if batch.logit_rows.is_empty() => {}
            Op::Head(op) => {
                self.packed[op.input].move_to_front(&batch.logit_rows);
                self.matmul(op, batch.logit_rows.len());
            }
        }
    }

    fn store_keys(&mut self, op: &Attend, batch: &Batch, segments: &[Segment<'_>]) {
        self.store(op, batch, segments);
    }

    fn move_to_front(&mut self, value: ValueId, rows: &[usize]) {
        move_rows(&mut self.floats[value], rows, self.plan.values[value].width());
        self.packed[value].move_to_front(rows);
    }

    /// Every step ends with this call.
    fn take_fault(&mut self) -> bool {
        self.pool.pause();
        std::mem::take(&mut self.fault)
    }

    fn pool(&self) -> Option<Pool> {
        Some(self.pool.clone())
    }

    fn floats(&mut self, value: ValueId) -> &mut [f32] {
        &mut self.floats[value]
    }

    fn pick(&mut self, value: ValueId, logits: Range<usize>, pick: &Pick) -> Result<Picked> {
        self.picker.pick(&self.floats[value][logits], pick)
    }
}
