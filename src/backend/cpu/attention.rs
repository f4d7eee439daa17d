//! The attention op: readies heads, fills the cache, and shares out the queries.

use super::cache::{Head, RUN, STRIP};
use super::elementwise::combine_with;
use super::simd::Simd;
use super::softmax::{self, DistanceBias, Queries};
use super::state::{Cpu, vector};
use crate::backend::inputs::Batch;
use crate::backend::{Capacity, Segment};
use crate::exact::{round_to_13_bits, settle};
use crate::plan::{self, Attend, MAX_HEAD_SIZE};
use std::ops::Range;

/// The most queries that go through the cache together.
const MAX_BUNDLE: usize = 4;

/// The floats that attention needs in the scratch.
pub fn scratch_size(cache: plan::Cache, capacity: Capacity) -> u64 {
    let queries = capacity.batch * cache.queries + capacity.sequences * cache.kv * MAX_BUNDLE;
    queries as u64 * cache.size.next_multiple_of(STRIP * RUN) as u64
}

/// How one KV head's queries, which go by row and then by head, are cut into bundles. A bundle stays within a segment.
#[derive(Clone, Copy)]
struct Bundles<'a> {
    segments: &'a [Segment<'a>],
    /// By segment.
    rows: &'a [usize],
    /// Query heads for each KV head.
    group_size: usize,
    size: usize,
}

impl<'a> Bundles<'a> {
    /// Larger bundles share more work, and leave fewer jobs for the threads.
    fn new(segments: &'a [Segment<'a>], rows: &'a [usize], shape: plan::Cache, threads: usize) -> Self {
        let of_size = |size| Self { segments, rows, group_size: shape.queries / shape.kv, size };
        let time = |bundles: &Self| (shape.kv * bundles.count()).div_ceil(threads) * (2 + bundles.size);
        (1..=MAX_BUNDLE).map(of_size).min_by_key(time).unwrap_or(of_size(1))
    }

    fn count_in(self, rows: usize) -> usize {
        (rows * self.group_size).div_ceil(self.size)
    }

    fn count(self) -> usize {
        self.rows.iter().map(|&rows| self.count_in(rows)).sum()
    }

    /// The segment that a bundle is in, and its queries.
    fn get(self, mut index: usize) -> (&'a Segment<'a>, Range<usize>) {
        let mut first = 0;
        for (segment, &rows) in self.segments.iter().zip(self.rows) {
            let end = first + rows * self.group_size;
            if index < self.count_in(rows) {
                let start = first + index * self.size;
                return (segment, start..end.min(start + self.size));
            }
            index -= self.count_in(rows);
            first = end;
        }
        unreachable!("there are only `count` bundles")
    }
}

#[derive(Clone, Copy)]
struct Query<'a> {
    position: usize,
    viewpoint: usize,
    /// The op's bias by distance, from this query's head on.
    biases: Option<&'a [f32]>,
    elements: [f32; MAX_HEAD_SIZE],
}

fn attend_bundle<S: Simd>(simd: S, head: Head<'_>, queries: &[Query<'_>], mixed: &mut [f32]) {
    fn run<S: Simd, const N: usize, const V: usize>(simd: S, head: Head<'_>, queries: &[Query<'_>], mixed: &mut [f32]) {
        let shape = head.cache.shape;
        let heads = std::array::from_fn(|query| &queries[query].elements[..shape.size]);
        let visible = std::array::from_fn(|query| shape.visible(queries[query].position, queries[query].viewpoint));
        let biases = std::array::from_fn(|query| {
            let Query { position, biases, .. } = &queries[query];
            biases.map(|table| DistanceBias { table, heads: shape.queries, position: *position })
        });
        softmax::attend::<S, N, V>(simd, head, Queries { heads, visible, biases }, mixed);
    }
    // A run takes two of the 16 registers that a browser on x86 has, so there half as many sums fit.
    let kernel = match (queries.len(), cfg!(target_arch = "wasm32")) {
        (1, _) => run::<S, 1, STRIP>,
        (2, true) => run::<S, 2, 2>,
        (3, true) => run::<S, 3, 1>,
        (_, true) => run::<S, MAX_BUNDLE, 1>,
        (2, false) => run::<S, 2, STRIP>,
        (3, false) => run::<S, 3, 2>,
        (_, false) => run::<S, MAX_BUNDLE, 2>,
    };
    kernel(simd, head, queries, mixed);
}

/// Copies head `index` of the queries, keys or values out of a token's row, through its norm.
#[inline(always)]
fn read_head(op: &Attend, kind: usize, index: usize, row: &[f32], vectors: &[Vec<f32>], head: &mut [f32]) -> bool {
    let part = op.parts[kind];
    let input = &row[part.start + index * part.stride..][..head.len()];
    let factor = if part.is_normed { op.norm.factor_of(input, 0.0) } else { 1.0 };
    combine_with(head, Some(input), |_, value| value * factor)
        | combine_with(head, vector(vectors, part.gain), |value, gain| value * gain)
}

#[inline(always)]
fn rotate(head: &mut [f32], angles: &[[f32; 2]]) -> bool {
    let ((first, second), mut fault) = (head.split_at_mut(angles.len()), false);
    for ((first, second), [cos, sin]) in first.iter_mut().zip(second).zip(angles) {
        (*first, *second) =
            (settle(*first * cos - *second * sin, &mut fault), settle(*second * cos + *first * sin, &mut fault));
    }
    fault
}

impl<S: Simd> Cpu<S> {
    pub(super) fn attend(&mut self, op: &Attend, batch: &Batch, segments: &[Segment<'_>]) {
        if op.stores {
            self.store(op, batch, segments);
        }
        let bundles = Bundles::new(segments, &batch.segment_rows, self.caches[op.cache].shape, self.pool.threads());
        self.mix(op, batch, bundles);
        self.put_in_rows(op, batch.rows.len(), bundles);
        if let Some(pack) = &op.pack {
            self.pack(pack, batch.rows.len());
        }
    }

    /// Leaves each query's result in the scratch, by KV head and bundle.
    fn mix(&mut self, op: &Attend, batch: &Batch, bundles: Bundles<'_>) {
        let Self { simd, vectors, .. } = self;
        let cache = &self.caches[op.cache];
        let shape = cache.shape;
        let padded_head = cache.runs * RUN;
        let input = &self.floats[op.input];
        let input_width = self.plan.values[op.input].width();
        let count = bundles.count();
        let scratch = &mut self.scratch[..shape.kv * count * bundles.size * padded_head];
        self.fault |= self.pool.for_each_chunk(scratch, bundles.size * padded_head, |job, mixed| {
            let kv_head = job / count;
            let (segment, indices) = bundles.get(job % count);
            let blank = Query { position: 0, viewpoint: 0, biases: None, elements: [0.0; MAX_HEAD_SIZE] };
            let queries = &mut [blank; MAX_BUNDLE][..indices.len()];
            let mixed = &mut mixed[..queries.len() * padded_head];
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut fault = false;
                    for (query, index) in queries.iter_mut().zip(indices) {
                        let row = index / bundles.group_size;
                        let head = kv_head * bundles.group_size + index % bundles.group_size;
                        let elements = &mut query.elements[..shape.size];
                        fault |= read_head(op, 0, head, &input[row * input_width..], vectors, elements);
                        fault |= rotate(elements, batch.angles_of(op.rope, row));
                        for element in elements {
                            *element = round_to_13_bits(settle(*element * op.score_scale, &mut fault));
                        }
                        query.position = batch.rows[row].position;
                        query.viewpoint = batch.rows[row].viewpoint;
                        query.biases = vector(vectors, op.distance_bias).map(|table| &table[head..]);
                    }
                    attend_bundle(*simd, Head { cache, table: segment.pages, index: kv_head }, queries, mixed);
                    mixed.iter_mut().for_each(|sum| *sum = settle(*sum, &mut fault));
                    fault
                },
            )
        });
    }

    fn put_in_rows(&mut self, op: &Attend, rows: usize, bundles: Bundles<'_>) {
        let shape = self.caches[op.cache].shape;
        let padded_head = self.caches[op.cache].runs * RUN;
        let width = self.plan.values[op.output].width();
        let output = &mut self.floats[op.output][..rows * width];
        let count = bundles.count();
        let jobs = self.scratch.chunks_exact(bundles.size * padded_head).take(shape.kv * count);
        for (job, results) in jobs.enumerate() {
            for (result, index) in results.chunks_exact(padded_head).zip(bundles.get(job % count).1) {
                let row = index / bundles.group_size;
                let head = job / count * bundles.group_size + index % bundles.group_size;
                output[row * width + head * shape.size..][..shape.size].copy_from_slice(&result[..shape.size]);
            }
        }
        for row in output.chunks_exact_mut(width) {
            row[shape.queries * shape.size..].fill(0.0);
        }
    }

    #[inline(never)]
    pub(super) fn store(&mut self, op: &Attend, batch: &Batch, segments: &[Segment<'_>]) {
        let cache = &mut self.caches[op.cache];
        let shape = cache.shape;
        let inputs = self.floats[op.input].chunks_exact(self.plan.values[op.input].width());
        let angles = batch.angles[op.rope].chunks_exact(self.plan.ropes[op.rope].pairs());
        let key = &mut [0.0; MAX_HEAD_SIZE][..shape.size];
        let value = &mut [0.0; MAX_HEAD_SIZE][..shape.size];
        self.fault |= self.simd.vectorize(
            #[inline(always)]
            || {
                let mut fault = false;
                for ((row, input), angles) in batch.rows.iter().zip(inputs).zip(angles) {
                    for head in 0..shape.kv {
                        fault |= read_head(op, 1, head, input, &self.vectors, key);
                        fault |= read_head(op, 2, head, input, &self.vectors, value);
                        fault |= rotate(key, angles);
                        fault |= cache.store(segments[row.segment].pages, row.position, head, key, value);
                    }
                }
                fault
            },
        );
    }
}
