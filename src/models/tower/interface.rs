//! What a tower's file has to say.

use crate::error::Result;
use crate::format::{Config, Tensor};
use crate::models::TensorNames;
use crate::plan::{Builder, Layer, Plan};

pub const POSITIONS: &str = "position_embd.weight";

#[derive(Clone)]
pub struct TowerSettings {
    pub tower: &'static dyn Tower,
    pub width: usize,
    pub layers: usize,
    pub layer: Layer,
    pub norm_epsilon: f32,
    /// A patch's side, in pixels.
    pub patch: usize,
    /// A square with so many patches on a side becomes one token.
    pub merge: usize,
    /// Of the projector's hidden layer, where it has one.
    pub projector_width: usize,
    pub text_width: usize,
    /// The image processor's settings, by the keys of preprocessor_config.json.
    pub processor: Config,
}

pub trait Tower: Sync {
    /// What images/src/tiling calls it.
    fn name(&self) -> &'static str;

    /// GGUF's `clip.projector_type` first, then each `model_type` of a config.json that has this tower.
    fn types(&self) -> &'static [&'static str];

    /// The architecture that reads its rows.
    fn text_architecture(&self) -> &'static str;

    /// The defaults of its `vision_config` in Transformers, and `merge_size`.
    fn defaults(&self) -> &'static [(&'static str, f64)];

    /// Reads the keys of config.json that only this tower has, and refuses what it does not implement.
    fn read_config(&self, file: &Config, vision: &Config, settings: &mut TowerSettings) -> Result<()>;

    /// As [`crate::models::Architecture::tensor_names`]. GGUF's names are without their `v.`.
    fn tensor_names(&self) -> &'static [TensorNames];

    /// Notes how the tensors of either container differ from what the forward pass reads, and what they say of the settings.
    fn arrange(&self, _tensors: &mut [Tensor], _settings: &mut TowerSettings) {}

    /// Whether positions are a table for each axis and a square's patches are averaged. Otherwise positions are a square
    /// grid, and the patches go side by side.
    fn is_axial(&self) -> bool {
        false
    }

    /// The encoder's inputs are a patch's pixels and its position's embedding. The projector's is a square of patches.
    fn record(&self, plan: Builder<'_>, settings: &TowerSettings) -> Result<Plan>;
}

impl TowerSettings {
    /// A patch's pixels, row by row, each with its three channels.
    pub fn patch_width(&self) -> usize {
        3 * self.patch * self.patch
    }

    pub fn merged_width(&self) -> usize {
        if self.tower.is_axial() { self.width } else { self.width * self.merge * self.merge }
    }
}
