//! SmolVLM and Idefics3: SigLIP, a pixel shuffle, and one matrix.

use super::{Tower, TowerSettings, siglip};
use crate::error::{Result, bail};
use crate::format::Config;
use crate::models::TensorNames;
use crate::plan::{Builder, Plan};

const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 1152.0),
    ("intermediate_size", 3072.0),
    ("num_hidden_layers", 12.0),
    ("num_attention_heads", 16.0),
    ("image_size", 224.0),
    ("patch_size", 32.0),
    ("merge_size", 2.0),
];

pub struct SmolVlm;

impl Tower for SmolVlm {
    fn name(&self) -> &'static str {
        "smolvlm"
    }

    fn types(&self) -> &'static [&'static str] {
        &["idefics3", "smolvlm"]
    }

    fn text_architecture(&self) -> &'static str {
        "llama"
    }

    fn defaults(&self) -> &'static [(&'static str, f64)] {
        DEFAULTS
    }

    fn read_config(&self, file: &Config, vision: &Config, settings: &mut TowerSettings) -> Result<()> {
        settings.merge = file.count("scale_factor")?.unwrap_or(settings.merge);
        // Transformers would give another size the nearest positions, where the other towers interpolate.
        let side = vision.count("image_size")?;
        if settings.processor.section("max_image_size").count("longest_edge").ok() != Some(side) {
            bail!(UnsupportedArchitecture, "the processor's max_image_size is not the tower's image_size");
        }
        Ok(())
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[&[("connector.modality_projection.proj", "mm.model.fc")], siglip::TENSORS]
    }

    fn record(&self, mut plan: Builder<'_>, settings: &TowerSettings) -> Result<Plan> {
        siglip::encode(&mut plan, settings)?;
        let merged = plan.input(settings.merged_width());
        let input = plan.pack(merged);
        let [rows] = plan.project(input, [("mm.model.fc", settings.text_width)])?;
        plan.end_with_rows(rows);
        plan.finish()
    }
}
