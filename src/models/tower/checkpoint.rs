//! A tower's description, from a folder or from an mmproj file.

use super::interface::POSITIONS;
use super::{Tower, TowerSettings, gemma4, lfm2, smolvlm};
use crate::error::{Result, bail, error};
use crate::format::gguf::Header;
use crate::format::{Arrangement, Config, Tensor};
use crate::models::checkpoint::{gguf_module_name, unwrapped};
use crate::models::common::{Keys, config, tensors};
use crate::models::settings::{MAX_LAYERS, check_count};
use crate::models::{Settings, layer_and_part};
use crate::plan::{Layer, RopeSettings};
use serde_json::json;

pub const TOWERS: [&dyn Tower; 3] = [&smolvlm::SmolVlm, &gemma4::Gemma4, &lfm2::Lfm2];

/// What Transformers puts before the encoder's tensors, and before the projector's.
const ENCODERS: [&str; 2] = ["vision_tower.", "vision_model."];
const PROJECTORS: [&str; 3] = ["connector.", "multi_modal_projector.", "embed_vision."];

/// An mmproj file's keys, by the keys of a `vision_config` that mean the same.
const GGUF_KEYS: [(&str, &str); 6] = [
    ("hidden_size", "embedding_length"),
    ("intermediate_size", "feed_forward_length"),
    ("num_hidden_layers", "block_count"),
    ("num_attention_heads", "attention.head_count"),
    ("patch_size", "patch_size"),
    ("merge_size", "projector.scale_factor"),
];

const MAX_PATCH: usize = 64;
const MAX_MERGE: usize = 8;
const MAX_WIDTH: usize = 1 << 14;
/// No tile has more patches on a side: Gemma 4's longest is 1,120 tokens of 3. Its tables have three times as many rows.
const MAX_AXIS: usize = 3360;
const MAX_GRID_POSITIONS: usize = 1 << 14;

/// By any of its types.
pub fn find(name: &str) -> Option<&'static dyn Tower> {
    TOWERS.into_iter().find(|tower| tower.types().contains(&name))
}

/// Whether any tower could go with this text model.
pub fn suits(text: &Settings) -> bool {
    text.embedding.is_none() && TOWERS.iter().any(|tower| tower.text_architecture() == text.architecture)
}

/// For a folder's tensor. SigLIP's pooling head is in some checkpoints, and no language model reads it.
pub fn is_in_vision_tower(name: &str) -> bool {
    let name = unwrapped(name);
    let is_unread = without_encoder(name).starts_with("head.") || name.ends_with(".position_ids");
    ENCODERS.iter().chain(&PROJECTORS).any(|part| name.starts_with(part)) && !is_unread
}

fn without_encoder(name: &str) -> &str {
    ENCODERS.iter().fold(name, |name, encoder| name.strip_prefix(encoder).unwrap_or(name))
}

pub struct TowerCheckpoint {
    pub settings: TowerSettings,
    pub tensors: Vec<Tensor>,
    /// The embeddings of positions, which stay on the host: a square grid, or a table for each axis.
    pub positions: Vec<Tensor>,
}

impl TowerCheckpoint {
    pub fn from_folder(file: &Config, processor: Config, mut tensors: Vec<Tensor>, text: &Settings) -> Result<Self> {
        let tower = supported(file.model_type()?, text)?;
        let mut vision = file.section("vision_config");
        config::set_aliases(&mut vision, &[("layer_norm_eps", "rms_norm_eps")]);
        config::require_plain(&vision, "num_channels", 3)?;
        for key in ["hidden_act", "hidden_activation"] {
            config::require_activation(&vision, key, &["gelu_pytorch_tanh", "gelu_new", "gelu"])?;
        }
        let mut settings = read_settings(tower, &mut vision, processor, text)?;
        tower.read_config(file, &vision, &mut settings)?;
        for tensor in &mut tensors {
            let name = without_encoder(unwrapped(&tensor.name)).replace("_table", ".weight").replace(".linear.", ".");
            let renamed =
                name.rsplit_once('.').and_then(|(path, end)| gguf_module_name(tower.tensor_names(), path, end));
            tensor.name = renamed.unwrap_or(name);
        }
        Self::new(settings, tensors)
    }

    pub fn from_gguf(header: &Header, text: &Settings) -> Result<Self> {
        let Some(name) = header.string("clip.vision.projector_type")?.or(header.string("clip.projector_type")?) else {
            bail!(NotAModel, "this is no mmproj file: it has no clip.projector_type");
        };
        let tower = supported(name, text)?;
        if header.count("clip.use_silu")? == Some(1) {
            bail!(UnsupportedArchitecture, "clip.use_silu is set, which is not supported");
        }
        let keys = Keys::under(header, "clip.vision");
        let mut vision = Config::default();
        for (theirs, name) in GGUF_KEYS {
            vision.set_default(theirs, keys.count(name)?);
        }
        vision.set_default("rms_norm_eps", keys.float("attention.layer_norm_epsilon")?);
        let heads = keys.required("attention.head_count")?;
        vision.set_default("num_key_value_heads", heads);
        vision.set_default("head_dim", keys.required("embedding_length")? / heads.max(1));
        let mut processor = Config::default();
        processor.set_default("max_image_size", json!({ "longest_edge": keys.count("image_size")? }));
        processor.set_default("size", json!({ "longest_edge": keys.count("preproc_image_size")? }));
        for key in ["image_mean", "image_std"] {
            processor.set_default(key, keys.floats(key));
        }
        let mut settings = read_settings(tower, &mut vision, processor, text)?;

        // The file may have a tower for sound too, and last layers that the projector does not wait for.
        let is_used = |name: &str| layer_and_part(name).0.is_none_or(|layer| layer < settings.layers);
        let is_needed = |name: &str| match name.strip_prefix("v.") {
            Some(name) => is_used(name),
            None => !name.starts_with("a.") && !name.starts_with("mm.a."),
        };
        let mut list = header.needed_tensors(&is_needed)?;
        for tensor in &mut list {
            tensor.name = tensor.name.trim_start_matches("v.").to_owned();
        }
        correct_swapped_names(&mut list, &mut settings);
        Self::new(settings, list)
    }

    fn new(mut settings: TowerSettings, mut list: Vec<Tensor>) -> Result<Self> {
        // A convolution has each channel's pixels together, and a patch here has each pixel's channels.
        for tensor in tensors::each(&mut list, "patch_embd.weight") {
            if let [rows @ (1..), 3, _, _] = tensor.shape[..] {
                tensor.columns = tensor.columns.saturating_mul(tensor.rows / rows as usize);
                tensor.rows = rows as usize;
                tensor.arrangement = Arrangement::Taps(tensor.columns / 3);
            }
        }
        settings.tower.arrange(&mut list, &mut settings);
        check(&settings)?;
        let table = list.iter().position(|tensor| tensor.name == POSITIONS).map(|index| list.remove(index));
        let table = table.ok_or_else(|| error!(InvalidModel, "the tower lacks the tensor {POSITIONS}"))?;
        Ok(Self { positions: position_tables(table, &settings)?, settings, tensors: list })
    }
}

fn supported(name: &str, text: &Settings) -> Result<&'static dyn Tower> {
    let Some(tower) = find(name) else {
        bail!(
            UnsupportedArchitecture,
            "the tower {name:?} is not supported; SmolVLM's, Gemma 4 E2B's and LFM2-VL's are"
        );
    };
    if tower.text_architecture() != text.architecture {
        bail!(InvalidModel, "the tower {name:?} belongs to another model than this {}", text.architecture);
    }
    Ok(tower)
}

fn read_settings(
    tower: &'static dyn Tower,
    vision: &mut Config,
    processor: Config,
    text: &Settings,
) -> Result<TowerSettings> {
    config::set_defaults(vision, tower.defaults());
    Ok(TowerSettings {
        tower,
        width: vision.required("hidden_size")?,
        layers: vision.required("num_hidden_layers")?,
        layer: config::layer(vision, 0, None, RopeSettings::NONE)?,
        norm_epsilon: vision.float("rms_norm_eps")?.unwrap_or(1e-6),
        patch: vision.required("patch_size")?,
        merge: vision.required("merge_size")?,
        projector_width: 1,
        text_width: text.width,
        processor,
    })
}

/// llama.cpp's converter once gave SigLIP's two feed-forward matrices each other's names.
fn correct_swapped_names(list: &mut [Tensor], settings: &mut TowerSettings) {
    let Some(down) = tensors::each(list, "ffn_down.weight").next() else { return };
    if down.rows != settings.width && down.columns == settings.width {
        settings.layer = Layer { feed_forward: down.rows, ..settings.layer };
        for tensor in list {
            let (old, new) =
                if tensor.name.contains("ffn_up") { ("ffn_up", "ffn_down") } else { ("ffn_down", "ffn_up") };
            tensor.name = tensor.name.replace(old, new);
        }
    }
}

fn check(settings: &TowerSettings) -> Result<()> {
    check_count("tower's layer count", settings.layers, MAX_LAYERS)?;
    check_count("tower's width", settings.width, MAX_WIDTH)?;
    check_count("patch size", settings.patch, MAX_PATCH)?;
    check_count("count of patches that merge", settings.merge, MAX_MERGE)?;
    Settings::plain("", settings.width, vec![settings.layer], settings.norm_epsilon, 1).checked().map(drop)
}

fn position_tables(table: Tensor, settings: &TowerSettings) -> Result<Vec<Tensor>> {
    let rows = table.rows;
    let tables = match table.shape[..] {
        [2, (1..), _] if settings.tower.is_axial() => {
            [0, rows / 2].map(|start| table.slice(table.name.clone(), start..start + MAX_AXIS.min(rows / 2))).into()
        }
        [(1..), _] if !settings.tower.is_axial() && rows <= MAX_GRID_POSITIONS && rows.isqrt().pow(2) == rows => {
            vec![table.clone()]
        }
        _ => Vec::new(),
    };
    if tables.is_empty() || table.columns != settings.width {
        bail!(InvalidModel, "tensor {POSITIONS} has the shape {:?}, which does not fit the tower", table.shape);
    }
    Ok(tables)
}
