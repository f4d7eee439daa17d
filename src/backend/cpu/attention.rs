//! RoPE, the KV cache and attention. Lanes are positions for the scores, and a head's elements for the values.

use super::Cpu;
use super::simd::{Halves, LANES, Simd};
use crate::error::{Result, reserved};
use crate::exact::{ATTENTION_TILE as TILE, NO_SCORE, cache_half, exp, merge_factors, reciprocal, rescaled_sum};
use crate::exact::{round_to_13_bits, settle};
use crate::plan::{Attend, Heads, MAX_HEAD_SIZE, Rotate};

/// Vectors summed side by side, which hides the latency of an add.
const STRIP: usize = 4;

/// One run of f16 values for each tile and KV head: keys by element and position, values by position and element.
pub struct Cache {
    keys: Vec<Halves>,
    values: Vec<Halves>,
    heads: Heads,
    /// Vectors in a head, padded to whole strips.
    vectors: usize,
}

impl Cache {
    /// Pages are only touched as the context fills.
    pub fn new(heads: Heads, context: usize) -> Result<Self> {
        let vectors = heads.size.div_ceil(LANES).next_multiple_of(STRIP);
        let count = context.next_multiple_of(TILE) as u64 * (heads.kv * vectors) as u64;
        Ok(Self { keys: reserved(count, "the KV cache")?, values: reserved(count, "the KV cache")?, heads, vectors })
    }

    fn run(&self, tile: usize, head: usize) -> std::ops::Range<usize> {
        let start = (tile * self.heads.kv + head) * TILE * self.vectors;
        start..start + TILE * self.vectors
    }

    fn store(&mut self, position: usize, head: usize, key: &[f32], value: &[f32], fault: &mut bool) {
        let (run, slot) = (self.run(position / TILE, head), position % TILE);
        if self.keys.len() < run.end {
            self.keys.resize(run.end, Halves::default());
            self.values.resize(run.end, Halves::default());
        }
        let keys = self.keys[run.clone()].as_flattened_mut().as_chunks_mut().0;
        let values = self.values[run][slot * self.vectors..].as_flattened_mut().as_chunks_mut().0;
        for (element, (&key, &value)) in key.iter().zip(value).enumerate() {
            keys[element * TILE + slot] = cache_half(key, fault).to_le_bytes();
            values[element] = cache_half(value, fault).to_le_bytes();
        }
    }

    /// One query's attention over the first `positions` of a KV head. `mixed` holds whole strips.
    #[inline(always)]
    fn attend<S: Simd>(&self, simd: S, query: &[f32], head: usize, positions: usize, mixed: &mut [f32]) {
        let (mut peak, mut total) = (NO_SCORE, 0.0);
        mixed.fill(0.0);
        for tile in 0..positions.div_ceil(TILE) {
            let (run, count) = (self.run(tile, head), TILE.min(positions - tile * TILE));
            let mut weights = [0.0; TILE];
            for (strip, scores) in weights.as_chunks_mut().0.iter_mut().enumerate().take(count.div_ceil(STRIP * LANES))
            {
                *scores = weighted_sum(simd, query, &self.keys[run.clone()], TILE / LANES, strip);
            }
            let weights = &mut weights[..count];
            let tile_peak = weights.iter().fold(NO_SCORE, |peak, &score| if score > peak { score } else { peak });
            for weight in weights.iter_mut() {
                *weight = round_to_13_bits(exp(*weight - tile_peak));
            }
            let factors = merge_factors(peak, tile_peak);
            peak = peak.max(tile_peak);
            total = rescaled_sum(total, weights.iter().fold(0.0, |sum, weight| sum + weight), factors);
            for (strip, running) in mixed.chunks_exact_mut(STRIP * LANES).enumerate() {
                let sums = weighted_sum(simd, weights, &self.values[run.clone()], self.vectors, strip);
                for (running, sum) in running.iter_mut().zip(sums) {
                    *running = rescaled_sum(*running, sum, factors);
                }
            }
        }
        let inverse = reciprocal(total);
        mixed.iter_mut().for_each(|sum| *sum *= inverse);
    }
}

/// One strip of the sum of `weights[i] * rows[i]`, where a row has `vectors` vectors.
#[inline(always)]
fn weighted_sum<S: Simd>(
    simd: S,
    weights: &[f32],
    rows: &[Halves],
    vectors: usize,
    strip: usize,
) -> [f32; STRIP * LANES] {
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
pub fn scratch_width(heads: Heads) -> usize {
    heads.queries * heads.size.next_multiple_of(STRIP * LANES)
}

fn turn(head: &[f32], angles: &[[f32; 2]], turned: &mut [f32], fault: &mut bool) {
    let ((first, second), (turned_first, turned_second)) =
        (head.split_at(angles.len()), turned.split_at_mut(angles.len()));
    for (index, [cos, sin]) in angles.iter().enumerate() {
        turned_first[index] = settle(first[index] * cos - second[index] * sin, fault);
        turned_second[index] = settle(second[index] * cos + first[index] * sin, fault);
    }
}

impl<S: Simd> Cpu<S> {
    pub(super) fn rotate(&mut self, op: &Rotate, tokens: usize, position: usize) {
        let (heads, cache, fault) = (self.plan.caches[op.cache], &mut self.caches[op.cache], &mut self.fault);
        let [input, output] = self.floats.get_disjoint_mut([op.input, op.output]).expect("an op's values are distinct");
        let inputs = input.chunks_exact(self.plan.values[op.input].width());
        let outputs = output.chunks_exact_mut(self.plan.values[op.output].width());
        let angles = self.angles[op.rope].chunks_exact(heads.size / 2);
        let (scale, mut key) = (heads.score_scale(), [0.0; MAX_HEAD_SIZE]);
        for (token, ((input, output), angles)) in inputs.zip(outputs).zip(angles).take(tokens).enumerate() {
            let head = |part: usize, index: usize| &input[op.starts[part] + index * heads.size..][..heads.size];
            let (queries, padding) = output.split_at_mut(heads.queries * heads.size);
            for (index, query) in queries.chunks_exact_mut(heads.size).enumerate() {
                turn(head(0, index), angles, query, fault);
            }
            queries.iter_mut().for_each(|query| *query = round_to_13_bits(settle(*query * scale, fault)));
            padding.fill(0.0);
            for index in 0..heads.kv {
                turn(head(1, index), angles, &mut key, fault);
                cache.store(position + token, index, &key, head(2, index), fault);
            }
        }
    }

    pub(super) fn attend(&mut self, op: &Attend, tokens: usize, position: usize) {
        let (simd, heads, cache) = (self.simd, self.plan.caches[op.cache], &self.caches[op.cache]);
        let (queries, width) = (&self.floats[op.queries], self.plan.values[op.queries].width());
        let (scratch, padded_head) = (&mut self.scratch[..tokens * scratch_width(heads)], cache.vectors * LANES);
        self.pool.for_each_chunk(scratch, padded_head, |index, mixed| {
            let (token, head) = (index / heads.queries, index % heads.queries);
            let query = &queries[token * width + head * heads.size..][..heads.size];
            simd.vectorize(
                #[inline(always)]
                || cache.attend(simd, query, head / (heads.queries / heads.kv), position + token + 1, mixed),
            );
            false
        });
        for (output, mixed) in
            self.floats[op.output].chunks_exact_mut(width).zip(scratch.chunks_exact(scratch_width(heads)))
        {
            let (output, padding) = output.split_at_mut(heads.queries * heads.size);
            for (output, mixed) in output.chunks_exact_mut(heads.size).zip(mixed.chunks_exact(padded_head)) {
                output.iter_mut().zip(mixed).for_each(|(output, &sum)| *output = settle(sum, &mut self.fault));
            }
            padding.fill(0.0);
        }
    }
}
