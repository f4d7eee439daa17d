//! RoPE's angles. The host makes them, since GPUs only approximate sine and cosine.

use super::WeightId;
use crate::error::{Result, bail};
use crate::exact::flush;
use std::f64::consts::TAU;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct RopeSettings {
    pub theta: f32,
    /// The share of a head's pairs that turn: the fastest ones.
    pub fraction: f32,
    pub scaling: RopeScaling,
    /// Only so many first elements of a head have RoPE, as if they were all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotary_size: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum RopeScaling {
    /// Divides every frequency.
    Linear(f32),
    /// Divides the frequencies that make fewer than `turns[0]` turns in the original context, keeps those that make
    /// more than `turns[1]`, and blends in between.
    Llama3 {
        factor: f32,
        turns: [f32; 2],
        original_context: f32,
    },
    /// Changes nothing within the trained context. Beyond it, it depends on the text's length, and is not implemented.
    Dynamic,
    Yarn(Yarn),
    Long(LongRope),
    /// For the patches of an image: the first half of the pairs turn by the column, and the others by the row.
    Axial,
}

/// As [`RopeScaling::Llama3`], but blends by a pair's index. <https://arxiv.org/abs/2309.00071>
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Yarn {
    pub factor: f32,
    pub turns: [f32; 2],
    pub original_context: f32,
    /// The blend begins and ends at whole indices.
    pub truncates: bool,
    /// Multiplies every cosine and sine.
    pub magnitude: f32,
}

impl Yarn {
    pub const USUAL_TURNS: [f32; 2] = [1.0, 32.0];

    /// The paper's `weight` is 1.
    pub fn usual_magnitude(factor: f32, weight: f32) -> f32 {
        (0.1 * f64::from(weight) * libm::log(factor.max(1.0).into()) + 1.0) as f32
    }

    /// The share of a pair's frequency that is not divided.
    fn kept(self, pair: usize, size: usize, theta: f32) -> f64 {
        let [mut slow, mut fast] = self.turns.map(|turns| {
            let wavelengths = f64::from(self.original_context) / (f64::from(turns) * TAU);
            size as f64 * libm::log(wavelengths) / (2.0 * libm::log(theta.into()))
        });
        if self.truncates {
            fast = fast.floor();
            slow = slow.ceil();
        }
        let first = fast.max(0.0);
        let length = slow.min(size as f64 - 1.0) - first;
        1.0 - ((pair as f64 - first) / if length == 0.0 { 0.001 } else { length }).clamp(0.0, 1.0)
    }
}

/// Divides each frequency by a factor of its own, from one of two lists. <https://arxiv.org/abs/2402.13753>
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct LongRope {
    pub original_context: usize,
    /// The context is longer than that, so every position takes the second list.
    pub is_extended: bool,
    pub magnitude: f32,
}

impl RopeSettings {
    pub const USUAL_THETA: f32 = 10_000.0;
    pub const NONE: Self = Self { fraction: 0.0, ..Self::plain(1.0) };

    pub const fn plain(theta: f32) -> Self {
        Self { theta, fraction: 1.0, scaling: RopeScaling::Linear(1.0), rotary_size: None }
    }
}

/// Turns element i of a head with element i + [`Self::pairs`].
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    frequencies: Vec<f32>,
    magnitude: f32,
    is_axial: bool,
    /// The weight that has to go to [`Self::divide`].
    pub divisors: Option<WeightId>,
}

impl Rope {
    pub fn new(head_size: usize, settings: RopeSettings) -> Result<Self> {
        let size = settings.rotary_size.unwrap_or(head_size);
        let is_axial = settings.scaling == RopeScaling::Axial;
        if !size.is_multiple_of(if is_axial { 4 } else { 2 }) || !(2..=head_size).contains(&size) {
            bail!(InvalidModel, "RoPE cannot turn {size} elements of a head of {head_size}");
        }
        let turning = (f64::from(settings.fraction) * size as f64 / 2.0) as usize;
        let frequencies = (0..size / 2).map(|pair| if pair < turning { frequency(settings, pair, size) } else { 0.0 });
        let magnitude = match settings.scaling {
            RopeScaling::Yarn(Yarn { magnitude, .. }) | RopeScaling::Long(LongRope { magnitude, .. }) => magnitude,
            _ => 1.0,
        };
        Ok(Self { frequencies: frequencies.collect(), magnitude, is_axial, divisors: None })
    }

    pub fn divide(&mut self, divisors: &[f32]) -> Result<()> {
        if divisors.len() != self.pairs() {
            bail!(InvalidModel, "RoPE has {} factors for {} pairs", divisors.len(), self.pairs());
        }
        for (frequency, &divisor) in self.frequencies.iter_mut().zip(divisors) {
            match divisor {
                1e-6.. => *frequency /= divisor,
                _ => bail!(InvalidModel, "one of RoPE's factors is {divisor}; the file is damaged"),
            }
        }
        Ok(())
    }

    pub fn pairs(&self) -> usize {
        self.frequencies.len()
    }

    /// Appends the cosine and sine of each pair at `position`. An image has `grid_width` patches in a row.
    pub fn append_angles(&self, position: usize, grid_width: usize, table: &mut Vec<[f32; 2]>) {
        let axes = if self.is_axial { [position % grid_width, position / grid_width] } else { [position; 2] };
        table.extend(self.frequencies.iter().enumerate().map(|(pair, frequency)| {
            let position = axes[usize::from(2 * pair >= self.pairs())];
            // The angle is rounded to f32, as it was when the model was trained.
            let (sine, cosine) = libm::sincos((position as f32 * frequency).into());
            [flush(cosine as f32 * self.magnitude), flush(sine as f32 * self.magnitude)]
        }));
    }
}

fn frequency(settings: RopeSettings, pair: usize, size: usize) -> f32 {
    let plain = libm::pow(settings.theta.into(), -2.0 * pair as f64 / size as f64);
    let blend = |factor: f32, kept: f64| (1.0 / ((1.0 - kept) / f64::from(factor) + kept)) as f32;
    let divisor = match settings.scaling {
        RopeScaling::Linear(factor) => factor,
        RopeScaling::Dynamic | RopeScaling::Long(_) => 1.0,
        RopeScaling::Axial => return frequency(RopeSettings::plain(settings.theta), pair % (size / 4), size / 2),
        RopeScaling::Yarn(yarn) => blend(yarn.factor, yarn.kept(pair, size, settings.theta)),
        RopeScaling::Llama3 { factor, turns: [low, high], original_context } => {
            let turns = f64::from(original_context) * plain / TAU;
            blend(factor, ((turns - f64::from(low)) / f64::from(high - low)).clamp(0.0, 1.0))
        }
    };
    plain as f32 / divisor
}
