//! The ops before and after a mixture's matmuls.

use super::state::Reference;
use crate::backend::routing::{chosen, route};
use crate::exact::settle;
use crate::plan::{Mix, Route};

impl Reference {
    pub(super) fn route(&mut self, op: &Route, token: usize) {
        let choices = route(op, &self.row(op.input, token), self.vector(op.bias).as_deref(), &mut self.fault);
        self.store(op.output, token, choices.to_vec());
    }

    pub(super) fn mix(&mut self, op: &Mix, token: usize) {
        let results = self.row(op.input, token);
        let choices = self.row(op.choices, token);
        let mut output = self.row(op.residual, token);
        let width = output.len();
        for (column, residual) in output.iter_mut().enumerate() {
            let terms = chosen(&choices, op.used)
                .enumerate()
                .map(|(slot, (_, weight))| weight * results[slot * width + column]);
            *residual += settle(terms.fold(0.0, |sum, term| sum + term), &mut self.fault);
        }
        self.store(op.output, token, output);
        if let Some(pack) = &op.pack {
            self.pack(pack, token);
        }
    }
}
