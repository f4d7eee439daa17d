//! config.json, as Transformers 4 and 5 write it. What it leaves out is the default of the model's class.

use super::Config;
use crate::error::{Error, Result, bail, error};
use crate::format::settings::{ends_period, layers};
use crate::format::{Embedding, Layer, Pooling, RopeScaling, RopeSettings, Settings};
use serde_json::Value;

/// The classes' defaults that matter here. Multimodal checkpoints leave out whatever equals them.
fn defaults(architecture: &str) -> &'static [(&'static str, f64)] {
    match architecture {
        "smollm3" => &[("rope_theta", 2e6), ("num_key_value_heads", 4.0), ("max_position_embeddings", 32_768.0)],
        "qwen2" => &[("max_position_embeddings", 32_768.0)],
        "qwen3" => &[("head_dim", 128.0), ("max_position_embeddings", 32_768.0)],
        "gemma3" | "gemma4" => &[
            ("hidden_size", 2304.0),
            ("intermediate_size", 9216.0),
            ("num_attention_heads", 8.0),
            ("num_key_value_heads", 4.0),
            ("head_dim", 256.0),
            ("max_position_embeddings", 131_072.0),
            ("rope_theta", 1e6),
        ],
        "gpt2" => &[("rms_norm_eps", 1e-5), ("max_position_embeddings", 1024.0)],
        "bert" => &[("rms_norm_eps", 1e-12), ("max_position_embeddings", 512.0)],
        _ => &[],
    }
}

/// GPT-2's and BERT's names, and everyone else's.
const OLD_NAMES: [(&str, &str); 8] = [
    ("n_embd", "hidden_size"),
    ("n_layer", "num_hidden_layers"),
    ("n_head", "num_attention_heads"),
    ("n_inner", "intermediate_size"),
    ("n_positions", "max_position_embeddings"),
    ("layer_norm_epsilon", "rms_norm_eps"),
    ("layer_norm_eps", "rms_norm_eps"),
    ("activation_function", "hidden_act"),
];

/// Switches for what is not implemented, and the value that leaves each off.
const UNSUPPORTED: [(&str, bool); 5] = [
    ("enable_moe_block", false),
    ("attention_k_eq_v", false),
    ("add_cross_attention", false),
    ("scale_attn_by_inverse_layer_idx", false),
    ("scale_attn_weights", true),
];

pub fn settings(file: &Config) -> Result<Settings> {
    let (architecture, mut config) = (file.architecture()?, Config(file.0.clone()));
    let renamed = OLD_NAMES.iter().filter_map(|&(old, new)| Some((new, file.get(old)?.clone())));
    for (key, value) in renamed.chain(defaults(architecture).iter().map(|&(key, value)| (key, value.into()))) {
        if config.get(key).is_none() {
            config.0.insert(key.to_owned(), value);
        }
    }
    let model = Model { config, architecture };
    model.refuse_unsupported()?;
    let (config, is_gemma4) = (&model.config, architecture == "gemma4");
    let count = match config.count("num_hidden_layers")? {
        None if model.is_gemma() => {
            if is_gemma4 {
                30
            } else {
                26
            }
        }
        _ => model.required("num_hidden_layers")?,
    };
    Settings {
        architecture: architecture.to_owned(),
        width: model.required("hidden_size")?,
        layers: layers(count, |index| model.layer(index, count))?,
        per_layer_width: if is_gemma4 { config.count("hidden_size_per_layer_input")?.unwrap_or(256) } else { 0 },
        norm_epsilon: config.float("rms_norm_eps")?.unwrap_or(1e-6),
        soft_cap: config.float("final_logit_softcapping")?.filter(|_| model.is_gemma()),
        trained_context: config.count("max_position_embeddings")?.unwrap_or(2048),
        // What sentence-transformers does with a bare BERT. modules.json overrides it.
        embedding: (architecture == "bert").then_some(Embedding {
            pooling: Pooling::Mean,
            normalizes: false,
            max_tokens: None,
        }),
    }
    .checked()
}

struct Model<'a> {
    config: Config,
    architecture: &'a str,
}

impl Model<'_> {
    fn is_gemma(&self) -> bool {
        self.architecture.starts_with("gemma")
    }

    fn required(&self, key: &str) -> Result<usize> {
        self.config.count(key)?.ok_or_else(|| lacks(key))
    }

    fn layer(&self, index: usize, count: usize) -> Result<Layer> {
        let (config, is_gemma4) = (&self.config, self.architecture == "gemma4");
        let (width, heads) = (self.required("hidden_size")?, self.required("num_attention_heads")?);
        let has_rope = match (self.architecture, config.get("no_rope_layers")) {
            // Despite its name, the list marks the layers that have RoPE.
            ("smollm3", Some(list)) => list[index] != 0,
            ("smollm3", None) => !ends_period(index, config.count("no_rope_layer_interval")?.unwrap_or(4)),
            (name, _) => name != "gpt2" && name != "bert",
        };
        let window = self.window(index, count, has_rope)?;
        let overrides = config.get("per_layer_config").and_then(Value::as_object);
        let own = overrides.and_then(|all| all.iter().find(|(key, _)| key.parse() == Ok(index))?.1.as_object());
        let own = Config(own.cloned().unwrap_or_default());
        let size = |key: &str| Ok::<_, Error>(own.count(key)?.or(config.count(key)?));
        let shares_cache = is_gemma4 && config.count("num_kv_shared_layers")?.unwrap_or(0) >= count - index;
        let is_doubled = shares_cache && config.flag("use_double_wide_mlp") == Some(true);
        Ok(Layer {
            feed_forward: match size("intermediate_size")? {
                Some(size) => size.saturating_mul(if is_doubled { 2 } else { 1 }),
                None if self.architecture == "gpt2" => width.saturating_mul(4),
                None => return Err(lacks("intermediate_size")),
            },
            heads,
            kv_heads: size("num_key_value_heads")?.unwrap_or(heads),
            head_size: match is_gemma4 && window.is_none() && overrides.is_none() {
                true => config.count("global_head_dim")?.unwrap_or(512),
                false => size("head_dim")?.unwrap_or(width / heads.max(1)),
            },
            window,
            rope: if has_rope { self.rope(window.is_some())? } else { RopeSettings::NONE },
            score_divisor: match self.architecture {
                "gemma3" => Some(config.float("query_pre_attn_scalar")?.unwrap_or(256.0)),
                _ => is_gemma4.then_some(1.0),
            },
            shares_cache,
        })
    }

    fn window(&self, index: usize, count: usize, has_rope: bool) -> Result<Option<usize>> {
        let (config, is_gemma4) = (&self.config, self.architecture == "gemma4");
        let slides = match (config.get("layer_types"), self.architecture) {
            (_, "llama" | "gpt2" | "bert") => false,
            _ if is_gemma4 && index + 1 == count => false,
            _ if !self.is_gemma() && config.flag("use_sliding_window") != Some(true) => false,
            (Some(types), _) => types[index] == "sliding_attention",
            (None, "smollm3") => !has_rope,
            (None, "qwen2" | "qwen3") => index >= config.count("max_window_layers")?.unwrap_or(28),
            (None, _) => !ends_period(index, config.count("sliding_window_pattern")?.unwrap_or(6)),
        };
        let default = self.is_gemma().then_some(if is_gemma4 { 512 } else { 4096 });
        Ok(config.count("sliding_window")?.or(default).filter(|_| slides))
    }

    fn rope(&self, slides: bool) -> Result<RopeSettings> {
        let (config, is_local) = (&self.config, slides && self.is_gemma());
        // Transformers 5 has `rope_parameters`, which may be nested by the kind of layer.
        let all = config.section("rope_parameters");
        let mut rope = match self.is_gemma() {
            true => all.section(if slides { "sliding_attention" } else { "full_attention" }),
            false => all,
        };
        if !is_local {
            let scaling = config.section("rope_scaling").0.into_iter();
            rope.0
                .extend(scaling.map(|(key, value)| (if key == "type" { "rope_type".to_owned() } else { key }, value)));
        }
        let theta = config.float(if is_local { "rope_local_base_freq" } else { "rope_theta" })?;
        let plain = RopeSettings::plain(rope.float("rope_theta")?.or(theta).unwrap_or(10_000.0));
        let required = |key: &str| rope.float(key)?.ok_or_else(|| lacks(&format!("RoPE's {key}")));
        let fraction = rope.float("partial_rotary_factor")?.unwrap_or(1.0);
        Ok(match rope.get("rope_type").or(rope.get("type")).and_then(Value::as_str) {
            None if self.architecture == "gemma4" && !slides => RopeSettings { fraction: 0.25, ..plain },
            None | Some("default") => plain,
            Some("linear") => RopeSettings { scaling: RopeScaling::Linear(required("factor")?), ..plain },
            Some("proportional") => {
                RopeSettings { fraction, scaling: RopeScaling::Linear(rope.float("factor")?.unwrap_or(1.0)), ..plain }
            }
            Some("llama3") => {
                let turns = [required("low_freq_factor")?, required("high_freq_factor")?];
                let (factor, original_context) = (required("factor")?, required("original_max_position_embeddings")?);
                RopeSettings { scaling: RopeScaling::Llama3 { factor, turns, original_context }, ..plain }
            }
            Some(kind) => bail!(UnsupportedArchitecture, "RoPE scaling ({kind}) is not supported"),
        })
    }

    fn refuse_unsupported(&self) -> Result<()> {
        let config = &self.config;
        if let Some(quantization) = config.get("quantization_config") {
            let method = quantization.get("quant_method").unwrap_or(quantization);
            bail!(
                UnsupportedFormat,
                "the weights are quantised with {method}; use the unquantised folder or a GGUF file"
            );
        }
        let (key, supported) = match self.architecture {
            "gpt2" => ("hidden_act", ["gelu_new", "gelu_pytorch_tanh"]),
            "bert" => ("hidden_act", ["gelu", "gelu_new"]),
            _ if self.is_gemma() => ("hidden_activation", ["gelu_pytorch_tanh", "gelu_new"]),
            _ => ("hidden_act", ["silu", "swish"]),
        };
        if let Some(activation) = config.get(key).filter(|&name| supported.iter().all(|known| name != known)) {
            bail!(UnsupportedArchitecture, "the activation {activation} is not supported; {} is", supported[0]);
        }
        let switched = UNSUPPORTED.iter().find(|&&(key, off)| config.flag(key) == Some(!off)).map(|entry| entry.0);
        let for_bert = [("is_decoder", Value::from(false)), ("position_embedding_type", "absolute".into())];
        let changed = for_bert.into_iter().find(|(key, plain)| config.get(key).is_some_and(|value| value != plain));
        let switched = switched.or(changed.map(|entry| entry.0).filter(|_| self.architecture == "bert"));
        let bidirectional = config.get("use_bidirectional_attention").filter(|&mode| mode == true || mode == "all");
        let capped = config.get("attn_logit_softcapping").map(|_| "attn_logit_softcapping");
        if let Some(key) = switched.or(bidirectional.map(|_| "use_bidirectional_attention")).or(capped) {
            bail!(UnsupportedArchitecture, "config.json sets {key} to {}, which is not supported", config.0[key]);
        }
        Ok(())
    }
}

fn lacks(key: &str) -> Error {
    error!(InvalidModel, "config.json lacks {key}")
}
