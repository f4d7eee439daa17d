//! The ranges that values are kept in, tested on their bits.

const MAGNITUDE: u32 = 0x7fff_ffff;

/// The bits of the magnitudes that [`settle`] leaves as they are.
pub const SETTLED: std::ops::Range<u32> = power_of_two(-40).to_bits()..power_of_two(40).to_bits();

pub const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// Anything below 2^-40, subnormals and -0 included, becomes +0.
#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value.to_bits() & MAGNITUDE < SETTLED.start { 0.0 } else { value }
}

/// What every op does to its result: flushes it, and raises `fault` at 2^40 and beyond.
#[inline(always)]
pub fn settle(value: f32, fault: &mut bool) -> f32 {
    let too_large = value.to_bits() & MAGNITUDE >= SETTLED.end;
    *fault |= too_large;
    if too_large { 0.0 } else { flush(value) }
}

/// The same for a float weight while loading; its floor is 2^-60.
#[inline(always)]
pub fn settle_weight(value: f32, fault: &mut bool) -> f32 {
    let magnitude = value.to_bits() & MAGNITUDE;
    *fault |= magnitude >= power_of_two(40).to_bits();
    if magnitude < power_of_two(-60).to_bits() { 0.0 } else { value }
}

#[inline(always)]
pub fn is_finite(value: f32) -> bool {
    value.to_bits() & MAGNITUDE < f32::INFINITY.to_bits()
}

/// An integer that orders as the float does, with -0 equal to +0 and every NaN above infinity.
#[inline(always)]
pub fn order_key(value: f32) -> u32 {
    let magnitude = value.to_bits() & MAGNITUDE;
    let negative = value.is_sign_negative() && magnitude <= f32::INFINITY.to_bits();
    if negative { 0x8000_0000 - magnitude } else { 0x8000_0000 + magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_order_as_floats_do() {
        let rising = [f32::NEG_INFINITY, f32::MIN, -1.0, -1e-45, 0.0, 1e-45, 1.0, f32::MAX, f32::INFINITY, -f32::NAN];
        assert!(rising.windows(2).all(|pair| order_key(pair[0]) < order_key(pair[1])));
        assert_eq!(order_key(-0.0), order_key(0.0));
    }

    #[test]
    fn settling_flushes_the_small_and_faults_on_the_large() {
        for (value, expected, faults) in [
            (-0.0, 0.0f32, false),
            (-1e-13, 0.0, false),
            (-1e12, -1e12, false),
            (2e12, 0.0, true),
            (f32::NAN, 0.0, true),
        ] {
            let mut fault = false;
            assert_eq!((settle(value, &mut fault).to_bits(), fault), (expected.to_bits(), faults));
        }
    }
}
