//! A model's description, in one spelling whatever its files were. That spelling is GGUF's.

use super::common::Keys;
use super::{Architecture, Settings, find};
use crate::error::{Result, bail};
use crate::format::gguf::Header;
use crate::format::{Config, Tensor};
use crate::vocabulary::{self, Vocabulary};

/// What Transformers puts before a text model's tensors, and before a layer's number.
const WRAPPERS: [&str; 4] = ["model.", "language_model.", "transformer.", "bert."];
const LAYER_LISTS: [&str; 3] = ["layers.", "h.", "encoder.layer."];
/// Towers for images and sound.
const TOWERS: [&str; 5] = ["vision_tower.", "audio_tower.", "multi_modal_projector.", "embed_vision.", "embed_audio."];
/// Old checkpoints saved what follows from the settings.
const DERIVED: [&str; 2] = [".position_ids", ".rotary_emb.inv_freq"];

pub struct Checkpoint {
    pub settings: Settings,
    pub tensors: Vec<Tensor>,
    pub vocabulary: Vocabulary,
}

impl Checkpoint {
    pub fn from_gguf(mut header: Header) -> Result<Self> {
        let model = find(header.architecture()?)?;
        let settings = model.read_gguf(&Keys::new(&header)?)?.checked()?;
        let mut tensors = header.take_tensors()?;
        model.arrange_gguf(&mut tensors, &settings);
        Ok(Self { settings, tensors, vocabulary: vocabulary::from_gguf(header)? })
    }
}

/// Whether the text model reads this tensor of a folder.
pub fn is_needed(model: &dyn Architecture, name: &str) -> bool {
    let name = unwrapped(name);
    let is_in_tower = TOWERS.iter().any(|tower| name.starts_with(tower));
    let is_derived = DERIVED.iter().any(|end| name.ends_with(end));
    !is_in_tower && !is_derived && !model.passes_over(name)
}

/// Gives the tensors of all of a folder's files GGUF's names, and notes how they are arranged.
pub fn translate(model: &dyn Architecture, tensors: &mut Vec<Tensor>, config: &Config, embeds: bool) -> Result<()> {
    for tensor in tensors.iter_mut() {
        // A name that has no GGUF twin stays as it is, and is reported as unused.
        if let Some(name) = gguf_name(model, &tensor.name) {
            tensor.name = name;
        }
    }
    model.arrange_folder(tensors, config);
    let has_head = tensors.iter().any(|tensor| tensor.name == "output.weight");
    if !embeds && !has_head && config.flag("tie_word_embeddings") == Some(false) {
        bail!(InvalidModel, "the model lacks lm_head.weight, and config.json says that it is not the embedding table");
    }
    Ok(())
}

fn unwrapped(mut name: &str) -> &str {
    while let Some(rest) = WRAPPERS.iter().find_map(|wrapper| name.strip_prefix(wrapper)) {
        name = rest;
    }
    name
}

fn gguf_name(model: &dyn Architecture, name: &str) -> Option<String> {
    // TensorFlow's names for a LayerNorm's parts.
    let name = unwrapped(name).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
    let (path, suffix) = match name.strip_suffix(".bias") {
        Some(path) => (path, "bias"),
        None => (name.trim_end_matches(".weight"), "weight"),
    };
    let in_layer = LAYER_LISTS.iter().find_map(|list| path.strip_prefix(list)?.split_once('.'));
    let (prefix, module) = match in_layer {
        Some((layer, module)) => (format!("blk.{layer}."), module),
        None => (String::new(), path),
    };
    let (_, stem) = model.tensor_names().iter().copied().flatten().find(|(theirs, _)| *theirs == module)?;
    Some(format!("{prefix}{stem}.{suffix}"))
}
