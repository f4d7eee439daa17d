//! Runs one step at a time on a back end, without a scheduler: for checks and measurements.

use super::{Backend, Input, Outputs, Pages, Pending, RecurrentPages, STEP_STATES, Segment, Step, Ticket, Wants};
use crate::error::Result;
use crate::exact::ATTENTION_TILE;
use crate::plan::{AdapterId, PageId, PageKind, Pick, Picked, ValueId};

/// A segment whose pages the driver finds.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub sequence: usize,
    pub tokens: &'a [u32],
    pub position: usize,
    pub wants: Wants<'a>,
}

/// A step whose picks have yet to be asked for. At most [`Backend::max_in_flight`] may be `Sent`.
pub enum Started {
    Done(Result<Vec<Picked>>),
    Sent(Ticket),
}

/// Gives out pages as positions are reached, and takes none back. With too few sliding pages for that, it can run only
/// one sequence, which goes round them.
pub struct Driver {
    pub backend: Box<dyn Backend>,
    /// By sequence.
    tables: Vec<Table>,
}

#[derive(Clone)]
struct Table {
    tiles: Vec<Pages>,
    /// Of its last step. The two pages take turns.
    recurrent: RecurrentPages,
}

impl Driver {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        let table = |sequence: usize| {
            let first = STEP_STATES * sequence;
            Table { tiles: Vec::new(), recurrent: RecurrentPages { before: PageId(first), after: PageId(first + 1) } }
        };
        Self { tables: (0..backend.capacity().sequences).map(table).collect(), backend }
    }

    /// Positions that were never run hold zeros.
    pub async fn run(&mut self, pieces: &[Piece<'_>]) -> Result<&Outputs> {
        self.run_in_submits(pieces, usize::MAX).await
    }

    /// The same, with at most `ops` ops in each submit.
    pub async fn run_in_submits(&mut self, pieces: &[Piece<'_>], ops: usize) -> Result<&Outputs> {
        self.add_pages(pieces).await?;
        let segments = segments(&*self.backend, &self.tables, pieces);
        let mut step = Step::whole(self.backend.plan(), &segments);
        while step.ops.len() > ops {
            let ticket = self.backend.submit(Step { ops: step.ops.start..step.ops.start + ops, ..step }).await?;
            self.backend.collect(ticket).await?;
            step.ops.start += ops;
        }
        let ticket = self.backend.submit(step).await?;
        self.backend.collect(ticket).await
    }

    /// Runs the first sequence alone.
    pub async fn run_alone(&mut self, tokens: &[u32], position: usize, wants: Wants<'_>) -> Result<&Outputs> {
        self.run(&[Piece { sequence: 0, tokens, position, wants }]).await
    }

    /// As [`Backend::profile`].
    pub async fn profile(&mut self, piece: Piece<'_>) -> Result<Vec<(String, f64)>> {
        self.add_pages(&[piece]).await?;
        let segments = segments(&*self.backend, &self.tables, &[piece]);
        let step = Step::whole(self.backend.plan(), &segments);
        self.backend.profile(step).await
    }

    /// As [`Self::run`], but a GPU is not waited for, so that one readback can serve many steps.
    pub async fn start(&mut self, pieces: &[Piece<'_>]) -> Result<Started> {
        self.add_pages(pieces).await?;
        let segments = segments(&*self.backend, &self.tables, pieces);
        let step = Step::whole(self.backend.plan(), &segments);
        Ok(start(&mut *self.backend, step).await)
    }

    /// Starts to pick from logits that the caller made.
    pub async fn start_pick(&mut self, logits: &[f32], pick: &Pick) -> Started {
        let plan = self.backend.plan().clone();
        assert_eq!(logits.len(), plan.vocabulary);
        self.backend.write(plan.main().output, logits);
        let wants = Wants::Pick(pick);
        let segments = [Segment::new(&[], 0, Input::Tokens(&[0]), wants)];
        let mut step = Step::whole(&plan, &segments);
        step.ops.start = step.ops.end;
        start(&mut *self.backend, step).await
    }

    /// The step's picks.
    pub async fn finish(&mut self, started: Started) -> Result<Vec<Picked>> {
        match started {
            Started::Done(picks) => picks,
            Started::Sent(ticket) => Ok(self.backend.collect(ticket).await?.picks.clone()),
        }
    }

    pub async fn pick_from(&mut self, logits: &[f32], pick: &Pick) -> Result<Picked> {
        let started = self.start_pick(logits, pick).await;
        Ok(self.finish(started).await?[0])
    }

    /// Every value's floats after a step of so many rows and logit rows. Packed values come back empty.
    pub fn read_values(&mut self, rows: usize, logit_rows: usize) -> Pending<'static, Vec<Vec<f32>>> {
        let plan = self.backend.plan();
        let counts = ValueId::each(&plan.values).map(|(id, value)| {
            let rows = if plan.is_logits(id) { logit_rows } else { rows };
            if value.packed { 0 } else { rows * value.width() }
        });
        let counts = counts.collect();
        self.backend.read(counts)
    }

    async fn add_pages(&mut self, pieces: &[Piece<'_>]) -> Result<()> {
        let sliding_pages = self.backend.capacity().pages.sliding;
        let mut taken = self.tables.iter().map(|table| table.tiles.len()).sum();
        for piece in pieces {
            let Table { tiles: table, recurrent } = &mut self.tables[piece.sequence];
            std::mem::swap(&mut recurrent.before, &mut recurrent.after);
            if self.backend.plan().is_recurrent() {
                self.backend.grow(PageKind::Recurrent, STEP_STATES * (piece.sequence + 1)).await?;
            }
            while table.len() * ATTENTION_TILE < piece.position + piece.tokens.len() {
                table.push(Pages { full: PageId(taken), sliding: PageId(taken % sliding_pages.max(1)) });
                taken += 1;
            }
        }
        self.backend.grow(PageKind::Full, taken).await?;
        self.backend.grow(PageKind::Sliding, taken.min(sliding_pages)).await
    }
}

async fn start(backend: &mut dyn Backend, step: Step<'_>) -> Started {
    match backend.submit(step).await {
        Ok(ticket) if backend.max_in_flight() > 1 => Started::Sent(ticket),
        Ok(ticket) => Started::Done(backend.collect(ticket).await.map(|outputs| outputs.picks.clone())),
        Err(error) => Started::Done(Err(error)),
    }
}

fn segments<'a>(backend: &dyn Backend, tables: &'a [Table], pieces: &[Piece<'a>]) -> Vec<Segment<'a>> {
    let is_bidirectional = backend.plan().main().is_bidirectional;
    let adapters = backend.plan().adapters;
    let segment = |piece: &Piece<'a>| Segment {
        pages: &tables[piece.sequence].tiles,
        recurrent: tables[piece.sequence].recurrent,
        // So that checks meet every adapter, and rows that have none.
        adapter: Some(piece.sequence % (adapters + 1)).filter(|&index| index < adapters).map(AdapterId),
        position: piece.position,
        input: Input::Tokens(piece.tokens),
        sees_until: is_bidirectional.then_some(piece.position + piece.tokens.len()),
        // So that a reranker's checks meet both token types.
        second_text: Some(piece.position + piece.tokens.len() / 2),
        // So that a tower's checks turn by both axes.
        grid_width: 5,
        wants: piece.wants,
    };
    pieces.iter().map(segment).collect()
}
