//! Conversions to narrower numbers, all with ties to even unless they say otherwise.

use super::power_of_two;

/// Adding 1.5 * 2^23 leaves no fraction bits, so the one rounded add does the rounding.
const INTEGER_BIAS: f32 = 12_582_912.0;

/// A probability of 1 in the fixed point that probabilities are summed in.
pub const MASS_ONE: u32 = 1 << 31;

/// The nearest integer to a value below 2^22 in magnitude.
#[inline(always)]
pub fn round_to_integer(value: f32) -> i32 {
    (value + INTEGER_BIAS).to_bits().wrapping_sub(INTEGER_BIAS.to_bits()) as i32
}

#[inline(always)]
fn round_off_bits(bits: u32, dropped: u32) -> u32 {
    (bits + (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped
}

/// Leaves 13 significant bits of a finite value, so that a product with an f16 or a bf16 is exact.
#[inline(always)]
pub fn round_to_13_bits(value: f32) -> f32 {
    f32::from_bits(round_off_bits(value.to_bits(), 11) << 11)
}

/// A settled value as an f16 for the KV cache: never subnormal, and a fault where it does not fit.
#[inline(always)]
pub fn cache_half(value: f32, fault: &mut bool) -> u16 {
    let half = round_off_bits(value.abs().to_bits(), 13) as i32 - (112 << 10);
    *fault |= half >= 0x7c00;
    if (0x400..0x7c00).contains(&half) { half as u16 | (value.to_bits() >> 16) as u16 & 0x8000 } else { 0 }
}

/// Any finite f16, subnormals included, without touching an f32 subnormal.
#[inline(always)]
pub fn half_to_float(half: u16) -> f32 {
    let shifted = u32::from(half & 0x7fff) << 13;
    // Each reading is too large for the other kind of number, so the smaller is the right one.
    let as_normal = f32::from_bits(shifted + (112 << 23));
    let as_subnormal = f32::from_bits(shifted + (113 << 23)) - power_of_two(-14);
    f32::from_bits(as_normal.to_bits().min(as_subnormal.to_bits()) | u32::from(half & 0x8000) << 16)
}

/// A probability in 0..=1 as a multiple of 2^-31, rounded half up.
#[inline(always)]
pub fn mass(probability: f32) -> u32 {
    let significand = probability.to_bits() << 8 | MASS_ONE;
    match 127 - (probability.to_bits() >> 23) {
        0 => significand,
        shift @ 1..=32 => ((significand >> (shift - 1)) + 1) >> 1,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use half::f16;

    #[test]
    fn every_finite_half_widens_as_the_half_crate_says() {
        for half in (0..=u16::MAX).map(f16::from_bits).filter(|half| half.is_finite()) {
            assert_eq!(half_to_float(half.to_bits()).to_bits(), half.to_f32().to_bits());
        }
    }

    #[test]
    fn cached_values_narrow_as_the_half_crate_says() {
        for bits in (power_of_two(-14).to_bits()..power_of_two(17).to_bits()).step_by(1024) {
            let (value, mut fault) = (-f32::from_bits(bits), false);
            let expected = Some(f16::from_f32(value)).filter(|half| half.is_finite());
            assert_eq!(cache_half(value, &mut fault), expected.map_or(0, f16::to_bits));
            assert_eq!(fault, expected.is_none());
        }
        assert_eq!(cache_half(-3e-5, &mut false), 0);
    }

    #[test]
    fn ties_go_to_even() {
        assert_eq!([0.5, 1.5, 2.5, -0.5, -1.5, -126.6].map(round_to_integer), [0, 2, 2, 0, -2, -127]);
        assert_eq!([8193.0, 8195.0, -8195.0, 8191.0].map(round_to_13_bits), [8192.0, 8196.0, -8196.0, 8191.0]);
    }

    #[test]
    fn mass_is_the_nearest_fixed_point_number() {
        for probability in (0..=1f32.to_bits()).rev().step_by(9973).map(f32::from_bits) {
            assert_eq!(f64::from(mass(probability)), (f64::from(probability) * f64::from(MASS_ONE)).round());
        }
    }
}
