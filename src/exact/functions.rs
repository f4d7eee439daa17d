//! Functions that GPUs only approximate, rebuilt from rounded adds and multiplies.

use super::{flush, round_to_integer};

/// 1/x for x in 2^-100..2^100, within 2 units in the last place.
#[inline(always)]
pub fn reciprocal(x: f32) -> f32 {
    // The integer subtraction is within 13%; each Newton step squares the error.
    let mut y = f32::from_bits(0x7ef3_11c7 - x.to_bits());
    for _ in 0..3 {
        y += y * (1.0 - x * y);
    }
    y
}

/// 1/sqrt(x) for x in 2^-100..2^100, within 2 units in the last place.
#[inline(always)]
pub fn reciprocal_sqrt(x: f32) -> f32 {
    let mut y = f32::from_bits(0x5f37_5a86 - (x.to_bits() >> 1));
    for _ in 0..3 {
        y += (0.5 * y) * (1.0 - (x * y) * y);
    }
    y
}

/// e^x for x <= 0, within 2 units in the last place; 0 below -27, where it would leave the settled range.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let (rest, twos) = reduce_exponent(x);
    exp_of_reduced(x, rest, twos)
}

/// The first half of [`exp`]: x as a small rest, and a whole multiple of ln 2.
#[inline(always)]
pub fn reduce_exponent(x: f32) -> (f32, i32) {
    let clamped = if x < -27.0 { -27.0 } else { flush(x) };
    let twos = round_to_integer(clamped * std::f32::consts::LOG2_E);
    // ln 2 in two pieces, the first so short that its product is exact.
    ((clamped - twos as f32 * (355.0 / 512.0)) - twos as f32 * -2.121_944_4e-4, twos)
}

/// The second half of [`exp`].
#[inline(always)]
pub fn exp_of_reduced(x: f32, rest: f32, twos: i32) -> f32 {
    let mut series = 1.0 / 5040.0;
    for coefficient in [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series * rest + coefficient;
    }
    if x < -27.0 { 0.0 } else { f32::from_bits(series.to_bits().wrapping_add_signed(twos << 23)) }
}

/// The factors that bring attention's running sums and a new tile's sums under one largest score.
#[inline(always)]
pub fn merge_factors(running_peak: f32, tile_peak: f32) -> [f32; 2] {
    let peak = running_peak.max(tile_peak);
    [exp(running_peak - peak), exp(tile_peak - peak)]
}

/// Adds a tile's sum to a running sum, by the factors of [`merge_factors`].
#[inline(always)]
pub fn rescaled_sum(running: f32, tile: f32, factors: [f32; 2]) -> f32 {
    flush(running * factors[0]) + flush(tile * factors[1])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exact::power_of_two;

    fn worst_error_in_ulps(from: f32, to: f32, ours: fn(f32) -> f32, truth: fn(f64) -> f64) -> f64 {
        let inputs = (from.to_bits()..=to.to_bits()).step_by(251).map(f32::from_bits);
        inputs.fold(0.0, |worst, x| {
            let expected = truth(x.into());
            ((f64::from(ours(x)) - expected).abs() * (23.0 - expected.log2().floor()).exp2()).max(worst)
        })
    }

    #[test]
    fn error_bounds_hold() {
        let (low, high) = (power_of_two(-100), power_of_two(100));
        assert!(worst_error_in_ulps(low, high, reciprocal, f64::recip) <= 2.0);
        assert!(worst_error_in_ulps(low, high, reciprocal_sqrt, |x| x.sqrt().recip()) <= 2.0);
        assert!(worst_error_in_ulps(-1e-30, -27.0, exp, f64::exp) <= 2.0);
    }

    #[test]
    fn exp_stays_between_zero_and_one() {
        assert_eq!([0.0, -0.0, -27.01, -1e30].map(exp), [1.0, 1.0, 0.0, 0.0]);
        assert!(((-1e-9f32).to_bits()..(-1f32).to_bits()).step_by(97).all(|bits| exp(f32::from_bits(bits)) <= 1.0));
    }
}
