//! Norms that no matmul takes over, and element-wise steps.

use super::elementwise::combine_with;
use super::simd::Simd;
use super::state::Cpu;
use crate::exact::{BLOCK, flush, settle};
use crate::plan::{Gate, Normalize, RowStep};

impl<S: Simd> Cpu<S> {
    pub(super) fn normalize(&mut self, op: &Normalize, tokens: usize) {
        let mut output = std::mem::take(&mut self.floats[op.output]);
        let Self { simd, floats, vectors, .. } = self;
        let stride = op.size.next_multiple_of(BLOCK);
        let values = &self.plan.values;
        let width = values[op.output].width();
        let rows = &mut output[..tokens * width];
        self.fault |= self.pool.for_each_chunk(rows, stride, |span, output| {
            simd.vectorize(
                #[inline(always)]
                || {
                    let input = &floats[op.input][span * stride..][..op.size];
                    let (output, padding) = output.split_at_mut(op.size);
                    padding.fill(0.0);
                    let (mean, factor) = match op.norm {
                        Some(norm) => norm.mean_and_factor(input),
                        None => (0.0, 1.0),
                    };
                    let mut fault = combine_with(output, Some(input), |_, value| flush(value - mean) * factor);
                    for &step in &op.steps {
                        fault |= match step {
                            RowStep::Gain(gain) => combine_with(output, Some(&vectors[gain]), |a, b| a * b),
                            RowStep::Bias(bias) => combine_with(output, Some(&vectors[bias]), |a, b| a + b),
                            RowStep::Plus(addend) => {
                                combine_with(output, Some(&floats[addend][span * stride..]), |a, b| a + b)
                            }
                            RowStep::Gate(gate) => {
                                let token = span * stride / width;
                                let gates = &floats[gate.value][token * values[gate.value].width()..];
                                multiply_by_gates(*simd, gate, gates, span * stride % width, output)
                            }
                            RowStep::Scale(scale) => combine_with(output, Some(input), |value, _| value * scale),
                            RowStep::LearnedScale(scale) => {
                                let scale = vectors[scale][0];
                                combine_with(output, Some(input), |value, _| value * scale)
                            }
                        };
                    }
                    fault
                },
            )
        });
        self.floats[op.output] = output;
        if let Some(pack) = &op.pack {
            self.pack(pack, tokens);
        }
    }
}

/// `values` start at the column `first` of their row, and `gates` is that row of the gate's value. Returns the fault flag.
#[inline(never)]
fn multiply_by_gates<S: Simd>(simd: S, gate: Gate, gates: &[f32], first: usize, values: &mut [f32]) -> bool {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut fault = false;
            // A span is whole heads, or lies within one.
            for (index, head) in values.chunks_mut(gate.head_size).enumerate() {
                let gates = &gates[gate.column(first + index * gate.head_size)..];
                if gate.is_per_head {
                    let factor = gate.factor(gates[0]);
                    head.iter_mut().for_each(|value| *value = settle(*value * factor, &mut fault));
                } else {
                    fault |= combine_with(head, Some(gates), |value, own| value * gate.factor(own));
                }
            }
            fault
        },
    )
}
