//! The causal convolution. A SIMD lane is a column.

use super::elementwise::{activate_each, combine_with};
use super::simd::Simd;
use super::state::{Cpu, vector};
use crate::backend::Segment;
use crate::backend::inputs::Batch;
use crate::backend::states::StatePages;
use crate::exact::{Activation, settle};
use crate::plan::Convolve;

impl<S: Simd> Cpu<S> {
    pub(super) fn convolve(&mut self, op: &Convolve, batch: &Batch, segments: &[Segment<'_>], state: &mut StatePages) {
        self.ready_inputs(op, batch.rows.len());
        self.sum_taps(op, batch, segments, state);
        let mut inputs = &self.scratch[..];
        for segment in segments {
            let own;
            (own, inputs) = inputs.split_at(segment.rows() * op.width);
            state.keep(segment, own);
        }
        if let Some(pack) = &op.pack {
            self.pack(pack, batch.rows.len());
        }
    }

    /// Leaves what is convolved in the scratch, by row.
    fn ready_inputs(&mut self, op: &Convolve, tokens: usize) {
        let Self { simd, floats, .. } = self;
        let input_width = self.plan.values[op.input].width();
        self.fault |= self.pool.for_each_chunk(&mut self.scratch[..tokens * op.width], op.width, |token, inputs| {
            let row = &floats[op.input][token * input_width..];
            inputs.copy_from_slice(&row[op.start..][..op.width]);
            simd.vectorize(
                #[inline(always)]
                || combine_with(inputs, op.gates.map(|gates| &row[gates.before..]), |input, gate| gate * input),
            )
        });
    }

    fn sum_taps(&mut self, op: &Convolve, batch: &Batch, segments: &[Segment<'_>], state: &StatePages) {
        let mut output = std::mem::take(&mut self.floats[op.output]);
        let Self { simd, floats, vectors, scratch, .. } = self;
        let input_width = self.plan.values[op.input].width();
        let width = self.plan.values[op.output].width();
        self.fault |= self.pool.for_each_chunk(&mut output[..batch.rows.len() * width], width, |token, sums| {
            let row = batch.rows[token];
            let segment = &segments[row.segment];
            sums.fill(0.0);
            let sums = &mut sums[..op.width];
            simd.vectorize(
                #[inline(always)]
                || {
                    for (back, weights) in (0..op.taps).rev().zip(vectors[op.weights].chunks_exact(op.width)) {
                        let inputs = match row.position.checked_sub(back) {
                            None => continue,
                            Some(position) if position < segment.position => state.kept(segment, position),
                            Some(_) => &scratch[(token - back) * op.width..],
                        };
                        for ((sum, weight), input) in sums.iter_mut().zip(weights).zip(inputs) {
                            *sum += weight * input;
                        }
                    }
                    let mut fault = false;
                    sums.iter_mut().for_each(|sum| *sum = settle(*sum, &mut fault));
                    fault |= combine_with(sums, vector(vectors, op.bias), |sum, bias| sum + bias);
                    let gates = op.gates.map(|gates| &floats[op.input][token * input_width + gates.after..]);
                    if gates.is_none() {
                        activate_each(Activation::Silu, sums);
                    }
                    fault | combine_with(sums, gates, |sum, gate| sum * gate)
                },
            )
        });
        self.floats[op.output] = output;
    }
}
