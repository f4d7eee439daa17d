//! What the host prepares for a step, the same for every back end.

use super::{Capacity, Input, Segment, Step, numerical_error};
use crate::error::Result;
use crate::exact::settle;
use crate::plan::{AdapterId, Cut, Embed, FIRST_IMAGE_TOKEN, Plan, Rope, RopeId, TableKey, WeightId};
use futures_util::future::LocalBoxFuture;

/// A table that stays in storage.
pub trait StoredRows {
    /// The tokens' rows, one after another.
    fn read<'a>(&'a self, tokens: &'a [u32]) -> LocalBoxFuture<'a, Result<Vec<f32>>>;
}

#[derive(Clone, Copy)]
pub struct Row {
    /// 0 for one that the GPU has yet to pick.
    pub token: u32,
    pub position: usize,
    pub token_type: usize,
    pub grid_width: usize,
    /// The last position that its query sees.
    pub viewpoint: usize,
    pub segment: usize,
    pub adapter: Option<AdapterId>,
}

impl Row {
    /// Its row of the op's table; `None` where the op leaves it alone.
    pub fn key(self, op: &Embed) -> Option<usize> {
        match op.by {
            TableKey::Token if self.token >= FIRST_IMAGE_TOKEN => (!op.takes_images).then_some(0),
            TableKey::Token => Some(self.token as usize),
            TableKey::Position => Some(self.position),
            TableKey::TokenType => Some(self.token_type),
        }
    }
}

/// The rows of a step's segments, one after another.
pub struct Batch {
    pub rows: Vec<Row>,
    /// How many of them each segment has.
    pub segment_rows: Vec<usize>,
    /// The rows that the head makes logits for, in ascending order.
    pub logit_rows: Vec<usize>,
    /// Cosines and sines, by rope, row and pair.
    pub angles: Vec<Vec<[f32; 2]>>,
}

impl Batch {
    /// One row's cosines and sines.
    #[inline(always)]
    pub fn angles_of(&self, rope: RopeId, row: usize) -> &[[f32; 2]] {
        let pairs = self.angles[rope].len() / self.rows.len();
        &self.angles[rope][row * pairs..][..pairs]
    }
}

pub struct Inputs {
    pub batch: Batch,
    capacity: Capacity,
    ropes: Vec<Rope>,
    stored: Option<Box<dyn StoredRows>>,
}

impl Inputs {
    pub fn new(plan: &Plan, capacity: Capacity) -> Self {
        let batch = Batch {
            rows: Vec::with_capacity(capacity.batch),
            segment_rows: Vec::with_capacity(capacity.sequences),
            logit_rows: Vec::with_capacity(capacity.logit_rows()),
            angles: plan.ropes.iter().map(|rope| Vec::with_capacity(capacity.batch * rope.pairs())).collect(),
        };
        Self { batch, capacity, ropes: plan.ropes.clone(), stored: None }
    }

    pub fn divide_ropes(&mut self, weight: WeightId, divisors: &[u8]) -> Result<()> {
        let divisors: Vec<f32> = divisors.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        let mut divided = self.ropes.iter_mut().filter(|rope| rope.divisors == Some(weight));
        // The weight may be padded to whole blocks.
        divided.try_for_each(|rope| rope.divide(&divisors[..rope.pairs()]))
    }

    pub fn attach(&mut self, rows: Box<dyn StoredRows>) {
        self.stored = Some(rows);
    }

    /// Fills [`Self::batch`]. Returns the lookup that [`Self::look_up`] has to do before the step's ops can run.
    pub fn prepare(&mut self, plan: &Plan, step: &Step<'_>) -> Option<Embed> {
        let Batch { rows, segment_rows, logit_rows, .. } = &mut self.batch;
        rows.clear();
        segment_rows.clear();
        logit_rows.clear();
        for (index, segment) in step.segments.iter().enumerate() {
            let end = segment.position + segment.rows();
            let sees_until = segment.sees_until.unwrap_or(0);
            assert!(segment.logit_rows() <= segment.rows() && end.max(sees_until) <= self.capacity.context);
            let tokens = match segment.input {
                Input::Tokens(tokens) => tokens,
                Input::LastPicked(_) => &[0],
            };
            for (&token, position) in tokens.iter().zip(segment.position..) {
                let viewpoint = position.max(sees_until.saturating_sub(1));
                let token_type = usize::from(segment.second_text.is_some_and(|start| position >= start));
                let Segment { grid_width, adapter, .. } = *segment;
                rows.push(Row { token, position, token_type, grid_width, viewpoint, segment: index, adapter });
            }
            segment_rows.push(segment.rows());
            logit_rows.extend(rows.len() - segment.logit_rows()..rows.len());
        }
        assert!((1..=self.capacity.batch).contains(&rows.len()));
        assert!(step.segments.len() <= self.capacity.sequences && logit_rows.len() <= self.capacity.logit_rows());
        self.fill_angles();
        if step.ops.start == 0 { plan.programs[step.program].stored.clone() } else { None }
    }

    fn fill_angles(&mut self) {
        for (rope, angles) in self.ropes.iter().zip(&mut self.batch.angles) {
            angles.clear();
            self.batch.rows.iter().for_each(|row| rope.append_angles(row.position, row.grid_width, angles));
        }
    }

    /// The program's tail, if it begins among the step's ops and some rows can stop there.
    pub fn tail_within<'a>(&self, plan: &'a Plan, step: &Step<'_>) -> Option<&'a Cut> {
        let tail = plan.programs[step.program].tail.as_ref()?;
        (step.ops.contains(&tail.start) && self.batch.logit_rows.len() < self.batch.rows.len()).then_some(tail)
    }

    /// Drops the rows that want no logits, which may be all.
    pub fn keep_logit_rows(&mut self) {
        let Batch { rows, segment_rows, logit_rows, .. } = &mut self.batch;
        segment_rows.fill(0);
        for (place, row) in logit_rows.iter_mut().enumerate() {
            rows[place] = rows[*row];
            segment_rows[rows[place].segment] += 1;
            *row = place;
        }
        rows.truncate(logit_rows.len());
        self.fill_angles();
    }

    /// The batch's rows of the stored table.
    pub async fn look_up(&self, lookup: &Embed) -> Result<Vec<f32>> {
        let tokens: Vec<u32> = self.batch.rows.iter().map(|row| row.key(lookup).unwrap_or(0) as u32).collect();
        let mut rows = self.stored.as_ref().expect("the stored table is attached").read(&tokens).await?;
        let mut fault = false;
        for value in &mut rows {
            *value = settle(settle(*value, &mut fault) * lookup.scale, &mut fault);
        }
        if fault { Err(numerical_error()) } else { Ok(rows) }
    }
}
