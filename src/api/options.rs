//! What a caller chooses at load.

use super::{EventHandler, Route};
use crate::backend::MAX_SEQUENCES;
use crate::backend::gpu::DeviceOptions;
use crate::error::{Result, error};
use crate::quant::Format;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

pub const DEFAULT_HUB: &str = "https://huggingface.co";
const MAX_THREADS: usize = 256;
const MAX_CACHE_TOKENS: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(
    all(feature = "cli", not(target_arch = "wasm32")),
    derive(clap::ValueEnum),
    value(rename_all = "snake_case")
)]
#[serde(rename_all = "lowercase")]
pub enum Quantize {
    #[default]
    Q8_0,
    Q4_0,
    None,
}

impl Quantize {
    pub(crate) fn format(self) -> Option<Format> {
        match self {
            Self::Q8_0 => Some(Format::Q8_0),
            Self::Q4_0 => Some(Format::Q4_0),
            Self::None => None,
        }
    }
}

/// `quantize` as JS and the command line spell it. [`Quantize`] cannot grow, since programs may match on all of it.
#[derive(Clone, Copy, Default, Deserialize)]
#[cfg_attr(
    all(feature = "cli", not(target_arch = "wasm32")),
    derive(clap::ValueEnum),
    value(rename_all = "snake_case")
)]
#[serde(rename_all = "lowercase")]
pub enum QuantizeName {
    #[default]
    Q8_0,
    Q4_0,
    Int8,
    None,
}

impl QuantizeName {
    /// [`LoadOptions::quantize`] and [`LoadOptions::integer_encoder`].
    pub fn meaning(self) -> (Quantize, bool) {
        match self {
            Self::Q8_0 => (Quantize::Q8_0, false),
            Self::Q4_0 => (Quantize::Q4_0, false),
            Self::Int8 => (Quantize::Q8_0, true),
            Self::None => (Quantize::None, false),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Limits {
    /// Whatever the GPU offers.
    #[default]
    Adapter,
    /// Only what every WebGPU device has.
    Default,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum SamplerPlace {
    /// Where the model runs, if the sampler works there.
    #[default]
    Auto,
    Cpu,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
pub enum CachePolicy {
    /// Keep downloads, and use them without asking the server.
    #[default]
    On,
    Off,
    /// First ask the server whether the files have changed.
    Update,
}

/// docs/api.md describes each option.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    pub route: Route,
    pub quantize: Quantize,
    /// Makes all of an encoder's matrices integers. With the default `quantize`, this is `quantize: "int8"`.
    pub integer_encoder: bool,
    pub context_length: Option<usize>,
    pub threads: Option<usize>,
    pub limits: Limits,
    pub kernels: Option<String>,
    pub require_exact: bool,
    pub sampler: SamplerPlace,
    /// On unless it is `Some(false)`.
    pub speculate: Option<bool>,
    pub max_queue: Option<usize>,
    pub max_sequences: Option<usize>,
    pub cache_tokens: Option<usize>,
    /// Jinja source, in place of the model's own.
    pub chat_template: Option<String>,
    /// Fields for the requests that leave them out.
    pub defaults: Map<String, Value>,
    /// The source of each LoRA adapter, by the name that a request's `model` chooses it with.
    pub adapters: BTreeMap<String, String>,
    /// With `"image"` among them, the vision tower is loaded at once, and not at the first image.
    pub inputs: Vec<String>,
    /// The source of a GGUF model's vision tower, in place of the one in its repository or folder.
    pub mmproj: Option<String>,
    pub hub: Option<String>,
    pub token: Option<String>,
    pub cache: CachePolicy,
    pub on_event: Option<EventHandler>,
    #[doc(hidden)]
    pub testing: Testing,
}

/// Switches that let tests reach paths which the devices at hand would not take.
#[derive(Clone, Debug, Default)]
pub struct Testing {
    pub software_counts_as_gpu: bool,
    pub batch: Option<usize>,
    pub keeps_table_stored: bool,
    pub device: DeviceOptions,
}

impl LoadOptions {
    /// Reads the options of the JS API, where null means the default.
    pub fn from_json(json: &Value) -> Result<Self> {
        fn option<T: serde::de::DeserializeOwned + Default>(json: &Value, name: &str) -> Result<T> {
            let value = Option::deserialize(&json[name]);
            Ok(value.map_err(|cause| error!(InvalidOption, "{name}: {cause}").with_param(name))?.unwrap_or_default())
        }
        // The package acts on this one, before there is a module to ask.
        option::<bool>(json, "relaxedSimd")?;
        let cache = match &json["cache"] {
            Value::Null | Value::Bool(true) => CachePolicy::On,
            Value::Bool(false) => CachePolicy::Off,
            policy if policy == "update" => CachePolicy::Update,
            _ => return Err(error!(InvalidOption, "cache must be true, false or \"update\"").with_param("cache")),
        };
        let (quantize, integer_encoder) = option::<QuantizeName>(json, "quantize")?.meaning();
        Ok(Self {
            cache,
            on_event: None,
            route: option(json, "route")?,
            quantize,
            integer_encoder,
            context_length: option(json, "contextLength")?,
            threads: option(json, "threads")?,
            limits: option(json, "limits")?,
            kernels: option(json, "kernels")?,
            require_exact: option(json, "requireExact")?,
            sampler: option(json, "sampler")?,
            speculate: option(json, "speculate")?,
            max_queue: option(json, "maxQueue")?,
            max_sequences: option(json, "maxSequences")?,
            cache_tokens: option(json, "cacheTokens")?,
            chat_template: option(json, "chatTemplate")?,
            defaults: match &json["defaults"] {
                Value::Null => Map::new(),
                Value::Object(fields) => fields.clone(),
                _ => return Err(error!(InvalidOption, "defaults must be an object").with_param("defaults")),
            },
            inputs: option(json, "inputs")?,
            // The package names these one by one, since a source may be files.
            adapters: BTreeMap::new(),
            mmproj: None,
            hub: option(json, "hub")?,
            token: option(json, "token")?,
            testing: Testing::default(),
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (name, value, range) in [
            ("contextLength", self.context_length, 2..=crate::format::MAX_DIMENSION),
            ("threads", self.threads, 1..=MAX_THREADS),
            ("maxQueue", self.max_queue, 1..=1 << 16),
            ("maxSequences", self.max_sequences, 1..=MAX_SEQUENCES),
            ("cacheTokens", self.cache_tokens, 2..=MAX_CACHE_TOKENS),
        ] {
            if let Some(value) = value.filter(|value| !range.contains(value)) {
                let (least, most) = range.into_inner();
                return Err(
                    error!(InvalidOption, "{name} must be from {least} to {most}, but it is {value}").with_param(name)
                );
            }
        }
        if let Some(other) = self.inputs.iter().find(|&input| input != "text" && input != "image") {
            return Err(
                error!(InvalidOption, "inputs may have text and image, but not {other:.40}").with_param("inputs")
            );
        }
        self.device().map(drop)
    }

    pub(crate) fn wants_tower(&self) -> bool {
        self.inputs.iter().any(|input| input == "image")
    }

    pub(crate) fn device(&self) -> Result<DeviceOptions> {
        Ok(DeviceOptions {
            default_limits: self.limits == Limits::Default,
            forced: self.kernels.as_deref().unwrap_or_default().parse()?,
            ..self.testing.device.clone()
        })
    }

    /// Without a closing slash.
    pub(crate) fn hub(&self) -> &str {
        self.hub.as_deref().unwrap_or(DEFAULT_HUB).trim_end_matches('/')
    }
}
