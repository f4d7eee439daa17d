//! Looking up rows of a table.

use super::simd::Simd;
use super::state::Cpu;
use crate::backend::inputs::Row;
use crate::exact::settle;
use crate::plan::Embed;

impl<S: Simd> Cpu<S> {
    pub(super) fn embed(&mut self, op: &Embed, rows: &[Row]) {
        let table = &self.plan.weights[op.table];
        let outputs = self.floats[op.output].as_chunks_mut().0.chunks_exact_mut(table.blocks());
        for (outputs, row) in outputs.zip(rows) {
            let Some(index) = row.key(op) else { continue };
            for (block, output) in outputs.iter_mut().enumerate() {
                *output = self.weights[op.table].block(index, block).to_floats();
                for value in output {
                    *value = settle(settle(*value, &mut self.fault) * op.scale, &mut self.fault);
                }
            }
        }
    }
}
