//! RoPE's angles. The host makes them, since GPUs only approximate sine and cosine.

use super::WeightId;
use crate::error::{Result, bail};
use crate::exact::flush;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct RopeSettings {
    pub theta: f32,
    /// The share of a head's pairs that turn: the fastest ones.
    pub fraction: f32,
    pub scaling: RopeScaling,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum RopeScaling {
    /// Divides every frequency.
    Linear(f32),
    /// Divides the frequencies that make fewer than `turns[0]` turns in the original context, keeps those that make
    /// more than `turns[1]`, and blends in between.
    Llama3 { factor: f32, turns: [f32; 2], original_context: f32 },
    /// Changes nothing within the trained context. Beyond it, it depends on the text's length, and is not implemented.
    Dynamic,
}

impl RopeSettings {
    pub const USUAL_THETA: f32 = 10_000.0;
    pub const NONE: Self = Self { fraction: 0.0, ..Self::plain(1.0) };

    pub const fn plain(theta: f32) -> Self {
        Self { theta, fraction: 1.0, scaling: RopeScaling::Linear(1.0) }
    }
}

/// Turns element i of a head with element i + size/2.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    frequencies: Vec<f32>,
    /// The weight that has to go to [`Self::divide`].
    pub divisors: Option<WeightId>,
}

impl Rope {
    pub fn new(head_size: usize, settings: RopeSettings, divisors: Option<WeightId>) -> Self {
        let turning = (f64::from(settings.fraction) * head_size as f64 / 2.0) as usize;
        let frequency = |pair: usize| {
            let plain = libm::pow(settings.theta.into(), -2.0 * pair as f64 / head_size as f64);
            if pair < turning { plain as f32 / divisor(settings.scaling, plain) } else { 0.0 }
        };
        Self { frequencies: (0..head_size / 2).map(frequency).collect(), divisors }
    }

    /// Takes the little-endian floats of the weight [`Self::divisors`].
    pub fn divide(&mut self, divisors: &[u8]) -> Result<()> {
        for (frequency, divisor) in self.frequencies.iter_mut().zip(divisors.as_chunks().0) {
            match f32::from_le_bytes(*divisor) {
                divisor @ 1e-6.. => *frequency /= divisor,
                divisor => bail!(InvalidModel, "one of RoPE's factors is {divisor}; the file is damaged"),
            }
        }
        Ok(())
    }

    pub fn pairs(&self) -> usize {
        self.frequencies.len()
    }

    /// Appends the cosine and sine of each pair at `position`.
    pub fn append_angles(&self, position: usize, table: &mut Vec<[f32; 2]>) {
        table.extend(self.frequencies.iter().map(|frequency| {
            // The angle is rounded to f32, as it was when the model was trained.
            let (sine, cosine) = libm::sincos((position as f32 * frequency).into());
            [flush(cosine as f32), flush(sine as f32)]
        }));
    }
}

fn divisor(scaling: RopeScaling, frequency: f64) -> f32 {
    match scaling {
        RopeScaling::Linear(factor) => factor,
        RopeScaling::Dynamic => 1.0,
        RopeScaling::Llama3 { factor, turns: [low, high], original_context } => {
            let turns = f64::from(original_context) * frequency / std::f64::consts::TAU;
            let kept = ((turns - f64::from(low)) / f64::from(high - low)).clamp(0.0, 1.0);
            (1.0 / ((1.0 - kept) / f64::from(factor) + kept)) as f32
        }
    }
}
