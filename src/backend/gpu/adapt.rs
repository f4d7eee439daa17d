//! Turns the op of LoRA adapters into dispatches.

use super::dispatch::{Dispatch, Groups};
use super::ops::{Lowering, norm_bits};
use super::shader::Shader;
use crate::plan::{Adapt, MAX_ADAPTERS};

impl Lowering<'_> {
    pub fn adapt(&self, op: &Adapt) -> Vec<Dispatch> {
        let (mut buffers, _) = self.buffers(op.input, op.output, None);
        buffers.extend([("table", &self.memory.table), ("lowered", &self.memory.queries)]);
        let mut updates = [[0; 4]; 3 * MAX_ADAPTERS];
        for (words, update) in updates.iter_mut().zip(op.updates.as_flattened()) {
            if let Some(update) = update {
                let starts = &self.memory.vector_starts;
                *words = [starts[update.down], starts[update.up], update.rank as u32, update.scale.to_bits()];
            }
        }
        let [inverse_width, epsilon] = norm_bits(op.norm);
        let params = [
            ("blocks", &[self.plan.values[op.input].blocks as u32][..]),
            ("inverse_width", &inverse_width),
            ("epsilon", &epsilon),
            ("scale", &[op.scale.to_bits()]),
            ("matrices", &[op.matrices as u32]),
            ("most_rank", &[op.most_rank as u32]),
            ("starts", &op.starts.map(|start| start as u32)),
            ("updates", updates.as_flattened()),
        ];
        let dispatch = |shader, groups| self.resources.dispatch(&shader, &params, &buffers, groups);
        vec![
            dispatch(Shader::Lower, Groups::PerTokens { groups: op.lowered_width(), tokens: 1 }),
            dispatch(Shader::Raise, Groups::Threads { per_token: self.plan.values[op.output].width(), size: 256 }),
        ]
    }
}
