//! A back end that computes on the calling thread: the reference, or the CPU's kernels.

use super::cpu::Pool;
use super::inputs::{Batch, Inputs};
use super::interface::later;
use super::states::StatePages;
use super::{Backend, Capacity, Outputs, Pending, Segment, Step, StoredRows, Ticket, Wants, numerical_error, ready};
use crate::error::Result;
use crate::plan::{Attend, ByKind, CacheId, Op, PageId, PageKind, Pick, Picked, Plan, Role, ValueId, WeightId};
use std::ops::Range;
use std::rc::Rc;

pub trait Kernels {
    fn upload(&mut self, weight: WeightId, first_row: usize, rows: &[u8]);
    fn grow(&mut self, cache: CacheId, pages: usize) -> Result<()>;
    fn copy(&mut self, cache: CacheId, from: PageId, to: PageId);
    fn run(&mut self, op: &Op, batch: &Batch, segments: &[Segment<'_>], states: &mut [StatePages]);
    /// The first half of attention, which puts the rows' keys and values in the cache.
    fn store_keys(&mut self, op: &Attend, batch: &Batch, segments: &[Segment<'_>]);
    /// Makes these rows of a value, which are in ascending order, its first ones.
    fn move_to_front(&mut self, value: ValueId, rows: &[usize]);
    /// Whether a value has left the arithmetic's range since the last call.
    fn take_fault(&mut self) -> bool;
    fn pool(&self) -> Option<Pool> {
        None
    }
    fn floats(&mut self, value: ValueId) -> &mut [f32];
    /// `logits` is where one row of them lies in `value`.
    fn pick(&mut self, value: ValueId, logits: Range<usize>, pick: &Pick) -> Result<Picked>;
}

/// As [`Kernels::move_to_front`], for a buffer whose rows have `width` items each. An empty one has no rows.
pub fn move_rows<T: Copy>(buffer: &mut [T], rows: &[usize], width: usize) {
    if buffer.is_empty() {
        return;
    }
    for (place, row) in rows.iter().enumerate() {
        buffer.copy_within(row * width..(row + 1) * width, place * width);
    }
}

pub struct Host {
    kernels: Box<dyn Kernels>,
    plan: Rc<Plan>,
    capacity: Capacity,
    pages: ByKind<usize>,
    states: Vec<StatePages>,
    inputs: Inputs,
    outputs: Outputs,
}

impl Host {
    pub fn new(kernels: Box<dyn Kernels>, plan: Rc<Plan>, capacity: Capacity) -> Self {
        let mut outputs = Outputs::default();
        outputs.picks.reserve(capacity.sequences);
        let states = plan.states.iter().map(|&shape| StatePages::new(shape)).collect();
        let inputs = Inputs::new(&plan, capacity);
        Self { kernels, plan, capacity, pages: ByKind::default(), states, inputs, outputs }
    }

    fn run(&mut self, step: &Step<'_>) -> Result<Ticket> {
        let mut ops = step.ops.clone();
        let plan = self.plan.clone();
        if let Some(tail) = self.inputs.tail_within(&plan, step) {
            self.run_ops(step, ops.start..tail.start);
            for &value in &tail.values {
                self.kernels.move_to_front(value, &self.inputs.batch.logit_rows);
            }
            self.inputs.keep_logit_rows();
            ops.start = tail.start;
        }
        self.run_ops(step, ops);
        self.outputs.clear();
        if self.kernels.take_fault() {
            return Err(numerical_error());
        }
        if step.has_outputs(&self.plan) {
            self.gather_outputs(step)?;
        }
        Ok(Ticket(Box::new(())))
    }

    fn run_ops(&mut self, step: &Step<'_>, ops: Range<usize>) {
        if self.inputs.batch.rows.is_empty() {
            return;
        }
        let batch = &self.inputs.batch;
        for index in ops {
            match &self.plan.programs[step.program].ops[index] {
                Op::Attend(op) if step.only_stores(&self.plan, index) => {
                    self.kernels.store_keys(op, batch, step.segments)
                }
                op => self.kernels.run(op, batch, step.segments, &mut self.states),
            }
        }
    }

    fn gather_outputs(&mut self, step: &Step<'_>) -> Result<()> {
        let program = &self.plan.programs[step.program];
        let width = self.plan.values[program.output].width();
        let columns = |row: usize| row * width..row * width + program.columns;
        for (segment, rows) in step.output_rows() {
            for row in rows {
                match segment.wants {
                    Wants::Pick(pick) => {
                        self.outputs.picks.push(self.kernels.pick(program.output, columns(row), pick)?)
                    }
                    _ => self.outputs.push_row(&self.kernels.floats(program.output)[columns(row)]),
                }
            }
        }
        Ok(())
    }
}

impl Backend for Host {
    fn plan(&self) -> &Rc<Plan> {
        &self.plan
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn pool(&self) -> Option<Pool> {
        self.kernels.pool()
    }

    fn upload<'a>(&'a mut self, weight: WeightId, first_row: usize, rows: &'a [u8]) -> Pending<'a, ()> {
        if self.plan.weights[weight].role == Role::Divisors {
            return ready(self.inputs.divide_ropes(weight, rows));
        }
        self.kernels.upload(weight, first_row, rows);
        ready(Ok(()))
    }

    fn attach(&mut self, rows: Box<dyn StoredRows>) {
        self.inputs.attach(rows);
    }

    fn pages(&self) -> ByKind<usize> {
        self.pages
    }

    fn grow(&mut self, kind: PageKind, count: usize) -> Pending<'_, ()> {
        assert!(count <= self.capacity.pages[kind]);
        let grown = self.plan.caches_of(kind).try_for_each(|cache| self.kernels.grow(cache, count));
        let grown = grown.and_then(|()| self.plan.states_of(kind).try_for_each(|state| self.states[state].grow(count)));
        ready(grown.map(|()| self.pages[kind] = self.pages[kind].max(count)))
    }

    fn copy(&mut self, kind: PageKind, from: PageId, to: PageId) {
        for cache in self.plan.caches_of(kind) {
            self.kernels.copy(cache, from, to);
        }
        for state in self.plan.states_of(kind) {
            self.states[state].copy(from, to);
        }
    }

    fn submit<'a>(&'a mut self, step: Step<'a>) -> Pending<'a, Ticket> {
        let lookup = if step.is_first_piece() { self.inputs.prepare(&self.plan, &step) } else { None };
        let Some(lookup) = lookup else { return ready(self.run(&step)) };
        later(async move {
            let rows = self.inputs.look_up(&lookup).await?;
            self.write(lookup.output, &rows);
            self.run(&step)
        })
    }

    fn collect(&mut self, _ticket: Ticket) -> Pending<'_, &Outputs> {
        ready(Ok(&self.outputs))
    }

    fn write(&mut self, value: ValueId, floats: &[f32]) {
        self.kernels.floats(value)[..floats.len()].copy_from_slice(floats);
    }

    fn read(&mut self, counts: Vec<usize>) -> Pending<'static, Vec<Vec<f32>>> {
        ready(Ok(ValueId::each(&counts).map(|(value, &count)| self.kernels.floats(value)[..count].to_vec()).collect()))
    }
}
