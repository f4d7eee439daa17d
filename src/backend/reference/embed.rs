//! Looking up a row of a table.

use super::state::Reference;
use crate::exact::settle;
use crate::plan::Embed;

impl Reference {
    pub(super) fn embed(&mut self, op: &Embed, token: usize, row: usize) {
        let scaled =
            self.weight_row(op.table, row).into_iter().map(|weight| settle(weight, &mut self.fault) * op.scale);
        let scaled = scaled.collect();
        self.store(op.output, token, scaled);
    }
}
