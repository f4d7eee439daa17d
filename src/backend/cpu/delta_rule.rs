//! The gated delta rule. A job is a *strip*, 32 columns of one head's matrix, which stays in a core's first cache
//! while a segment's rows pass. A SIMD lane is a column.

use super::simd::{Simd, unrolled};
use super::state::Cpu;
use crate::backend::Segment;
use crate::backend::states::StatePages;
use crate::exact::{self, BLOCK, exp, flush, settle, sigmoid, softplus};
use crate::plan::DeltaRule;
use bytemuck::cast_slice;

/// The vectors of columns that pass down a strip together. Their sums and corrections then fit x86's registers.
const VECTORS: usize = 4;

type Columns = [f32; BLOCK];

/// What one row brings to a strip.
struct Lesson<'a> {
    query: &'a [f32],
    key: &'a [f32],
    values: &'a [f32],
    decay: f32,
    strength: f32,
}

impl<S: Simd> Cpu<S> {
    pub(super) fn delta_rule(
        &mut self,
        op: &DeltaRule,
        tokens: usize,
        segments: &[Segment<'_>],
        state: &mut StatePages,
    ) {
        self.ready_rows(op, tokens);
        let shape = op.shape;
        let simd = self.simd;
        let input_width = self.plan.values[op.input].width();
        let (readied, results) = self.scratch.split_at_mut(tokens * shape.readied_width());
        let readied = &*readied;
        let mut first = 0;
        for segment in segments {
            let rows = segment.rows();
            let input = &self.floats[op.input];
            let (before, after) = state.before_and_after(segment);
            // By strip and row.
            let results = &mut results[..rows * shape.value_width()];
            let strip_size = shape.key_size * BLOCK;
            let work = |index: usize, strip: &mut [f32], results: &mut [f32]| {
                match before {
                    Some(before) => strip.copy_from_slice(&before[index * strip_size..][..strip_size]),
                    None => strip.fill(0.0),
                }
                let head = index * BLOCK / shape.value_size;
                let key_start = shape.key_head_of(head) * shape.key_size;
                let mut fault = false;
                for (token, result) in (first..).zip(results.as_chunks_mut().0) {
                    let (heads, gates) = readied[token * shape.readied_width()..].split_at(2 * shape.key_width());
                    let lesson = Lesson {
                        query: &heads[key_start..][..shape.key_size],
                        key: &heads[shape.key_width() + key_start..][..shape.key_size],
                        values: &input[token * input_width + 2 * shape.key_width() + index * BLOCK..][..BLOCK],
                        decay: gates[2 * head],
                        strength: gates[2 * head + 1],
                    };
                    fault |= learn(simd, strip.as_chunks_mut().0, &lesson, result);
                }
                fault
            };
            self.fault |= self.pool.for_each_chunk_of_both((after, strip_size), (results, rows * BLOCK), work);

            let output = self.floats[op.output].as_chunks_mut().0;
            for (index, results) in results.as_chunks::<BLOCK>().0.chunks_exact(rows).enumerate() {
                for (token, result) in (first..).zip(results) {
                    output[token * shape.value_width() / BLOCK + index] = *result;
                }
            }
            first += rows;
        }
    }

    /// Leaves each row's normed queries and keys in the scratch, and then each value head's decay and strength.
    fn ready_rows(&mut self, op: &DeltaRule, tokens: usize) {
        let Self { simd, floats, vectors, .. } = self;
        let shape = op.shape;
        let input_width = self.plan.values[op.input].width();
        let gates_width = self.plan.values[op.gates].width();
        let rows = &mut self.scratch[..tokens * shape.readied_width()];
        self.fault |= self.pool.for_each_chunk(rows, shape.readied_width(), |token, row| {
            let (heads, readied_gates) = row.split_at_mut(2 * shape.key_width());
            let inputs = floats[op.input][token * input_width..].chunks_exact(shape.key_size);
            simd.vectorize(
                #[inline(always)]
                || {
                    for (index, (head, input)) in heads.chunks_exact_mut(shape.key_size).zip(inputs).enumerate() {
                        let length = if index < shape.key_heads { op.query_scale } else { 1.0 };
                        let factor = DeltaRule::NORM.factor_of(input, 0.0) * length;
                        head.iter_mut().zip(input).for_each(|(normed, value)| *normed = flush(value * factor));
                    }
                },
            );
            let gates = &floats[op.gates][token * gates_width..];
            let mut fault = false;
            for (head, [decay, strength]) in readied_gates.as_chunks_mut().0.iter_mut().enumerate() {
                let step = softplus(settle(gates[op.steps_start + head] + vectors[op.step_bias][head], &mut fault));
                *decay = exp(-vectors[op.rates][head].abs() * step);
                *strength = sigmoid(gates[head]);
            }
            fault
        });
    }
}

/// Takes a strip through one row. Returns the fault flag.
#[inline(never)]
fn learn<S: Simd>(simd: S, strip: &mut [Columns], lesson: &Lesson<'_>, result: &mut Columns) -> bool {
    let &Lesson { query, key, values, decay, strength } = lesson;
    let key = &key[..strip.len()];
    simd.vectorize(
        #[inline(always)]
        || {
            let mut fault = false;
            let mut corrections = [0.0; BLOCK];
            for start in (0..BLOCK).step_by(VECTORS * S::LANES) {
                read(
                    simd,
                    key,
                    &mut corrections[start..],
                    #[inline(always)]
                    |row, vector| load(simd, &strip[row][start + vector * S::LANES..]),
                );
            }
            for (recalled, value) in corrections.iter_mut().zip(values) {
                *recalled = settle((value - flush(settle(*recalled, &mut fault) * decay)) * strength, &mut fault);
            }

            // The query reads each entry as it is written.
            *result = [0.0; BLOCK];
            let decay = simd.splat(decay);
            for start in (0..BLOCK).step_by(VECTORS * S::LANES) {
                let mut own = [decay; VECTORS];
                unrolled!(vector < VECTORS => { own[vector] = load(simd, &corrections[start + vector * S::LANES..]) });
                read(
                    simd,
                    &query[..key.len()],
                    &mut result[start..],
                    #[inline(always)]
                    |row, vector| {
                        let entries = &mut strip[row][start + vector * S::LANES..];
                        let decayed = simd.mul(load(simd, entries), decay);
                        let learnt = simd.flush(simd.add(decayed, simd.mul(simd.splat(key[row]), own[vector])));
                        simd.store(learnt, entries);
                        learnt
                    },
                );
            }
            result.iter_mut().for_each(|sum| *sum = settle(*sum, &mut fault));
            fault
        },
    )
}

/// For [`VECTORS`] vectors of columns, adds the `exact::row_sum` of their products with `head` to `totals`.
/// `entries` gives a row's vector.
#[inline(always)]
fn read<S: Simd>(simd: S, head: &[f32], totals: &mut [f32], mut entries: impl FnMut(usize, usize) -> S::Floats) {
    for part in exact::parts(head.len()) {
        let mut sums = [simd.splat(0.0); VECTORS];
        for row in part {
            let element = simd.splat(head[row]);
            unrolled!(vector < VECTORS => {
                sums[vector] = simd.add(sums[vector], simd.mul(entries(row, vector), element));
            });
        }
        unrolled!(vector < VECTORS => {
            let totals = &mut totals[vector * S::LANES..];
            simd.store(simd.add(load(simd, totals), sums[vector]), totals);
        });
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, floats: &[f32]) -> S::Floats {
    simd.load_f32(cast_slice(floats))
}
