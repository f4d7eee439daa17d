//! A model as plain data: a flat list of coarse ops over `[tokens, width]` values.
//!
//! Every width and row count is padded with zeros to whole blocks of 32. `backend::reference` defines each op.

mod builder;
mod fusion;
mod memory;
mod pick;
mod rope;

pub use builder::{Builder, Invented, Operand, Span};
pub use pick::{Adjustment, Draw, MAX_TOP_LOGITS, Pick, Picked};
pub use rope::Rope;

use crate::exact::BLOCK;
use crate::quant::Format;

/// The attention kernels keep one head's sums in fast memory.
pub const MAX_HEAD_SIZE: usize = 512;

/// Indexes [`Plan::values`].
pub type ValueId = usize;
/// Indexes [`Plan::weights`].
pub type WeightId = usize;

#[derive(Clone, Debug)]
pub struct Plan {
    pub weights: Vec<Weight>,
    pub values: Vec<Value>,
    /// One KV cache each.
    pub caches: Vec<Heads>,
    pub ropes: Vec<Rope>,
    /// Runs on every token of a batch.
    pub body: Vec<Op>,
    /// Makes the logits of a batch's last token.
    pub head: Matmul,
    /// How many logits there are.
    pub vocabulary: usize,
}

#[derive(Clone, Debug)]
pub struct Weight {
    /// Of the tensor that it is loaded from.
    pub name: String,
    pub rows: usize,
    pub columns: usize,
    /// As the kernels read it, which may differ from the file.
    pub format: Format,
    /// A norm's gain: one F32 row, neither padded to a tile nor repacked.
    pub is_gain: bool,
}

impl Weight {
    pub fn blocks(&self) -> usize {
        self.columns.div_ceil(BLOCK)
    }

    /// Groups of 32 rows; each makes one block of a matmul's output.
    pub fn tiles(&self) -> usize {
        self.rows.div_ceil(BLOCK)
    }

    pub fn row_bytes(&self) -> usize {
        self.format.padded_row_bytes(self.columns)
    }

    pub fn padded_rows(&self) -> usize {
        if self.is_gain { 1 } else { self.tiles() * BLOCK }
    }

    pub fn bytes(&self) -> u64 {
        self.padded_rows() as u64 * self.row_bytes() as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub blocks: usize,
    /// Holds what a matmul reads, instead of floats.
    pub packed: bool,
}

impl Value {
    pub fn width(self) -> usize {
        self.blocks * BLOCK
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heads {
    pub queries: usize,
    pub kv: usize,
    pub size: usize,
}

impl Heads {
    /// What a query is multiplied by.
    pub fn score_scale(self) -> f32 {
        (1.0 / libm::sqrt(self.size as f64)) as f32
    }
}

#[derive(Clone, Debug)]
pub enum Op {
    Embed(Embed),
    Pack(Pack),
    Matmul(Matmul),
    Rotate(Rotate),
    Attend(Attend),
}

/// Looks up each token's row.
#[derive(Clone, Debug)]
pub struct Embed {
    pub table: WeightId,
    pub output: ValueId,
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
    pub combine: Combine,
    pub output: ValueId,
    /// A pack of the output, done in the same pass.
    pub pack: Option<Pack>,
}

#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub inverse_width: f32,
    pub epsilon: f32,
}

/// How a matmul's products make its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// Side by side, each padded to whole blocks.
    Concatenate,
    /// silu(first) * second.
    GateSilu,
    /// The one product, added to this value.
    AddTo(ValueId),
}

/// Applies RoPE to queries and keys, and stores keys and values in the cache.
#[derive(Clone, Debug)]
pub struct Rotate {
    pub input: ValueId,
    /// The columns of the input where queries, keys and values start.
    pub starts: [usize; 3],
    pub rope: usize,
    pub cache: usize,
    /// The queries.
    pub output: ValueId,
}

/// Causal attention of each query over the cache.
#[derive(Clone, Debug)]
pub struct Attend {
    pub queries: ValueId,
    pub cache: usize,
    pub output: ValueId,
}

impl Op {
    /// The value that holds the op's result.
    pub fn output(&self) -> ValueId {
        match self {
            Self::Embed(Embed { output, .. })
            | Self::Pack(Pack { output, .. })
            | Self::Matmul(Matmul { output, .. })
            | Self::Rotate(Rotate { output, .. })
            | Self::Attend(Attend { output, .. }) => *output,
        }
    }
}

impl Plan {
    pub fn weight_bytes(&self) -> u64 {
        self.weights.iter().map(Weight::bytes).sum()
    }

    /// The size of the f16 KV caches when `positions` are stored.
    pub fn cache_bytes(&self, positions: usize) -> u64 {
        self.caches.iter().map(|heads| 4 * (heads.kv * heads.size) as u64 * positions as u64).sum()
    }

    /// Every matmul, the head last.
    pub fn matmuls(&self) -> impl Iterator<Item = &Matmul> {
        let body = self.body.iter().filter_map(|op| if let Op::Matmul(matmul) = op { Some(matmul) } else { None });
        body.chain([&self.head])
    }
}
