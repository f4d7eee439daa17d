//! Finds the ops that matter only to rows with logits. In Gemma 4 they have two thirds of the weights.

use super::{Cut, Ending, Op, Plan, Program};

impl Plan {
    /// Comes before [`Self::share_values`], while each value has one writer.
    pub fn find_tails(mut self) -> Self {
        for program in &mut self.programs {
            program.tail = tail_of(program, self.values.len());
        }
        self
    }
}

/// Only whole layers are worth moving rows for, so a tail has to have attention in it.
fn tail_of(program: &mut Program, value_count: usize) -> Option<Cut> {
    let start = 1 + program.ops.iter().rposition(Op::stores)?;
    if program.ending != Ending::Logits || !program.ops[start..].iter().any(|op| matches!(op, Op::Attend(_))) {
        return None;
    }
    program.cuts_before(value_count, &|index, _| index == start).pop()
}
