//! Phi-3 and Phi-4: Llama, with fused matrices, RoPE on the start of each head, and LongRoPE.

use super::common::{Keys, config, tensors};
use super::llama::{self, Llama};
use super::{Architecture, Settings, TensorNames};
use crate::error::{Result, error};
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Layer, LongRope, Plan, RopeScaling, RopeSettings};
use crate::vocabulary::{Strip, Vocabulary};

const NAME: &str = "phi3";
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 3072.0),
    ("intermediate_size", 8192.0),
    ("num_hidden_layers", 32.0),
    ("num_attention_heads", 32.0),
    ("max_position_embeddings", 4096.0),
    (config::ORIGINAL_CONTEXT, 4096.0),
    ("rms_norm_eps", 1e-5),
];
/// These swallow the white space after them.
const TURN_TOKENS: [&str; 4] = ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"];

const TENSORS: TensorNames = &[("self_attn.qkv_proj", "attn_qkv"), ("mlp.gate_up_proj", "ffn_up")];

pub struct Phi3;

impl Architecture for Phi3 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        let rope = gguf_rope(keys)?;
        let window = window(keys.count("attention.sliding_window")?, keys.required("context_length")?);
        keys.settings(NAME, keys.rms_epsilon()?, |index| keys.layer(index, window, rope))
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        llama::require_silu(&file)?;
        let mut parameters = config::rope_parameters(&file)?;
        let mut long_rope = None;
        let mut rope_factors = None;
        // The first releases spell it in these two other ways.
        if matches!(config::rope_type(&parameters), Some("longrope" | "su" | "yarn")) {
            long_rope = Some(RopeScaling::Long(read_long_rope(&file, &parameters)?));
            rope_factors = Some([factors(&parameters, "short_factor")?, factors(&parameters, "long_factor")?]);
            parameters.0.insert("rope_type".to_owned(), "default".into());
        }
        let window = window(file.count("sliding_window")?, file.required("max_position_embeddings")?);
        let layer = config::layer(&file, 0, window, RopeSettings::NONE)?;
        let mut rope = config::partial_rope(&file, parameters, layer.head_size)?;
        rope.scaling = long_rope.unwrap_or(rope.scaling);
        Ok(Settings { rope_factors, ..config::settings(&file, NAME, |_| Ok(Layer { rope, ..layer }))? })
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, llama::TENSORS]
    }

    fn arrange_gguf(&self, list: &mut Vec<Tensor>, settings: &Settings) {
        split_fused(list, settings.layers[0].heads, settings.layers[0].kv_heads);
    }

    fn arrange_folder(&self, list: &mut Vec<Tensor>, file: &Config) {
        if let Ok(settings) = self.read_config(file.clone()) {
            self.arrange_gguf(list, &settings);
        }
    }

    fn complete_gguf_vocabulary(&self, vocabulary: &mut Vocabulary) {
        let turn_tokens = (0..).zip(vocabulary.tokens.iter()).filter(|(_, text)| TURN_TOKENS.contains(text));
        vocabulary.strips.extend(turn_tokens.map(|(token, _)| Strip { token, before: false, after: true }));
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        if let (Some(factors), RopeScaling::Long(long)) = (&settings.rope_factors, settings.layers[0].rope.scaling) {
            plan.set_rope_factors(&factors[usize::from(long.is_extended)]);
        }
        Llama.record(plan, settings)
    }
}

/// Files turn the window off with one that is no shorter than the context.
fn window(size: Option<usize>, context: usize) -> Option<usize> {
    size.filter(|size| (1..context).contains(size))
}

fn split_fused(list: &mut Vec<Tensor>, heads: usize, kv_heads: usize) {
    let attention = [("attn_q.weight", heads), ("attn_k.weight", kv_heads), ("attn_v.weight", kv_heads)];
    tensors::split(list, "attn_qkv.weight", &attention);
    tensors::split(list, "ffn_up.weight", &[("ffn_gate.weight", 1), ("ffn_up.weight", 1)]);
}

fn gguf_rope(keys: &Keys<'_>) -> Result<RopeSettings> {
    if !keys.has_tensor("rope_factors_short.weight") {
        return keys.partial_rope(RopeSettings::USUAL_THETA);
    }
    let magnitude = keys.float("rope.scaling.attn_factor")?.unwrap_or(1.0);
    let long = LongRope { original_context: keys.original_context()?, is_extended: false, magnitude };
    let plain = RopeSettings::plain(keys.float("rope.freq_base")?.unwrap_or(RopeSettings::USUAL_THETA));
    Ok(RopeSettings { scaling: RopeScaling::Long(long), rotary_size: keys.count("rope.dimension_count")?, ..plain })
}

fn read_long_rope(file: &Config, parameters: &Config) -> Result<LongRope> {
    let original_context = file.required(config::ORIGINAL_CONTEXT)?;
    let growth = file.required("max_position_embeddings")? as f64 / original_context as f64;
    let factor = parameters.float("factor")?.map_or(growth, f64::from).max(1.0);
    let usual_magnitude = libm::sqrt(1.0 + libm::log(factor) / libm::log(original_context as f64)) as f32;
    let magnitude = parameters.float("attention_factor")?.unwrap_or(usual_magnitude);
    Ok(LongRope { original_context, is_extended: false, magnitude })
}

fn factors(parameters: &Config, key: &str) -> Result<Vec<f32>> {
    let list = parameters.get(key).and_then(|list| list.as_array()).filter(|list| !list.is_empty());
    let numbers = list.and_then(|list| list.iter().map(|item| Some(item.as_f64()? as f32)).collect());
    numbers.ok_or_else(|| error!(InvalidModel, "config.json: LongRoPE's {key} is not a list of numbers"))
}
