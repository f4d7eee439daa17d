//! Lets values that are never needed at the same time share their memory.

use super::{Op, Plan, Value, ValueId};

impl Plan {
    /// An op's inputs and outputs stay apart, since a GPU may not read and write one buffer in a dispatch.
    pub fn share_values(mut self) -> Self {
        let mut last_use = vec![0; self.values.len()];
        self.visit_values(|step, value| last_use[*value] = step);

        let (values, logits) = (std::mem::take(&mut self.values), self.head.output);
        let mut slots: Vec<(Value, usize)> = Vec::new();
        let mut slot_of = vec![None; values.len()];
        self.visit_values(|step, value| {
            let (shape, busy_until) = (values[*value], last_use[*value]);
            // The logits have a few rows, where every other value has one for each token.
            let may_share = *value != logits;
            *value = *slot_of[*value].get_or_insert_with(|| {
                let free = slots.iter().position(|&(other, until)| may_share && other == shape && until < step);
                let slot = free.unwrap_or(slots.len());
                slots.resize(slots.len().max(slot + 1), (shape, busy_until));
                slots[slot].1 = busy_until;
                slot
            });
        });
        self.values = slots.into_iter().map(|(shape, _)| shape).collect();
        self
    }

    /// Calls `visit` with each op's index and each value that it names.
    fn visit_values(&mut self, mut visit: impl FnMut(usize, &mut ValueId)) {
        self.stored.iter_mut().for_each(|lookup| visit(0, &mut lookup.output));
        for (step, values) in self.body.iter_mut().map(Op::values).chain([self.head.values()]).enumerate() {
            values.into_iter().for_each(|value| visit(step, value));
        }
    }
}
