//! Holding values within bounds.

use super::state::Reference;
use crate::exact::{Activation, BLOCK, settle};
use crate::plan::Clip;

impl Reference {
    pub(super) fn clip(&mut self, op: &Clip, token: usize) {
        let bounds = op.bounds.map_or(Clip::UNBOUNDED, |ends| ends.map(|end| self.weight_row(end, 0)[0]));
        let mut values: Vec<f32> =
            self.row(op.input, token)[..op.width].iter().map(|&value| Clip::apply(value, bounds)).collect();
        if let Some(gated) = op.gated {
            for (value, factor) in values.iter_mut().zip(self.row(gated, token)) {
                *value = settle(Activation::Gelu.apply(*value) * factor, &mut self.fault);
            }
        }
        values.resize(op.width.next_multiple_of(BLOCK), 0.0);
        let mut row = self.row(op.output, token);
        row[op.start..][..values.len()].copy_from_slice(&values);
        self.store(op.output, token, row);
    }
}
