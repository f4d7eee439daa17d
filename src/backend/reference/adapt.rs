//! A LoRA adapter's share of a matmul. It reads the input's 13-bit floats, so every product with an f16 is exact.

use super::state::Reference;
use crate::exact::{BLOCK, lane_sum, round_to_13_bits, row_sum, settle};
use crate::plan::{Adapt, AdapterId};

impl Reference {
    pub(super) fn adapt(&mut self, op: &Adapt, token: usize, adapter: Option<AdapterId>) {
        let input = &self.operands[op.input][token];
        let factor =
            op.norm.map_or(1.0, |norm| norm.factor(row_sum(input.len(), |block| input[block].squares))) * op.scale;
        let input: Vec<f32> = input.iter().flat_map(|operand| operand.floats).collect();
        let mut output = vec![0.0; op.starts[3] * BLOCK];
        for matrix in 0..op.matrices {
            let Some(update) = op.update(adapter, matrix) else { continue };
            let mut lowered = Vec::new();
            for row in self.weight_row(update.down, 0).chunks(input.len()) {
                let products: Vec<f32> = row.iter().zip(&input).map(|(weight, value)| weight * value).collect();
                let sum = settle(lane_sum(&products, |product| product) * factor, &mut self.fault);
                lowered.push(round_to_13_bits(settle(sum * update.scale, &mut self.fault)));
            }
            let up = self.weight_row(update.up, 0);
            for (row, result) in output[op.starts[matrix] * BLOCK..op.starts[matrix + 1] * BLOCK].iter_mut().enumerate()
            {
                let weight = |column: usize| up[(row / BLOCK * update.rank + column) * BLOCK + row % BLOCK];
                *result = (0..update.rank).fold(0.0, |sum, column| sum + weight(column) * lowered[column]);
            }
        }
        self.store(op.output, token, output);
    }
}
