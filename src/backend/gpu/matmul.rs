//! Turns a matmul into dispatches.

use super::dispatch::{Dispatch, Groups};
use super::ops::{Lowering, norm_bits};
use super::shader::{CombineShader, MatmulForm, MatmulShader, Shader};
use crate::exact::{Activation, BLOCK, PARTS};
use crate::plan::{Combine, Matmul};

impl Lowering<'_> {
    /// One dispatch, unless a matrix is split. The staged form leaves its pack to one more.
    pub fn matmul(&self, op: &Matmul, form: MatmulForm, is_head: bool) -> Vec<Dispatch> {
        let (mut buffers, pack_gain) = self.buffers(op.input, op.output, op.pack.as_ref());
        let (combine, activation, other) = match op.combine {
            Combine::Concatenate => (CombineShader::Concatenate, None, None),
            Combine::Gate(activation) => (CombineShader::Gate, Some(activation), None),
            Combine::Activate(activation, other) => (CombineShader::Activate, Some(activation), other),
            Combine::AddTo(residual) => (CombineShader::AddTo, None, Some((residual, 0))),
        };
        let (activation, cap) = match activation {
            None | Some(Activation::Silu) => (0, [0; 2]),
            Some(Activation::Gelu) => (1, [0; 2]),
            Some(Activation::SoftCap(cap)) => (2, cap.map(f32::to_bits)),
        };
        let values = &self.memory.values;
        buffers.extend([("operands", &values[op.input]), ("other", &values[other.map_or(op.input, |other| other.0)])]);
        buffers.push(("seats", &self.memory.seats));
        buffers.extend(op.addend.map(|addend| ("addend", &values[addend])));
        let matrices: Vec<_> =
            op.weights.iter().map(|&id| (&self.plan.weights[id], &self.memory.matrices[id])).collect();
        let shader = Shader::Matmul(MatmulShader {
            formats: matrices.iter().map(|(shape, _)| shape.format).collect(),
            combine,
            packs: op.pack.is_some() && !form.is_staged(),
            has_addend: op.addend.is_some(),
            has_experts: op.experts.is_some(),
            form,
            dot: self.variants.dot,
            halves: self.variants.halves,
        });

        let tallest = matrices.iter().map(|(shape, _)| shape.tiles()).max().unwrap_or(0);
        let split = matrices.iter().filter(|(_, shards)| shards.buffers.len() > 1);
        let stride = split.map(|(_, shards)| shards.tiles).min().unwrap_or(tallest);
        let blocks = matrices[0].0.blocks();
        let [inverse_width, epsilon] = norm_bits(op.norm);
        let (experts, used) = op.experts.map_or((1, 1), |experts| (experts.count, experts.used));
        let expert_tiles = tallest / experts;
        let choices_per_operand = if op.experts.is_some_and(|experts| experts.splits_input) { 1 } else { used };
        let dispatches = (0..tallest).step_by(stride).map(|start| {
            let (mut buffers, mut blocks_before) = (buffers.clone(), 0);
            let [mut tiles, mut first_tile, mut first_block, mut biases] = [[0; 3]; 4];
            for (slot, (shape, shards)) in matrices.iter().enumerate() {
                let shard = (start / shards.tiles).min(shards.buffers.len() - 1);
                buffers.push((["weights_0", "weights_1", "weights_2"][slot], &shards.buffers[shard]));
                tiles[slot] = stride.min(shape.tiles().saturating_sub(start)) as u32;
                first_tile[slot] = (start % shards.tiles) as u32;
                first_block[slot] = (blocks_before + start) as u32;
                biases[slot] = self.vector(op.biases[slot]).saturating_add((start * BLOCK) as u32);
                blocks_before += shape.tiles();
            }
            let bound_experts = tiles[0] / expert_tiles as u32;
            if op.experts.is_some() {
                tiles = [expert_tiles as u32; 3];
                first_block = [0; 3];
            }
            let side_by_side =
                if combine == CombineShader::Concatenate { &tiles[..matrices.len()] } else { &tiles[..1] };
            let groups = side_by_side.iter().map(|&tiles| (tiles as usize).div_ceil(form.tiles())).sum();
            let params = [
                ("blocks", &[blocks as u32][..]),
                ("part_blocks", &[blocks.div_ceil(PARTS) as u32]),
                ("output_blocks", &[(self.plan.values[op.output].blocks / used) as u32]),
                ("addend_blocks", &[op.addend.map_or(0, |addend| self.plan.values[addend].blocks as u32)]),
                ("is_head", &[is_head.into()]),
                ("inverse_width", &inverse_width),
                ("epsilon", &epsilon),
                ("scale", &[op.scale.to_bits()]),
                ("activation", &[activation]),
                ("cap", &cap),
                ("other_blocks", &[other.map_or(0, |(value, _)| self.plan.values[value].blocks as u32)]),
                ("other_start", &[other.map_or(0, |(_, start)| start as u32)]),
                ("pack_gain", &pack_gain),
                ("column_groups", &[groups as u32]),
                ("tiles", &tiles),
                ("first_tile", &first_tile),
                ("first_block", &first_block),
                ("biases", &biases),
                ("experts", &[experts as u32]),
                ("used_experts", &[used as u32]),
                ("first_expert", &[(start / expert_tiles) as u32]),
                ("bound_experts", &[bound_experts]),
                ("choices_per_operand", &[choices_per_operand as u32]),
            ];
            let groups = match op.experts {
                Some(experts) => Groups::PerRun { groups, seats: form.tokens(), experts },
                None if is_head => Groups::PerLogitRows { groups, rows: form.tokens() },
                None => Groups::PerTokens { groups, tokens: form.tokens() },
            };
            self.resources.dispatch(&shader, &params, &buffers, groups)
        });
        let later_pack = op.pack.iter().filter(|_| form.is_staged());
        dispatches.chain(later_pack.map(|pack| self.pack(pack))).collect()
    }
}
