//! The definition of every op: scalar, slow, and written to be read.

mod adapt;
mod attention;
mod clip;
mod convolve;
mod delta_rule;
mod embed;
mod experts;
mod matmul;
mod normalize;
mod pick;
mod state;

use super::Segment;
use super::host::{Kernels, move_rows};
use super::inputs::Batch;
use super::states::StatePages;
use crate::error::Result;
use crate::exact::ATTENTION_TILE;
use crate::plan::{Attend, CacheId, Op, PageId, Pick, Picked, ValueId, WeightId};
use state::Entry;
pub use state::Reference;
use std::ops::Range;

impl Kernels for Reference {
    fn upload(&mut self, weight: WeightId, first_row: usize, rows: &[u8]) {
        write_at(&mut self.weights[weight], first_row * self.plan.weights[weight].row_bytes(), rows);
    }

    fn grow(&mut self, cache: CacheId, pages: usize) -> Result<()> {
        let shape = self.plan.caches[cache];
        let zeros = vec![0.0; shape.kv * shape.size];
        while self.caches[cache].len() < pages {
            self.caches[cache].push(vec![Entry { keys: zeros.clone(), values: zeros.clone() }; ATTENTION_TILE]);
        }
        Ok(())
    }

    fn copy(&mut self, cache: CacheId, from: PageId, to: PageId) {
        self.caches[cache][to] = self.caches[cache][from].clone();
    }

    /// Each op takes one token at a time. Tokens meet only in the caches and the states.
    fn run(&mut self, op: &Op, batch: &Batch, segments: &[Segment<'_>], states: &mut [StatePages]) {
        let tokens = 0..batch.rows.len();
        match op {
            Op::Embed(op) => {
                for (token, row) in batch.rows.iter().enumerate() {
                    if let Some(key) = row.key(op) {
                        self.embed(op, token, key);
                    }
                }
            }
            Op::Pack(op) => tokens.for_each(|token| self.pack(op, token)),
            Op::Matmul(op) => tokens.for_each(|token| self.matmul(op, token, token)),
            Op::Normalize(op) => tokens.for_each(|token| self.normalize(op, token)),
            Op::Attend(op) => {
                if op.stores {
                    self.store_keys(op, batch, segments);
                }
                tokens.for_each(|token| self.attend(op, token, batch, segments));
            }
            Op::Convolve(op) => self.convolve(op, segments, &mut states[op.state.0]),
            Op::DeltaRule(op) => self.delta_rule(op, segments, &mut states[op.state.0]),
            Op::Route(op) => tokens.for_each(|token| self.route(op, token)),
            Op::Mix(op) => tokens.for_each(|token| self.mix(op, token)),
            Op::Adapt(op) => tokens.for_each(|token| self.adapt(op, token, batch.rows[token].adapter)),
            Op::Clip(op) => tokens.for_each(|token| self.clip(op, token)),
            Op::Head(op) => {
                for (output_row, &token) in batch.logit_rows.iter().enumerate() {
                    self.matmul(op, token, output_row);
                }
            }
        }
    }

    fn store_keys(&mut self, op: &Attend, batch: &Batch, segments: &[Segment<'_>]) {
        (0..batch.rows.len()).for_each(|token| self.fill_cache(op, token, batch, segments));
    }

    fn move_to_front(&mut self, value: ValueId, rows: &[usize]) {
        move_rows(&mut self.floats[value], rows, self.plan.values[value].width());
        for (place, &row) in rows.iter().enumerate() {
            self.operands[value].swap(place, row);
        }
    }

    fn take_fault(&mut self) -> bool {
        std::mem::take(&mut self.fault)
    }

    fn floats(&mut self, value: ValueId) -> &mut [f32] {
        &mut self.floats[value]
    }

    fn pick(&mut self, value: ValueId, logits: Range<usize>, pick: &Pick) -> Result<Picked> {
        pick::pick(&self.floats[value][logits], pick)
    }
}

/// Writes `bytes` from `start` on, and lengthens `buffer` as far as that takes.
fn write_at(buffer: &mut Vec<u8>, start: usize, bytes: &[u8]) {
    buffer.resize(buffer.len().max(start), 0);
    let (inside, beyond) = bytes.split_at(bytes.len().min(buffer.len() - start));
    buffer[start..][..inside.len()].copy_from_slice(inside);
    buffer.extend_from_slice(beyond);
}
