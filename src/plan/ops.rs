//! The ops of a plan. `backend::reference` defines each.

use super::{CacheId, RopeId, ValueId, WeightId};
use crate::exact::{Activation, Norm};

#[derive(Clone, Debug)]
pub enum Op {
    Embed(Embed),
    Pack(Pack),
    Matmul(Matmul),
    Normalize(Normalize),
    Attend(Attend),
    /// A matmul of only the rows that want logits.
    Head(Matmul),
}

/// Looks up a row for each token, and scales it.
#[derive(Clone, Debug)]
pub struct Embed {
    pub table: WeightId,
    pub by: TableKey,
    pub scale: f32,
    pub output: ValueId,
}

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
    /// At most three, all as wide as the input.
    pub weights: Vec<WeightId>,
    /// What is added to each weight's product.
    pub biases: Vec<Option<WeightId>>,
    pub combine: Combine,
    pub output: ValueId,
    /// A pack of the output, done in the same pass.
    pub pack: Option<Pack>,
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
    /// At most one is a [`RowStep::Plus`].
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
    /// The input's column where the first head starts.
    pub start: usize,
    pub is_normed: bool,
    pub gain: Option<WeightId>,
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
            | Self::Attend(Attend { output, .. }) => *output,
        }
    }

    /// Every value that the op names.
    pub(super) fn values(&mut self) -> Vec<&mut ValueId> {
        let (mut values, pack) = match self {
            Self::Embed(op) => (vec![&mut op.output], None),
            Self::Pack(op) => (Vec::new(), Some(op)),
            Self::Matmul(op) | Self::Head(op) => return op.values(),
            Self::Normalize(op) => {
                let addends = op.steps.iter_mut().filter_map(|step| match step {
                    RowStep::Plus(addend) => Some(addend),
                    _ => None,
                });
                ([&mut op.input, &mut op.output].into_iter().chain(addends).collect(), op.pack.as_mut())
            }
            Self::Attend(op) => (vec![&mut op.input, &mut op.output], op.pack.as_mut()),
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
    fn values(&mut self) -> Vec<&mut ValueId> {
        let mut values = vec![&mut self.input, &mut self.output];
        if let Combine::AddTo(other) | Combine::Activate(_, Some((other, _))) = &mut self.combine {
            values.push(other);
        }
        values.extend(self.pack.iter_mut().flat_map(Pack::values));
        values
    }
}
