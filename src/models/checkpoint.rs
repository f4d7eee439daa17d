//! A model's description, in one spelling whatever its files were. That spelling is GGUF's.

use super::common::Keys;
use super::common::config::bidirectional_key;
use super::common::tensors::{layer_and_part, split_fused_experts};
use super::{Architecture, Embedding, Pooling, Settings, TensorNames, find, find_reranker};
use crate::error::{Result, bail};
use crate::format::gguf::Header;
use crate::format::{Config, Tensor};
use crate::vocabulary::{self, Vocabulary};

/// What Transformers puts before a text model's tensors, and before a layer's number.
const WRAPPERS: [&str; 7] = ["model.", "language_model.", "text_model.", "transformer.", "bert.", "roberta.", "mpnet."];
const LAYER_LISTS: [&str; 4] = ["layers.", "h.", "encoder.layer.", "encoder.layers."];
/// Towers for images and sound.
const TOWERS: [&str; 7] = [
    "vision_tower.",
    "vision_model.",
    "connector.",
    "audio_tower.",
    "multi_modal_projector.",
    "embed_vision.",
    "embed_audio.",
];
/// The same in the GGUF files that hold them, which are Ollama's.
const GGUF_TOWERS: [&str; 3] = ["v.", "a.", "mm."];
/// Old checkpoints saved what follows from the settings.
const DERIVED: [&str; 2] = [".position_ids", ".rotary_emb.inv_freq"];

pub struct Checkpoint {
    pub settings: Settings,
    pub tensors: Vec<Tensor>,
    pub vocabulary: Vocabulary,
}

impl Checkpoint {
    pub fn from_gguf(header: Header) -> Result<Self> {
        let model = find(header.architecture()?)?;
        if header.string("general.type")? == Some("adapter") {
            bail!(NotAModel, "the file is an adapter (general.type); load its base model, and name it in adapters");
        }
        let keys = Keys::new(&header)?;
        let mut settings = model.read_gguf(&keys)?.checked()?;
        if keys.count(Keys::CAUSAL)? == Some(0) {
            settings.attend_bidirectionally(&keys.name(Keys::CAUSAL))?;
        }
        let drafts = settings.layers.len()..settings.layers.len().saturating_add(keys.draft_layers()?);
        let is_draft = |name: &str| layer_and_part(name).0.is_some_and(|layer| drafts.contains(&layer));
        let mut tensors =
            header.needed_tensors(&|name| !(is_in_tower(name) || is_draft(name) || model.passes_over(name)))?;
        split_fused_experts(&mut tensors);
        model.arrange_gguf(&mut tensors, &settings);
        find_reranker(&mut settings, &tensors)?;

        // Last-token pooling reads the row of a closing token, which older converters do not record.
        let pools_last = settings.embedding.is_some_and(|embedding| embedding.pooling == Pooling::Last);
        let lacks_closing = pools_last && !header.values.contains_key("tokenizer.ggml.add_eos_token");
        let mut vocabulary = vocabulary::from_gguf(header)?;
        model.complete_gguf_vocabulary(&mut vocabulary);
        if lacks_closing {
            vocabulary.closing = vocabulary.closing.or(vocabulary.end_of_text());
        }
        Ok(Self { settings, tensors, vocabulary })
    }
}

/// Adds what a folder says about embedding. `pooled` is from sentence-transformers' files, if it has them.
pub fn with_embedding(mut settings: Settings, pooled: Option<Embedding>, config: &Config) -> Result<Settings> {
    settings.embedding = pooled.or(settings.embedding);
    if let Some(key) = bidirectional_key(config) {
        settings.attend_bidirectionally(&format!("config.json's {key}"))?;
    }
    Ok(settings)
}

/// Whether the text model reads this tensor of a folder.
pub fn is_needed(model: &dyn Architecture, name: &str) -> bool {
    let name = unwrapped(name);
    let is_derived = DERIVED.iter().any(|end| name.ends_with(end));
    !is_in_tower(name) && !is_derived && !model.passes_over(name)
}

/// Whether this tensor of a folder is a reason to download the shard that it is in.
pub fn is_worth_fetching(model: &dyn Architecture, name: &str, config: &Config, embeds: bool) -> bool {
    let is_head = unwrapped(name) == "lm_head.weight";
    let has_own_head = !embeds && config.flag("tie_word_embeddings") != Some(true);
    is_needed(model, name) && (has_own_head || !is_head)
}

fn is_in_tower(name: &str) -> bool {
    let name = unwrapped(name);
    TOWERS.iter().chain(&GGUF_TOWERS).any(|tower| name.starts_with(tower))
}

/// Gives the tensors of all of a folder's files GGUF's names, and notes how they are arranged.
pub fn translate(model: &dyn Architecture, tensors: &mut Vec<Tensor>, config: &Config, embeds: bool) -> Result<()> {
    for tensor in tensors.iter_mut() {
        let (name, expert) = without_expert_number(&tensor.name);
        // A name that has no GGUF twin stays as it is, and is reported as unused.
        if let Some(name) = gguf_name(model, &name) {
            tensor.name = name;
            tensor.first_row = expert.saturating_mul(tensor.rows);
        }
    }
    split_fused_experts(tensors);
    model.arrange_folder(tensors, config);
    let has_head = tensors.iter().any(|tensor| tensor.name == "output.weight");
    if !embeds && !has_head && config.flag("tie_word_embeddings") == Some(false) {
        bail!(InvalidModel, "the model lacks lm_head.weight, and config.json says that it is not the embedding table");
    }
    Ok(())
}

/// Experts that are stored one by one are the pieces of a stack. Any other tensor has the number 0.
fn without_expert_number(name: &str) -> (String, usize) {
    let numbered = || {
        let (before, rest) = name.split_once(".experts.")?;
        let (number, after) = rest.split_once('.')?;
        Some((format!("{before}.experts.{after}"), number.parse().ok()?))
    };
    numbered().unwrap_or_else(|| (name.to_owned(), 0))
}

pub(super) fn unwrapped(mut name: &str) -> &str {
    while let Some(rest) = WRAPPERS.iter().find_map(|wrapper| name.strip_prefix(wrapper)) {
        name = rest;
    }
    name
}

pub(super) fn gguf_name(model: &dyn Architecture, name: &str) -> Option<String> {
    // TensorFlow's names for a LayerNorm's parts.
    let name = unwrapped(name).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
    let (path, suffix) = match name.strip_suffix(".bias") {
        Some(path) => (path, "bias"),
        None => (name.trim_end_matches(".weight"), "weight"),
    };
    gguf_module_name(model.tensor_names(), path, suffix)
}

/// `path` is the module's, without any wrapper, and `suffix` is the tensor's name in it.
pub(super) fn gguf_module_name(names: &[TensorNames], path: &str, suffix: &str) -> Option<String> {
    let in_layer = LAYER_LISTS.iter().find_map(|list| path.strip_prefix(list)?.split_once('.'));
    let (prefix, module) = match in_layer {
        Some((layer, module)) => (format!("blk.{layer}."), module),
        None => (String::new(), path),
    };
    let (_, stem) = names.iter().copied().flatten().find(|(theirs, _)| *theirs == module)?;
    Some(format!("{prefix}{stem}.{suffix}"))
}
