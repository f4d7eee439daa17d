//! The functions of gates and decays; shaders/gates.wgsl is the twin. Each takes a settled value.

use super::{exp, flush, reciprocal};

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let decay = exp(-x.abs());
    reciprocal(1.0 + decay) * if x < 0.0 { decay } else { 1.0 }
}

/// ln(1 + e^x), as max(x, 0) + ln(1 + e^-|x|).
pub fn softplus(x: f32) -> f32 {
    let decay = exp(-x.abs());
    // ln(1 + d) is 2 atanh(t) for t = d / (2 + d), which is at most 1/3. So seven terms of the series are enough.
    let t = decay * reciprocal(2.0 + decay);
    let square = t * t;
    let mut series = 2.0 / 13.0;
    for coefficient in [2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0] {
        series = series * square + coefficient;
    }
    flush(x.max(0.0) + t * series)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_are_within_a_millionth() {
        for x in (-2600..2600).map(|step| step as f32 / 100.0).chain([1e12]) {
            let wide = f64::from(x);
            let true_softplus = wide.max(0.0) + (-wide.abs()).exp().ln_1p();
            for (found, expected) in [(sigmoid(x), 1.0 / (1.0 + (-wide).exp())), (softplus(x), true_softplus)] {
                assert!((f64::from(found) - expected).abs() <= 1e-6 * expected, "{found} at {x}");
            }
        }
        assert_eq!([sigmoid(-1e12), softplus(-1e12)], [0.0; 2]);
    }
}
