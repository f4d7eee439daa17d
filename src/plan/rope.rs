//! RoPE's angles. The host makes them, since GPUs only approximate sine and cosine.

use crate::exact::flush;

/// Turns element i of a head with element i + size/2.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    frequencies: Vec<f32>,
}

impl Rope {
    pub fn new(head_size: usize, theta: f32) -> Self {
        let frequency = |pair: usize| libm::pow(theta.into(), -2.0 * pair as f64 / head_size as f64) as f32;
        Self { frequencies: (0..head_size / 2).map(frequency).collect() }
    }

    pub fn pairs(&self) -> usize {
        self.frequencies.len()
    }

    /// Writes the cosine and sine of each pair, for as many positions from `position` on as `table` has room for.
    pub fn fill(&self, position: usize, table: &mut [[f32; 2]]) {
        for (offset, row) in table.chunks_exact_mut(self.pairs()).enumerate() {
            for (entry, frequency) in row.iter_mut().zip(&self.frequencies) {
                // The angle is rounded to f32, as it was when the model was trained.
                let (sine, cosine) = libm::sincos(((position + offset) as f32 * frequency).into());
                *entry = [flush(cosine as f32), flush(sine as f32)];
            }
        }
    }
}
