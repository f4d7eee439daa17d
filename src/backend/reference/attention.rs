//! RoPE, the KV cache and attention.

use super::Reference;
use crate::exact::{ATTENTION_TILE, NO_SCORE, cache_half, exp, half_to_float, merge_factors, reciprocal};
use crate::exact::{rescaled_sum, round_to_13_bits, settle};
use crate::plan::{Attend, Rotate};

/// What the cache holds for one position, rounded to f16.
#[derive(Clone)]
pub struct Entry {
    keys: Vec<f32>,
    values: Vec<f32>,
}

fn rotated(heads: &[f32], angles: &[[f32; 2]], fault: &mut bool) -> Vec<f32> {
    let mut turned = Vec::new();
    for (first, second) in heads.chunks(2 * angles.len()).map(|head| head.split_at(angles.len())) {
        let pairs = || first.iter().zip(second).zip(angles);
        turned.extend(pairs().map(|((a, b), [cos, sin])| settle(a * cos - b * sin, fault)));
        turned.extend(pairs().map(|((a, b), [cos, sin])| settle(b * cos + a * sin, fault)));
    }
    turned
}

/// One head's attention. `columns` are those of its KV head in a cache entry.
fn attend(query: &[f32], cache: &[Entry], columns: std::ops::Range<usize>) -> Vec<f32> {
    let (mut peak, mut total, mut mixed) = (NO_SCORE, 0.0, vec![0.0; query.len()]);
    for tile in cache.chunks(ATTENTION_TILE) {
        let score = |entry: &Entry| query.iter().zip(&entry.keys[columns.clone()]).fold(0.0, |sum, (q, k)| sum + q * k);
        let scores: Vec<f32> = tile.iter().map(score).collect();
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
    pub(super) fn rotate(&mut self, op: &Rotate, token: usize, position: usize) {
        let (heads, input) = (self.plan.caches[op.cache], self.row(op.input, token));
        let mut angles = vec![[0.0; 2]; heads.size / 2];
        self.plan.ropes[op.rope].fill(position, &mut angles);
        let part = |index: usize, count: usize| &input[op.starts[index]..][..count * heads.size];
        let fault = &mut self.fault;

        let queries = rotated(part(0, heads.queries), &angles, fault);
        let queries =
            queries.iter().map(|query| round_to_13_bits(settle(query * heads.score_scale(), fault))).collect();
        let keys = rotated(part(1, heads.kv), &angles, fault);
        let [keys, values] = [&keys, part(2, heads.kv)]
            .map(|row| row.iter().map(|&value| half_to_float(cache_half(value, fault))).collect());

        let zeros = vec![0.0; heads.kv * heads.size];
        self.caches[op.cache].resize(position, Entry { keys: zeros.clone(), values: zeros });
        self.caches[op.cache].push(Entry { keys, values });
        self.store(op.output, token, queries);
    }

    pub(super) fn attend(&mut self, op: &Attend, token: usize) {
        let (heads, queries) = (self.plan.caches[op.cache], self.row(op.queries, token));
        let output = queries.chunks(heads.size).take(heads.queries).enumerate().flat_map(|(head, query)| {
            let start = head / (heads.queries / heads.kv) * heads.size;
            attend(query, &self.caches[op.cache], start..start + heads.size)
        });
        self.store(op.output, token, output.collect());
    }
}
