//! The arithmetic that every route shares; shaders/exact.wgsl is its twin, name for name.
//!
//! Rust never fuses or reorders float operations, so each `+`, `-` and `*` here is one rounded binary32 step.
//! docs/determinism.md argues why no step meets a subnormal, an infinity or a NaN.

mod activation;
mod distance;
mod functions;
mod gates;
mod norm;
mod random;
mod range;
mod rounding;
mod scores;

pub use activation::Activation;
pub use distance::{DISTANCE_BUCKETS, distance_bucket};
pub use functions::{exp, exp_of_reduced, merge_factors, reciprocal, reciprocal_sqrt, reduce_exponent, rescaled_sum};
pub use gates::{sigmoid, softplus};
pub use norm::{Norm, lane_sum};
pub use random::{Random, random};
pub use range::{SETTLED, flush, is_finite, order_key, power_of_two, settle, settle_weight};
pub use rounding::{MASS_ONE, cache_half, half_to_float, mass, round_to_13_bits, round_to_integer};
pub use scores::{adjusted, gap, gap_mass, mass_beyond, rank, ranked_id};

/// Goes into `system_fingerprint`. Raise it with any change that can move a result bit.
pub const VERSION: u32 = 2;

/// Weights and activations are multiplied in blocks of this many.
pub const BLOCK: usize = 32;

/// A row's blocks are summed in this many runs of equal length, and the runs' sums are added in order.
pub const PARTS: usize = 8;

/// Attention takes its softmax over this many positions at a time, counted from position 0.
pub const ATTENTION_TILE: usize = 64;

/// Stands for the largest score before attention has seen any.
pub const NO_SCORE: f32 = -power_of_two(100);

/// The block indices of each run of a row.
#[inline(always)]
pub fn parts(blocks: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let length = blocks.div_ceil(PARTS);
    (0..PARTS).map(move |part| (part * length).min(blocks)..((part + 1) * length).min(blocks))
}

/// The sum of one term per block of a row, in the defined order.
#[inline(always)]
pub fn row_sum(blocks: usize, term: impl Fn(usize) -> f32) -> f32 {
    parts(blocks).fold(0.0, |total, part| total + part.fold(0.0, |sum, block| sum + term(block)))
}

/// A block's sum of squares: four interleaved lanes, joined pairwise.
#[inline(always)]
pub fn sum_of_squares(block: &[f32; BLOCK]) -> f32 {
    let mut lanes = [0.0f32; 4];
    for quad in block.as_chunks::<4>().0 {
        for (lane, value) in lanes.iter_mut().zip(quad) {
            *lane += value * value;
        }
    }
    (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])
}

/// A block of settled activations as a scale and integers in -127..=127.
#[inline(always)]
pub fn quantize(block: &[f32; BLOCK]) -> (f32, [i8; BLOCK]) {
    let largest = f32::from_bits(block.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
    let inverse = reciprocal(largest.max(power_of_two(-40))) * 127.0;
    let mut integers = [0; BLOCK];
    for (integer, value) in integers.iter_mut().zip(block) {
        *integer = round_to_integer(value * inverse) as i8;
    }
    (largest * (1.0 / 127.0), integers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_each_block_once_and_in_order() {
        for blocks in 0..100 {
            assert_eq!(parts(blocks).flatten().collect::<Vec<_>>(), (0..blocks).collect::<Vec<_>>());
        }
    }

    #[test]
    fn the_largest_value_of_a_block_becomes_127_and_never_wraps() {
        for bits in (power_of_two(-40).to_bits()..power_of_two(40).to_bits()).step_by(4099) {
            let mut block = [0.0; BLOCK];
            block[..2].copy_from_slice(&[f32::from_bits(bits), -f32::from_bits(bits)]);
            assert_eq!(quantize(&block).1[..3], [127, -127, 0]);
        }
    }
}
