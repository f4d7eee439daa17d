//! Pack and matmul.

use super::state::{Operand, Reference};
use crate::backend::routing::chosen;
use crate::exact::{BLOCK, quantize, round_to_13_bits, row_sum, settle, sum_of_squares};
use crate::plan::{Combine, Matmul, Pack};
use crate::quant::Block;
use std::ops::Range;

fn term(weights: &Block, operand: &Operand) -> f32 {
    match weights {
        Block::Integers(weights) => {
            // Every such sum is below 2^24, and so is exact as a float.
            let sum = |multiples: [i32; 2], weight: &dyn Fn(usize) -> i8| {
                let product = |at: usize| multiples[at / 16] * i32::from(weight(at)) * i32::from(operand.integers[at]);
                (0..BLOCK).map(product).sum::<i32>() as f32
            };
            let dot = sum(weights.scale.multiples, &|at| weights.values[at]);
            match weights.offset {
                None => dot * (weights.scale.unit * operand.scale),
                Some(offset) => {
                    (dot * weights.scale.unit + sum(offset.multiples, &|_| 1) * offset.unit) * operand.scale
                }
            }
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

    /// Which of a matrix's `rows` a token meets, and with which blocks of its input.
    fn pieces(&self, op: &Matmul, token: usize, rows: usize) -> Vec<(Range<usize>, &[Operand])> {
        let input = &self.operands[op.input][token][..];
        let Some(experts) = op.experts else { return vec![(0..rows, input)] };
        let height = rows / experts.count;
        let blocks = input.len() / experts.used;
        let piece = |(slot, (expert, _)): (usize, (usize, f32))| {
            let input = if experts.splits_input { &input[slot * blocks..][..blocks] } else { input };
            (expert * height..(expert + 1) * height, input)
        };
        chosen(&self.row(experts.choices, token), experts.used).enumerate().map(piece).collect()
    }

    pub(super) fn matmul(&mut self, op: &Matmul, token: usize, output_row: usize) {
        let input = &self.operands[op.input][token];
        let factor = op.norm.map_or(1.0, |norm| norm.factor(row_sum(input.len(), |block| input[block].squares)));
        let factor = factor * op.scale;
        let mut fault = false;
        let mut products = Vec::new();
        for (&weight, &bias) in op.weights.iter().zip(&op.biases) {
            let bias = self.vector(bias);
            let pieces = self.pieces(op, token, self.plan.weights[weight].padded_rows());
            let rows = pieces.into_iter().flat_map(|(rows, input)| rows.map(move |row| (row, input)));
            let rows = rows.map(|(row, input)| {
                let sum = row_sum(input.len(), |block| term(&self.block(weight, row, block), &input[block]));
                let product = settle(sum * factor, &mut fault);
                bias.as_ref().map_or(product, |bias| settle(product + bias[row], &mut fault))
            });
            products.push(rows.collect::<Vec<_>>());
        }
        if let Some(addend) = op.addend {
            for (product, addend) in products.iter_mut().flatten().zip(self.row(addend, token)) {
                *product = settle(*product + addend, &mut fault);
            }
        }
        let first_with = |other: &[f32], join: &dyn Fn(f32, f32) -> f32| {
            products[0].iter().zip(other).map(|(&product, &other)| join(product, other)).collect()
        };
        let output = match op.combine {
            Combine::Concatenate => products.concat(),
            Combine::Gate(activation) => first_with(&products[1], &|gate, up| activation.apply(gate) * up),
            Combine::Activate(activation, None) => products[0].iter().map(|&value| activation.apply(value)).collect(),
            Combine::Activate(activation, Some((value, start))) => {
                first_with(&self.row(value, token)[start * BLOCK..], &|gate, other| activation.apply(gate) * other)
            }
            Combine::AddTo(residual) => first_with(&self.row(residual, token), &|product, residual| residual + product),
        };
        self.fault |= fault;
        self.store(op.output, output_row, output);
        if let Some(pack) = &op.pack {
            self.pack(pack, token);
        }
    }
}
