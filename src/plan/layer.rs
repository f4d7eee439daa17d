//! The shape of one layer of a transformer.

use super::RopeSettings;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Layer {
    pub feed_forward: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    /// How many positions a query sees, in a sliding layer.
    pub window: Option<usize>,
    /// How many it sees on each side of its own instead, in an encoder's sliding layer.
    pub reach: Option<usize>,
    pub rope: RopeSettings,
    /// Scores are divided by the square root of this, or else of the head size.
    pub score_divisor: Option<f32>,
    /// Reads the cache of the last layer that has one, and that slides if this one does.
    pub shares_cache: bool,
}
