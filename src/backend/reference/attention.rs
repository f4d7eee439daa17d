//! RoPE, the KV cache and attention.

use super::state::{Entry, Reference};
use crate::backend::Segment;
use crate::backend::inputs::Batch;
use crate::exact::{
    ATTENTION_TILE, NO_SCORE, cache_half, distance_bucket, exp, half_to_float, merge_factors, reciprocal, rescaled_sum,
    round_to_13_bits, settle,
};
use crate::plan::Attend;
use std::ops::Range;

fn rotated(heads: &[f32], size: usize, angles: &[[f32; 2]], fault: &mut bool) -> Vec<f32> {
    let mut turned = Vec::new();
    for head in heads.chunks(size) {
        let (rotary, rest) = head.split_at(2 * angles.len());
        let (first, second) = rotary.split_at(angles.len());
        let pairs = || first.iter().zip(second).zip(angles);
        turned.extend(pairs().map(|((a, b), [cos, sin])| settle(a * cos - b * sin, fault)));
        turned.extend(pairs().map(|((a, b), [cos, sin])| settle(b * cos + a * sin, fault)));
        turned.extend(rest);
    }
    turned
}

/// One head's attention. `page` finds a tile's entries, and `columns` are those of the query's KV head in an entry.
/// `bias` is what a position's score is raised by.
fn attend<'a>(
    query: &[f32],
    page: impl Fn(usize) -> &'a [Entry],
    visible: Range<usize>,
    columns: Range<usize>,
    bias: impl Fn(usize) -> f32,
) -> Vec<f32> {
    let (mut peak, mut total, mut mixed) = (NO_SCORE, 0.0, vec![0.0; query.len()]);
    for first in (0..visible.end).step_by(ATTENTION_TILE).skip(visible.start / ATTENTION_TILE) {
        let slots = visible.start.saturating_sub(first)..ATTENTION_TILE.min(visible.end - first);
        let tile = &page(first / ATTENTION_TILE)[slots.clone()];
        let score = |entry: &Entry| query.iter().zip(&entry.keys[columns.clone()]).fold(0.0, |sum, (q, k)| sum + q * k);
        let scores: Vec<f32> = tile.iter().zip(slots).map(|(entry, slot)| score(entry) + bias(first + slot)).collect();
        let tile_peak = scores.iter().copied().fold(NO_SCORE, f32::max);
        let weights: Vec<f32> = scores.iter().map(|score| round_to_13_bits(exp(score - tile_peak))).collect();
        let factors = merge_factors(peak, tile_peak);
        peak = peak.max(tile_peak);
        total = rescaled_sum(total, weights.iter().fold(0.0, |sum, weight| sum + weight), factors);
        for (running, column) in mixed.iter_mut().zip(columns.clone()) {
            let sum = weights.iter().zip(tile).fold(0.0, |sum, (weight, entry)| sum + weight * entry.values[column]);
            *running = rescaled_sum(*running, sum, factors);
        }
    }
    mixed.iter().map(|sum| sum * reciprocal(total)).collect()
}

impl Reference {
    /// A token's queries, keys or values, each head through its norm.
    fn heads(&mut self, op: &Attend, token: usize, kind: usize, count: usize) -> Vec<f32> {
        let (part, size) = (op.parts[kind], self.plan.caches[op.cache].size);
        let (input, gain, mut normed) = (self.row(op.input, token), self.vector(part.gain), Vec::new());
        for head in (0..count).map(|index| &input[part.start + index * part.stride..][..size]) {
            let factor = if part.is_normed { op.norm.factor_of(head, 0.0) } else { 1.0 };
            for (element, value) in head.iter().enumerate() {
                let value = settle(value * factor, &mut self.fault);
                normed.push(gain.as_ref().map_or(value, |gain| settle(value * gain[element], &mut self.fault)));
            }
        }
        normed
    }

    pub(super) fn fill_cache(&mut self, op: &Attend, token: usize, batch: &Batch, segments: &[Segment<'_>]) {
        let shape = self.plan.caches[op.cache];
        let angles = batch.angles_of(op.rope, token);
        let keys = rotated(&self.heads(op, token, 1, shape.kv), shape.size, angles, &mut self.fault);
        let [keys, values] = [keys, self.heads(op, token, 2, shape.kv)]
            .map(|row| row.iter().map(|&value| half_to_float(cache_half(value, &mut self.fault))).collect());
        let row = batch.rows[token];
        let page = segments[row.segment].pages[row.position / ATTENTION_TILE][shape.kind()];
        self.caches[op.cache][page][row.position % ATTENTION_TILE] = Entry { keys, values };
    }

    pub(super) fn attend(&mut self, op: &Attend, token: usize, batch: &Batch, segments: &[Segment<'_>]) {
        let shape = self.plan.caches[op.cache];
        let row = batch.rows[token];
        let angles = batch.angles_of(op.rope, token);
        let mut queries = rotated(&self.heads(op, token, 0, shape.queries), shape.size, angles, &mut self.fault);
        queries
            .iter_mut()
            .for_each(|query| *query = round_to_13_bits(settle(*query * op.score_scale, &mut self.fault)));
        let page = |tile: usize| &self.caches[op.cache][segments[row.segment].pages[tile][shape.kind()]][..];
        let biases = self.vector(op.distance_bias);
        let output = queries.chunks(shape.size).enumerate().flat_map(|(head, query)| {
            let start = head / (shape.queries / shape.kv) * shape.size;
            let index = |key| distance_bucket(row.position, key) * shape.queries + head;
            let bias = |key| biases.as_ref().map_or(0.0, |biases| biases[index(key)]);
            attend(query, page, shape.visible(row.position, row.viewpoint), start..start + shape.size, bias)
        });
        self.store(op.output, token, output.collect());
        op.pack.iter().for_each(|pack| self.pack(pack, token));
    }
}
