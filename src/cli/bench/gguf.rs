//! Writes a synthetic model as a GGUF file, so that another engine can be timed on the same bytes.

use super::presets::{Preset, with_random_weights};
use crate::error::{Result, bail, error};
use crate::models::Settings;
use crate::plan::{Plan, Role, WeightId};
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
    // The presets' rows fill whole tiles, and so every tensor ends aligned.
    for (id, _) in WeightId::each(&model.plan.weights) {
        for (_, rows) in model.pieces(id) {
            file.write_all(&rows?).map_err(cannot_write)?;
        }
    }
    file.flush().map_err(cannot_write)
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
        let shape = if weight.role == Role::Matrix { &[weight.columns, weight.rows][..] } else { &[weight.columns] };
        bytes.extend(string(&weight.name));
        bytes.extend((shape.len() as u32).to_le_bytes());
        bytes.extend(shape.iter().flat_map(|&size| length(size)));
        bytes.extend(weight.format.row().gguf_type.to_le_bytes());
        bytes.extend(offset.to_le_bytes());
        offset += weight.bytes();
    }
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT as usize), 0);
    bytes
}

/// Each key, and its type and value.
fn values(settings: &Settings, vocabulary: usize) -> Vec<(String, Vec<u8>)> {
    let count = |count: usize| [U32, count as u32].map(u32::to_le_bytes).concat();
    let float = |value: f32| [F32, value.to_bits()].map(u32::to_le_bytes).concat();
    let text = |text: &str| [STRING.to_le_bytes().to_vec(), string(text)].concat();
    let layer = &settings.layers[0];
    let own = [
        ("context_length", count(CONTEXT)),
        ("embedding_length", count(settings.width)),
        ("block_count", count(settings.layers.len())),
        ("feed_forward_length", count(layer.feed_forward)),
        ("attention.head_count", count(layer.heads)),
        ("attention.head_count_kv", count(layer.kv_heads)),
        ("attention.key_length", count(layer.head_size)),
        ("attention.value_length", count(layer.head_size)),
        ("attention.layer_norm_rms_epsilon", float(settings.norm_epsilon)),
        ("rope.freq_base", float(layer.rope.theta)),
    ];
    let general = [
        ("general.architecture", text(settings.architecture)),
        ("tokenizer.ggml.model", text("gpt2")),
        ("tokenizer.ggml.pre", text("gpt-2")),
        ("tokenizer.ggml.tokens", strings(&tokens(vocabulary))),
        ("tokenizer.ggml.merges", strings(&["t 0".to_owned()])),
    ];
    let own = own.map(|(key, value)| (format!("{}.{key}", settings.architecture), value));
    general.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(own).collect()
}

/// The 256 bytes as byte-level BPE spells them, and then t0, t1 and so on.
fn tokens(vocabulary: usize) -> Vec<String> {
    let bytes = ('!'..='~').chain('¡'..='¬').chain('®'..='Ń').map(String::from);
    bytes.chain((0..).map(|index| format!("t{index}"))).take(vocabulary).collect()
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
