//! What a model's file has to say.

use super::Settings;
use super::common::Keys;
use crate::error::Result;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan};
use crate::vocabulary::Vocabulary;

/// Transformers' name for a tensor and GGUF's, both without the layer and the `.weight` or `.bias`.
pub type TensorNames = &'static [(&'static str, &'static str)];

pub trait Architecture: Sync {
    /// GGUF's `general.architecture` first, then any other `model_type` that config.json may give.
    fn names(&self) -> &'static [&'static str];

    /// A number that the header leaves out is the architecture's own, as in [`Self::read_config`].
    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings>;

    /// What config.json leaves out is the default of the model's class in Transformers.
    fn read_config(&self, config: Config) -> Result<Settings>;

    /// Of two entries for one tensor, the first counts.
    fn tensor_names(&self) -> &'static [TensorNames];

    /// Whether a tensor, by its name in its file, is one that the model never reads.
    fn passes_over(&self, _name: &str) -> bool {
        false
    }

    /// Notes how a GGUF file's tensors differ from what the forward pass reads.
    fn arrange_gguf(&self, _tensors: &mut Vec<Tensor>, _settings: &Settings) {}

    /// The same for a folder's tensors, which have GGUF's names by now.
    fn arrange_folder(&self, _tensors: &mut Vec<Tensor>, _config: &Config) {}

    /// Adds what a GGUF file cannot say about its tokens.
    fn complete_gguf_vocabulary(&self, _vocabulary: &mut Vocabulary) {}

    /// Whether a prompt needs the BOS token even where a folder does not ask for it.
    fn needs_bos(&self) -> bool {
        false
    }

    /// The forward pass, once for all routes and weight formats.
    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan>;
}
