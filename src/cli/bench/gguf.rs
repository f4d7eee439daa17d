//! Writes a synthetic model as a GGUF file, so that another engine can be timed on the same bytes.

use super::presets::{Preset, with_random_weights};
use crate::error::{Result, bail, error};
use crate::models::{Settings, layer_and_part};
use crate::plan::{DeltaShape, Mixer, Mixture, Plan, Role, Weight, WeightId};
use crate::quant::Format;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::rc::Rc;

const VERSION: u32 = 3;
const ALIGNMENT: u64 = 32;
const CONTEXT: usize = 32_768;

// GGUF's numbers for the types of values.
const U32: u32 = 4;
const I32: u32 = 5;
const F32: u32 = 6;
const STRING: u32 = 8;
const LIST: u32 = 9;

pub fn write(preset: Preset, format: Format, path: &Path) -> Result<()> {
    if preset == Preset::Gemma4 || format.row().encode.is_none() {
        bail!(InvalidOption, "--write-gguf takes any shape but gemma4-e2b, in F32, F16, BF16, Q8_0 or Q4_0");
    }
    let (settings, plan) = preset.plan(format)?;
    let model = with_random_weights(Rc::new(plan));
    let cannot_write = |cause| error!(InvalidOption, "cannot write {}: {cause}", path.display());
    let mut file = BufWriter::new(File::create(path).map_err(cannot_write)?);
    file.write_all(&header(&settings, &model.plan)).map_err(cannot_write)?;
    // In the presets' shapes, every tensor ends aligned.
    for (id, weight) in WeightId::each(&model.plan.weights) {
        for (_, rows) in model.pieces(id) {
            let mut rows = rows?;
            rows.truncate(stored_bytes(weight) as usize);
            // A file has minus the rates of decay.
            if weight.name.ends_with("ssm_a") {
                rows.as_chunks_mut::<4>().0.iter_mut().for_each(|float| float[3] |= 0x80);
            }
            file.write_all(&rows).map_err(cannot_write)?;
        }
    }
    file.flush().map_err(cannot_write)
}

fn stored_bytes(weight: &Weight) -> u64 {
    weight.rows as u64 * weight.format.stored_row_bytes(weight.columns as u64).unwrap_or_default()
}

/// As a file has them, with the innermost dimension first.
fn name_and_shape(weight: &Weight, settings: &Settings) -> (String, Vec<usize>) {
    let Weight { rows, columns, .. } = *weight;
    let (layer, part) = layer_and_part(&weight.name);
    let layer = settings.layers[layer.unwrap_or(0)];
    let shape = match (layer.mixer, layer.mixture) {
        (_, Some(Mixture { experts, .. })) if part.contains("_exps") => vec![columns, rows / experts, experts],
        _ if weight.role == Role::Matrix => vec![columns, rows],
        (Some(Mixer::Convolution { taps } | Mixer::DeltaRule(DeltaShape { taps, .. })), _) if part.contains("conv") => {
            vec![taps, columns / taps]
        }
        _ => vec![columns],
    };
    let name = match settings.architecture {
        "lfm2" => weight.name.replace("output_norm", "token_embd_norm"),
        "qwen35" => weight.name.replace("ffn_norm", "post_attention_norm"),
        _ => weight.name.clone(),
    };
    (name, shape)
}

fn header(settings: &Settings, plan: &Plan) -> Vec<u8> {
    let values = values(settings, plan.vocabulary);
    let mut bytes = [*b"GGUF", VERSION.to_le_bytes()].concat();
    bytes.extend([length(plan.weights.len()), length(values.len())].concat());
    for (key, value) in values {
        bytes.extend([string(&key), value].concat());
    }
    let mut offset = 0u64;
    for weight in &plan.weights {
        let (name, shape) = name_and_shape(weight, settings);
        bytes.extend(string(&name));
        bytes.extend((shape.len() as u32).to_le_bytes());
        bytes.extend(shape.iter().flat_map(|&size| length(size)));
        bytes.extend(weight.format.row().gguf_type.to_le_bytes());
        bytes.extend(offset.to_le_bytes());
        offset += stored_bytes(weight);
    }
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT as usize), 0);
    bytes
}

/// Each key, and its type and value.
fn values(settings: &Settings, vocabulary: usize) -> Vec<(String, Vec<u8>)> {
    let count = |count: usize| [U32, count as u32].map(u32::to_le_bytes).concat();
    let float = |value: f32| [F32, value.to_bits()].map(u32::to_le_bytes).concat();
    let text = |text: &str| [STRING.to_le_bytes().to_vec(), string(text)].concat();
    let layer = settings.layers.iter().find(|layer| layer.mixer.is_none()).expect("every preset has attention");
    let mut own = vec![
        ("context_length", count(CONTEXT)),
        ("embedding_length", count(settings.width)),
        ("block_count", count(settings.layers.len())),
        ("feed_forward_length", count(layer.feed_forward)),
        ("attention.head_count", count(layer.heads)),
        ("attention.key_length", count(layer.head_size)),
        ("attention.value_length", count(layer.head_size)),
        ("attention.layer_norm_rms_epsilon", float(settings.norm_epsilon)),
        ("rope.freq_base", float(layer.rope.theta)),
    ];
    let mut kv_heads = count(layer.kv_heads);
    match settings.layers[0].mixer {
        Some(Mixer::Convolution { taps }) => {
            kv_heads =
                counts(settings.layers.iter().map(|layer| if layer.mixer.is_some() { 0 } else { layer.kv_heads }));
            own.push(("shortconv.l_cache", count(taps)));
        }
        Some(Mixer::DeltaRule(shape)) => own.extend([
            ("ssm.conv_kernel", count(shape.taps)),
            ("ssm.state_size", count(shape.key_size)),
            ("ssm.group_count", count(shape.key_heads)),
            ("ssm.time_step_rank", count(shape.value_heads)),
            ("ssm.inner_size", count(shape.value_width())),
            ("rope.dimension_count", count(layer.rope.rotary_size.unwrap_or(layer.head_size))),
            ("rope.dimension_sections", counts([11, 11, 10, 0].into_iter())),
        ]),
        None => {}
    }
    own.push(("attention.head_count_kv", kv_heads));
    if let Some(mixture) = layer.mixture {
        own.push(("expert_count", count(mixture.experts)));
        own.push(("expert_used_count", count(mixture.used)));
        own.push(("expert_feed_forward_length", count(layer.feed_forward)));
    }
    let general = [
        ("general.architecture", text(settings.architecture)),
        ("tokenizer.ggml.model", text("gpt2")),
        ("tokenizer.ggml.pre", text("gpt-2")),
        ("tokenizer.ggml.tokens", strings(&tokens(vocabulary))),
        ("tokenizer.ggml.merges", strings(&["Ġ t".to_owned()])),
    ];
    let own = own.into_iter().map(|(key, value)| (format!("{}.{key}", settings.architecture), value));
    general.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(own).collect()
}

/// The 256 bytes as byte-level BPE spells them; " t", which the benchmark's prompts repeat; and then t0, t1 and so on.
fn tokens(vocabulary: usize) -> Vec<String> {
    let bytes = ('!'..='~').chain('¡'..='¬').chain('®'..='Ń').map(String::from);
    bytes.chain(["Ġt".to_owned()]).chain((0..).map(|index| format!("t{index}"))).take(vocabulary).collect()
}

fn counts(items: impl ExactSizeIterator<Item = usize>) -> Vec<u8> {
    let mut bytes = [LIST, I32].map(u32::to_le_bytes).concat();
    bytes.extend(length(items.len()));
    bytes.extend(items.flat_map(|item| (item as i32).to_le_bytes()));
    bytes
}

fn strings(items: &[String]) -> Vec<u8> {
    let mut bytes = [LIST, STRING].map(u32::to_le_bytes).concat();
    bytes.extend(length(items.len()));
    bytes.extend(items.iter().flat_map(|item| string(item)));
    bytes
}

fn string(text: &str) -> Vec<u8> {
    [&length(text.len()), text.as_bytes()].concat()
}

fn length(count: usize) -> [u8; 8] {
    (count as u64).to_le_bytes()
}
