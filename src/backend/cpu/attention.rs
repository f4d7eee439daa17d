//! Attention. Lanes are positions for the scores, and a head's elements for the values.

use super::cache::{Cache, STRIP};
use super::simd::{Halves, LANES, Simd};
use super::{Cpu, combine_with, vector};
use crate::backend::Step;
use crate::exact::{ATTENTION_TILE as TILE, NO_SCORE, exp, merge_factors, reciprocal, rescaled_sum};
use crate::exact::{round_to_13_bits, settle};
use crate::plan::{self, Attend, MAX_HEAD_SIZE};

const WIDTH: usize = STRIP * LANES;

/// The attention of the query at `position` over a KV head. `mixed` holds whole strips.
#[inline(always)]
fn attend<S: Simd>(simd: S, cache: &Cache, query: &[f32], head: usize, position: usize, mixed: &mut [f32]) {
    let (mut peak, mut total, visible) = (NO_SCORE, 0.0, cache.shape.visible(position));
    mixed.fill(0.0);
    for tile in visible.start / TILE..=position / TILE {
        let (keys, values) = cache.runs(tile, head);
        let (from, to) = (visible.start.saturating_sub(tile * TILE), TILE.min(visible.end - tile * TILE));
        let mut weights = [0.0; TILE];
        for strip in from / WIDTH..to.div_ceil(WIDTH) {
            weights.as_chunks_mut().0[strip] = weighted_sum(simd, query, keys, TILE / LANES, strip);
        }
        let weights = &mut weights[from..to];
        let tile_peak = weights.iter().fold(NO_SCORE, |peak, &score| if score > peak { score } else { peak });
        for weight in weights.iter_mut() {
            *weight = round_to_13_bits(exp(*weight - tile_peak));
        }
        let factors = merge_factors(peak, tile_peak);
        peak = peak.max(tile_peak);
        total = rescaled_sum(total, weights.iter().fold(0.0, |sum, weight| sum + weight), factors);
        for (strip, running) in mixed.chunks_exact_mut(WIDTH).enumerate() {
            let sums = weighted_sum(simd, weights, &values[from * cache.vectors..], cache.vectors, strip);
            for (running, sum) in running.iter_mut().zip(sums) {
                *running = rescaled_sum(*running, sum, factors);
            }
        }
    }
    let inverse = reciprocal(total);
    mixed.iter_mut().for_each(|sum| *sum *= inverse);
}

/// One strip of the sum of `weights[i] * rows[i]`, where a row has `vectors` vectors.
#[inline(always)]
fn weighted_sum<S: Simd>(simd: S, weights: &[f32], rows: &[Halves], vectors: usize, strip: usize) -> [f32; WIDTH] {
    let mut sums = [simd.splat(0.0); STRIP];
    for (&weight, row) in weights.iter().zip(rows.chunks_exact(vectors)) {
        for (sum, halves) in sums.iter_mut().zip(&row.as_chunks::<STRIP>().0[strip]) {
            *sum = simd.add_exact_product(*sum, simd.splat(weight), simd.load_normal_f16(halves));
        }
    }
    let mut floats = [[0.0; LANES]; STRIP];
    for (floats, sum) in floats.iter_mut().zip(sums) {
        *floats = simd.to_array(sum);
    }
    bytemuck::cast(floats)
}

/// The floats that attention needs in the scratch for one token.
pub fn scratch_width(cache: plan::Cache) -> usize {
    cache.queries * cache.size.next_multiple_of(WIDTH)
}

/// Copies head `index` of the queries, keys or values out of a token's row, through its norm.
#[inline(always)]
fn read_head(op: &Attend, kind: usize, index: usize, row: &[f32], vectors: &[Vec<f32>], head: &mut [f32]) -> bool {
    let part = op.parts[kind];
    let input = &row[part.start + index * head.len()..][..head.len()];
    let factor = if part.is_normed { op.norm.factor_of(input, 0.0) } else { 1.0 };
    combine_with(head, Some(input), |_, value| value * factor)
        | combine_with(head, vector(vectors, part.gain), |value, gain| value * gain)
}

#[inline(always)]
fn turn(head: &mut [f32], angles: &[[f32; 2]]) -> bool {
    let ((first, second), mut fault) = (head.split_at_mut(angles.len()), false);
    for ((first, second), [cos, sin]) in first.iter_mut().zip(second).zip(angles) {
        (*first, *second) =
            (settle(*first * cos - *second * sin, &mut fault), settle(*second * cos + *first * sin, &mut fault));
    }
    fault
}

impl<S: Simd> Cpu<S> {
    pub(super) fn attend(&mut self, op: &Attend, step: &Step<'_>) {
        if op.stores {
            self.store(op, step);
        }
        let (simd, cache, vectors) = (self.simd, &self.caches[op.cache], &self.vectors);
        let (shape, padded_head, tokens) = (cache.shape, cache.vectors * LANES, step.tokens.len());
        let (input, input_width) = (&self.floats[op.input], self.plan.values[op.input].width());
        let scratch = &mut self.scratch[..tokens * scratch_width(shape)];
        // By head first, so that a thread's share reads the same keys and values again and again.
        self.fault |= self.pool.for_each_chunk(scratch, padded_head, |index, mixed| {
            let (head, token, mut query) = (index / tokens, index % tokens, [0.0; MAX_HEAD_SIZE]);
            simd.vectorize(
                #[inline(always)]
                || {
                    let query = &mut query[..shape.size];
                    let mut fault = read_head(op, 0, head, &input[token * input_width..], vectors, query);
                    fault |= turn(query, &step.angles[op.rope][token * shape.size / 2..][..shape.size / 2]);
                    query
                        .iter_mut()
                        .for_each(|query| *query = round_to_13_bits(settle(*query * op.score_scale, &mut fault)));
                    attend(simd, cache, query, head / (shape.queries / shape.kv), step.position + token, mixed);
                    mixed.iter_mut().for_each(|sum| *sum = settle(*sum, &mut fault));
                    fault
                },
            )
        });
        let rows = self.floats[op.output].chunks_exact_mut(self.plan.values[op.output].width());
        for (token, row) in rows.take(tokens).enumerate() {
            let (heads, padding) = row.split_at_mut(shape.queries * shape.size);
            for (head, output) in heads.chunks_exact_mut(shape.size).enumerate() {
                output.copy_from_slice(&scratch[(head * tokens + token) * padded_head..][..shape.size]);
            }
            padding.fill(0.0);
        }
        op.pack.iter().for_each(|pack| self.pack(pack, tokens));
    }

    fn store(&mut self, op: &Attend, step: &Step<'_>) {
        let (cache, vectors) = (&mut self.caches[op.cache], &self.vectors);
        let rows = self.floats[op.input].chunks_exact(self.plan.values[op.input].width());
        let (shape, [mut key, mut value]) = (cache.shape, [[0.0; MAX_HEAD_SIZE]; 2]);
        self.fault |= self.simd.vectorize(
            #[inline(always)]
            || {
                let (key, value, mut fault) = (&mut key[..shape.size], &mut value[..shape.size], false);
                for (token, (row, angles)) in rows.zip(step.angles[op.rope].chunks_exact(shape.size / 2)).enumerate() {
                    for head in 0..shape.kv {
                        fault |=
                            read_head(op, 1, head, row, vectors, key) | read_head(op, 2, head, row, vectors, value);
                        fault |= turn(key, angles) | cache.store(step.position + token, head, key, value);
                    }
                }
                fault
            },
        );
    }
}
