//! The causal convolution.

use super::state::Reference;
use crate::backend::Segment;
use crate::backend::states::StatePages;
use crate::exact::{Activation, settle};
use crate::plan::Convolve;

impl Reference {
    pub(super) fn convolve(&mut self, op: &Convolve, segments: &[Segment<'_>], state: &mut StatePages) {
        let mut token = 0;
        for segment in segments {
            // The inputs that the segment's rows see, the oldest first. Before position 0 they are zeros.
            let mut inputs: Vec<Vec<f32>> = Vec::new();
            for back in (1..op.taps).rev() {
                let position = segment.position.checked_sub(back);
                inputs.push(position.map_or(vec![0.0; op.width], |position| state.kept(segment, position).to_vec()));
            }
            for _ in 0..segment.rows() {
                inputs.push(self.convolution_input(op, token));
                self.convolve_row(op, token, &inputs[inputs.len() - op.taps..]);
                token += 1;
            }
            state.keep(segment, &inputs[op.taps - 1..].concat());
        }
    }

    fn convolution_input(&mut self, op: &Convolve, token: usize) -> Vec<f32> {
        let row = self.row(op.input, token);
        let gate = |column: usize| op.gates.map_or(1.0, |gates| row[gates.before + column]);
        (0..op.width).map(|column| settle(gate(column) * row[op.start + column], &mut self.fault)).collect()
    }

    /// `inputs` has a row for each tap.
    fn convolve_row(&mut self, op: &Convolve, token: usize, inputs: &[Vec<f32>]) {
        let row = self.row(op.input, token);
        let weights = self.weight_row(op.weights, 0);
        let bias = self.vector(op.bias);
        let mut output = Vec::new();
        for column in 0..op.width {
            let sum = (0..op.taps).fold(0.0, |sum, tap| sum + weights[tap * op.width + column] * inputs[tap][column]);
            let mut value = settle(sum, &mut self.fault);
            if let Some(bias) = &bias {
                value = settle(value + bias[column], &mut self.fault);
            }
            output.push(match op.gates {
                Some(gates) => value * row[gates.after + column],
                None => Activation::Silu.apply(value),
            });
        }
        self.store(op.output, token, output);
        if let Some(pack) = &op.pack {
            self.pack(pack, token);
        }
    }
}
