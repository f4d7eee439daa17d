//! Sizes a GPU's prefill by how long its work has taken.
//!
//! A submit cannot be cancelled, holds up the screen, and after about two seconds makes the system reset the GPU. So a
//! step is cut into pieces of about [`BUDGET_MS`], and each is waited for before the next is sent. Work counts
//! multiply-adds.

use crate::backend::Backend;
use crate::error::Result;
use crate::plan::{Op, Plan, ProgramId};
use std::ops::Range;

pub const BUDGET_MS: f64 = 50.0;
/// Losses halve the budget down to this.
const LEAST_BUDGET_MS: f64 = 5.0;
/// A step of no more rows takes little longer than one of a single row, and is sent whole.
pub const FEW_ROWS: usize = 16;
/// What a weak integrated GPU does within the budget.
const FIRST_WORK: f64 = 1e9;
/// Ops differ in what a multiply-add costs, so one fast piece is not trusted further than this.
const MOST_GROWTH: f64 = 4.0;
/// A longer wait for an idle GPU is a hiccup, and not how the browser works.
const LONGEST_LATENCY_MS: f64 = 150.0;

/// The budgets that one op may take, since it cannot be cut.
const LONGEST_OP: f64 = 4.0;
/// The budgets that a step may take alone, and while other sequences wait for its end.
const LONGEST_STEP: f64 = 20.0;
const LONGEST_SHARED_STEP: f64 = 4.0;
/// A step of fewer rows would leave the staged matmul's workgroups partly empty.
const EFFICIENT_ROWS: f64 = 64.0;

/// What a step's work depends on.
#[derive(Clone, Copy)]
pub struct StepSize {
    pub rows: usize,
    pub logit_rows: usize,
    /// The most positions that a row sees.
    pub context: usize,
}

pub struct Pace {
    budget_ms: f64,
    /// The work that fits the budget.
    work: f64,
    /// How long it takes to hear from an idle GPU: 100 ms in Firefox. It is measured once a piece has seemed slow.
    latency_ms: Option<f64>,
    has_seemed_slow: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { budget_ms: BUDGET_MS, work: FIRST_WORK, latency_ms: None, has_seemed_slow: false }
    }
}

impl Pace {
    /// The most rows for a step of prefill.
    pub fn most_rows(&self, plan: &Plan, context: usize, is_shared: bool) -> usize {
        let of_a_row = || works(plan, ProgramId::MAIN, StepSize { rows: 1, logit_rows: 0, context });
        let by_op = LONGEST_OP * self.work / of_a_row().fold(0.0, f64::max);
        let budgets = if is_shared { LONGEST_SHARED_STEP } else { LONGEST_STEP };
        let by_step = budgets * self.work / of_a_row().sum::<f64>().max(1.0);
        by_op.min(by_step.max(EFFICIENT_ROWS)) as usize
    }

    /// The ops of the piece that begins with op `first`, and their work.
    pub fn piece(&self, plan: &Plan, size: StepSize, first: usize) -> (Range<usize>, f64) {
        let mut end = first;
        let mut total = 0.0;
        for work in works(plan, ProgramId::MAIN, size).skip(first) {
            if total > 0.0 && work > 0.0 && total + work > self.work {
                break;
            }
            total += work;
            end += 1;
        }
        (first..end, total)
    }

    /// How many rows of a long text fit the budget on their way through `ops`, and the work of one.
    pub fn chunk(&self, plan: &Plan, program: ProgramId, context: usize, ops: Range<usize>) -> (usize, f64) {
        let size = StepSize { rows: 1, logit_rows: 0, context };
        let of_a_row: f64 = works(plan, program, size).take(ops.end).skip(ops.start).sum();
        (((self.work / of_a_row) as usize).max(FEW_ROWS), of_a_row)
    }

    /// A piece of this much work has taken so long, from its submit on an idle GPU.
    pub fn note(&mut self, work: f64, milliseconds: f64) {
        // With two latencies in the budget, the GPU works for most of the time, and no wait alone makes a piece seem slow.
        let budget_ms = self.budget_ms + 2.0 * self.latency_ms.unwrap_or(0.0);
        let fitting = work * budget_ms / milliseconds;
        if milliseconds > budget_ms {
            self.has_seemed_slow = true;
            self.work = self.work.min(fitting).max(1.0);
        } else {
            self.work = self.work.max(fitting.min(MOST_GROWTH * work));
        }
    }

    /// The loss may have been a reset for a submit that took too long.
    pub fn note_loss(&mut self) {
        self.budget_ms = (self.budget_ms / 2.0).max(LEAST_BUDGET_MS);
        self.work = self.work.min(FIRST_WORK) / 2.0;
    }

    /// Comes before a piece, while nothing is in flight.
    pub async fn measure_latency(&mut self, backend: &mut dyn Backend, clock: fn() -> f64) -> Result<()> {
        if self.has_seemed_slow && self.latency_ms.is_none() {
            // The first wait outlasts steps that were given up, and ends on a tick of the browser's timer.
            backend.wait().await?;
            let start = clock();
            backend.wait().await?;
            self.latency_ms = Some((clock() - start).min(LONGEST_LATENCY_MS));
        }
        Ok(())
    }
}

/// Of each op. Those without a matrix or a cache count as nothing.
fn works(plan: &Plan, program: ProgramId, size: StepSize) -> impl Iterator<Item = f64> {
    let program = &plan.programs[program];
    let tail_start = program.tail.as_ref().map_or(usize::MAX, |tail| tail.start);
    program.ops.iter().enumerate().map(move |(index, op)| {
        let rows = if index >= tail_start || matches!(op, Op::Head(_)) { size.logit_rows } else { size.rows };
        let of_a_row = match op {
            Op::Matmul(op) | Op::Head(op) => plan.multiply_adds(op),
            Op::Attend(op) => {
                let cache = plan.caches[op.cache];
                let visible = cache.most_visible().unwrap_or(usize::MAX).min(size.context + 1);
                2 * (cache.queries * cache.size) as u64 * visible as u64
            }
            // Its tokens run one after another, and in floats, so each entry costs more than its three multiply-adds.
            Op::DeltaRule(op) => 16 * (op.shape.key_size * op.shape.value_width()) as u64,
            Op::Adapt(op) => {
                (op.most_rank * (op.matrices * plan.values[op.input].width() + plan.values[op.output].width())) as u64
            }
            Op::Embed(_)
            | Op::Pack(_)
            | Op::Normalize(_)
            | Op::Convolve(_)
            | Op::Route(_)
            | Op::Mix(_)
            | Op::Clip(_) => 0,
        };
        rows as f64 * of_a_row as f64
    })
}
