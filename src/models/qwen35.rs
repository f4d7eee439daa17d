//! Qwen3.5's text model: Qwen3, with the gated delta rule in most layers, and gates on attention in the others.

use super::common::{Keys, add_feed_forward, config, finish_decoder, tensors};
use super::qwen3::Qwen3;
use super::settings::ends_period;
use super::{Architecture, Settings, TensorNames, llama};
use crate::error::Result;
use crate::format::{Arrangement, Config, Tensor};
use crate::plan::{Builder, DeltaShape, HeadNorms, KeysAndValues, Layer, Mixer, Operand, Plan, RopeSettings, Span};

const NAME: &str = "qwen35";
const LINEAR: &str = "linear_attention";
const PERIOD: &str = "full_attention_interval";
const DEFAULTS: &[(&str, f64)] = &[
    ("hidden_size", 4096.0),
    ("intermediate_size", 12_288.0),
    ("num_hidden_layers", 32.0),
    ("num_attention_heads", 16.0),
    ("num_key_value_heads", 4.0),
    ("head_dim", 256.0),
    ("max_position_embeddings", 32_768.0),
    ("partial_rotary_factor", 0.25),
    (PERIOD, 4.0),
    ("linear_conv_kernel_dim", 4.0),
    ("linear_num_key_heads", 16.0),
    ("linear_key_head_dim", 128.0),
    ("linear_num_value_heads", 32.0),
    ("linear_value_head_dim", 128.0),
];

pub const TENSORS: TensorNames = &[
    ("linear_attn.in_proj_qkv", "attn_qkv"),
    ("linear_attn.in_proj_z", "attn_gate"),
    ("linear_attn.in_proj_a", "ssm_alpha"),
    ("linear_attn.in_proj_b", "ssm_beta"),
    ("linear_attn.conv1d", "ssm_conv1d"),
    ("linear_attn.A_log", "ssm_a"),
    ("linear_attn.dt_bias", "ssm_dt"),
    ("linear_attn.norm", "ssm_norm"),
    ("linear_attn.out_proj", "ssm_out"),
];

pub struct Qwen35;

impl Architecture for Qwen35 {
    fn names(&self) -> &'static [&'static str] {
        &[NAME, "qwen3_5", "qwen3_5_text"]
    }

    fn read_gguf(&self, keys: &Keys<'_>) -> Result<Settings> {
        keys.settings(NAME, keys.rms_epsilon()?, |index| gguf_layer(keys, index))
    }

    fn read_config(&self, mut file: Config) -> Result<Settings> {
        config::set_defaults(&mut file, DEFAULTS);
        llama::require_silu(&file)?;
        config::settings(&file, NAME, |index| config_layer(&file, index))
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        &[TENSORS, llama::TENSORS]
    }

    /// The vision tower, and the head that guesses further tokens.
    fn passes_over(&self, name: &str) -> bool {
        name.starts_with("visual.") || name.starts_with("mtp.")
    }

    fn arrange_gguf(&self, list: &mut Vec<Tensor>, _: &Settings) {
        // Ollama's name.
        tensors::rename(list, "ssm_dt", "ssm_dt.bias");
        tensors::rename(list, "post_attention_norm.weight", "ffn_norm.weight");
        tensors::flatten_taps(list, "ssm_conv1d.weight");
    }

    fn arrange_folder(&self, list: &mut Vec<Tensor>, file: &Config) {
        Qwen3.arrange_folder(list, file);
        for tensor in list.iter_mut().filter(|tensor| tensor.name.contains("norm.") && !tensor.name.contains("ssm")) {
            tensor.arrangement = Arrangement::LessOne;
        }
        tensors::rename(list, "ssm_dt.weight", "ssm_dt.bias");
        tensors::rename(list, "ssm_a.weight", "ssm_a");
        tensors::each(list, "ssm_a").for_each(|rates| rates.arrangement = Arrangement::LogOfNegated);
        tensors::flatten_taps(list, "ssm_conv1d.weight");
    }

    fn record(&self, mut plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        let mut residual = plan.embed(settings.width, 1.0)?;
        for (index, layer) in settings.layers.iter().enumerate() {
            let plan = &mut plan.scope(format!("blk.{index}"));

            let normed = plan.rms_norm(residual, "attn_norm")?;
            let (mixed, matrix) = match layer.mixer {
                Some(Mixer::DeltaRule(shape)) => (linear_attention(plan, shape, normed)?, "ssm_out"),
                _ => (gated_attention(plan, layer, normed)?, "attn_output"),
            };
            residual = plan.add_projection(residual, mixed, matrix)?;
            residual = add_feed_forward(plan, layer, residual, 1.0)?;
        }
        finish_decoder(plan, settings, residual)
    }
}

/// Each head's query is followed by its gates.
fn gated_attention(plan: &mut Builder<'_>, layer: &Layer, input: Operand) -> Result<Span> {
    let query_rows = 2 * layer.heads * layer.head_size;
    let kv_rows = layer.kv_heads * layer.head_size;
    let [queries, keys, values] =
        plan.project(input, [("attn_q", query_rows), ("attn_k", kv_rows), ("attn_v", kv_rows)])?;
    let attended = plan.attention(layer, queries, KeysAndValues::Own(keys, values), HeadNorms::QueriesAndKeys)?;
    Ok(plan.rows(attended.output).times_sigmoid(queries, layer.heads).finish())
}

fn linear_attention(plan: &mut Builder<'_>, shape: DeltaShape, input: Operand) -> Result<Span> {
    let joined_rows = 2 * shape.key_width() + shape.value_width();
    let [joined, gates] = plan.project(input, [("attn_qkv", joined_rows), ("attn_gate", shape.value_width())])?;
    let controls =
        plan.project(input.unquantised(), [("ssm_beta", shape.value_heads), ("ssm_alpha", shape.value_heads)])?;
    let convolved = plan.activated_convolution(joined, "ssm_conv1d", shape.taps)?;
    let recalled = plan.delta_rule(shape, convolved, controls)?;
    Ok(plan.rows(recalled).in_spans(shape.value_size)?.rms_norm("ssm_norm")?.times_silu(gates).finish())
}

pub fn gguf_layer(keys: &Keys<'_>, index: usize) -> Result<Layer> {
    let is_linear = match keys.of_layer("attention.recurrent_layers", index)? {
        Some(flag) => flag != 0,
        None => !ends_period(index, keys.count(PERIOD)?.unwrap_or(4)),
    };
    if !is_linear {
        return keys.layer(index, None, keys.partial_rope(RopeSettings::USUAL_THETA)?);
    }
    let value_heads = keys.required("ssm.time_step_rank")?;
    let shape = DeltaShape {
        taps: keys.required("ssm.conv_kernel")?,
        key_heads: keys.required("ssm.group_count")?,
        key_size: keys.required("ssm.state_size")?,
        value_heads,
        value_size: keys.required("ssm.inner_size")? / value_heads.max(1),
        is_tiled: true,
    };
    Ok(Layer::without_attention(keys.feed_forward(index)?, Mixer::DeltaRule(shape)))
}

fn config_layer(file: &Config, index: usize) -> Result<Layer> {
    let is_linear = match config::layer_type(file, index, &[LINEAR, config::FULL])? {
        Some(name) => name == LINEAR,
        None => !ends_period(index, file.required(PERIOD)?),
    };
    if !is_linear {
        // For text, RoPE's three sections all have the same position, so `mrope_section` changes nothing.
        let rope = config::partial_rope(file, config::rope_parameters(file)?, file.required("head_dim")?)?;
        return config::layer(file, index, None, rope);
    }
    let shape = DeltaShape {
        taps: file.required("linear_conv_kernel_dim")?,
        key_heads: file.required("linear_num_key_heads")?,
        key_size: file.required("linear_key_head_dim")?,
        value_heads: file.required("linear_num_value_heads")?,
        value_size: file.required("linear_value_head_dim")?,
        is_tiled: false,
    };
    Ok(Layer::without_attention(file.required("intermediate_size")?, Mixer::DeltaRule(shape)))
}
