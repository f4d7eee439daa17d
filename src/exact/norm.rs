//! The norms that are taken before a value is used: of a head, or of a whole row.

use super::{flush, reciprocal_sqrt};

#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub inverse_width: f32,
    pub epsilon: f32,
}

impl Norm {
    /// A sum over a row is taken in this many lanes.
    pub const LANES: usize = 64;

    pub fn new(width: usize, epsilon: f32) -> Self {
        Self { inverse_width: 1.0 / width as f32, epsilon: epsilon.max(super::power_of_two(-40)) }
    }

    /// One over the root mean square, from the sum of squares.
    #[inline(always)]
    pub fn factor(self, squares: f32) -> f32 {
        reciprocal_sqrt(squares * self.inverse_width + self.epsilon)
    }

    #[inline(always)]
    pub fn mean(self, values: &[f32]) -> f32 {
        flush(lane_sum(values, |value| value) * self.inverse_width)
    }

    /// [`Self::factor`] of the values less `mean`.
    #[inline(always)]
    pub fn factor_of(self, values: &[f32], mean: f32) -> f32 {
        self.factor(lane_sum(values, |value| flush(value - mean) * flush(value - mean)))
    }
}

/// Term i goes to lane i % 64. The lanes are then summed as four interleaved runs, joined pairwise.
#[inline(always)]
pub fn lane_sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (mut lanes, mut runs) = ([0.0; Norm::LANES], [0.0; 4]);
    for chunk in values.chunks(Norm::LANES) {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| *lane += term(value));
    }
    for quad in lanes.as_chunks::<4>().0 {
        runs.iter_mut().zip(quad).for_each(|(run, lane)| *run += lane);
    }
    (runs[0] + runs[1]) + (runs[2] + runs[3])
}
