//! What a LoRA adapter's files say besides its tensors.

use crate::error::{Result, bail};
use crate::format::Config;
use crate::format::gguf::{Header, Value as GgufValue};
use serde_json::Value;

/// Each of these makes an adapter more than a sum of two small matrices' product, unless it is unset.
const OTHER_METHODS: [&str; 11] = [
    "use_dora",
    "use_qalora",
    "use_bdlora",
    "lora_bias",
    "modules_to_save",
    "target_parameters",
    "trainable_token_indices",
    "alora_invocation_tokens",
    "layer_replication",
    "arrow_config",
    "kasa_config",
];
/// The other ways to begin an adapter, such as PiSSA, change the base model.
const PLAIN_BEGINNINGS: [&str; 5] = ["gaussian", "eva", "orthogonal", "mica", "nora"];

pub enum AdapterSettings {
    Peft(Config),
    Gguf { architecture: String, alpha: Option<f32> },
}

impl AdapterSettings {
    pub const PEFT_FILE: &str = "adapter_config.json";

    pub fn from_peft(config: Config) -> Result<Self> {
        let is_set = |value: &Value| *value != false && value.as_array().is_none_or(|list| !list.is_empty());
        let is_other = |(key, value): &(&String, &Value)| match key.as_str() {
            "peft_type" => *value != "LORA",
            "init_lora_weights" => value.as_str().is_some_and(|name| !PLAIN_BEGINNINGS.contains(&name)),
            key => OTHER_METHODS.contains(&key) && config.get(key).is_some_and(is_set),
        };
        if let Some((key, value)) = config.0.iter().find(is_other) {
            bail!(UnsupportedArchitecture, "{} sets {key} to {value}; only plain LoRA is supported", Self::PEFT_FILE);
        }
        Ok(Self::Peft(config))
    }

    pub fn from_gguf(header: &Header) -> Result<Self> {
        if header.string("adapter.type")? != Some("lora") {
            bail!(NotAModel, "the file is no LoRA adapter (adapter.type)");
        }
        if header.values.contains_key("adapter.alora.invocation_tokens") {
            bail!(UnsupportedArchitecture, "the adapter has invocation tokens; only plain LoRA is supported");
        }
        let alpha = header.values.get("adapter.lora.alpha").and_then(GgufValue::float).filter(|&alpha| alpha != 0.0);
        Ok(Self::Gguf { architecture: header.architecture()?.to_owned(), alpha })
    }

    /// What the adapter says it was made for.
    pub fn base(&self) -> &str {
        match self {
            Self::Peft(config) => {
                config.get("base_model_name_or_path").and_then(Value::as_str).unwrap_or("no named model")
            }
            Self::Gguf { architecture, .. } => architecture,
        }
    }

    /// `module` is as the file spells it.
    pub(super) fn scale(&self, module: &str, rank: usize) -> Result<f32> {
        let rank = rank as f32;
        let scale = match self {
            Self::Gguf { alpha, .. } => alpha.unwrap_or(rank) / rank,
            Self::Peft(config) if config.flag("use_rslora") == Some(true) => alpha_of(config, module)? / rank.sqrt(),
            Self::Peft(config) => alpha_of(config, module)? / rank,
        };
        if !(0.0..=1e4).contains(&scale.abs()) {
            bail!(InvalidModel, "the adapter's scale is {scale}");
        }
        Ok(scale)
    }
}

fn alpha_of(config: &Config, module: &str) -> Result<f32> {
    let patterns = config.section("alpha_pattern");
    for key in patterns.0.keys() {
        let name = key.strip_prefix('^').unwrap_or(key);
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte)) {
            bail!(
                UnsupportedArchitecture,
                "alpha_pattern has the expression {key:?}; only modules' names are supported"
            );
        }
        if module.strip_suffix(name).is_some_and(|before| before.is_empty() || name == key && before.ends_with('.')) {
            return Ok(patterns.float(key)?.unwrap_or(0.0));
        }
    }
    Ok(config.float("lora_alpha")?.unwrap_or(8.0))
}
