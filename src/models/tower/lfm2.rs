//! LFM2-VL: SigLIP 2, whose positions are stretched to each tile; a pixel shuffle; and a projector of two layers.
//!
//! The projector's GELU is the tanh form here, and the erf form in Transformers. They differ by less than 0.0005.

use super::{Tower, TowerSettings, siglip};
use crate::error::Result;
use crate::exact::Activation::Gelu;
use crate::format::{Config, Tensor};
use crate::models::TensorNames;
use crate::models::common::{config, layer_norm, tensors};
use crate::plan::{Builder, Plan};

/// PyTorch's default, which no setting changes.
const PROJECTOR_EPSILON: f32 = 1e-5;
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 768.0),
    ("intermediate_size", 3072.0),
    ("num_hidden_layers", 12.0),
    ("num_attention_heads", 12.0),
    ("patch_size", 16.0),
    ("merge_size", 2.0),
];

const TENSORS: TensorNames = &[
    ("multi_modal_projector.layer_norm", "mm.input_norm"),
    ("multi_modal_projector.linear_1", "mm.1"),
    ("multi_modal_projector.linear_2", "mm.2"),
];

pub struct Lfm2;

impl Tower for Lfm2 {
    fn name(&self) -> &'static str {
        "lfm2"
    }

    fn types(&self) -> &'static [&'static str] {
        &["lfm2", "lfm2_vl"]
    }

    fn text_architecture(&self) -> &'static str {
        "lfm2"
    }

    fn defaults(&self) -> &'static [(&'static str, f64)] {
        DEFAULTS
    }

    fn read_config(&self, file: &Config, _: &Config, settings: &mut TowerSettings) -> Result<()> {
        settings.merge = file.count("downsample_factor")?.unwrap_or(settings.merge);
        config::require_activation(file, "projector_hidden_act", &["gelu", "gelu_pytorch_tanh", "gelu_new"])
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, siglip::TENSORS]
    }

    /// No GGUF key has the projector's width.
    fn arrange(&self, list: &mut [Tensor], settings: &mut TowerSettings) {
        settings.projector_width = tensors::each(list, "mm.1.weight").next().map_or(1, |matrix| matrix.rows);
    }

    fn record(&self, mut plan: Builder<'_>, settings: &TowerSettings) -> Result<Plan> {
        siglip::encode(&mut plan, settings)?;
        let mut merged = plan.input(settings.merged_width());
        if plan.has("mm.input_norm") {
            plan.set_epsilon(PROJECTOR_EPSILON);
            merged = layer_norm(&mut plan, merged, "mm.input_norm")?;
        }
        let input = plan.pack(merged);
        let hidden = plan.activated(input, Gelu, ("mm.1", settings.projector_width), None)?;
        let input = plan.pack(hidden);
        let [rows] = plan.project(input, [("mm.2", settings.text_width)])?;
        plan.end_with_rows(rows);
        plan.finish()
    }
}
