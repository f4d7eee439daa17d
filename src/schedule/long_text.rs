//! Runs an encoder on a text that is longer than a batch: layer by layer, and each layer a chunk of rows at a time.
//!
//! A query needs the keys of the whole text, so no row can go on until all have come as far as that layer's attention.
//! A *stage* is the ops from one attention op to the next. Between stages the rows wait here, on the host.
//! A tower's patches are such a text too.

use super::pace::Pace;
use crate::backend::{Backend, Input, Segment, Step};
use crate::error::Result;
use crate::plan::{Cut, Plan, ProgramId, ValueId};
use crate::reserve::filled;
use std::ops::Range;

pub struct LongText {
    program: ProgramId,
    stage: usize,
    /// The stage's first row that has not run.
    position: usize,
    length: usize,
    /// For each row, `stride` floats: the values of the cut that it waits at, side by side, and at last its result.
    waiting: Vec<f32>,
    stride: usize,
}

impl LongText {
    pub fn new(plan: &Plan, id: ProgramId, length: usize) -> Result<Self> {
        let program = &plan.programs[id];
        let width = |values: &[ValueId]| values.iter().map(|&value| plan.values[value].width()).sum::<usize>();
        let at_ends = width(&program.inputs).max(program.columns);
        let stride = program.cuts.iter().map(|cut| width(&cut.values)).fold(at_ends, usize::max);
        let waiting = filled(0.0, length as u64 * stride as u64, "a long text")?;
        Ok(Self { program: id, stage: 0, position: 0, length, waiting, stride })
    }

    /// Each row's place for the program's inputs, side by side and padded to whole blocks. It has zeros.
    pub fn inputs(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.waiting.chunks_exact_mut(self.stride)
    }

    /// The share of the work that is done, in tokens. It reaches the text's length only at the end.
    pub fn progress(&self, plan: &Plan) -> usize {
        let rows_run = self.stage as u64 * self.length as u64 + self.position as u64;
        (rows_run / (plan.programs[self.program].cuts.len() as u64 + 1)) as usize
    }

    pub fn results(&self, plan: &Plan) -> Vec<&[f32]> {
        self.waiting.chunks_exact(self.stride).map(|row| &row[..plan.programs[self.program].columns]).collect()
    }

    /// `whole` is the text as one segment. Nothing else may be in flight.
    pub async fn run_chunk(
        &mut self,
        backend: &mut dyn Backend,
        whole: Segment<'_>,
        pace: &mut Pace,
        clock: fn() -> f64,
    ) -> Result<()> {
        let plan = backend.plan().clone();
        let program = &plan.programs[self.program];
        let before = self.stage.checked_sub(1).map(|stage| &program.cuts[stage]);
        let after = program.cuts.get(self.stage);
        let ops = before.map_or(0, |cut| cut.start)..after.map_or(program.ops.len(), |cut| cut.start + 1);

        let (paced_rows, work_of_a_row) = pace.chunk(&plan, self.program, self.length, ops.clone());
        let mut most_rows = backend.capacity().batch;
        if backend.max_in_flight() > 1 {
            most_rows = most_rows.min(paced_rows);
            pace.measure_latency(backend, clock).await?;
        }
        let rows = self.position..self.length.min(self.position + most_rows);
        self.restore(backend, &plan, before.map_or(&program.inputs, |cut| &cut.values), rows.clone());

        let Input::Tokens(tokens) = whole.input else { unreachable!("an encoder picks no token") };
        let segments = [Segment { position: rows.start, input: Input::Tokens(&tokens[rows.clone()]), ..whole }];
        let ticket = backend.submit(Step { program: self.program, ops, segments: &segments, is_chunk: true }).await?;
        let sent_at = clock();
        // The values are asked for at once, so that one wait serves the step and them.
        let mut counts = vec![0; plan.values.len()];
        for &value in after.iter().flat_map(|cut| &cut.values) {
            counts[value] = rows.len() * plan.values[value].width();
        }
        let values = after.map(|cut| (cut, backend.read(counts)));
        let outputs = backend.collect(ticket).await?;
        pace.note(rows.len() as f64 * work_of_a_row, clock() - sent_at);
        match values {
            Some((cut, values)) => self.keep(&plan, cut, rows.clone(), &values.await?),
            None => self.keep_columns(0, rows.clone(), outputs.rows()),
        }

        self.position = rows.end % self.length;
        self.stage += usize::from(self.position == 0);
        Ok(())
    }

    fn restore(&self, backend: &mut dyn Backend, plan: &Plan, values: &[ValueId], rows: Range<usize>) {
        let mut column = 0;
        for &value in values {
            let width = plan.values[value].width();
            let mut floats = Vec::with_capacity(rows.len() * width);
            for row in rows.clone() {
                floats.extend_from_slice(&self.waiting[row * self.stride + column..][..width]);
            }
            backend.write(value, &floats);
            column += width;
        }
    }

    fn keep(&mut self, plan: &Plan, cut: &Cut, rows: Range<usize>, values: &[Vec<f32>]) {
        let mut column = 0;
        for &value in &cut.values {
            let width = plan.values[value].width();
            self.keep_columns(column, rows.clone(), values[value.0].chunks_exact(width));
            column += width;
        }
    }

    fn keep_columns(&mut self, column: usize, rows: Range<usize>, floats: std::slice::ChunksExact<'_, f32>) {
        for (row, floats) in rows.zip(floats) {
            self.waiting[row * self.stride + column..][..floats.len()].copy_from_slice(floats);
        }
    }
}
