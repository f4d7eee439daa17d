//! Models with generated weights.

use crate::backend::{Backend, Capacity, Target};
use crate::error::Result;
use crate::exact::{BLOCK, Random};
use crate::format::Settings;
use crate::models;
use crate::plan::{Builder, Combine, Invented, Op, Plan, WeightId};
use crate::quant::Format;
use std::rc::Rc;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    /// Query heads, KV heads, and their size.
    pub heads: [usize; 3],
    pub vocabulary: usize,
}

impl Shape {
    pub const SMALLEST: Self = Self { layers: 1, width: 32, feed_forward: 32, heads: [1, 1, 32], vocabulary: 32 };

    pub fn plan(self, architecture: &str, format: &dyn Fn(&str) -> Option<Format>) -> Result<Plan> {
        let Self { layers, width, feed_forward, heads: [heads, kv_heads, head_size], vocabulary } = self;
        let settings = Settings {
            architecture: architecture.to_owned(),
            layers,
            width,
            feed_forward,
            heads,
            kv_heads,
            head_size,
            norm_epsilon: 1e-5,
            rope_theta: 10_000.0,
            trained_context: 4096,
        };
        models::find(architecture)?(Builder::inventing(Invented { vocabulary, format }), &settings)
    }
}

/// What kind of numbers a model's weights lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    Ordinary,
    /// A residual stream far above f16's range, gates of ±100, and attention that is all peaks.
    Large,
    /// Subnormal f16 weights and scales, and activations around the floor where they are flushed.
    Tiny,
    /// Integer weights and activations at their extremes, where a 16-bit sum would saturate.
    Extreme,
    /// Results beyond the arithmetic's range, which must be a fault.
    Overflowing,
}

#[derive(Clone)]
pub struct Synthetic {
    pub plan: Rc<Plan>,
    pub values: Values,
    pub seed: u64,
}

impl Synthetic {
    pub async fn load(&self, capacity: Capacity, target: &Target) -> Result<Backend> {
        let mut backend = Backend::compile(self.plan.clone(), capacity, target).await?;
        for weight in 0..self.plan.weights.len() {
            backend.upload(weight, &self.rows(weight)?).await?;
        }
        Ok(backend)
    }

    pub fn tokens(&self, count: usize) -> Vec<u32> {
        let mut random = Random::new(self.seed);
        let last = self.plan.vocabulary - 1;
        (0..count).map(|index| if index == 1 { last } else { random.below(last + 1) } as u32).collect()
    }

    /// The largest magnitude of a weight's values, by the part that it plays.
    fn amplitude(&self, id: WeightId) -> f32 {
        let weight = &self.plan.weights[id];
        let is_table = self.plan.body.iter().any(|op| matches!(op, Op::Embed(embed) if embed.table == id));
        let combine = self.plan.matmuls().find(|matmul| matmul.weights.contains(&id)).map(|matmul| matmul.combine);
        let unit = if is_table || weight.is_gain { 1.0 } else { (3.0 / weight.columns as f32).sqrt() };
        unit * match (self.values, combine) {
            (Values::Ordinary | Values::Extreme, _) => 1.0,
            (Values::Large, _) if is_table => 6e4,
            (Values::Large, Some(Combine::AddTo(_))) => 1e3,
            (Values::Large, Some(_)) => 40.0,
            (Values::Tiny, _) if !weight.is_gain => 2e-4,
            (Values::Overflowing, _) => 3e4,
            _ => 1.0,
        }
    }

    fn rows(&self, id: WeightId) -> Result<Vec<u8>> {
        let (weight, amplitude) = (&self.plan.weights[id], self.amplitude(id));
        let (format, mut random) = (weight.format.row(), Random::new(self.seed << 20 | id as u64));
        let mut bytes = vec![0; weight.bytes() as usize];
        for (row, blocks) in bytes.chunks_exact_mut(weight.row_bytes()).take(weight.rows).enumerate() {
            for (block, bytes) in blocks.chunks_exact_mut(format.block_bytes).enumerate() {
                let mut value = || match (self.values, weight.is_gain) {
                    (Values::Extreme, _) => amplitude,
                    (_, true) => amplitude * (1.0 + 0.5 * random.signed_unit()),
                    (_, false) => amplitude * random.signed_unit(),
                };
                let values =
                    std::array::from_fn(|index| if block * BLOCK + index < weight.columns { value() } else { 0.0 });
                (format.encode)(&values, bytes);
                // Quantising never yields some of the bytes that a file may hold, such as Q8_0's -128.
                if self.values == Values::Extreme && !weight.format.is_float() {
                    bytes[format.scale_bytes..].fill([0x80, 0xff, 0x7f, 0x00][row % 4]);
                }
            }
        }
        weight.format.convert(bytes, weight.format)
    }
}
