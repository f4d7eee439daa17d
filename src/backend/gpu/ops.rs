//! Turns a plan's ops into dispatches.

use super::dispatch::{Dispatch, Groups, Resources};
use super::memory::Memory;
use super::shader::{CombineShader, MatmulShader, Shader};
use crate::exact::{BLOCK, PARTS};
use crate::plan::{Attend, Combine, Embed, Matmul, Op, Pack, Plan, Rotate};
use wgpu::Buffer;

pub struct Lowering<'a> {
    pub resources: &'a Resources,
    pub memory: &'a Memory,
    pub plan: &'a Plan,
}

impl Lowering<'_> {
    /// The body, with matmuls that take `token_tile` tokens at a time.
    pub fn body(&self, token_tile: usize) -> Vec<Dispatch> {
        let ops = self.plan.body.iter().flat_map(|op| match op {
            Op::Embed(op) => self.embed(op),
            Op::Pack(op) => vec![self.pack(op)],
            Op::Matmul(op) => self.matmul(op, Some(token_tile)),
            Op::Rotate(op) => vec![self.rotate(op)],
            Op::Attend(op) => vec![self.attend(op)],
        });
        ops.collect()
    }

    pub fn head(&self) -> Vec<Dispatch> {
        self.matmul(&self.plan.head, None)
    }

    fn embed(&self, op: &Embed) -> Vec<Dispatch> {
        let (table, shards) = (&self.plan.weights[op.table], &self.memory.weights[op.table]);
        let rows = (shards.tiles * BLOCK) as u32;
        let dispatches = shards.buffers.iter().zip(0..).map(|(shard, index)| {
            self.resources.dispatch(
                &Shader::Embed(table.format),
                &[("blocks", &[table.blocks() as u32]), ("first_row", &[index * rows]), ("rows", &[rows])],
                &[("ids", &self.memory.ids), ("weights_0", shard), ("output", &self.memory.values[op.output])],
                Groups::Threads { per_token: table.blocks(), size: 64 },
            )
        });
        dispatches.collect()
    }

    fn pack(&self, op: &Pack) -> Dispatch {
        let width = self.plan.values[op.input].width();
        let [gain, packed] = self.pack_buffers(op);
        let buffers = [("input", &self.memory.values[op.input]), gain, packed];
        let groups = Groups::Threads { per_token: width, size: 256 };
        self.resources.dispatch(&Shader::Pack, &[("width", &[width as u32])], &buffers, groups)
    }

    fn pack_buffers(&self, op: &Pack) -> [(&'static str, &Buffer); 2] {
        let gain = op.gain.map_or(&self.memory.ones, |gain| &self.memory.weights[gain].buffers[0]);
        [("gain", gain), ("packed", &self.memory.values[op.output])]
    }

    /// One dispatch, unless a matrix is split. With no `token_tile`, only the last token is multiplied.
    fn matmul(&self, op: &Matmul, token_tile: Option<usize>) -> Vec<Dispatch> {
        let values = &self.memory.values;
        let mut buffers = vec![("operands", &values[op.input]), ("output", &values[op.output])];
        buffers.extend(op.pack.iter().flat_map(|pack| self.pack_buffers(pack)));
        let combine = match op.combine {
            Combine::Concatenate => CombineShader::Concatenate,
            Combine::GateSilu => CombineShader::GateSilu,
            Combine::AddTo(residual) => {
                buffers.push(("residual", &values[residual]));
                CombineShader::AddTo
            }
        };
        let matrices: Vec<_> =
            op.weights.iter().map(|&id| (&self.plan.weights[id], &self.memory.weights[id])).collect();
        let shader = Shader::Matmul(MatmulShader {
            formats: matrices.iter().map(|(shape, _)| shape.format).collect(),
            combine,
            packs: op.pack.is_some(),
            tokens: token_tile.unwrap_or(1),
            packed_dot: self.resources.device.packed_dot,
        });

        let tallest = matrices.iter().map(|(shape, _)| shape.tiles()).max().unwrap_or(0);
        let split = matrices.iter().filter(|(_, shards)| shards.buffers.len() > 1);
        let stride = split.map(|(_, shards)| shards.tiles).min().unwrap_or(tallest);
        let blocks = self.plan.values[op.input].blocks;
        let dispatches = (0..tallest).step_by(stride).map(|start| {
            let mut buffers = buffers.clone();
            let (mut tiles, mut first_tile, mut first_block, mut blocks_before) = ([0; 3], [0; 3], [0; 3], 0);
            for (slot, (shape, shards)) in matrices.iter().enumerate() {
                let shard = (start / shards.tiles).min(shards.buffers.len() - 1);
                buffers.push((["weights_0", "weights_1", "weights_2"][slot], &shards.buffers[shard]));
                tiles[slot] = stride.min(shape.tiles().saturating_sub(start)) as u32;
                first_tile[slot] = (start % shards.tiles) as u32;
                first_block[slot] = (blocks_before + start) as u32;
                blocks_before += shape.tiles();
            }
            let groups = if combine == CombineShader::Concatenate { tiles.iter().sum() } else { tiles[0] } as usize;
            let params = [
                ("blocks", &[blocks as u32][..]),
                ("part_blocks", &[blocks.div_ceil(PARTS) as u32]),
                ("output_blocks", &[self.plan.values[op.output].blocks as u32]),
                ("last_only", &[token_tile.is_none().into()]),
                ("inverse_width", &[op.norm.map_or(0, |norm| norm.inverse_width.to_bits())]),
                ("epsilon", &[op.norm.map_or(0, |norm| norm.epsilon.to_bits())]),
                ("tiles", &tiles),
                ("first_tile", &first_tile),
                ("first_block", &first_block),
            ];
            let groups = token_tile.map_or(Groups::Fixed(groups), |tokens| Groups::PerTokens { groups, tokens });
            self.resources.dispatch(&shader, &params, &buffers, groups)
        });
        dispatches.collect()
    }

    fn rotate(&self, op: &Rotate) -> Dispatch {
        let (heads, [keys, values]) = (self.plan.caches[op.cache], &self.memory.caches[op.cache]);
        let output_width = self.plan.values[op.output].width();
        let params = [
            ("query_heads", &[heads.queries as u32][..]),
            ("kv_heads", &[heads.kv as u32]),
            ("pairs", &[heads.size as u32 / 2]),
            ("input_width", &[self.plan.values[op.input].width() as u32]),
            ("output_width", &[output_width as u32]),
            ("score_scale", &[heads.score_scale().to_bits()]),
            ("starts", &op.starts.map(|start| start as u32)),
        ];
        let buffers = [
            ("input", &self.memory.values[op.input]),
            ("angles", &self.memory.angles[op.rope]),
            ("output", &self.memory.values[op.output]),
            ("keys", keys),
            ("values", values),
        ];
        let groups = Groups::Threads { per_token: (output_width + heads.kv * heads.size) / 2, size: 64 };
        self.resources.dispatch(&Shader::Rotate, &params, &buffers, groups)
    }

    fn attend(&self, op: &Attend) -> Dispatch {
        let (heads, [keys, values]) = (self.plan.caches[op.cache], &self.memory.caches[op.cache]);
        let params = [
            ("query_heads", &[heads.queries as u32][..]),
            ("kv_heads", &[heads.kv as u32]),
            ("pairs", &[heads.size as u32 / 2]),
            ("width", &[self.plan.values[op.output].width() as u32]),
        ];
        let (queries, output) = (&self.memory.values[op.queries], &self.memory.values[op.output]);
        let buffers = [("queries", queries), ("keys", keys), ("values", values), ("output", output)];
        self.resources.dispatch(
            &Shader::Attention,
            &params,
            &buffers,
            Groups::PerTokens { groups: heads.queries, tokens: 1 },
        )
    }
}
