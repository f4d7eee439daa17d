//! Holding values within bounds.

use super::elementwise::{activate_each, combine_with};
use super::simd::Simd;
use super::state::Cpu;
use crate::exact::{Activation, BLOCK};
use crate::plan::Clip;

impl<S: Simd> Cpu<S> {
    pub(super) fn clip(&mut self, op: &Clip, tokens: usize) {
        let mut output = std::mem::take(&mut self.floats[op.output]);
        let Self { simd, floats, vectors, .. } = self;
        let bounds = op.bounds.map_or(Clip::UNBOUNDED, |ends| ends.map(|end| vectors[end][0]));
        let padded = op.width.next_multiple_of(BLOCK);
        let width = self.plan.values[op.output].width();
        self.fault |= self.pool.for_each_chunk(&mut output[..tokens * width], width, |token, row| {
            simd.vectorize(
                #[inline(always)]
                || {
                    let (values, padding) = row[op.start..][..padded].split_at_mut(op.width);
                    padding.fill(0.0);
                    for (value, &input) in values.iter_mut().zip(&floats[op.input][token * padded..]) {
                        *value = Clip::apply(input, bounds);
                    }
                    let Some(gated) = op.gated else { return false };
                    activate_each(Activation::Gelu, values);
                    combine_with(values, Some(&floats[gated][token * padded..]), |gate, up| gate * up)
                },
            )
        });
        self.floats[op.output] = output;
    }
}
