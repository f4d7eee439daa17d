//! A few queries' attention over one KV head. They share each widening of the cache's f16 values, which costs more than
//! the multiplying. Lanes are positions for the scores, and a head's elements for the values.

use super::cache::{Halves, Head, RUN};
use super::elementwise::exp_each;
use super::simd::{MAX_VECTORS, Simd, unrolled};
use crate::exact::{ATTENTION_TILE as TILE, NO_SCORE, distance_bucket, reciprocal, rescaled_sum, round_to_13_bits};
use std::ops::Range;

/// Queries with the positions that each sees.
pub struct Queries<'a, const N: usize> {
    pub heads: [&'a [f32]; N],
    pub visible: [Range<usize>; N],
    pub biases: [Option<DistanceBias<'a>>; N],
}

/// What one query's scores are raised by.
pub struct DistanceBias<'a> {
    /// By bucket and head, starting at the query's head.
    pub table: &'a [f32],
    pub heads: usize,
    pub position: usize,
}

impl DistanceBias<'_> {
    #[inline(never)]
    fn add_to(&self, scores: &mut [f32; TILE], tile: usize) {
        for (score, key) in scores.iter_mut().zip(tile * TILE..) {
            *score += self.table[distance_bucket(self.position, key) * self.heads];
        }
    }
}

/// Leaves each query's result in its share of `mixed`, which holds whole runs. `V` runs are summed side by side,
/// so that `N` times `V` chains of adds hide each other's latency.
#[inline(never)]
pub fn attend<S: Simd, const N: usize, const V: usize>(
    simd: S,
    head: Head<'_>,
    queries: Queries<'_, N>,
    mixed: &mut [f32],
) {
    let cache = head.cache;
    simd.vectorize(
        #[inline(always)]
        || {
            let (mut peaks, mut totals, size) = ([NO_SCORE; N], [0.0; N], cache.runs * RUN);
            // Later queries see later positions.
            let all = queries.visible[0].start..queries.visible[N - 1].end;
            mixed.fill(0.0);
            for tile in all.start / TILE..all.end.div_ceil(TILE) {
                let ((keys, values), slots) = (head.entries(tile), in_tile(&all, tile));
                let (mut weights, mut factors) = ([[0.0; TILE]; N], [None; N]);
                for strip in slots.start / (V * RUN)..slots.end.div_ceil(V * RUN) {
                    let sums = weighted_sums::<S, N, V>(simd, queries.heads, keys, TILE / RUN, strip);
                    for (scores, sums) in weights.iter_mut().zip(&sums) {
                        scores[strip * V * RUN..][..V * RUN].copy_from_slice(sums.as_flattened());
                    }
                }
                let (mut tile_peaks, mut tile_totals) = ([NO_SCORE; N], [0.0; N]);
                for query in 0..N {
                    if let Some(bias) = &queries.biases[query] {
                        bias.add_to(&mut weights[query], tile);
                    }
                    tile_peaks[query] = weigh(&mut weights[query], in_tile(&queries.visible[query], tile));
                }
                for slot in slots.clone() {
                    tile_totals.iter_mut().zip(&weights).for_each(|(total, weights)| *total += weights[slot]);
                }
                // These are `exact::merge_factors`, for all the queries together.
                let mut merging = [[0.0; 2]; N];
                for query in 0..N {
                    let peak = peaks[query].max(tile_peaks[query]);
                    merging[query] = [peaks[query] - peak, tile_peaks[query] - peak];
                    peaks[query] = peak;
                }
                exp_each(merging.as_flattened_mut());
                for query in (0..N).filter(|&query| !in_tile(&queries.visible[query], tile).is_empty()) {
                    factors[query] = Some(merging[query]);
                    totals[query] = rescaled_sum(totals[query], tile_totals[query], merging[query]);
                }
                let (weights, values) =
                    (weights.each_ref().map(|all| &all[slots.clone()]), &values[slots.start * cache.runs..]);
                for strip in 0..cache.runs / V {
                    let sums = weighted_sums::<S, N, V>(simd, weights, values, cache.runs, strip);
                    for ((mixed, sums), factors) in mixed.chunks_exact_mut(size).zip(&sums).zip(factors) {
                        let Some(factors) = factors else { continue };
                        for (running, &sum) in mixed[strip * V * RUN..][..V * RUN].iter_mut().zip(sums.as_flattened()) {
                            *running = rescaled_sum(*running, sum, factors);
                        }
                    }
                }
            }
            for (mixed, total) in mixed.chunks_exact_mut(size).zip(totals) {
                let inverse = reciprocal(total);
                mixed.iter_mut().for_each(|sum| *sum *= inverse);
            }
        },
    );
}

#[inline(always)]
fn in_tile(positions: &Range<usize>, tile: usize) -> Range<usize> {
    let slot = |position: usize| position.saturating_sub(tile * TILE).min(TILE);
    slot(positions.start)..slot(positions.end)
}

/// Turns scores into weights, and returns the largest. Slots that are not seen get 0, which changes no sum.
#[inline(always)]
fn weigh(scores: &mut [f32; TILE], seen: Range<usize>) -> f32 {
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    // Only the runs that hold a seen slot are worked on.
    let runs = seen.start / RUN * RUN..seen.end.next_multiple_of(RUN).min(TILE);
    scores[..seen.start].fill(NO_SCORE);
    scores[seen.end..].fill(NO_SCORE);
    let mut peaks = [NO_SCORE; RUN];
    for scores in scores[runs.clone()].as_chunks::<RUN>().0 {
        peaks.iter_mut().zip(scores).for_each(|(peak, &score)| *peak = larger(*peak, score));
    }
    let peak = peaks.into_iter().fold(NO_SCORE, larger);
    scores[..runs.start].fill(0.0);
    scores[runs.end..].fill(0.0);
    let scores = &mut scores[runs];
    scores.iter_mut().for_each(|score| *score -= peak);
    exp_each(scores);
    scores.iter_mut().for_each(|score| *score = round_to_13_bits(*score));
    peak
}

/// For each query, one strip of the sum of `weights[i] * rows[i]`, where a row has `runs` runs.
#[inline(always)]
fn weighted_sums<S: Simd, const N: usize, const V: usize>(
    simd: S,
    mut weights: [&[f32]; N],
    rows: &[Halves],
    runs: usize,
    strip: usize,
) -> [[[f32; RUN]; V]; N] {
    let mut sums = [[simd.splat(0.0); MAX_VECTORS]; N];
    let count = weights[0].len();
    weights.iter_mut().for_each(|weights| *weights = &weights[..count]);
    let strips = rows[strip * V..].as_chunks::<V>().0;
    let stride = runs / V;
    for index in 0..count {
        let halves = strips[index * stride].as_flattened();
        unrolled!(vector < V * RUN / S::LANES => {
            let floats = simd.load_normal_f16(&halves[2 * S::LANES * vector..]);
            unrolled!(query < N => {
                let weight = simd.splat(weights[query][index]);
                sums[query][vector] = simd.add_exact_product(sums[query][vector], weight, floats);
            });
        });
    }
    let mut floats = [[[0.0; RUN]; V]; N];
    unrolled!(query < N => {
        unrolled!(vector < V * RUN / S::LANES => {
            simd.store(sums[query][vector], &mut floats[query].as_flattened_mut()[vector * S::LANES..]);
        });
    });
    floats
}
