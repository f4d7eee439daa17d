//! The fields of config.json that mean the same for every architecture, as Transformers 4 and 5 write them.

use crate::error::{Error, Result, bail, error};
use crate::format::Config;
use crate::models::Settings;
use crate::models::settings::{USUAL_RMS_EPSILON, layers};
use crate::plan::{Layer, Mixture, RopeScaling, RopeSettings, Routing, Yarn};
use serde_json::Value;

pub const FULL: &str = "full_attention";
pub const SLIDING: &str = "sliding_attention";
pub const ORIGINAL_CONTEXT: &str = "original_max_position_embeddings";
const ROTARY_SHARE: &str = "partial_rotary_factor";

/// What `per_layer_config` may set.
const PER_LAYER_KEYS: [&str; 3] = ["intermediate_size", "num_key_value_heads", "head_dim"];

/// Multimodal checkpoints leave out whatever equals their class's default.
pub fn set_defaults(config: &mut Config, defaults: &[(&str, f64)]) {
    for &(key, value) in defaults {
        config.set_default(key, value);
    }
}

/// Gives the value of each of a model's own keys to the key that other models use.
pub fn set_aliases(config: &mut Config, aliases: &[(&str, &str)]) {
    for &(own, usual) in aliases {
        if let Some(value) = config.get(own).cloned() {
            config.set_default(usual, value);
        }
    }
}

/// `layer` reads the layer of an index.
pub fn settings(
    config: &Config,
    architecture: &'static str,
    layer: impl Fn(usize) -> Result<Layer>,
) -> Result<Settings> {
    refuse_unsupported(config)?;
    let layers = layers(config.required("num_hidden_layers")?, layer)?;
    let epsilon = config.float("rms_norm_eps")?.unwrap_or(USUAL_RMS_EPSILON);
    let context = config.count("max_position_embeddings")?.unwrap_or(2048);
    Ok(Settings::plain(architecture, config.required("hidden_size")?, layers, epsilon, context))
}

pub fn layer(config: &Config, index: usize, window: Option<usize>, rope: RopeSettings) -> Result<Layer> {
    let width = config.required("hidden_size")?;
    let heads = config.required("num_attention_heads")?;
    let overrides = config.get("per_layer_config").and_then(Value::as_object);
    let own = overrides.and_then(|all| all.iter().find(|(key, _)| key.parse() == Ok(index))?.1.as_object());
    let own = Config(own.cloned().unwrap_or_default());
    let is_unread = |key: &str, value: &Value| !PER_LAYER_KEYS.contains(&key) && config.0.get(key) != Some(value);
    if let Some((key, value)) = own.0.iter().find(|(key, value)| is_unread(key, value)) {
        return Err(unsupported(&format!("per_layer_config.{index}.{key}"), value));
    }
    let size = |key: &str| Ok::<_, Error>(own.count(key)?.or(config.count(key)?));
    let feed_forward = size("intermediate_size")?.ok_or_else(|| lacks("intermediate_size"))?;
    let kv_heads = size("num_key_value_heads")?.unwrap_or(heads);
    let head_size = size("head_dim")?.unwrap_or(width / heads.max(1));
    Ok(Layer { window, ..Layer::plain(feed_forward, heads, kv_heads, head_size, rope) })
}

/// Makes a layer's feed-forward block a mixture.
pub fn add_experts(config: &Config, layer: &mut Layer, routing: Routing) -> Result<()> {
    layer.feed_forward = config.required("moe_intermediate_size")?;
    let experts = config.required("num_experts")?;
    layer.mixture =
        Some(Mixture { experts, used: config.required("num_experts_per_tok")?, shared_width: None, routing });
    Ok(())
}

/// A layer's entry in `layer_types`, which has to be one of `known`. `None` if the file has no such list.
pub fn layer_type(config: &Config, index: usize, known: &[&'static str]) -> Result<Option<&'static str>> {
    let Some(types) = config.get("layer_types") else { return Ok(None) };
    let found = known.iter().find(|&name| types[index] == *name);
    found.map(|&name| Some(name)).ok_or_else(|| unsupported(&format!("layer_types[{index}]"), &types[index]))
}

/// Whether a list of layers' numbers has this one. `None` if the file has no such list.
pub fn lists_layer(config: &Config, key: &str, index: usize) -> Option<bool> {
    config.get(key).map(|_| config.ids(key).contains(&(index as u32)))
}

/// The window of a layer that slides. `by_index` says whether it does in a file that has no `layer_types`.
pub fn window(config: &Config, index: usize, by_index: impl FnOnce() -> Result<bool>) -> Result<Option<usize>> {
    let slides = match layer_type(config, index, &[SLIDING, FULL])? {
        Some(name) => name == SLIDING,
        None => by_index()?,
    };
    if slides { config.count("sliding_window") } else { Ok(None) }
}

/// The same for a model whose windows are off unless `use_sliding_window` is set.
pub fn optional_window(
    config: &Config,
    index: usize,
    by_index: impl FnOnce() -> Result<bool>,
) -> Result<Option<usize>> {
    if config.flag("use_sliding_window") == Some(true) { window(config, index, by_index) } else { Ok(None) }
}

/// For a model with one RoPE for all of its layers.
pub fn rope(config: &Config) -> Result<RopeSettings> {
    rope_from(&rope_parameters(config)?, config.float("rope_theta")?)
}

pub fn rope_parameters(config: &Config) -> Result<Config> {
    let mut parameters = with_scaling(config.section("rope_parameters"), config);
    if let Some(nested) = parameters.get(FULL) {
        return Err(unsupported("rope_parameters.full_attention", nested));
    }
    if rope_type(&parameters) == Some("yarn") {
        parameters.set_default(ORIGINAL_CONTEXT, config.count("max_position_embeddings")?);
    }
    Ok(parameters)
}

/// For a model whose RoPE may leave out the end of each head. `parameters` is from [`rope_parameters`].
pub fn partial_rope(config: &Config, mut parameters: Config, head_size: usize) -> Result<RopeSettings> {
    if rope_type(&parameters) == Some("proportional") {
        return Err(unsupported("rope_type", &"proportional".into()));
    }
    let share = parameters.get(ROTARY_SHARE).or(config.get(ROTARY_SHARE)).and_then(Value::as_f64).unwrap_or(1.0);
    parameters.0.remove(ROTARY_SHARE);
    let rotary_size = Some((head_size as f64 * share) as usize);
    Ok(RopeSettings { rotary_size, ..rope_from(&parameters, config.float("rope_theta")?)? })
}

/// Lays Transformers 4's `rope_scaling` over Transformers 5's `parameters`.
pub fn with_scaling(mut parameters: Config, config: &Config) -> Config {
    for (key, value) in config.section("rope_scaling").0 {
        parameters.0.insert(if key == "type" { "rope_type".to_owned() } else { key }, value);
    }
    parameters
}

pub fn rope_type(parameters: &Config) -> Option<&str> {
    parameters.get("rope_type").or(parameters.get("type")).and_then(Value::as_str)
}

/// `theta` is where Transformers 4 has it, outside the parameters.
pub fn rope_from(parameters: &Config, theta: Option<f32>) -> Result<RopeSettings> {
    let theta = parameters.float("rope_theta")?.or(theta);
    let mut rope = RopeSettings::plain(theta.unwrap_or(RopeSettings::USUAL_THETA));
    let required = |key: &str| parameters.float(key)?.ok_or_else(|| lacks(&format!("RoPE's {key}")));
    // Transformers passes over this factor in plain RoPE, and shortens the frequencies by it in these.
    let is_scaled = matches!(rope_type(parameters), Some("linear" | "llama3" | "yarn"));
    if let Some(share) = parameters.get(ROTARY_SHARE).filter(|&share| is_scaled && share != 1.0) {
        return Err(unsupported(ROTARY_SHARE, share));
    }
    match rope_type(parameters) {
        None | Some("default") => {}
        Some("linear") => rope.scaling = RopeScaling::Linear(required("factor")?),
        Some("proportional") => {
            rope.fraction = parameters.float(ROTARY_SHARE)?.unwrap_or(1.0);
            rope.scaling = RopeScaling::Linear(parameters.float("factor")?.unwrap_or(1.0));
        }
        Some("llama3") => {
            rope.scaling = RopeScaling::Llama3 {
                turns: [required("low_freq_factor")?, required("high_freq_factor")?],
                factor: required("factor")?,
                original_context: required(ORIGINAL_CONTEXT)?,
            }
        }
        Some("yarn") => {
            rope.scaling = RopeScaling::Yarn(yarn(parameters, required("factor")?, required(ORIGINAL_CONTEXT)?)?)
        }
        Some(kind) => bail!(UnsupportedArchitecture, "RoPE scaling ({kind}) is not supported"),
    }
    Ok(rope)
}

fn yarn(parameters: &Config, factor: f32, original_context: f32) -> Result<Yarn> {
    // Transformers takes a zero for an absent number.
    let given = |key| Ok::<_, Error>(parameters.float(key)?.filter(|&number| number != 0.0));
    let usual_magnitude = match given("mscale")?.zip(given("mscale_all_dim")?) {
        Some((above, below)) => Yarn::usual_magnitude(factor, above) / Yarn::usual_magnitude(factor, below),
        None => Yarn::usual_magnitude(factor, 1.0),
    };
    let [slow, fast] = Yarn::USUAL_TURNS;
    Ok(Yarn {
        factor,
        turns: [given("beta_slow")?.unwrap_or(slow), given("beta_fast")?.unwrap_or(fast)],
        original_context,
        truncates: parameters.flag("truncate") != Some(false),
        magnitude: parameters.float("attention_factor")?.unwrap_or(usual_magnitude),
    })
}

/// `names` all mean the one activation that the forward pass has.
pub fn require_activation(config: &Config, key: &str, names: &[&str]) -> Result<()> {
    match config.get(key) {
        Some(activation) if names.iter().all(|name| activation != name) => {
            bail!(UnsupportedArchitecture, "the activation {activation} is not supported; {} is", names[0])
        }
        _ => Ok(()),
    }
}

/// Refuses a switch that asks for something that is not implemented. `plain` is the value that leaves it off.
pub fn require_plain(config: &Config, key: &str, plain: impl Into<Value>) -> Result<()> {
    match config.get(key) {
        Some(value) if *value != plain.into() => Err(unsupported(key, value)),
        _ => Ok(()),
    }
}

/// The key that lets a text's tokens see those after them, if one does.
pub fn bidirectional_key(config: &Config) -> Option<&'static str> {
    const GEMMAS: &str = "use_bidirectional_attention";
    // Its other value, "vision", concerns only images.
    if config.get(GEMMAS).is_some_and(|mode| mode == true || mode == "all") {
        return Some(GEMMAS);
    }
    (config.flag("is_causal") == Some(false)).then_some("is_causal")
}

fn refuse_unsupported(config: &Config) -> Result<()> {
    if let Some(quantization) = config.get("quantization_config") {
        let method = quantization.get("quant_method").unwrap_or(quantization);
        bail!(UnsupportedFormat, "the weights are quantised with {method}; use the unquantised folder or a GGUF file");
    }
    require_plain(config, "add_cross_attention", false)?;
    require_plain(config, "attn_logit_softcapping", Value::Null)
}

fn unsupported(key: &str, value: &Value) -> Error {
    error!(UnsupportedArchitecture, "config.json sets {key} to {value}, which is not supported")
}

fn lacks(key: &str) -> Error {
    error!(InvalidModel, "config.json lacks {key}")
}
