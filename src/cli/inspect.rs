//! `samebit inspect`: what a model is, from its header alone.

use super::load_flags::LoadFlags;
use super::output::show;
use crate::api::Route;
use crate::error::{ErrorCode, Result};
use crate::load::{Examined, GPU_BATCH};
use crate::native::loader;
use indicatif::HumanBytes;
use serde_json::{Map, Value, json};

#[derive(clap::Args)]
pub struct Inspect {
    /// A path, a URL, owner/repo or owner/repo:Q4_K_M
    model: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    load: LoadFlags,
}

impl Inspect {
    /// Returns the exit status.
    pub async fn execute(self) -> Result<u8> {
        let loader = loader(&self.model, self.load.options(Route::Auto))?;
        let facts = match loader.examine().await {
            Ok(model) => facts(&model),
            // These say nothing about the model.
            Err(error)
                if matches!(error.code, ErrorCode::ModelNotFound | ErrorCode::AccessDenied | ErrorCode::ReadFailed) =>
            {
                return Err(error);
            }
            Err(error) => json!({ "runs": false, "code": error.code.name(), "reason": error.message }),
        };
        let mut all = Map::from_iter([("model".to_owned(), loader.source.label().into())]);
        all.extend(facts.as_object().cloned().unwrap_or_default());
        match self.json {
            true => show(format_args!("{:#}\n", Value::from(all)))?,
            false => {
                all.iter().try_for_each(|(name, value)| show(format_args!("{name:16} {}\n", in_words(name, value))))?
            }
        }
        Ok(u8::from(facts["runs"] != true))
    }
}

fn facts(Examined { blueprint: model, tokenizer, chat }: &Examined) -> Value {
    let (settings, plan) = (&model.settings, &model.plan);
    let mut formats = Map::new();
    for (tensor, _) in &model.tensors {
        let bytes = formats.entry(tensor.format.row().name).or_insert(0.into());
        *bytes = bytes.as_u64().unwrap_or(0).saturating_add(tensor.bytes()).into();
    }
    json!({
        "runs": true,
        "architecture": settings.architecture,
        "parameters": plan.weights.iter().map(|weight| weight.rows as u64 * weight.columns as u64).sum::<u64>(),
        "layers": settings.layers.len(),
        "slidingLayers": settings.layers.iter().filter(|layer| layer.window.is_some()).count(),
        "width": settings.width,
        "vocabularySize": tokenizer.vocabulary_size(),
        "chat": chat.problem().map_or("yes", |error| &error.message),
        "inputs": model.inputs.join(", "),
        "trainedContext": settings.trained_context,
        "contextLength": model.context,
        "files": model.files.0.len(),
        "formats": formats,
        "memory": {
            "weights": plan.weight_bytes(),
            "kvCache": plan.context_bytes(model.context, GPU_BATCH),
            "storage": model.stored_bytes(),
        },
    })
}

fn in_words(name: &str, value: &Value) -> String {
    match value {
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.to_owned(),
        // A file's text must not steer the terminal.
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Object(sizes) => {
            let sizes =
                sizes.iter().filter_map(|(name, bytes)| Some((name, bytes.as_u64().filter(|&bytes| bytes > 0)?)));
            sizes.map(|(name, bytes)| format!("{name} {}", HumanBytes(bytes))).collect::<Vec<_>>().join(", ")
        }
        _ if name == "parameters" => indicatif::HumanCount(value.as_u64().unwrap_or(0)).to_string(),
        _ => value.to_string(),
    }
}
