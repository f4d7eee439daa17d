//! Turns a plan's ops into dispatches.

use super::caches::window_tiles;
use super::dispatch::{Dispatch, Extent, Groups};
use super::memory::Memory;
use super::resources::Resources;
use super::shader::{ABSENT, AttentionShader, MatmulForm, RowStepKind, Shader};
use super::variants::{Dot, Variants};
use crate::backend::Capacity;
use crate::exact::{BLOCK, Norm, PARTS};
use crate::plan::{Attend, Clip, Embed, MAX_ROW_STEPS, Matmul, Normalize, Op, Pack, Plan, Program};
use crate::plan::{RowNorm, RowStep, ValueId, WeightId};
use wgpu::Buffer;

#[derive(Clone, Copy)]
pub struct Lowering<'a> {
    pub resources: &'a Resources,
    pub memory: &'a Memory,
    pub plan: &'a Plan,
    pub variants: Variants,
}

type Buffers<'a> = Vec<(&'static str, &'a Buffer)>;

/// One op's dispatches.
pub struct Lowered {
    /// Each but the first is for more rows than the one before it can take.
    choices: Vec<Choice>,
    is_head: bool,
}

struct Choice {
    most_rows: usize,
    /// For attention that keeps its tiles apart: the most that a row sees, and how many there is room for in all.
    tile_limit: Option<(usize, usize)>,
    dispatches: Vec<Dispatch>,
}

impl Choice {
    fn up_to(most_rows: usize, dispatches: Vec<Dispatch>) -> Self {
        Self { most_rows, tile_limit: None, dispatches }
    }
}

impl Lowered {
    pub fn dispatches(&self, extent: Extent) -> &[Dispatch] {
        let rows = if self.is_head { extent.logit_rows } else { extent.tokens };
        if rows == 0 {
            return &[];
        }
        let fits = |choice: &&Choice| {
            rows <= choice.most_rows
                && choice.tile_limit.is_none_or(|(window_tiles, room)| rows * extent.most_tiles(window_tiles) <= room)
        };
        &self.choices.iter().find(fits).expect("an op's last choice takes any step").dispatches
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Dispatch> {
        self.choices.iter_mut().flat_map(|choice| &mut choice.dispatches)
    }
}

impl Lowering<'_> {
    /// Makes only what steps within `capacity` can need, since every pipeline costs time to compile.
    pub fn program(&self, program: &Program, capacity: Capacity) -> Vec<Lowered> {
        let lower = |op| Lowered { choices: self.choices(op, capacity), is_head: matches!(op, Op::Head(_)) };
        program.ops.iter().map(lower).collect()
    }

    fn choices(&self, op: &Op, capacity: Capacity) -> Vec<Choice> {
        let Variants { row_threads, tile_tokens, staged_from, .. } = self.variants;
        let for_any = |dispatches| vec![Choice::up_to(usize::MAX, dispatches)];
        let mut choices = Vec::new();
        match op {
            Op::Embed(op) => return for_any(self.embed(op)),
            Op::Pack(op) => return for_any(vec![self.pack(op)]),
            Op::Normalize(op) => return for_any(vec![self.normalize(op)]),
            Op::Convolve(op) => return for_any(vec![self.convolve(op)]),
            Op::DeltaRule(op) => return for_any(self.delta_rule(op)),
            Op::Adapt(op) => return for_any(self.adapt(op)),
            Op::Mix(op) => return for_any(vec![self.mix(op)]),
            Op::Clip(op) => return for_any(vec![self.clip(op)]),
            Op::Route(op) => {
                for (most_rows, form) in self.expert_forms(op.count, op.used, capacity) {
                    choices.push(Choice::up_to(most_rows, self.route(op, form)));
                }
            }
            Op::Matmul(op @ Matmul { experts: Some(experts), .. }) => {
                for (most_rows, form) in self.expert_forms(experts.count, experts.used, capacity) {
                    choices.push(Choice::up_to(most_rows, self.matmul(op, form, false)));
                }
            }
            Op::Matmul(op) => {
                choices.push(Choice::up_to(1, self.matmul(op, MatmulForm::OneToken { row_threads }, false)));
                if staged_from > 2 && capacity.batch > 1 {
                    choices.push(Choice::up_to(staged_from - 1, self.matmul(op, MatmulForm::FewTokens, false)));
                }
                if capacity.batch >= staged_from {
                    choices.extend(for_any(self.matmul(op, MatmulForm::Staged { tokens: tile_tokens }, false)));
                }
            }
            // A head has rows enough for any GPU, and few tokens.
            Op::Head(op) => {
                choices.push(Choice::up_to(1, self.matmul(op, MatmulForm::OneToken { row_threads: PARTS }, true)));
                if capacity.batch > 1 {
                    choices.extend(for_any(self.matmul(op, MatmulForm::FewTokens, true)));
                }
            }
            Op::Attend(op) => {
                let tile_limit = Some((window_tiles(self.plan.caches[op.cache]), self.memory.partial_tiles));
                choices.push(Choice { most_rows: staged_from - 1, tile_limit, dispatches: self.attend(op, false) });
                if capacity.batch >= staged_from {
                    choices.extend(for_any(self.attend(op, true)));
                }
            }
        }
        choices
    }

    /// The dot product that will read a pack, if there is one.
    pub fn dot_for(&self, pack: &Option<Pack>) -> Option<Dot> {
        pack.as_ref().map(|_| self.variants.dot)
    }

    pub fn vector(&self, vector: Option<WeightId>) -> u32 {
        vector.map_or(ABSENT, |id| self.memory.vector_starts[id])
    }

    /// The buffers that every op has, and where its pack's gain starts.
    pub fn buffers(&self, input: ValueId, output: ValueId, pack: Option<&Pack>) -> (Buffers<'_>, [u32; 1]) {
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
                ("key", &[op.by as u32]),
                ("scale", &[op.scale.to_bits()]),
                ("takes_images", &[op.takes_images.into()]),
            ];
            let buffers =
                [("table", &self.memory.table), ("weights_0", shard), ("output", &self.memory.values[op.output])];
            let groups = Groups::Threads { per_token: table.blocks(), size: 64 };
            self.resources.dispatch(&Shader::Embed(table.format), &params, &buffers, groups)
        });
        dispatches.collect()
    }

    pub fn pack(&self, op: &Pack) -> Dispatch {
        let (width, (buffers, gain)) =
            (self.plan.values[op.input].width(), self.buffers(op.input, op.output, Some(op)));
        let params = [("width", &[width as u32][..]), ("pack_gain", &gain)];
        self.resources.dispatch(
            &Shader::Pack(self.variants.dot),
            &params,
            &buffers,
            Groups::Threads { per_token: width, size: 256 },
        )
    }

    fn clip(&self, op: &Clip) -> Dispatch {
        let (mut buffers, _) = self.buffers(op.input, op.output, None);
        buffers.push(("gated", &self.memory.values[op.gated.unwrap_or(op.input)]));
        let padded = self.plan.values[op.input].width();
        let params = [
            ("width", &[op.width as u32][..]),
            ("padded", &[padded as u32]),
            ("output_width", &[self.plan.values[op.output].width() as u32]),
            ("start", &[op.start as u32]),
            ("least", &[self.vector(op.bounds.map(|ends| ends[0]))]),
            ("most", &[self.vector(op.bounds.map(|ends| ends[1]))]),
            ("is_gate", &[op.gated.is_some().into()]),
        ];
        self.resources.dispatch(&Shader::Clip, &params, &buffers, Groups::Threads { per_token: padded, size: 256 })
    }

    fn normalize(&self, op: &Normalize) -> Dispatch {
        let (mut buffers, pack_gain) = self.buffers(op.input, op.output, op.pack.as_ref());
        let mut other = op.input;
        let mut gates = None;
        let mut kinds = [0; MAX_ROW_STEPS];
        let mut operands = [0; MAX_ROW_STEPS];
        for (index, &step) in op.steps.iter().enumerate() {
            let (kind, operand) = match step {
                RowStep::Gain(gain) => (RowStepKind::Gain, self.vector(Some(gain))),
                RowStep::Bias(bias) => (RowStepKind::Bias, self.vector(Some(bias))),
                RowStep::Plus(value) => {
                    other = value;
                    (RowStepKind::Plus, 0)
                }
                RowStep::Scale(scale) => (RowStepKind::Scale, scale.to_bits()),
                RowStep::LearnedScale(scale) => (RowStepKind::LearnedScale, self.vector(Some(scale))),
                RowStep::Gate(gate) => {
                    other = gate.value;
                    gates = Some(gate);
                    (if gate.is_silu { RowStepKind::Silu } else { RowStepKind::Sigmoid }, gate.start as u32)
                }
            };
            kinds[index] = kind as u32;
            operands[index] = operand;
        }
        buffers.push(("other", &self.memory.values[other]));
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
            ("gate_width", &[self.plan.values[other].width() as u32]),
            ("gate_stride", &[gates.map_or(0, |gate| gate.stride as u32)]),
            ("gate_head_size", &[gates.map_or(1, |gate| gate.head_size as u32)]),
            ("gate_is_per_head", &[gates.is_some_and(|gate| gate.is_per_head).into()]),
        ];
        let groups = Groups::PerTokens { groups: width / stride * stride.div_ceil(256), tokens: 1 };
        self.resources.dispatch(&Shader::Normalize { pack: self.dot_for(&op.pack) }, &params, &buffers, groups)
    }

    fn attend(&self, op: &Attend, is_staged: bool) -> Vec<Dispatch> {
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
            ("rotary_pairs", &[self.plan.ropes[op.rope].pairs() as u32]),
            ("units", &[shape.units() as u32]),
            ("input_width", &[self.plan.values[op.input].width() as u32]),
            ("width", &[width as u32]),
            ("farthest", &[shape.farthest().try_into().unwrap_or(u32::MAX)]),
            ("window_tiles", &[window_tiles(shape) as u32]),
            ("page_kind", &[shape.kind() as u32]),
            ("stores", &[op.stores.into()]),
            ("score_scale", &[op.score_scale.to_bits()]),
            ("inverse_width", &inverse_width),
            ("epsilon", &epsilon),
            ("pack_gain", &pack_gain),
            ("distance_bias", &[self.vector(op.distance_bias)]),
            ("starts", &op.parts.map(|part| part.start as u32)),
            ("strides", &op.parts.map(|part| part.stride as u32)),
            ("normed", &op.parts.map(|part| part.is_normed.into())),
            ("gains", &op.parts.map(|part| self.vector(part.gain))),
        ];
        let dispatch = |shader, groups| self.resources.dispatch(&Shader::Attention(shader), &params, &buffers, groups);
        let heads = shape.queries + if op.stores { shape.kv } else { 0 };
        let mut dispatches = vec![dispatch(AttentionShader::Rotate, Groups::PerTokens { groups: heads, tokens: 1 })];
        let is_biased = op.distance_bias.is_some();
        if is_staged {
            dispatches.push(dispatch(AttentionShader::Walk { is_biased }, Groups::PerBundle(shape)));
            dispatches.extend(op.pack.iter().map(|pack| self.pack(pack)));
        } else {
            let tiles = Groups::PerHeadAndTile { heads: shape.queries, window_tiles: window_tiles(shape) };
            let columns = Groups::PerTokens { groups: width.div_ceil(256), tokens: 1 };
            dispatches.push(dispatch(AttentionShader::Split { is_biased }, tiles));
            dispatches.push(dispatch(AttentionShader::Merge { pack: self.dot_for(&op.pack) }, columns));
        }
        dispatches
    }
}

pub fn norm_bits(norm: Option<Norm>) -> [[u32; 1]; 2] {
    norm.map_or([[0]; 2], |norm| [[norm.inverse_width.to_bits()], [norm.epsilon.to_bits()]])
}
