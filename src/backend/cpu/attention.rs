//! The attention op: readies heads, fills the cache, and shares out the queries.

use super::cache::{Cache, STRIP};
use super::simd::{LANES, Simd};
use super::softmax::{self, Queries};
use super::{Cpu, combine_with, vector};
use crate::backend::Step;
use crate::exact::{round_to_13_bits, settle};
use crate::plan::{self, Attend, MAX_HEAD_SIZE};

/// The most queries that go through the cache together.
const MAX_BUNDLE: usize = 4;

/// The floats that attention needs in the scratch.
pub fn scratch_size(cache: plan::Cache, tokens: usize) -> u64 {
    (tokens * cache.queries + cache.kv * MAX_BUNDLE) as u64 * cache.size.next_multiple_of(STRIP * LANES) as u64
}

/// How many of a KV head's `queries` to take at once. More share more work, and leave fewer jobs for the threads.
fn bundle_size(queries: usize, kv_heads: usize, threads: usize) -> usize {
    let time = |size: usize| (kv_heads * queries.div_ceil(size)).div_ceil(threads) * (2 + size);
    (1..=MAX_BUNDLE).min_by_key(|&size| time(size)).unwrap_or(1)
}

fn attend_bundle<S: Simd>(
    simd: S,
    cache: &Cache,
    head: usize,
    queries: &[(usize, [f32; MAX_HEAD_SIZE])],
    mixed: &mut [f32],
) {
    fn run<S: Simd, const N: usize, const V: usize>(
        simd: S,
        cache: &Cache,
        head: usize,
        queries: &[(usize, [f32; MAX_HEAD_SIZE])],
        mixed: &mut [f32],
    ) {
        let heads = std::array::from_fn(|query| &queries[query].1[..cache.shape.size]);
        let visible = std::array::from_fn(|query| cache.shape.visible(queries[query].0));
        softmax::attend::<S, N, V>(simd, cache, head, Queries { heads, visible }, mixed);
    }
    // A vector takes two of the 16 registers that a browser on x86 has, so there half as many sums fit.
    let kernel = match (queries.len(), cfg!(target_arch = "wasm32")) {
        (1, _) => run::<S, 1, STRIP>,
        (2, true) => run::<S, 2, 2>,
        (3, true) => run::<S, 3, 1>,
        (_, true) => run::<S, MAX_BUNDLE, 1>,
        (2, false) => run::<S, 2, STRIP>,
        (3, false) => run::<S, 3, 2>,
        (_, false) => run::<S, MAX_BUNDLE, 2>,
    };
    kernel(simd, cache, head, queries, mixed);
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
        // A KV head's queries go by token and then by head, and their count is padded to whole bundles.
        let sharers = shape.queries / shape.kv;
        let bundle = bundle_size(tokens * sharers, shape.kv, self.pool.threads());
        let bundles = (tokens * sharers).div_ceil(bundle);
        let scratch = &mut self.scratch[..shape.kv * bundles * bundle * padded_head];
        self.fault |= self.pool.for_each_chunk(scratch, bundle * padded_head, |index, mixed| {
            let (kv_head, first) = (index / bundles, index % bundles * bundle);
            let queries = &mut [(0, [0.0; MAX_HEAD_SIZE]); MAX_BUNDLE][..bundle.min(tokens * sharers - first)];
            let mixed = &mut mixed[..queries.len() * padded_head];
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut fault = false;
                    for ((position, query), index) in queries.iter_mut().zip(first..) {
                        let (token, head, query) =
                            (index / sharers, kv_head * sharers + index % sharers, &mut query[..shape.size]);
                        fault |= read_head(op, 0, head, &input[token * input_width..], vectors, query);
                        fault |= turn(query, &step.angles[op.rope][token * shape.size / 2..][..shape.size / 2]);
                        for element in query {
                            *element = round_to_13_bits(settle(*element * op.score_scale, &mut fault));
                        }
                        *position = shape.viewpoint(step.position + token, step.end());
                    }
                    attend_bundle(simd, cache, kv_head, queries, mixed);
                    mixed.iter_mut().for_each(|sum| *sum = settle(*sum, &mut fault));
                    fault
                },
            )
        });
        let rows = self.floats[op.output].chunks_exact_mut(self.plan.values[op.output].width());
        for (token, row) in rows.take(tokens).enumerate() {
            let (heads, padding) = row.split_at_mut(shape.queries * shape.size);
            for (head, output) in heads.chunks_exact_mut(shape.size).enumerate() {
                let query = head / sharers * bundles * bundle + token * sharers + head % sharers;
                output.copy_from_slice(&scratch[query * padded_head..][..shape.size]);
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
