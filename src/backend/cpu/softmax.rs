//! A few queries' attention over one KV head. They share each widening of the cache's f16 values, which costs more than
//! the multiplying. Lanes are positions for the scores, and a head's elements for the values.

use super::cache::Head;
use super::simd::{Halves, LANES, Simd};
use crate::exact::{ATTENTION_TILE as TILE, NO_SCORE, exp, merge_factors, reciprocal, rescaled_sum, round_to_13_bits};
use std::ops::Range;

/// Queries with the positions that each sees.
pub struct Queries<'a, const N: usize> {
    pub heads: [&'a [f32]; N],
    pub visible: [Range<usize>; N],
}

/// Leaves each query's result in its share of `mixed`, which holds whole vectors. `V` vectors are summed side by side,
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
            let (mut peaks, mut totals, size) = ([NO_SCORE; N], [0.0; N], cache.vectors * LANES);
            // Later queries see later positions.
            let all = queries.visible[0].start..queries.visible[N - 1].end;
            mixed.fill(0.0);
            for tile in all.start / TILE..all.end.div_ceil(TILE) {
                let ((keys, values), slots) = (head.runs(tile), in_tile(&all, tile));
                let (mut weights, mut factors) = ([[0.0; TILE]; N], [None; N]);
                for strip in slots.start / (V * LANES)..slots.end.div_ceil(V * LANES) {
                    let sums = weighted_sums::<S, N, V>(simd, queries.heads, keys, TILE / LANES, strip);
                    for (scores, sums) in weights.iter_mut().zip(&sums) {
                        scores[strip * V * LANES..][..V * LANES].copy_from_slice(sums.as_flattened());
                    }
                }
                let (mut tile_peaks, mut tile_totals) = ([NO_SCORE; N], [0.0; N]);
                for query in 0..N {
                    tile_peaks[query] = weigh(&mut weights[query], in_tile(&queries.visible[query], tile));
                }
                for slot in slots.clone() {
                    tile_totals.iter_mut().zip(&weights).for_each(|(total, weights)| *total += weights[slot]);
                }
                for query in (0..N).filter(|&query| !in_tile(&queries.visible[query], tile).is_empty()) {
                    let merging = *factors[query].insert(merge_factors(peaks[query], tile_peaks[query]));
                    peaks[query] = peaks[query].max(tile_peaks[query]);
                    totals[query] = rescaled_sum(totals[query], tile_totals[query], merging);
                }
                let (weights, values) =
                    (weights.each_ref().map(|all| &all[slots.clone()]), &values[slots.start * cache.vectors..]);
                for strip in 0..cache.vectors / V {
                    let sums = weighted_sums::<S, N, V>(simd, weights, values, cache.vectors, strip);
                    for ((mixed, sums), factors) in mixed.chunks_exact_mut(size).zip(&sums).zip(factors) {
                        let Some(factors) = factors else { continue };
                        for (running, &sum) in
                            mixed[strip * V * LANES..][..V * LANES].iter_mut().zip(sums.as_flattened())
                        {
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
    scores[..seen.start].fill(NO_SCORE);
    scores[seen.end..].fill(NO_SCORE);
    let mut peaks = [NO_SCORE; LANES];
    for scores in scores.as_chunks::<LANES>().0 {
        peaks.iter_mut().zip(scores).for_each(|(peak, &score)| *peak = larger(*peak, score));
    }
    let peak = peaks.into_iter().fold(NO_SCORE, larger);
    scores.iter_mut().for_each(|score| *score = round_to_13_bits(exp(*score - peak)));
    peak
}

/// For each query, one strip of the sum of `weights[i] * rows[i]`, where a row has `vectors` vectors.
#[inline(always)]
fn weighted_sums<S: Simd, const N: usize, const V: usize>(
    simd: S,
    mut weights: [&[f32]; N],
    rows: &[Halves],
    vectors: usize,
    strip: usize,
) -> [[[f32; LANES]; V]; N] {
    let (mut sums, count) = ([[simd.splat(0.0); V]; N], weights[0].len());
    weights.iter_mut().for_each(|weights| *weights = &weights[..count]);
    for (index, row) in (0..count).zip(rows.chunks_exact(vectors)) {
        for (vector, halves) in row.as_chunks::<V>().0[strip].iter().enumerate() {
            let floats = simd.load_normal_f16(halves);
            for (sums, weights) in sums.iter_mut().zip(weights) {
                sums[vector] = simd.add_exact_product(sums[vector], simd.splat(weights[index]), floats);
            }
        }
    }
    let mut floats = [[[0.0; LANES]; V]; N];
    for (floats, sum) in floats.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *floats = simd.to_array(*sum);
    }
    floats
}
