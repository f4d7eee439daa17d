//! A plan, its programs, and what follows from them.

use super::{ByKind, Cache, CacheId, Embed, Matmul, Op, PageKind, ProgramId, Role, Rope, State, StateId};
use super::{TableKey, ValueId, Weight};
use crate::exact::{ATTENTION_TILE, BLOCK};

#[derive(Clone, Debug)]
pub struct Plan {
    pub weights: Vec<Weight>,
    pub values: Vec<Value>,
    pub caches: Vec<Cache>,
    pub states: Vec<State>,
    pub ropes: Vec<Rope>,
    pub programs: Vec<Program>,
    /// How many tokens have an embedding, and how many logits there are.
    pub vocabulary: usize,
    pub adapters: usize,
}

#[derive(Clone, Debug)]
pub struct Program {
    /// A lookup that the host does before the ops run, in a table that stays in storage.
    pub stored: Option<Embed>,
    /// Values that the host writes before the ops run.
    pub inputs: Vec<ValueId>,
    pub ops: Vec<Op>,
    /// A query sees the later positions of its text too, so a text has to be one part of a step.
    pub is_bidirectional: bool,
    pub ending: Ending,
    /// The last op's result, and its width without padding.
    pub output: ValueId,
    pub columns: usize,
    /// Before the last ops, which store no keys or values, and so run only on the rows that want logits.
    pub tail: Option<Cut>,
    /// Before each of an encoder's attention ops. A long text runs from one to the next, a chunk at a time.
    pub cuts: Vec<Cut>,
}

/// A place between two ops.
#[derive(Clone, Debug)]
pub struct Cut {
    /// The op after it.
    pub start: usize,
    /// What the ops from there on read of the earlier ops' results.
    pub values: Vec<ValueId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The last op is an [`Op::Head`].
    Logits,
    /// A row for each token.
    Rows,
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

impl Plan {
    pub fn main(&self) -> &Program {
        &self.programs[ProgramId::MAIN]
    }

    /// Of every program.
    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.programs.iter().flat_map(|program| &program.ops)
    }

    pub fn matmuls(&self) -> impl Iterator<Item = &Matmul> {
        self.ops().filter_map(|op| match op {
            Op::Matmul(matmul) | Op::Head(matmul) => Some(matmul),
            _ => None,
        })
    }

    /// For one row.
    pub fn multiply_adds(&self, op: &Matmul) -> u64 {
        op.weights.iter().map(|&id| op.rows_used(self.weights[id].rows) as u64 * self.weights[id].columns as u64).sum()
    }

    /// The same plan with its stored table, if it has one, among the weights that a back end holds.
    pub fn with_table_in_memory(mut self) -> Self {
        for program in &mut self.programs {
            let Some(lookup) = program.stored.take() else { continue };
            self.weights[lookup.table].role = Role::Matrix;
            program.ops.insert(0, Op::Embed(lookup));
            if let Some(tail) = &mut program.tail {
                tail.start += 1;
            }
        }
        self
    }

    /// Logits have rows only for the tokens that ask for them, where every other value has one for each token.
    pub fn is_logits(&self, value: ValueId) -> bool {
        self.programs.iter().any(|program| program.ending == Ending::Logits && program.output == value)
    }

    /// What a back end holds; a table that stays in storage is not counted.
    pub fn weight_bytes(&self) -> u64 {
        self.weights.iter().map(Weight::bytes).sum()
    }

    pub fn caches_of(&self, kind: PageKind) -> impl Iterator<Item = CacheId> {
        CacheId::each(&self.caches).filter(move |(_, cache)| cache.kind() == kind).map(|(id, _)| id)
    }

    pub fn states_of(&self, kind: PageKind) -> impl Iterator<Item = StateId> {
        StateId::each(&self.states).filter(move |(_, state)| state.kind() == kind).map(|(id, _)| id)
    }

    /// Whether a sequence can go on only from a position whose state was kept.
    pub fn is_recurrent(&self) -> bool {
        self.states_of(PageKind::Recurrent).next().is_some()
    }

    /// The widest window of any layer that slides.
    pub fn window(&self) -> Option<usize> {
        let of_states = self.states.iter().filter_map(|state| state.window);
        self.caches.iter().filter_map(|cache| cache.window).chain(of_states).max()
    }

    /// The size of so many pages of the KV caches and the states.
    pub fn page_bytes(&self, pages: ByKind<usize>) -> u64 {
        let caches = self.caches.iter().map(|cache| 2 * cache.tile_bytes() * pages[cache.kind()] as u64);
        let states = self.states.iter().map(|state| state.page_bytes() * pages[state.kind()] as u64);
        caches.sum::<u64>() + states.sum::<u64>()
    }

    /// The size of the keys, values and states that one full context needs, in steps of `batch` tokens.
    pub fn context_bytes(&self, context: usize, batch: usize) -> u64 {
        let bytes = |cache: &Cache| {
            let needed = cache.window.map_or(context, |window| (window + batch).next_multiple_of(ATTENTION_TILE));
            4 * (cache.kv * cache.size) as u64 * needed.min(context) as u64
        };
        let state_bytes = |state: &State| {
            let pages = state.window.map_or(2, |window| (window + batch).min(context).div_ceil(ATTENTION_TILE));
            state.page_bytes() * pages as u64
        };
        self.caches.iter().map(bytes).sum::<u64>() + self.states.iter().map(state_bytes).sum::<u64>()
    }

    /// Where the host writes the rows of images.
    pub fn image_value(&self) -> Option<ValueId> {
        self.main().ops.iter().find_map(|op| match op {
            Op::Embed(embed) if embed.takes_images => Some(embed.output),
            _ => None,
        })
    }

    /// How many positions the model has learned embeddings for, if it has any.
    pub fn max_context(&self) -> Option<usize> {
        self.main().ops.iter().find_map(|op| match op {
            Op::Embed(embed) if embed.by == TableKey::Position => Some(self.weights[embed.table].rows),
            _ => None,
        })
    }
}
