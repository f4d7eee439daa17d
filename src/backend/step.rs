//! What a back end is asked to compute, and what it gives back.

use crate::error::{Error, error};
use crate::plan::{AdapterId, Op, PageId, PageKind, Pick, Picked, Plan, ProgramId};
use std::ops::{Index, Range};

/// Where the keys and values of one attention tile are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pages {
    pub full: PageId,
    pub sliding: PageId,
}

impl Index<PageKind> for Pages {
    type Output = PageId;

    #[inline(always)]
    fn index(&self, kind: PageKind) -> &PageId {
        debug_assert!(kind != PageKind::Recurrent, "a recurrent page belongs to no tile");
        if kind == PageKind::Full { &self.full } else { &self.sliding }
    }
}

/// Where a sequence's recurrent state is before a segment, and another page for the state after it.
/// The first is never written, so the segment can be run again. At position 0 it is not read either.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecurrentPages {
    pub before: PageId,
    pub after: PageId,
}

/// Some ops of a program, run on the rows of several sequences at once. No row's result depends on the other segments.
#[derive(Clone)]
pub struct Step<'a> {
    pub program: ProgramId,
    /// A long step may be sent in pieces, in order and with the same segments. The last piece has the outputs.
    pub ops: Range<usize>,
    pub segments: &'a [Segment<'a>],
    /// The step is some rows of an encoder's long text, from one of the program's cuts to the next. It brings its own
    /// segment, and the attention op after that next cut, which is its last op, only stores keys and values.
    pub is_chunk: bool,
}

impl<'a> Step<'a> {
    /// Every op of the main program.
    pub fn whole(plan: &Plan, segments: &'a [Segment<'a>]) -> Self {
        Self { program: ProgramId::MAIN, ops: 0..plan.main().ops.len(), segments, is_chunk: false }
    }

    /// A chunk is its own first piece, and so is a step of no ops, which only picks.
    pub(super) fn is_first_piece(&self) -> bool {
        self.ops.start == 0 || self.ops.is_empty() || self.is_chunk
    }

    pub(super) fn is_later_chunk(&self) -> bool {
        self.is_chunk && (self.ops.start > 0 || self.segments[0].position > 0)
    }

    /// Whether the op of this index is the attention that ends a chunk, and only stores keys and values.
    pub(super) fn only_stores(&self, plan: &Plan, index: usize) -> bool {
        self.is_chunk && index + 1 == self.ops.end && matches!(plan.programs[self.program].ops[index], Op::Attend(_))
    }

    pub(super) fn has_outputs(&self, plan: &Plan) -> bool {
        self.ops.end == plan.programs[self.program].ops.len()
    }

    /// Each segment, and the rows of the program's output that it wants.
    pub(super) fn output_rows(&self) -> impl Iterator<Item = (&'a Segment<'a>, Range<usize>)> {
        let mut rows_before = 0;
        let mut logit_rows_before = 0;
        self.segments.iter().map(move |segment| {
            let wanted = match segment.wants {
                Wants::Rows => rows_before..rows_before + segment.rows(),
                _ => logit_rows_before..logit_rows_before + segment.logit_rows(),
            };
            rows_before += segment.rows();
            logit_rows_before += segment.logit_rows();
            (segment, wanted)
        })
    }
}

/// Consecutive positions of one sequence. Their keys and values replace what its pages held there.
#[derive(Clone, Copy)]
pub struct Segment<'a> {
    /// The sequence's page table: by tile, from position 0 to the segment's end. Sliding pages behind the window are
    /// never read.
    pub pages: &'a [Pages],
    pub recurrent: RecurrentPages,
    pub adapter: Option<AdapterId>,
    /// Of the first row.
    pub position: usize,
    pub input: Input<'a>,
    /// Makes attention bidirectional among the positions before this one. The pages have to reach that far.
    pub sees_until: Option<usize>,
    /// The position where the second text of a pair begins.
    pub second_text: Option<usize>,
    /// For a tile of an image, how many patches are in a row.
    pub grid_width: usize,
    pub wants: Wants<'a>,
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Tokens(&'a [u32]),
    /// The token that this segment of the step before picks, which has not been read back yet.
    LastPicked(usize),
}

#[derive(Clone, Copy)]
pub enum Wants<'a> {
    Nothing,
    /// The token after the last row.
    Pick(&'a Pick),
    /// Those after each of so many last rows.
    Logits(usize),
    /// Every row of a program that ends in rows.
    Rows,
}

impl<'a> Segment<'a> {
    /// Of a single text, whose tokens see only those before them.
    pub fn new(pages: &'a [Pages], position: usize, input: Input<'a>, wants: Wants<'a>) -> Self {
        Self {
            pages,
            recurrent: RecurrentPages::default(),
            adapter: None,
            position,
            input,
            sees_until: None,
            second_text: None,
            grid_width: 1,
            wants,
        }
    }

    pub fn rows(&self) -> usize {
        match self.input {
            Input::Tokens(tokens) => tokens.len(),
            Input::LastPicked(_) => 1,
        }
    }

    pub(super) fn logit_rows(&self) -> usize {
        match self.wants {
            Wants::Nothing | Wants::Rows => 0,
            Wants::Pick(_) => 1,
            Wants::Logits(count) => count,
        }
    }
}

/// What the segments wanted, in their order.
#[derive(Default)]
pub struct Outputs {
    pub picks: Vec<Picked>,
    /// Logits or rows, without padding.
    floats: Vec<f32>,
    columns: usize,
}

impl Outputs {
    /// Keeps the memory, so that a step allocates nothing.
    pub fn clear(&mut self) {
        self.picks.clear();
        self.floats.clear();
    }

    pub fn push_row(&mut self, row: &[f32]) {
        self.columns = row.len();
        self.floats.extend_from_slice(row);
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.floats.chunks_exact(self.columns.max(1))
    }
}

pub fn numerical_error() -> Error {
    error!(Numerical, "the model produced a NaN or a value out of range; its weights are damaged or unsuitable")
}
