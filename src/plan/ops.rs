//! The ops of a plan. `backend::reference` defines each.

use super::{AdapterId, CacheId, DeltaShape, RopeId, Routing, StateId, ValueId, WeightId};
use crate::exact::{Activation, Norm, flush, power_of_two, sigmoid};

#[derive(Clone, Debug)]
pub enum Op {
    Embed(Embed),
    Pack(Pack),
    Matmul(Matmul),
    Normalize(Normalize),
    Attend(Attend),
    Convolve(Convolve),
    DeltaRule(DeltaRule),
    Route(Route),
    Mix(Mix),
    Adapt(Adapt),
    Clip(Clip),
    /// A matmul of only the rows that want logits.
    Head(Matmul),
}

/// Looks up a row for each token, and scales it.
#[derive(Clone, Debug)]
pub struct Embed {
    pub table: WeightId,
    pub by: TableKey,
    pub scale: f32,
    /// The host has written the rows of images' tokens, and they are left alone. Otherwise those tokens count as token 0.
    pub takes_images: bool,
    pub output: ValueId,
}

/// Ids from this one on are in no vocabulary. Each stands for all the rows of one image.
pub const FIRST_IMAGE_TOKEN: u32 = 1 << 31;

/// What chooses a token's row of a table. A GPU finds these in this order in its table of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKey {
    Token,
    Position,
    /// 1 in the second text of a pair, and else 0.
    TokenType,
}

/// Readies floats for a matmul, one block at a time: times a gain, then as int8 and as 13-bit floats, beside the
/// block's sum of squares.
#[derive(Clone, Debug)]
pub struct Pack {
    pub input: ValueId,
    pub gain: Option<WeightId>,
    pub output: ValueId,
}

#[derive(Clone, Debug)]
pub struct Matmul {
    pub input: ValueId,
    /// Divides the sums by the input's root mean square. Doing so last keeps [`Pack`] local to a block.
    pub norm: Option<Norm>,
    /// Multiplies the sums too.
    pub scale: f32,
    pub experts: Option<Experts>,
    /// At most three, all as wide as the input.
    pub weights: Vec<WeightId>,
    /// What is added to each weight's product.
    pub biases: Vec<Option<WeightId>>,
    /// The output of an [`Adapt`], which is added after those.
    pub addend: Option<ValueId>,
    pub combine: Combine,
    pub output: ValueId,
    /// A pack of the output, done in the same pass.
    pub pack: Option<Pack>,
}

/// Makes a matmul's matrices stacks of experts. A row's products with those that it has chosen lie side by side.
#[derive(Clone, Copy, Debug)]
pub struct Experts {
    /// The output of a [`Route`].
    pub choices: ValueId,
    pub count: usize,
    pub used: usize,
    /// The input too has a piece for each chosen expert.
    pub splits_input: bool,
}

/// How a matmul's products make its output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Combine {
    /// Side by side, each padded to whole blocks.
    Concatenate,
    /// The first through the activation, times the second.
    Gate(Activation),
    /// The one product through the activation; then times a value's columns, from a block on.
    Activate(Activation, Option<(ValueId, usize)>),
    /// The one product, added to this value.
    AddTo(ValueId),
}

/// The most steps of one [`Normalize`].
pub const MAX_ROW_STEPS: usize = 4;

/// Takes each row through a norm that no matmul can take over, and then through element-wise steps.
#[derive(Clone, Debug)]
pub struct Normalize {
    pub input: ValueId,
    /// The op is applied to each span of this many columns: the whole row, or else whole blocks.
    pub size: usize,
    pub norm: Option<RowNorm>,
    /// At most one reads another value.
    pub steps: Vec<RowStep>,
    pub output: ValueId,
    pub pack: Option<Pack>,
}

#[derive(Clone, Copy, Debug)]
pub enum RowNorm {
    Rms(Norm),
    /// Subtracts the mean first.
    Layer(Norm),
}

impl RowNorm {
    /// What is subtracted from a span, and what the difference is multiplied by.
    #[inline(always)]
    pub fn mean_and_factor(self, span: &[f32]) -> (f32, f32) {
        match self {
            Self::Rms(norm) => (0.0, norm.factor_of(span, 0.0)),
            Self::Layer(norm) => {
                let mean = norm.mean(span);
                (mean, norm.factor_of(span, mean))
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum RowStep {
    /// By column.
    Gain(WeightId),
    Bias(WeightId),
    Plus(ValueId),
    Scale(f32),
    /// A tensor of one number.
    LearnedScale(WeightId),
    Gate(Gate),
}

/// Multiplies each head by the sigmoid or the SiLU of some columns of another value.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    pub value: ValueId,
    /// The column of the first head's first gate, and how far it is to the next head's.
    pub start: usize,
    pub stride: usize,
    pub head_size: usize,
    /// Otherwise each element has a gate of its own.
    pub is_per_head: bool,
    pub is_silu: bool,
}

impl Gate {
    /// Where the gate of a column is.
    #[inline(always)]
    pub fn column(self, gated: usize) -> usize {
        let element = if self.is_per_head { 0 } else { gated % self.head_size };
        self.start + gated / self.head_size * self.stride + element
    }

    #[inline(always)]
    pub fn factor(self, gate: f32) -> f32 {
        flush(sigmoid(gate) * if self.is_silu { gate } else { 1.0 })
    }
}

impl RowStep {
    /// The other value that the step reads.
    pub fn value_mut(&mut self) -> Option<&mut ValueId> {
        match self {
            Self::Plus(value) | Self::Gate(Gate { value, .. }) => Some(value),
            _ => None,
        }
    }
}

/// Norms and rotates each head, stores keys and values in the cache, and takes each query's attention over it.
#[derive(Clone, Debug)]
pub struct Attend {
    pub input: ValueId,
    /// Queries, keys and values.
    pub parts: [HeadPart; 3],
    /// False where an earlier op has filled the cache, and only queries are read.
    pub stores: bool,
    pub norm: Norm,
    pub rope: RopeId,
    pub score_scale: f32,
    /// Is added to the scores: a number for each of `exact::distance_bucket`'s buckets and each head.
    pub distance_bias: Option<WeightId>,
    pub cache: CacheId,
    pub output: ValueId,
    pub pack: Option<Pack>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct HeadPart {
    /// The input's column where the first head starts, and how far it is to the next.
    pub start: usize,
    pub stride: usize,
    pub is_normed: bool,
    pub gain: Option<WeightId>,
}

/// A causal convolution of each column by itself. The state keeps the inputs that later rows need.
#[derive(Clone, Debug)]
pub struct Convolve {
    pub input: ValueId,
    /// The input's columns that are convolved.
    pub start: usize,
    pub width: usize,
    pub taps: usize,
    /// By tap, the oldest first, and by column.
    pub weights: WeightId,
    pub bias: Option<WeightId>,
    /// Without them, the result goes through SiLU.
    pub gates: Option<ConvolveGates>,
    pub state: StateId,
    pub output: ValueId,
    pub pack: Option<Pack>,
}

/// Where the input's columns start that multiply a convolution's inputs, and its results.
#[derive(Clone, Copy, Debug)]
pub struct ConvolveGates {
    pub before: usize,
    pub after: usize,
}

/// The gated delta rule: each value head has a matrix, which decays, learns to map the key to the value, and is read with
/// the query. <https://arxiv.org/abs/2412.06464>
#[derive(Clone, Debug)]
pub struct DeltaRule {
    /// Queries, keys and values, side by side.
    pub input: ValueId,
    pub shape: DeltaShape,
    /// For each value head, the logit of how strongly it learns, and from the column `steps_start` on its time step.
    pub gates: ValueId,
    pub steps_start: usize,
    pub step_bias: WeightId,
    /// A head decays by e to the power of minus its rate's magnitude times the softplus of its step.
    pub rates: WeightId,
    pub query_scale: f32,
    pub state: StateId,
    pub output: ValueId,
}

impl DeltaRule {
    /// Gives queries and keys a length of 1.
    pub const NORM: Norm = Norm { inverse_width: 1.0, epsilon: 1e-6 };
}

/// Chooses each row's experts. Its output is one block: their ids in ascending order, and in the second half their weights.
#[derive(Clone, Debug)]
pub struct Route {
    /// Starts with the router's logits.
    pub input: ValueId,
    pub count: usize,
    pub used: usize,
    pub routing: Routing,
    /// Is added to the sigmoids for the choice, and not for the weights.
    pub bias: Option<WeightId>,
    pub output: ValueId,
}

/// Adds the chosen experts' results, each times its weight, to the residual.
#[derive(Clone, Debug)]
pub struct Mix {
    pub input: ValueId,
    pub choices: ValueId,
    pub used: usize,
    pub residual: ValueId,
    pub output: ValueId,
    pub pack: Option<Pack>,
}

/// What each row's LoRA adapter adds to the products of the next matmul, side by side: B × (scale * A × input).
/// It is zero where the row has no adapter, or that has no update for the matrix.
#[derive(Clone, Debug)]
pub struct Adapt {
    /// These three are the matmul's.
    pub input: ValueId,
    pub norm: Option<Norm>,
    pub scale: f32,
    pub matrices: usize,
    /// The block of the output where each matrix starts, and at last the end.
    pub starts: [usize; 4],
    pub most_rank: usize,
    /// By adapter and matrix.
    pub updates: Vec<[Option<LowRank>; 3]>,
    pub output: ValueId,
}

/// Holds each value within two learned bounds.
#[derive(Clone, Debug)]
pub struct Clip {
    pub input: ValueId,
    /// Columns without padding.
    pub width: usize,
    /// The least and the most, each a tensor of one number.
    pub bounds: Option<[WeightId; 2]>,
    /// The result then goes through GELU, and multiplies this value.
    pub gated: Option<ValueId>,
    /// The output's column where the result starts, so that several ops can fill one value.
    pub start: usize,
    pub output: ValueId,
}

impl Clip {
    /// Bounds that no settled value passes.
    pub const UNBOUNDED: [f32; 2] = [-power_of_two(40), power_of_two(40)];

    #[inline(always)]
    pub fn apply(value: f32, [least, most]: [f32; 2]) -> f32 {
        let raised = if value < least { least } else { value };
        flush(if raised > most { most } else { raised })
    }
}

/// Both weights are vectors of f16 values that are not subnormal.
#[derive(Clone, Copy, Debug)]
pub struct LowRank {
    /// A, by row, each padded to whole blocks.
    pub down: WeightId,
    /// B, by block of 32 rows, column and row.
    pub up: WeightId,
    pub rank: usize,
    pub scale: f32,
}

impl Adapt {
    #[inline(always)]
    pub fn update(&self, adapter: Option<AdapterId>, matrix: usize) -> Option<LowRank> {
        self.updates[adapter?][matrix]
    }

    /// The floats of a row's products with every A.
    pub fn lowered_width(&self) -> usize {
        self.matrices * self.most_rank
    }
}

impl Op {
    /// The value that holds the op's result.
    pub fn output(&self) -> ValueId {
        match self {
            Self::Embed(Embed { output, .. })
            | Self::Pack(Pack { output, .. })
            | Self::Matmul(Matmul { output, .. })
            | Self::Head(Matmul { output, .. })
            | Self::Normalize(Normalize { output, .. })
            | Self::Attend(Attend { output, .. })
            | Self::Convolve(Convolve { output, .. })
            | Self::DeltaRule(DeltaRule { output, .. })
            | Self::Route(Route { output, .. })
            | Self::Adapt(Adapt { output, .. })
            | Self::Clip(Clip { output, .. })
            | Self::Mix(Mix { output, .. }) => *output,
        }
    }

    /// Whether the op leaves something in its rows' pages.
    pub fn stores(&self) -> bool {
        matches!(self, Self::Attend(Attend { stores: true, .. }) | Self::Convolve(_) | Self::DeltaRule(_))
    }

    /// Every value that the op names.
    pub(super) fn values(&mut self) -> Vec<&mut ValueId> {
        let (mut values, pack) = match self {
            Self::Embed(op) => (vec![&mut op.output], None),
            Self::Pack(op) => (Vec::new(), Some(op)),
            Self::Matmul(op) | Self::Head(op) => return op.values(),
            Self::Normalize(op) => {
                let mut values = vec![&mut op.input, &mut op.output];
                values.extend(op.steps.iter_mut().find_map(RowStep::value_mut));
                (values, op.pack.as_mut())
            }
            Self::Attend(op) => (vec![&mut op.input, &mut op.output], op.pack.as_mut()),
            Self::Convolve(op) => (vec![&mut op.input, &mut op.output], op.pack.as_mut()),
            Self::DeltaRule(op) => (vec![&mut op.input, &mut op.gates, &mut op.output], None),
            Self::Adapt(op) => (vec![&mut op.input, &mut op.output], None),
            Self::Clip(op) => ([&mut op.input, &mut op.output].into_iter().chain(&mut op.gated).collect(), None),
            Self::Route(op) => (vec![&mut op.input, &mut op.output], None),
            Self::Mix(op) => (vec![&mut op.input, &mut op.choices, &mut op.residual, &mut op.output], op.pack.as_mut()),
        };
        values.extend(pack.into_iter().flat_map(Pack::values));
        values
    }
}

impl Pack {
    fn values(&mut self) -> [&mut ValueId; 2] {
        [&mut self.input, &mut self.output]
    }
}

impl Matmul {
    /// How many of a matrix's rows one row of the input meets.
    pub fn rows_used(&self, rows: usize) -> usize {
        self.experts.map_or(rows, |experts| rows / experts.count * experts.used)
    }

    fn values(&mut self) -> Vec<&mut ValueId> {
        let mut values = vec![&mut self.input, &mut self.output];
        if let Combine::AddTo(other) | Combine::Activate(_, Some((other, _))) = &mut self.combine {
            values.push(other);
        }
        values.extend(&mut self.addend);
        values.extend(self.experts.as_mut().map(|experts| &mut experts.choices));
        values.extend(self.pack.iter_mut().flat_map(Pack::values));
        values
    }
}
