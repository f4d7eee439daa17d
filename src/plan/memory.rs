//! Lets values that are never needed at the same time share their memory.

use super::{Plan, Value, ValueId};

struct Slot {
    shape: Value,
    /// The index of the last op that needs what it holds.
    busy_until: usize,
}

impl Plan {
    /// An op's inputs and outputs stay apart, since a GPU may not read and write one buffer in a dispatch.
    pub fn share_values(mut self) -> Self {
        let mut last_use = vec![0; self.values.len()];
        self.visit_values(|op, value| last_use[*value] = op.max(last_use[*value]));
        let is_logits: Vec<bool> = ValueId::each(&self.values).map(|(value, _)| self.is_logits(value)).collect();

        let values = std::mem::take(&mut self.values);
        let mut slots: Vec<Slot> = Vec::new();
        let mut slot_of = vec![None; values.len()];
        self.visit_values(|op, value| {
            let shape = values[*value];
            let may_share = !is_logits[*value];
            let busy_until = if may_share { last_use[*value] } else { usize::MAX };
            *value = *slot_of[*value].get_or_insert_with(|| {
                let free = slots.iter().position(|slot| may_share && slot.shape == shape && slot.busy_until < op);
                let slot = free.map_or_else(|| ValueId::push(&mut slots, Slot { shape, busy_until }), ValueId);
                slots[slot].busy_until = busy_until;
                slot
            });
        });
        self.values = slots.into_iter().map(|slot| slot.shape).collect();
        self
    }

    /// Calls `visit` with each value that an op names, and that op's index among the ops of all programs.
    fn visit_values(&mut self, mut visit: impl FnMut(usize, &mut ValueId)) {
        let mut index = 0;
        for program in &mut self.programs {
            if let Some(lookup) = &mut program.stored {
                visit(index, &mut lookup.output);
            }
            for input in &mut program.inputs {
                visit(index, input);
            }
            let first = index;
            for op in &mut program.ops {
                for value in op.values() {
                    visit(index, value);
                }
                index += 1;
            }
            for cut in program.tail.iter_mut().chain(&mut program.cuts) {
                cut.values.iter_mut().for_each(|value| visit(first + cut.start, value));
            }
            visit(index, &mut program.output);
        }
    }
}
