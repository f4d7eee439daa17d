//! Turns a plan's ops into dispatches.

use super::dispatch::{Dispatch, Extent, Groups};
use super::memory::Memory;
use super::resources::Resources;
use super::shader::{ABSENT, AttentionShader, CombineShader, MatmulShader, RowStepKind, Shader, TOKEN_TILE};
use crate::exact::{Activation, BLOCK, Norm, PARTS};
use crate::plan::{Attend, Combine, Embed, MAX_ROW_STEPS, Matmul, Normalize, Op, Pack, Plan, Program};
use crate::plan::{RowNorm, RowStep, ValueId, WeightId};
use wgpu::Buffer;

pub struct Lowering<'a> {
    pub resources: &'a Resources,
    pub memory: &'a Memory,
    pub plan: &'a Plan,
}

type Buffers<'a> = Vec<(&'static str, &'a Buffer)>;

/// One op's dispatches.
pub struct Lowered {
    for_one_row: Vec<Dispatch>,
    for_several: Vec<Dispatch>,
    is_head: bool,
}

impl Lowered {
    pub fn dispatches(&self, extent: Extent) -> &[Dispatch] {
        let rows = if self.is_head { extent.logit_rows } else { extent.tokens };
        match rows {
            0 => &[],
            1 => &self.for_one_row,
            _ => &self.for_several,
        }
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Dispatch> {
        self.for_one_row.iter_mut().chain(&mut self.for_several)
    }
}

impl Lowering<'_> {
    pub fn program(&self, program: &Program) -> Vec<Lowered> {
        let lower = |op| Lowered {
            for_one_row: self.op(op, 1),
            for_several: self.op(op, TOKEN_TILE),
            is_head: matches!(op, Op::Head(_)),
        };
        program.ops.iter().map(lower).collect()
    }

    /// Matmuls take `token_tile` tokens at a time. With 1, the dispatches run only one token.
    fn op(&self, op: &Op, token_tile: usize) -> Vec<Dispatch> {
        match op {
            Op::Embed(op) => self.embed(op),
            Op::Pack(op) => vec![self.pack(op)],
            Op::Matmul(op) => self.matmul(op, token_tile, false),
            Op::Normalize(op) => vec![self.normalize(op)],
            Op::Attend(op) => self.attend(op, token_tile == 1),
            Op::Head(op) => self.matmul(op, token_tile, true),
        }
    }

    fn vector(&self, vector: Option<WeightId>) -> u32 {
        vector.map_or(ABSENT, |id| self.memory.vector_starts[id])
    }

    /// The buffers that every op has, and where its pack's gain starts.
    fn buffers(&self, input: ValueId, output: ValueId, pack: Option<&Pack>) -> (Buffers<'_>, [u32; 1]) {
        let values = &self.memory.values;
        let mut buffers =
            vec![("input", &values[input]), ("output", &values[output]), ("vectors", &self.memory.vectors)];
        buffers.extend(pack.map(|pack| ("packed", &values[pack.output])));
        (buffers, [self.vector(pack.and_then(|pack| pack.gain))])
    }

    fn embed(&self, op: &Embed) -> Vec<Dispatch> {
        let (table, shards) = (&self.plan.weights[op.table], &self.memory.matrices[op.table]);
        let rows = (shards.tiles * BLOCK) as u32;
        let dispatches = shards.buffers.iter().zip(0..).map(|(shard, index)| {
            let params = [
                ("blocks", &[table.blocks() as u32][..]),
                ("first_row", &[index * rows]),
                ("rows", &[rows]),
                ("by_position", &[op.by_position.into()]),
                ("scale", &[op.scale.to_bits()]),
            ];
            let buffers =
                [("table", &self.memory.table), ("weights_0", shard), ("output", &self.memory.values[op.output])];
            let groups = Groups::Threads { per_token: table.blocks(), size: 64 };
            self.resources.dispatch(&Shader::Embed(table.format), &params, &buffers, groups)
        });
        dispatches.collect()
    }

    fn pack(&self, op: &Pack) -> Dispatch {
        let (width, (buffers, gain)) =
            (self.plan.values[op.input].width(), self.buffers(op.input, op.output, Some(op)));
        let params = [("width", &[width as u32][..]), ("pack_gain", &gain)];
        self.resources.dispatch(&Shader::Pack, &params, &buffers, Groups::Threads { per_token: width, size: 256 })
    }

    fn normalize(&self, op: &Normalize) -> Dispatch {
        let (mut buffers, pack_gain) = self.buffers(op.input, op.output, op.pack.as_ref());
        let mut addend = op.input;
        let mut kinds = [0; MAX_ROW_STEPS];
        let mut operands = [0; MAX_ROW_STEPS];
        for (index, &step) in op.steps.iter().enumerate() {
            let (kind, operand) = match step {
                RowStep::Gain(gain) => (RowStepKind::Gain, self.vector(Some(gain))),
                RowStep::Bias(bias) => (RowStepKind::Bias, self.vector(Some(bias))),
                RowStep::Plus(value) => {
                    addend = value;
                    (RowStepKind::Plus, 0)
                }
                RowStep::Scale(scale) => (RowStepKind::Scale, scale.to_bits()),
                RowStep::LearnedScale(scale) => (RowStepKind::LearnedScale, self.vector(Some(scale))),
            };
            kinds[index] = kind as u32;
            operands[index] = operand;
        }
        buffers.push(("addend", &self.memory.values[addend]));
        let width = self.plan.values[op.input].width();
        let stride = op.size.next_multiple_of(BLOCK);
        let [inverse_width, epsilon] = norm_bits(op.norm.map(|(RowNorm::Rms(norm) | RowNorm::Layer(norm))| norm));
        let params = [
            ("width", &[width as u32][..]),
            ("stride", &[stride as u32]),
            ("size", &[op.size as u32]),
            ("centres", &[matches!(op.norm, Some(RowNorm::Layer(_))).into()]),
            ("inverse_width", &inverse_width),
            ("epsilon", &epsilon),
            ("pack_gain", &pack_gain),
            ("step_count", &[op.steps.len() as u32]),
            ("step_kinds", &kinds),
            ("step_operands", &operands),
        ];
        let groups = Groups::PerTokens { groups: width / stride * stride.div_ceil(256), tokens: 1 };
        self.resources.dispatch(&Shader::Normalize { packs: op.pack.is_some() }, &params, &buffers, groups)
    }

    /// One dispatch, unless a matrix is split.
    fn matmul(&self, op: &Matmul, token_tile: usize, is_head: bool) -> Vec<Dispatch> {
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
        let matrices: Vec<_> =
            op.weights.iter().map(|&id| (&self.plan.weights[id], &self.memory.matrices[id])).collect();
        let shader = Shader::Matmul(MatmulShader {
            formats: matrices.iter().map(|(shape, _)| shape.format).collect(),
            combine,
            packs: op.pack.is_some(),
            tokens: token_tile,
            packed_dot: self.resources.device.packed_dot,
        });

        let tallest = matrices.iter().map(|(shape, _)| shape.tiles()).max().unwrap_or(0);
        let split = matrices.iter().filter(|(_, shards)| shards.buffers.len() > 1);
        let stride = split.map(|(_, shards)| shards.tiles).min().unwrap_or(tallest);
        let (blocks, [inverse_width, epsilon]) = (self.plan.values[op.input].blocks, norm_bits(op.norm));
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
            let groups = if combine == CombineShader::Concatenate { tiles.iter().sum() } else { tiles[0] } as usize;
            let params = [
                ("blocks", &[blocks as u32][..]),
                ("part_blocks", &[blocks.div_ceil(PARTS) as u32]),
                ("output_blocks", &[self.plan.values[op.output].blocks as u32]),
                ("is_head", &[is_head.into()]),
                ("inverse_width", &inverse_width),
                ("epsilon", &epsilon),
                ("activation", &[activation]),
                ("cap", &cap),
                ("other_blocks", &[other.map_or(0, |(value, _)| self.plan.values[value].blocks as u32)]),
                ("other_start", &[other.map_or(0, |(_, start)| start as u32)]),
                ("pack_gain", &pack_gain),
                ("tile_count", &[groups as u32]),
                ("tiles", &tiles),
                ("first_tile", &first_tile),
                ("first_block", &first_block),
                ("biases", &biases),
            ];
            let groups = if is_head {
                Groups::PerLogitRows { groups, rows: token_tile }
            } else {
                Groups::PerTokens { groups, tokens: token_tile }
            };
            self.resources.dispatch(&shader, &params, &buffers, groups)
        });
        dispatches.collect()
    }

    fn attend(&self, op: &Attend, is_decode: bool) -> Vec<Dispatch> {
        let (shape, cache) = (self.plan.caches[op.cache], &self.memory.caches[op.cache]);
        let (mut buffers, pack_gain) = self.buffers(op.input, op.output, op.pack.as_ref());
        buffers.extend([
            ("table", &self.memory.table),
            ("angles", &self.memory.angles[op.rope]),
            ("queries", &self.memory.queries),
            ("partials", &self.memory.partials),
            ("keys", &cache.buffers[0]),
            ("values", &cache.buffers[1]),
        ]);
        let (width, [inverse_width, epsilon]) = (self.plan.values[op.output].width(), norm_bits(Some(op.norm)));
        let params = [
            ("query_heads", &[shape.queries as u32][..]),
            ("kv_heads", &[shape.kv as u32]),
            ("pairs", &[shape.size as u32 / 2]),
            ("input_width", &[self.plan.values[op.input].width() as u32]),
            ("width", &[width as u32]),
            ("window", &[shape.window.map_or(u32::MAX, |window| window as u32)]),
            ("page_kind", &[shape.kind() as u32]),
            ("stores", &[op.stores.into()]),
            ("score_scale", &[op.score_scale.to_bits()]),
            ("inverse_width", &inverse_width),
            ("epsilon", &epsilon),
            ("pack_gain", &pack_gain),
            ("starts", &op.parts.map(|part| part.start as u32)),
            ("normed", &op.parts.map(|part| part.is_normed.into())),
            ("gains", &op.parts.map(|part| self.vector(part.gain))),
        ];
        let dispatch = |shader, groups| self.resources.dispatch(&Shader::Attention(shader), &params, &buffers, groups);
        if is_decode {
            let merge = AttentionShader::Merge { packs: op.pack.is_some() };
            let columns = Groups::Threads { per_token: width, size: 256 };
            return vec![dispatch(AttentionShader::Split, Groups::PerHeadAndTile(shape)), dispatch(merge, columns)];
        }
        let heads = |kv| Groups::PerTokens { groups: shape.queries + kv, tokens: 1 };
        let rotate = dispatch(AttentionShader::Rotate, heads(if op.stores { shape.kv } else { 0 }));
        let walk = dispatch(AttentionShader::Walk, heads(0));
        [rotate, walk].into_iter().chain(op.pack.iter().map(|pack| self.pack(pack))).collect()
    }
}

fn norm_bits(norm: Option<Norm>) -> [[u32; 1]; 2] {
    norm.map_or([[0]; 2], |norm| [[norm.inverse_width.to_bits()], [norm.epsilon.to_bits()]])
}
