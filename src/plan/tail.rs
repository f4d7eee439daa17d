//! Finds the ops that matter only to rows with logits. In Gemma 4 they have two thirds of the weights.

use super::{Cut, Ending, Op, Plan, Program, ValueId};
use std::collections::BTreeSet;

impl Plan {
    /// Comes before [`Self::share_values`], while each value has one writer.
    pub fn find_tails(mut self) -> Self {
        for program in &mut self.programs {
            program.tail = tail_of(program);
        }
        self
    }
}

/// Only whole layers are worth moving rows for, so a tail has to have attention in it.
fn tail_of(program: &Program) -> Option<Cut> {
    let start = 1 + program.ops.iter().rposition(|op| matches!(op, Op::Attend(attend) if attend.stores))?;
    let (before, tail) = program.ops.split_at(start);
    if program.ending != Ending::Logits || !tail.iter().any(|op| matches!(op, Op::Attend(_))) {
        return None;
    }
    let mut earlier = named_by(before);
    earlier.extend(program.stored.iter().map(|lookup| lookup.output));
    Some(Cut { start, values: named_by(tail).intersection(&earlier).copied().collect() })
}

fn named_by(ops: &[Op]) -> BTreeSet<ValueId> {
    ops.to_vec().iter_mut().flat_map(Op::values).map(|value| *value).collect()
}
