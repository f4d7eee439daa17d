//! Norms that no matmul takes over.

use super::Reference;
use crate::exact::{flush, settle};
use crate::plan::Normalize;

impl Reference {
    pub(super) fn normalize(&mut self, op: &Normalize, token: usize) {
        let (input, addend) = (self.row(op.input, token), op.addend.map(|addend| self.row(addend, token)));
        let [gain, bias, learned_scale] = [op.gain, op.bias, op.learned_scale].map(|id| self.vector(id));
        let (mut output, fault) = (Vec::new(), &mut self.fault);
        for span in input.chunks(op.size.next_multiple_of(crate::exact::BLOCK)).map(|span| &span[..op.size]) {
            let mean = op.norm.filter(|_| op.centres).map_or(0.0, |norm| norm.mean(span));
            let factor = op.norm.map_or(1.0, |norm| norm.factor_of(span, mean));
            for (column, value) in span.iter().enumerate() {
                let mut value = settle(flush(value - mean) * factor, fault);
                value = gain.as_ref().map_or(value, |gain| settle(value * gain[column], fault));
                value = bias.as_ref().map_or(value, |bias| settle(value + bias[column], fault));
                value = addend.as_ref().map_or(value, |addend| settle(value + addend[output.len()], fault));
                value = settle(value * op.scale, fault);
                output.push(learned_scale.as_ref().map_or(value, |scale| settle(value * scale[0], fault)));
            }
        }
        self.store(op.output, token, output);
        op.pack.iter().for_each(|pack| self.pack(pack, token));
    }
}
