//! Granite 3 and dense Granite 4: Llama, with multipliers for the embedding, the scores, each block and the logits.

use super::common::{Keys, config, tensors};
use super::llama::{self, Llama};
use super::{Architecture, Multipliers, Settings, TensorNames};
use crate::error::{Result, bail};
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan, RopeSettings};

const NAME: &str = "granite";
/// Granite 4 is published as this, also where it has no Mamba layer and no experts.
const HYBRID: &str = "granitemoehybrid";

const TENSORS: TensorNames = &[("shared_mlp.input_linear", "ffn_gate_up"), ("shared_mlp.output_linear", "ffn_down")];

pub struct Granite;

impl Architecture for Granite {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, HYBRID]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        // A zero stands for an absent number.
        let given = |name: &str| keys.float(name).map(|number| number.filter(|&number| number != 0.0));
        let multipliers = Multipliers {
            embedding: given("embedding_scale")?.unwrap_or(1.0),
            residual: given("residual_scale")?.unwrap_or(1.0),
            logits: 1.0 / given("logit_scale")?.unwrap_or(1.0),
        };
        // The converter takes this key for whether there is any RoPE.
        let has_rope = keys.count("rope.scaling.finetuned")? != Some(0);
        Ok(from_llama(Llama.read_gguf(keys)?, multipliers, given("attention.scale")?, has_rope))
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        let mut has_rope = true;
        if file.model_type()? == HYBRID {
            require_dense(&file)?;
            has_rope = file.get("position_embedding_type").is_some_and(|kind| kind == "rope");
            let width = file.count("shared_intermediate_size")?.unwrap_or(1024);
            file.0.insert("intermediate_size".to_owned(), width.into());
        }
        let given = |key: &str| file.float(key).map(|number| number.unwrap_or(1.0));
        let multipliers = Multipliers {
            embedding: given("embedding_multiplier")?,
            residual: given("residual_multiplier")?,
            logits: 1.0 / given("logits_scaling")?,
        };
        let score_scale = given("attention_multiplier")?;
        Ok(from_llama(Llama.read_config(file)?, multipliers, Some(score_scale), has_rope))
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, llama::TENSORS]
    }

    fn arrange_gguf(&self, list: &mut Vec<Tensor>, settings: &Settings) {
        // An adapter's tensors come this way too, from either container.
        split_fused(list);
        Llama.arrange_gguf(list, settings);
    }

    fn arrange_folder(&self, list: &mut Vec<Tensor>, _: &Config) {
        split_fused(list);
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Llama.record(plan, settings)
    }
}

fn split_fused(list: &mut Vec<Tensor>) {
    tensors::split(list, "ffn_gate_up.weight", &[("ffn_gate.weight", 1), ("ffn_up.weight", 1)]);
}

fn require_dense(file: &Config) -> Result<()> {
    let types = file.get("layer_types").and_then(|types| types.as_array());
    let only_attends = types.is_some_and(|types| types.iter().all(|name| name == "attention" || name == config::FULL));
    if !only_attends || file.count("num_local_experts")? != Some(0) {
        bail!(UnsupportedArchitecture, "Granite is supported only without Mamba layers and without experts");
    }
    Ok(())
}

fn from_llama(mut settings: Settings, multipliers: Multipliers, score_scale: Option<f32>, has_rope: bool) -> Settings {
    for layer in &mut settings.layers {
        layer.score_divisor = score_scale.map(|scale| 1.0 / (scale * scale.abs()));
        if !has_rope {
            layer.rope = RopeSettings::NONE;
        }
    }
    Settings { architecture: NAME, multipliers: Some(multipliers), ..settings }
}
