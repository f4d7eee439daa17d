//! Finds the values that have to be kept where a program is cut in two.

use super::{Cut, Op, Program, ValueId};

impl Program {
    /// A cut before each op that `is_wanted`, by its index. Each of the plan's values must still have one writer.
    pub(super) fn cuts_before(&mut self, value_count: usize, is_wanted: &dyn Fn(usize, &Op) -> bool) -> Vec<Cut> {
        let mut last_use = vec![0; value_count];
        for (index, op) in self.ops.iter_mut().enumerate() {
            op.values().into_iter().for_each(|value| last_use[*value] = index);
        }
        let mut cuts = Vec::new();
        let mut live: Vec<ValueId> = self.stored.iter().map(|lookup| lookup.output).collect();
        live.extend(&self.inputs);
        for (index, op) in self.ops.iter_mut().enumerate() {
            if is_wanted(index, op) {
                cuts.push(Cut { start: index, values: live.clone() });
            }
            for value in op.values() {
                if !live.contains(value) {
                    live.push(*value);
                }
            }
            live.retain(|&value| last_use[value] > index);
        }
        cuts
    }
}
