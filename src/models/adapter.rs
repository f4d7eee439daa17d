//! Finds the matrix of a model that each pair of a LoRA adapter's tensors belongs to.

use super::checkpoint::{gguf_name, is_needed};
use super::{AdapterSettings, Settings, find};
use crate::error::{Result, bail, error};
use crate::format::{Arrangement, Tensor};
use crate::plan::{MAX_RANK, Mixer, Plan, WeightId};
use std::collections::BTreeMap;

/// What PEFT puts before the names of the model's modules.
const PEFT_WRAPPER: &str = "base_model.model.";

/// A matrix is to act as if `scale` times `up` × `down` had been added to it.
pub struct Pair {
    pub matrix: WeightId,
    pub down: Tensor,
    pub up: Tensor,
    pub scale: f32,
}

/// Refuses an adapter that was made for another model, or that changes more than [`Plan::adaptable`].
pub fn pairs(adapter: &AdapterSettings, tensors: &[Tensor], settings: &Settings, plan: &Plan) -> Result<Vec<Pair>> {
    let model = find(settings.architecture)?;
    let is_peft = matches!(adapter, AdapterSettings::Peft(_));
    let misfit =
        |what: String| error!(ModelMismatch, "it is for {}, and does not fit this model: {what}", adapter.base());
    if !is_peft && adapter.base() != settings.architecture {
        return Err(misfit(format!("the architecture is {}", settings.architecture)));
    }

    // Each B has the rows of its matrix, so the model splits and reorders it as it does that. `file` leads back to its A.
    let mut downs = Vec::new();
    let mut ups = Vec::new();
    for (module, sides) in by_module(tensors, is_peft)? {
        if !is_needed(model, module) {
            continue;
        }
        let [Some(down), Some(up)] = sides else { bail!(InvalidModel, "{module} lacks one of its two matrices") };
        if !(1..=MAX_RANK).contains(&down.rows) || up.columns != down.rows {
            bail!(
                InvalidModel,
                "{module} has the ranks {} and {}; they must be equal, and at most {MAX_RANK}",
                down.rows,
                up.columns
            );
        }
        let name = is_peft.then(|| gguf_name(model, module)).flatten().unwrap_or_else(|| module.to_owned());
        ups.push(Tensor { name, file: downs.len(), ..up.clone() });
        downs.push((down, adapter.scale(module, down.rows)?));
    }
    model.arrange_gguf(&mut ups, settings);

    let mut matrices = BTreeMap::new();
    matrices.extend(plan.adaptable().map(|matrix| (&*plan.weights[matrix].name, matrix)));
    let mut pairs = Vec::new();
    for mut up in ups {
        let (down, scale) = downs[up.file];
        let Some(matrix) = matrices.remove(&*up.name) else {
            return Err(misfit(format!("{} is not one of its layers' plain matrices", up.name)));
        };
        let shape = (plan.weights[matrix].rows, plan.weights[matrix].columns);
        if (up.rows, down.columns) != shape {
            return Err(misfit(format!("{} has the shape {shape:?}, not {:?}", up.name, (up.rows, down.columns))));
        }
        if is_peft {
            up.arrangement = Arrangement::Plain;
        }
        pairs.push(Pair { matrix, down: down.clone(), up, scale });
    }
    if pairs.is_empty() {
        bail!(InvalidModel, "it has no tensor for the text model");
    }
    check_head_order(&pairs, settings, is_peft)?;
    Ok(pairs)
}

/// Each module's A and B.
fn by_module(tensors: &[Tensor], is_peft: bool) -> Result<BTreeMap<&str, [Option<&Tensor>; 2]>> {
    let ends = if is_peft { [".lora_A.weight", ".lora_B.weight"] } else { [".lora_a", ".lora_b"] };
    let mut modules = BTreeMap::<_, [_; 2]>::new();
    for tensor in tensors {
        let name = tensor.name.strip_prefix(PEFT_WRAPPER).unwrap_or(&tensor.name);
        let Some((side, module)) = (0..2).find_map(|side| Some((side, name.strip_suffix(ends[side])?))) else {
            bail!(UnsupportedArchitecture, "its tensor {name} is not supported; only LoRA on the layers' matrices is");
        };
        modules.entry(module).or_default()[side] = Some(tensor);
    }
    Ok(modules)
}

/// Where value heads share a key head, a GGUF file has them in another order than a folder.
fn check_head_order(pairs: &[Pair], settings: &Settings, is_peft: bool) -> Result<()> {
    for pair in pairs {
        let (layer, part) = super::layer_and_part(&pair.up.name);
        if let Some(Mixer::DeltaRule(shape)) = layer.and_then(|layer| settings.layers[layer].mixer)
            && shape.is_tiled == is_peft
            && shape.value_heads > shape.key_heads
            && !part.starts_with("ffn_")
        {
            bail!(UnsupportedFormat, "for {part}, this model and its adapter must both be GGUF files, or both folders");
        }
    }
    Ok(())
}
