//! What a back end makes room for.

use crate::exact::ATTENTION_TILE;
use crate::plan::{ByKind, MAX_UNSEEN, Plan, ValueId};

/// The most segments in one step. `Batch` in exact.wgsl lists as many logit rows.
pub const MAX_SEQUENCES: usize = 64;
/// The most steps that a GPU may have in flight.
pub const MAX_IN_FLIGHT: usize = MAX_UNSEEN;
/// A sequence keeps this many positions behind its window, since a chat's next turn may spell the end of the last
/// prompt in another way.
pub const WINDOW_SLACK: usize = ATTENTION_TILE;
/// The recurrent pages that a sequence needs for a step: one to read, and one to write.
pub const STEP_STATES: usize = 2;
/// Those, and the one that its prompt leaves in the cache.
pub const SEQUENCE_STATES: usize = STEP_STATES + 1;
/// A step has room for a draft's logits, even if it holds few sequences.
const LEAST_LOGIT_ROWS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Rows in one step.
    pub batch: usize,
    /// Positions in one sequence.
    pub context: usize,
    /// Segments in one step.
    pub sequences: usize,
    /// What the KV caches and the states may grow to.
    pub pages: ByKind<usize>,
}

impl Capacity {
    /// With every page of that many full contexts.
    pub fn new(batch: usize, context: usize, sequences: usize) -> Self {
        let pages = sequences * context.div_ceil(ATTENTION_TILE);
        Self {
            batch,
            context,
            sequences,
            pages: ByKind { full: pages, sliding: pages, recurrent: STEP_STATES * sequences },
        }
    }

    /// With `tiles` pages, of which sliding layers get no more than it takes to run so many `windows`.
    pub fn with_pages(self, plan: &Plan, tiles: usize, windows: usize) -> Self {
        let sliding = tiles.min(windows * self.window_pages(plan));
        Self { pages: ByKind { full: tiles, sliding, ..self.pages }, ..self }
    }

    pub fn with_states(self, recurrent: usize) -> Self {
        Self { pages: ByKind { recurrent, ..self.pages }, ..self }
    }

    /// The most sliding pages that one sequence needs for a step. A window need not start where a page does.
    pub fn window_pages(self, plan: &Plan) -> usize {
        let pages = |window: usize| (window + WINDOW_SLACK + self.batch).div_ceil(ATTENTION_TILE) + 1;
        plan.window().map_or(0, pages).min(self.context.div_ceil(ATTENTION_TILE))
    }

    /// The most rows of one step that get logits.
    pub fn logit_rows(self) -> usize {
        self.batch.min(self.sequences.max(LEAST_LOGIT_ROWS))
    }

    pub(super) fn rows(self, plan: &Plan, value: ValueId) -> usize {
        if plan.is_logits(value) { self.logit_rows() } else { self.batch }
    }
}
