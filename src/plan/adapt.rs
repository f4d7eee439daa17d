//! Adds LoRA adapters to a plan. Their updates are never merged into a matrix, so that rows of one step can differ in
//! their adapter, and a row without one keeps the model's own bits.

use super::{Adapt, AdapterId, LowRank, Matmul, Op, Plan, Role, Value, ValueId, Weight, WeightId};
use crate::exact::{BLOCK, flush};
use crate::quant::Format;

/// A GPU finds each one's updates in a uniform.
pub const MAX_ADAPTERS: usize = 16;
pub const MAX_RANK: usize = 256;

/// What an adapter adds to one matrix: `scale` times the product of two of this `rank`.
#[derive(Clone, Copy)]
pub struct Update {
    pub adapter: AdapterId,
    pub matrix: WeightId,
    pub rank: usize,
    pub scale: f32,
}

impl Plan {
    /// The matrices that an update may be for: all but the head, the tables and the experts.
    pub fn adaptable(&self) -> impl Iterator<Item = WeightId> {
        self.main()
            .ops
            .iter()
            .flat_map(|op| match op {
                Op::Matmul(Matmul { experts: None, weights, .. }) => &weights[..],
                _ => &[],
            })
            .copied()
    }

    /// Comes before [`Self::find_tails`]. Returns what each update has become.
    pub fn add_adapters(&mut self, count: usize, updates: &[Update]) -> Vec<LowRank> {
        self.adapters = count;
        let low_ranks: Vec<_> = updates.iter().map(|&update| self.add_weights(update)).collect();
        for mut op in std::mem::take(&mut self.programs[0].ops) {
            if let Op::Matmul(matmul) = &mut op {
                let mut by_adapter = vec![[None; 3]; count];
                for (update, &low_rank) in updates.iter().zip(&low_ranks) {
                    if let Some(slot) = matmul.weights.iter().position(|&matrix| matrix == update.matrix) {
                        by_adapter[update.adapter][slot] = Some(low_rank);
                    }
                }
                self.adapt(matmul, by_adapter);
            }
            self.programs[0].ops.push(op);
        }
        low_ranks
    }

    fn add_weights(&mut self, Update { adapter, matrix, rank, scale }: Update) -> LowRank {
        let base = self.weights[matrix].clone();
        let mut add = |side: &str, blocks: usize| {
            let name = format!("adapter {}'s {side} of {}", adapter.0, base.name);
            let weight =
                Weight { name, rows: 1, columns: rank * blocks * BLOCK, format: Format::F16, role: Role::Vector };
            WeightId::push(&mut self.weights, weight)
        };
        LowRank { down: add("A", base.blocks()), up: add("B", base.tiles()), rank, scale: flush(scale) }
    }

    /// Records the op that makes a matmul's addend, if it needs one.
    fn adapt(&mut self, matmul: &mut Matmul, updates: Vec<[Option<LowRank>; 3]>) {
        let Some(most_rank) = updates.iter().flatten().flatten().map(|update| update.rank).max() else { return };
        let mut starts = [0; 4];
        for slot in 0..3 {
            starts[slot + 1] =
                starts[slot] + matmul.weights.get(slot).map_or(0, |&matrix| self.weights[matrix].tiles());
        }
        let output = ValueId::push(&mut self.values, Value { blocks: starts[3], packed: false });
        matmul.addend = Some(output);
        let Matmul { input, norm, scale, .. } = *matmul;
        let matrices = matmul.weights.len();
        self.programs[0].ops.push(Op::Adapt(Adapt {
            input,
            norm,
            scale,
            matrices,
            starts,
            most_rank,
            updates,
            output,
        }));
    }
}
