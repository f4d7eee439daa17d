//! LFM2 and LFM2.5: Qwen3, with a short gated convolution in the place of most layers' attention.

use super::common::{Keys, add_feed_forward, config, finish_decoder, self_attention, tensors};
use super::{Architecture, Settings, TensorNames, llama};
use crate::error::Result;
use crate::format::{Config, Tensor};
use crate::plan::{Builder, HeadNorms, Layer, Mixer, Operand, Plan, Span};

const NAME: &str = "lfm2";
pub const CONVOLUTION: &str = "conv";
pub const THETA: f64 = 1e6;
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 2560.0),
    ("intermediate_size", 12_288.0),
    ("num_hidden_layers", 32.0),
    ("num_attention_heads", 32.0),
    ("num_key_value_heads", 8.0),
    ("max_position_embeddings", 128_000.0),
    ("rms_norm_eps", 1e-5),
    ("rope_theta", THETA),
    ("conv_L_cache", 3.0),
];

pub const TENSORS: TensorNames = &[
    ("embedding_norm", "output_norm"),
    ("operator_norm", "attn_norm"),
    ("conv.in_proj", "shortconv.in_proj"),
    ("conv.conv", "shortconv.conv"),
    ("conv.out_proj", "shortconv.out_proj"),
    ("self_attn.q_layernorm", "attn_q_norm"),
    ("self_attn.k_layernorm", "attn_k_norm"),
    ("self_attn.out_proj", "attn_output"),
    ("ffn_norm", "ffn_norm"),
    ("feed_forward.w1", "ffn_gate"),
    ("feed_forward.w3", "ffn_up"),
    ("feed_forward.w2", "ffn_down"),
];

pub struct Lfm2;

impl Architecture for Lfm2 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "lfm2_vl"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        keys.settings(NAME, keys.rms_epsilon()?, |index| gguf_layer(keys, index))
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        set_defaults(&mut file);
        let feed_forward = adjusted_width(&file)?;
        config::settings(&file, NAME, |index| Ok(Layer { feed_forward, ..config_layer(&file, index)? }))
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, llama::TENSORS]
    }

    fn arrange_gguf(&self, list: &mut Vec<Tensor>, _: &Settings) {
        // In spite of its name, it is the last norm.
        tensors::rename(list, "token_embd_norm.weight", "output_norm.weight");
        tensors::flatten_taps(list, "shortconv.conv.weight");
    }

    fn arrange_folder(&self, list: &mut Vec<Tensor>, _: &Config) {
        tensors::flatten_taps(list, "shortconv.conv.weight");
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        let mut residual = plan.embed(settings.width, 1.0)?;
        for (index, layer) in settings.layers.iter().enumerate() {
            let plan = &mut plan.scope(format!("blk.{index}"));
            let (mixed, matrix) = operator(plan, layer, residual)?;
            residual = plan.add_projection(residual, mixed, matrix)?;
            residual = add_feed_forward(plan, layer, residual, 1.0)?;
        }
        finish_decoder(plan, settings, residual)
    }
}

/// The file gives the width that a block without a gate would have.
fn adjusted_width(file: &Config) -> Result<usize> {
    let stated = file.count("block_ff_dim")?.unwrap_or(file.required("intermediate_size")?);
    if file.flag("block_auto_adjust_ff_dim") == Some(false) {
        return Ok(stated);
    }
    let width = (stated as f64 * 2.0 / 3.0).floor();
    // A null leaves out the rounding too, where an absent key is 1.
    let Some(multiplier) = file.0.get("block_ffn_dim_multiplier").map_or(Some(1.0), |given| given.as_f64()) else {
        return Ok(width as usize);
    };
    let unit = file.count("block_multiple_of")?.unwrap_or(256) as f64;
    Ok((((multiplier * width).floor() / unit).ceil() * unit) as usize)
}

// The mixtures and LFM3 share what follows.

pub fn set_defaults(file: &mut Config) {
    config::set_aliases(file, &[("norm_eps", "rms_norm_eps")]);
    config::set_defaults(file, DEFAULTS);
}

/// A layer's first block, up to its last matrix, whose name comes with it.
pub fn operator(plan: &mut Builder<'_>, layer: &Layer, residual: Span) -> Result<(Span, &'static str)> {
    let normed = plan.rms_norm(residual, "attn_norm")?;
    let Some(Mixer::Convolution { taps }) = layer.mixer else {
        return Ok((attention(plan, layer, normed)?, "attn_output"));
    };
    let width = residual.width();
    let [joined] = plan.project(normed, [("shortconv.in_proj", 3 * width)])?;
    let thirds = [0, 1, 2].map(|index| joined.piece(index, width));
    Ok((plan.gated_convolution(thirds, "shortconv.conv", taps)?, "shortconv.out_proj"))
}

fn attention(plan: &mut Builder<'_>, layer: &Layer, input: Operand) -> Result<Span> {
    let attended = self_attention(plan, layer, input, HeadNorms::QueriesAndKeys)?.output;
    if !layer.has_head_gates {
        return Ok(attended);
    }
    let [gates] = plan.project(input.unquantised(), [("attn_gate", layer.heads)])?;
    Ok(plan.rows(attended).times_sigmoid(gates, layer.heads).finish())
}

pub fn gguf_layer(keys: &Keys<'_>, index: usize) -> Result<Layer> {
    if keys.of_layer("attention.head_count_kv", index)? != Some(0) {
        return keys.layer(index, None, keys.rope(THETA as f32)?);
    }
    let taps = keys.required("shortconv.l_cache")?;
    Ok(Layer::without_attention(keys.feed_forward(index)?, Mixer::Convolution { taps }))
}

pub fn config_layer(file: &Config, index: usize) -> Result<Layer> {
    let attends = match config::layer_type(file, index, &[CONVOLUTION, config::FULL])? {
        Some(name) => name == config::FULL,
        None => config::lists_layer(file, "full_attn_idxs", index) != Some(false),
    };
    if attends { config::layer(file, index, None, config::rope(file)?) } else { convolution_layer(file) }
}

pub fn convolution_layer(file: &Config) -> Result<Layer> {
    let taps = file.required("conv_L_cache")?;
    Ok(Layer::without_attention(file.required("intermediate_size")?, Mixer::Convolution { taps }))
}
