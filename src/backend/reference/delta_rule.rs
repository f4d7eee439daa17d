//! The gated delta rule, token by token. Its form for chunks of tokens would round in another way.

use super::state::Reference;
use crate::backend::Segment;
use crate::backend::states::StatePages;
use crate::exact::{exp, flush, row_sum, settle, sigmoid, softplus};
use crate::plan::DeltaRule;

fn with_length(head: &[f32], length: f32) -> Vec<f32> {
    let factor = DeltaRule::NORM.factor_of(head, 0.0) * length;
    head.iter().map(|value| flush(value * factor)).collect()
}

impl Reference {
    pub(super) fn delta_rule(&mut self, op: &DeltaRule, segments: &[Segment<'_>], state: &mut StatePages) {
        let mut token = 0;
        for segment in segments {
            let (before, matrices) = state.before_and_after(segment);
            match before {
                Some(before) => matrices.copy_from_slice(before),
                None => matrices.fill(0.0),
            }
            for _ in 0..segment.rows() {
                self.delta_row(op, token, matrices);
                token += 1;
            }
        }
    }

    /// `matrices` has a column for each element of each value head, with an entry for each element of the key.
    fn delta_row(&mut self, op: &DeltaRule, token: usize, matrices: &mut [f32]) {
        let shape = op.shape;
        let size = shape.key_size;
        let row = self.row(op.input, token);
        let gates = self.row(op.gates, token);
        let step_bias = self.weight_row(op.step_bias, 0);
        let rates = self.weight_row(op.rates, 0);
        let fault = &mut self.fault;
        let mut output = Vec::new();
        for (head, matrix) in matrices.chunks_mut(size * shape.value_size).enumerate() {
            let key_start = shape.key_head_of(head) * size;
            let query = with_length(&row[key_start..][..size], op.query_scale);
            let key = with_length(&row[shape.key_width() + key_start..][..size], 1.0);
            let values = &row[2 * shape.key_width() + head * shape.value_size..];
            let strength = sigmoid(gates[head]);
            let step = softplus(settle(gates[op.steps_start + head] + step_bias[head], fault));
            let decay = exp(-rates[head].abs() * step);

            for (column, value) in matrix.chunks_mut(size).zip(values) {
                let recalled = settle(row_sum(size, |at| column[at] * key[at]), fault);
                let correction = settle((value - flush(recalled * decay)) * strength, fault);
                for (entry, key) in column.iter_mut().zip(&key) {
                    *entry = flush(*entry * decay + key * correction);
                }
                output.push(row_sum(size, |at| column[at] * query[at]));
            }
        }
        self.store(op.output, token, output);
    }
}
