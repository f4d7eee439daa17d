//! Norms that no matmul takes over.

use super::simd::Simd;
use super::{Cpu, combine_with, vector};
use crate::exact::{BLOCK, flush};
use crate::plan::Normalize;

impl<S: Simd> Cpu<S> {
    pub(super) fn normalize(&mut self, op: &Normalize, tokens: usize) {
        let mut output = std::mem::take(&mut self.floats[op.output]);
        let (simd, floats, stride) = (self.simd, &self.floats, op.size.next_multiple_of(BLOCK));
        let [gain, bias, learned_scale] = [op.gain, op.bias, op.learned_scale].map(|id| vector(&self.vectors, id));
        let rows = &mut output[..tokens * self.plan.values[op.output].width()];
        self.fault |= self.pool.for_each_chunk(rows, stride, |span, output| {
            simd.vectorize(
                #[inline(always)]
                || {
                    let input = &floats[op.input][span * stride..][..op.size];
                    let (output, padding) = output.split_at_mut(op.size);
                    padding.fill(0.0);
                    let (mut mean, mut factor) = (0.0, 1.0);
                    if let Some(norm) = op.norm {
                        mean = if op.centres { norm.mean(input) } else { 0.0 };
                        factor = norm.factor_of(input, mean);
                    }
                    let addend = op.addend.map(|addend| &floats[addend][span * stride..]);
                    let mut fault = combine_with(output, Some(input), |_, value| flush(value - mean) * factor);
                    fault |= combine_with(output, gain, |value, gain| value * gain);
                    fault |= combine_with(output, bias, |value, bias| value + bias);
                    fault |= combine_with(output, addend, |value, addend| value + addend);
                    for scale in [Some(op.scale), learned_scale.map(|scale| scale[0])].into_iter().flatten() {
                        fault |= combine_with(output, Some(input), |value, _| value * scale);
                    }
                    fault
                },
            )
        });
        self.floats[op.output] = output;
        op.pack.iter().for_each(|pack| self.pack(pack, tokens));
    }
}
