//! Norms that no matmul takes over, and element-wise steps.

use super::state::Reference;
use crate::exact::{BLOCK, flush, settle};
use crate::plan::{Normalize, RowStep};

impl Reference {
    pub(super) fn normalize(&mut self, op: &Normalize, token: usize) {
        let mut output = Vec::new();
        for span in self.row(op.input, token).chunks(op.size.next_multiple_of(BLOCK)) {
            let span = &span[..op.size];
            let (mean, factor) = op.norm.map_or((0.0, 1.0), |norm| norm.mean_and_factor(span));
            let mut values: Vec<f32> =
                span.iter().map(|value| settle(flush(value - mean) * factor, &mut self.fault)).collect();
            for &step in &op.steps {
                let operands = match step {
                    RowStep::Gain(vector) | RowStep::Bias(vector) => self.weight_row(vector, 0),
                    RowStep::Plus(addend) => self.row(addend, token).split_off(output.len()),
                    RowStep::Scale(scale) => vec![scale; op.size],
                    RowStep::LearnedScale(scale) => vec![self.weight_row(scale, 0)[0]; op.size],
                    RowStep::Gate(gate) => {
                        let gates = self.row(gate.value, token);
                        (output.len()..output.len() + op.size)
                            .map(|column| gate.factor(gates[gate.column(column)]))
                            .collect()
                    }
                };
                let adds = matches!(step, RowStep::Bias(_) | RowStep::Plus(_));
                for (value, operand) in values.iter_mut().zip(operands) {
                    *value = settle(if adds { *value + operand } else { *value * operand }, &mut self.fault);
                }
            }
            output.extend(values);
        }
        self.store(op.output, token, output);
        if let Some(pack) = &op.pack {
            self.pack(pack, token);
        }
    }
}
