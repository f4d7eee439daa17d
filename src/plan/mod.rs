//! A model as plain data: a flat list of coarse ops over `[tokens, width]` values.
//!
//! Every width and row count is padded with zeros to whole blocks of 32.

mod builder;
mod fusion;
mod memory;
mod ops;
mod pick;
mod rope;
mod weights;

pub use builder::{Builder, HeadNorms, KeysAndValues, Operand, RowSteps, Span};
pub use ops::{Attend, Combine, Embed, HeadPart, Matmul, Normalize, Op, Pack};
pub use pick::{Adjustment, Draw, MAX_TOP_LOGITS, Pick, Picked};
pub use rope::Rope;
pub use weights::{Invented, Role, Weight};

use crate::exact::{ATTENTION_TILE, BLOCK};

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
    pub caches: Vec<Cache>,
    pub ropes: Vec<Rope>,
    /// A lookup that the host does before the body runs, in a table that stays in storage.
    pub stored: Option<Embed>,
    /// Runs on every token of a batch.
    pub body: Vec<Op>,
    /// Makes the logits of a batch's last tokens.
    pub head: Matmul,
    /// How many logits there are.
    pub vocabulary: usize,
    /// Whether the body's last result is the model's output. Only the device check then runs the head.
    pub embeds: bool,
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

/// One KV cache, and the heads that read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    pub queries: usize,
    pub kv: usize,
    pub size: usize,
    /// How many positions a query sees, its own among them.
    pub window: Option<usize>,
    /// A query sees the later positions of its step too, so a text has to be one step.
    pub sees_ahead: bool,
}

impl Cache {
    /// The positions that the query at `position` sees.
    #[inline(always)]
    pub fn visible(self, position: usize) -> std::ops::Range<usize> {
        self.window.map_or(0, |window| (position + 1).saturating_sub(window))..position + 1
    }

    /// The position whose view the query at `position` has, in a step that ends before `end`.
    #[inline(always)]
    pub fn viewpoint(self, position: usize, end: usize) -> usize {
        if self.sees_ahead { end - 1 } else { position }
    }

    /// The tiles that it takes to hold a context. With a window they are a ring, with room for one batch besides.
    pub fn tiles(self, context: usize, batch: usize) -> usize {
        self.window.map_or(context, |window| context.min(window + batch)).div_ceil(ATTENTION_TILE)
    }

    /// The size of one tile's keys, and of its values.
    pub fn tile_bytes(self) -> u64 {
        (2 * ATTENTION_TILE) as u64 * (self.kv * self.size) as u64
    }
}

impl Plan {
    /// What a back end holds; a table that stays in storage is not counted.
    pub fn weight_bytes(&self) -> u64 {
        self.weights.iter().map(Weight::bytes).sum()
    }

    /// The size of the f16 KV caches when the context is full.
    pub fn cache_bytes(&self, context: usize, batch: usize) -> u64 {
        let positions = |cache: &Cache| context.min(cache.tiles(context, batch) * ATTENTION_TILE) as u64;
        self.caches.iter().map(|cache| 4 * (cache.kv * cache.size) as u64 * positions(cache)).sum()
    }

    /// How many positions the model has learned embeddings for, if it has any.
    pub fn max_context(&self) -> Option<usize> {
        self.body.iter().find_map(|op| match op {
            Op::Embed(embed) if embed.by_position => Some(self.weights[embed.table].rows),
            _ => None,
        })
    }

    /// Every matmul, the head last.
    pub fn matmuls(&self) -> impl Iterator<Item = &Matmul> {
        let body = self.body.iter().filter_map(|op| if let Op::Matmul(matmul) = op { Some(matmul) } else { None });
        body.chain([&self.head])
    }
}
