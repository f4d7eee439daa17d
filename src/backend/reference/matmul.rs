//! Pack and matmul.

use super::Reference;
use crate::exact::{BLOCK, gated_silu, quantize, reciprocal_sqrt, round_to_13_bits, row_sum, settle, sum_of_squares};
use crate::plan::{Combine, Matmul, Pack};
use crate::quant::Block;

/// One block of activations, in the form that each kind of weight is multiplied with.
#[derive(Clone)]
pub struct Operand {
    scale: f32,
    integers: [i8; BLOCK],
    floats: [f32; BLOCK],
    /// Of the values before their gain.
    squares: f32,
}

fn term(weights: &Block, operand: &Operand) -> f32 {
    match weights {
        Block::Integers { scale, values } => {
            let dot: i32 = values.iter().zip(operand.integers).map(|(&w, a)| i32::from(w) * i32::from(a)).sum();
            dot as f32 * (scale * operand.scale)
        }
        Block::Floats(values) => values.iter().zip(operand.floats).fold(0.0, |sum, (w, a)| sum + w * a),
    }
}

impl Reference {
    pub(super) fn pack(&mut self, op: &Pack, token: usize) {
        let row = self.row(op.input, token);
        let blocks = row.as_chunks::<BLOCK>().0.iter().enumerate().map(|(block, values)| {
            let gain = op.gain.map_or([1.0; BLOCK], |gain| self.block(gain, 0, block).to_floats());
            let gained = std::array::from_fn(|index| settle(values[index] * gain[index], &mut self.fault));
            let (scale, integers) = quantize(&gained);
            Operand { scale, integers, floats: gained.map(round_to_13_bits), squares: sum_of_squares(values) }
        });
        self.operands[op.output][token] = blocks.collect();
    }

    pub(super) fn matmul(&mut self, op: &Matmul, token: usize, output_row: usize) {
        let input = &self.operands[op.input][token];
        let factor = op.norm.map_or(1.0, |norm| {
            reciprocal_sqrt(row_sum(input.len(), |block| input[block].squares) * norm.inverse_width + norm.epsilon)
        });
        let mut fault = false;
        let mut products = Vec::new();
        for &weight in &op.weights {
            let sum = |row| row_sum(input.len(), |block| term(&self.block(weight, row, block), &input[block]));
            let rows = 0..self.plan.weights[weight].padded_rows();
            products.push(rows.map(|row| settle(sum(row) * factor, &mut fault)).collect::<Vec<_>>());
        }
        let output = match op.combine {
            Combine::Concatenate => products.concat(),
            Combine::GateSilu => {
                products[0].iter().zip(&products[1]).map(|(&gate, &up)| gated_silu(gate, up, &mut fault)).collect()
            }
            Combine::AddTo(residual) => {
                self.row(residual, token).iter().zip(&products[0]).map(|(a, b)| a + b).collect()
            }
        };
        self.fault |= fault;
        self.store(op.output, output_row, output);
        if let Some(pack) = &op.pack {
            self.pack(pack, token);
        }
    }
}
