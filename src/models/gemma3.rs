//! Gemma 3: a norm before and after each block, normed heads, mostly sliding windows, and a GELU-gated feed-forward.

use super::common::{Keys, config, finish_decoder, self_attention};
use super::settings::ends_period;
use super::{Architecture, Settings, TensorNames, llama};
use crate::error::Result;
use crate::exact::Activation::Gelu;
use crate::format::{Arrangement, Config, Tensor};
use crate::plan::{Builder, HeadNorms, Layer, Plan, RopeScaling, RopeSettings, Span};

const NAME: &str = "gemma3";
/// The last layer of each run of this many sees the whole context.
const WINDOW_PERIOD: usize = 6;
const LAYERS_OF_27B: usize = 62;
/// The layer counts of the 4B, 12B and 27B models, which divide their full layers' frequencies by 8.
const SCALED_SIZES: [usize; 3] = [34, 48, LAYERS_OF_27B];
/// RoPE's base in the full layers.
const THETA: f64 = 1e6;

/// Ollama's spellings of RoPE's bases.
const GLOBAL_BASE: &str = "rope.global.freq_base";
const LOCAL_BASE: &str = "rope.local.freq_base";

/// Gemma 4 has these too.
pub const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 2304.0),
    ("intermediate_size", 9216.0),
    ("num_attention_heads", 8.0),
    ("num_key_value_heads", 4.0),
    ("head_dim", 256.0),
    ("max_position_embeddings", 131_072.0),
    ("rope_theta", THETA),
];
const OWN_DEFAULTS: &[(&str, f64)] = &[("num_hidden_layers", 26.0), ("sliding_window", 4096.0)];

/// These go before Llama's, where the first is the feed-forward's norm.
pub const TENSORS: TensorNames = &[
    ("post_attention_layernorm", "post_attention_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
];

pub struct Gemma3;

impl Architecture for Gemma3 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "gemma3_text"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        // A file without a window is one whose layers are all full.
        let mut settings = read_gguf(keys, NAME, None)?;
        if is_from_ollama(keys) {
            correct_ollamas(&mut settings, keys);
        }
        // No key says that the 27B model scales its scores by another size than the head's.
        if settings.layers.len() == LAYERS_OF_27B {
            for layer in &mut settings.layers {
                layer.score_divisor = Some((settings.width / layer.heads.max(1)) as f32);
            }
        }
        Ok(settings)
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        config::set_defaults(&mut file, OWN_DEFAULTS);
        let mut settings = read_config(&file, NAME, |index| {
            let window = window(&file, index)?;
            let rope = if window.is_some() { sliding_rope(&file)? } else { full_rope(&file)? };
            let score_divisor = Some(file.float("query_pre_attn_scalar")?.unwrap_or(256.0));
            Ok(Layer { score_divisor, ..config::layer(&file, index, window, rope)? })
        })?;
        if file.flag("use_bidirectional_attention") == Some(true) {
            centre_windows(&mut settings);
        }
        Ok(settings)
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, llama::TENSORS]
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, _: &Config) {
        for tensor in tensors.iter_mut().filter(|tensor| tensor.name.contains("norm.")) {
            tensor.arrangement = Arrangement::LessOne;
        }
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        if settings.embedding.is_some_and(|embedding| embedding.is_bidirectional) {
            plan.attend_bidirectionally();
        }
        let mut residual = plan.embed(settings.width, (settings.width as f32).sqrt())?;
        for (index, layer) in settings.layers.iter().enumerate() {
            let plan = &mut plan.scope(format!("blk.{index}"));
            let normed = plan.rms_norm(residual, "attn_norm")?;
            let attended = self_attention(plan, layer, normed, HeadNorms::QueriesAndKeys)?;
            residual = after_attention(plan, layer, residual, attended.output, None)?;
        }
        finish_decoder(plan, settings, residual)
    }
}

/// EmbeddingGemma sees half of a window on each side of a query.
pub fn centre_windows(settings: &mut Settings) {
    for layer in &mut settings.layers {
        layer.reach = layer.window.map(|window| window / 2);
    }
}

/// llama.cpp's converter writes none of these keys, and always the epsilon.
fn is_from_ollama(keys: &Keys<'_>) -> bool {
    let marks = [GLOBAL_BASE, LOCAL_BASE, "mm.tokens_per_image", "vision.block_count"];
    marks.iter().any(|name| keys.has(name)) || !keys.has(Keys::RMS_EPSILON)
}

/// Ollama's converter leaves out the larger models' RoPE scaling, and once wrote a soft cap of 30 where there is none.
fn correct_ollamas(settings: &mut Settings, keys: &Keys<'_>) {
    if keys.has(GLOBAL_BASE) && settings.soft_cap == Some(30.0) {
        settings.soft_cap = None;
    }
    let names_scaling = keys.has("rope.scaling.type") || keys.has("rope.scaling.factor");
    if !names_scaling && SCALED_SIZES.contains(&settings.layers.len()) {
        for layer in settings.layers.iter_mut().filter(|layer| layer.window.is_none()) {
            layer.rope.scaling = RopeScaling::Linear(8.0);
        }
    }
}

// Gemma 4 shares what follows.

pub fn read_gguf(keys: &Keys<'_>, name: &'static str, default_window: Option<usize>) -> Result<Settings> {
    const PATTERN: &str = "attention.sliding_window_pattern";
    let full_rope = keys.rope(keys.float(GLOBAL_BASE)?.unwrap_or(THETA as f32))?;
    let sliding_theta = keys.float("rope.freq_base_swa")?.or(keys.float(LOCAL_BASE)?);
    let sliding_rope = RopeSettings::plain(sliding_theta.unwrap_or(RopeSettings::USUAL_THETA));
    let window = keys.count("attention.sliding_window")?.or(default_window).filter(|&window| window > 0);
    let settings = keys.settings(name, keys.rms_epsilon()?, |index| {
        let slides = if keys.is_list(PATTERN) {
            keys.of_layer(PATTERN, index)? != Some(0)
        } else {
            !ends_period(index, keys.count(PATTERN)?.unwrap_or(WINDOW_PERIOD))
        };
        if slides && window.is_some() {
            keys.layer(index, window, sliding_rope)
        } else {
            keys.layer(index, None, full_rope)
        }
    })?;
    Ok(Settings { soft_cap: keys.float("final_logit_softcapping")?.filter(|&cap| cap != 0.0), ..settings })
}

pub fn read_config(file: &Config, name: &'static str, layer: impl Fn(usize) -> Result<Layer>) -> Result<Settings> {
    config::require_activation(file, "hidden_activation", &["gelu_pytorch_tanh", "gelu_new"])?;
    let settings = config::settings(file, name, layer)?;
    Ok(Settings { soft_cap: file.float("final_logit_softcapping")?, ..settings })
}

pub fn window(file: &Config, index: usize) -> Result<Option<usize>> {
    let period = || Ok::<_, crate::Error>(file.count("sliding_window_pattern")?.unwrap_or(WINDOW_PERIOD));
    config::window(file, index, || Ok(!ends_period(index, period()?)))
}

/// Transformers 5 nests RoPE's parameters by the kind of layer.
pub fn sliding_rope(file: &Config) -> Result<RopeSettings> {
    let parameters = file.section("rope_parameters").section("sliding_attention");
    config::rope_from(&parameters, file.float("rope_local_base_freq")?)
}

pub fn full_rope_parameters(file: &Config) -> Config {
    config::with_scaling(file.section("rope_parameters").section("full_attention"), file)
}

pub fn full_rope(file: &Config) -> Result<RopeSettings> {
    config::rope_from(&full_rope_parameters(file), file.float("rope_theta")?)
}

/// The rest of a layer. `scale` names a number that its result is multiplied by.
pub fn after_attention(
    plan: &mut Builder<'_>,
    layer: &Layer,
    residual: Span,
    attended: Span,
    scale: Option<&str>,
) -> Result<Span> {
    let residual = add_normed(plan, residual, attended, ["attn_output", "post_attention_norm"], None)?;
    let normed = plan.rms_norm(residual, "ffn_norm")?;
    let hidden = plan.gated(normed, Gelu, ["ffn_gate", "ffn_up"], layer.feed_forward)?;
    add_normed(plan, residual, hidden, ["ffn_down", "post_ffw_norm"], scale)
}

/// (residual + norm(matrix × input)) * scale.
pub fn add_normed(
    plan: &mut Builder<'_>,
    residual: Span,
    input: Span,
    [matrix, norm]: [&str; 2],
    scale: Option<&str>,
) -> Result<Span> {
    let input = plan.pack(input);
    let [product] = plan.project(input, [(matrix, residual.width())])?;
    let mut rows = plan.rows(product).rms_norm(norm)?.plus(residual);
    if let Some(scale) = scale {
        rows = rows.times_learned(scale)?;
    }
    Ok(rows.finish())
}
