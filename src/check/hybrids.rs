//! The suite's models with convolutions, recurrent layers and experts.

use super::Shape;
use crate::models::{Multipliers, Settings};
use crate::plan::{DeltaShape, Mixer, Mixture, Routing};

/// A mixture's widths are whole blocks.
const WHOLE: Shape = Shape { layers: 2, width: 64, feed_forward: 96, heads: [3, 1, 10], vocabulary: 67 };
const RAGGED: Shape = Shape { width: 45, feed_forward: 77, ..WHOLE };
pub const VOCABULARY: usize = WHOLE.vocabulary;

/// Keys of 20 leave a part short, and one empty.
const SMALL_HEADS: DeltaShape =
    DeltaShape { taps: 4, key_heads: 2, key_size: 20, value_heads: 6, value_size: 32, is_tiled: false };
const LARGE_HEADS: DeltaShape =
    DeltaShape { taps: 2, key_heads: 2, key_size: 128, value_heads: 4, value_size: 64, is_tiled: true };

/// The first layer has the mixer, and the second attention.
fn hybrid(architecture: &'static str, shape: Shape, mixer: Mixer) -> Settings {
    let mut settings = shape.settings(architecture);
    settings.layers[0].mixer = Some(mixer);
    settings.layers[1].rope.rotary_size = Some(4);
    settings
}

fn with_experts(mut settings: Settings, experts: usize, used: usize, routing: Routing) -> Settings {
    let shared_width = (settings.architecture == "qwen35moe").then_some(40);
    for layer in &mut settings.layers {
        layer.mixture = Some(Mixture { experts, used, shared_width, routing });
    }
    settings
}

pub fn models() -> Vec<(&'static str, Settings)> {
    let convolution = Mixer::Convolution { taps: 3 };
    let mut lfm3 = hybrid("lfm3", RAGGED, Mixer::Convolution { taps: 7 });
    for layer in &mut lfm3.layers {
        layer.has_post_norms = true;
        layer.has_head_gates = true;
    }
    let multipliers = Some(Multipliers { embedding: 12.0, residual: 0.22, logits: 0.1 });
    let sigmoid = |normalizes| Routing { is_sigmoid: true, normalizes, scale: 2.5 };
    let many = Shape { layers: 1, width: 32, feed_forward: 32, ..WHOLE }.settings("qwen3moe");
    let qwen35moe = hybrid("qwen35moe", WHOLE, Mixer::DeltaRule(SMALL_HEADS));
    vec![
        ("granite", Settings { multipliers, ..RAGGED.settings("granite") }),
        ("lfm2", hybrid("lfm2", RAGGED, convolution)),
        ("lfm3", lfm3),
        ("qwen35 with small heads", hybrid("qwen35", RAGGED, Mixer::DeltaRule(SMALL_HEADS))),
        ("qwen35 with large heads", hybrid("qwen35", RAGGED, Mixer::DeltaRule(LARGE_HEADS))),
        ("qwen35moe", with_experts(qwen35moe, 5, 2, Routing::softmax(true))),
        ("qwen3moe with 16 of 300 experts", with_experts(many, 300, 16, Routing::softmax(false))),
        ("lfm2moe", with_experts(hybrid("lfm2moe", WHOLE, convolution), 7, 3, sigmoid(true))),
        ("lfm2moe with raw scores", with_experts(hybrid("lfm2moe", WHOLE, convolution), 2, 2, sigmoid(false))),
    ]
}
