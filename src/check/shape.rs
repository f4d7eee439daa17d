//! Plans that need no file.

use crate::error::Result;
use crate::format::Config;
use crate::models::tower::{Tower, TowerSettings};
use crate::models::{self, Settings};
use crate::plan::{AdapterId, Builder, Invented, Layer, Plan, RopeSettings, Update};
use crate::quant::Format;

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

    /// With every layer alike, and nothing special in any.
    pub fn settings(self, architecture: &'static str) -> Settings {
        let Self { layers, width, feed_forward, heads: [heads, kv_heads, head_size], .. } = self;
        let layer = Layer::plain(feed_forward, heads, kv_heads, head_size, RopeSettings::plain(10_000.0));
        Settings::plain(architecture, width, vec![layer; layers], 1e-5, 256)
    }

    /// `format` is as in [`Invented`].
    pub fn plan(self, architecture: &'static str, format: &dyn Fn(&str) -> Option<Format>) -> Result<Plan> {
        invent(&self.settings(architecture), self.vocabulary, format)
    }
}

pub fn invent(settings: &Settings, vocabulary: usize, format: &dyn Fn(&str) -> Option<Format>) -> Result<Plan> {
    let builder = Builder::inventing(Invented { vocabulary, format }, settings.norm_epsilon);
    models::find(settings.architecture)?.record(builder, settings)
}

/// Two plans, since checks run a plan's first program: that is the encoder in one, and the projector in the other.
pub fn invent_tower(
    tower: &'static dyn Tower,
    shape: Shape,
    format: &dyn Fn(&str) -> Option<Format>,
) -> Result<[Plan; 2]> {
    let settings = TowerSettings {
        tower,
        width: shape.width,
        layers: shape.layers,
        layer: shape.settings("").layers[0],
        norm_epsilon: 1e-5,
        patch: 5,
        merge: 2,
        projector_width: shape.feed_forward,
        text_width: shape.width,
        processor: Config::default(),
    };
    let builder = Builder::inventing(Invented { vocabulary: 1, format }, settings.norm_epsilon);
    let encoder = tower.record(builder, &settings)?;
    let mut projector = encoder.clone();
    projector.programs.remove(0);
    Ok([encoder, projector])
}

/// Adds an adapter of each rank to the matrices whose name `is_wanted`. All but the first leave out some of them.
pub fn with_adapters(mut plan: Plan, ranks: &[usize], is_wanted: &dyn Fn(&str) -> bool) -> Plan {
    let mut updates = Vec::new();
    for (adapter, &rank) in AdapterId::each(ranks) {
        for matrix in plan.adaptable().filter(|&matrix| is_wanted(&plan.weights[matrix].name)).step_by(1 + adapter.0) {
            updates.push(Update { adapter, matrix, rank, scale: 0.3 / plan.weights[matrix].columns as f32 });
        }
    }
    plan.add_adapters(ranks.len(), &updates);
    plan
}
