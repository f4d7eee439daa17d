//! The functions that a matmul's results go through; shaders/activation.wgsl is the twin.

use super::{exp, flush, reciprocal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Silu,
    /// In its tanh form.
    Gelu,
    /// cap * tanh(x / cap). The second number is -2 / cap.
    SoftCap([f32; 2]),
}

impl Activation {
    pub fn soft_cap(cap: f32) -> Self {
        Self::SoftCap([cap, -2.0 / cap])
    }

    /// Takes and gives a settled value.
    #[inline(always)]
    pub fn apply(self, x: f32) -> f32 {
        self.finish(x, exp(self.exponent(x)))
    }

    /// Each function takes one exponential, of this number, which is never above 0.
    #[inline(always)]
    pub fn exponent(self, x: f32) -> f32 {
        match self {
            Self::Silu => -x.abs(),
            // (1 + tanh(u)) / 2 is sigmoid(2u), which cannot overflow.
            Self::Gelu => -(x * (x * x * f32::from_bits(0x3d92_2279) + f32::from_bits(0x3fcc_422a))).abs(),
            Self::SoftCap([_, rate]) => x.abs() * rate,
        }
    }

    /// `decay` is the exponential of [`Self::exponent`].
    #[inline(always)]
    pub fn finish(self, x: f32, decay: f32) -> f32 {
        let inverse = reciprocal(1.0 + decay);
        match self {
            // x times a sigmoid, whose argument has x's sign.
            Self::Silu | Self::Gelu => flush(x * (inverse * if x < 0.0 { decay } else { 1.0 })),
            Self::SoftCap([cap, _]) => {
                let capped = (1.0 - decay) * inverse * cap;
                flush(if x < 0.0 { -capped } else { capped })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn activations_are_right_far_from_zero_too() {
        for x in [-1e12f32, -100.0, -20.0, -3.0, -1.0, 0.0, 1e-3, 0.3, 2.0, 20.0, 100.0, 1e12] {
            let wide = f64::from(x);
            let inner = (2.0 / std::f64::consts::PI).sqrt() * (wide + 0.044715 * wide.powi(3));
            for (activation, expected, floor) in [
                (Activation::Silu, wide / (1.0 + (-wide).exp()), 1e-30),
                (Activation::Gelu, 0.5 * wide * (1.0 + inner.tanh()), 1e-30),
                (Activation::soft_cap(30.0), 30.0 * (wide / 30.0).tanh(), 2e-6),
            ] {
                let error = (f64::from(activation.apply(x)) - expected).abs();
                assert!(error <= 1e-6 * expected.abs() + floor, "{activation:?} of {x}");
            }
        }
    }
}
