//! The ops before and after a mixture's matmuls.

use super::elementwise::{add_products, combine_with};
use super::simd::Simd;
use super::state::{Cpu, vector};
use crate::backend::routing::{chosen, route};
use crate::exact::{BLOCK, settle};
use crate::plan::{Mix, Route};

impl<S: Simd> Cpu<S> {
    pub(super) fn route(&mut self, op: &Route, tokens: usize) {
        let mut output = std::mem::take(&mut self.floats[op.output]);
        let logits = &self.floats[op.input];
        let width = self.plan.values[op.input].width();
        let bias = vector(&self.vectors, op.bias);
        let choices = &mut output[..tokens * BLOCK];
        self.fault |= self.pool.for_each_chunk(choices, BLOCK, |token, choices| {
            let mut fault = false;
            choices.copy_from_slice(&route(op, &logits[token * width..], bias, &mut fault));
            fault
        });
        self.grouping.sort(op, choices);
        self.floats[op.output] = output;
    }

    pub(super) fn mix_experts(&mut self, op: &Mix, tokens: usize) {
        let mut output = std::mem::take(&mut self.floats[op.output]);
        let Self { simd, floats, .. } = self;
        let width = self.plan.values[op.output].width();
        self.fault |= self.pool.for_each_chunk(&mut output[..tokens * width], width, |token, sums| {
            simd.vectorize(
                #[inline(always)]
                || {
                    sums.fill(0.0);
                    let results = floats[op.input][token * op.used * width..].chunks_exact(width);
                    for ((_, weight), result) in chosen(&floats[op.choices][token * BLOCK..], op.used).zip(results) {
                        add_products(sums, result, weight);
                    }
                    let mut fault = false;
                    sums.iter_mut().for_each(|sum| *sum = settle(*sum, &mut fault));
                    fault
                        | combine_with(sums, Some(&floats[op.residual][token * width..]), |sum, residual| {
                            residual + sum
                        })
                },
            )
        });
        self.floats[op.output] = output;
        if let Some(pack) = &op.pack {
            self.pack(pack, tokens);
        }
    }
}
