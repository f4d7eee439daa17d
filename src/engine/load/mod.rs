//! From a source to a running engine. Whatever can be refused is refused before the weights are fetched.

mod checkpoint;
mod reader;
mod route;
mod source;
mod weights;

use super::host::{Files, Platform};
use super::session::Session;
use super::{Engine, Info, LoadOptions, Memory, Phase, Progress, Route, Runner};
use crate::error::{Result, bail};
use crate::format::Checkpoint;
use crate::models;
use crate::plan::Builder;
use crate::text::{ChatFormat, Tokenizer};
pub use source::Source;
use std::rc::Rc;

/// Models are trained on far longer contexts than a device has memory for.
const DEFAULT_CONTEXT: usize = 4096;

/// Loads a model. The engine answers for as long as [`Runner::run`] is being awaited.
pub async fn load(
    source: &Source,
    options: &LoadOptions,
    files: &dyn Files,
    platform: Platform,
    on_progress: &dyn Fn(Progress),
) -> Result<(Engine, Runner)> {
    options.check()?;
    on_progress(Progress { phase: Phase::Header, loaded: 0, total: 0 });
    let opener = reader::Opener { files, hub: options.hub(), token: options.token.as_deref() };
    let checkpoint::Found { checkpoint, weights: mut reader, is_safetensors } =
        checkpoint::find(opener, source).await?;
    let Checkpoint { settings, tensors, vocabulary } = checkpoint;

    let builder = Builder::new(&tensors, options.quantize.format().filter(|_| is_safetensors));
    let plan = builder.and_then(|builder| models::find(&settings.architecture)?(builder, &settings));
    let plan = Rc::new(plan.map_err(|error| reader.blame(error))?.share_values());
    let end = tensors.iter().map(|tensor| tensor.end()).max().unwrap_or(0);
    reader.expect_length(end).await.map_err(|error| reader.blame(error))?;

    let tokenizer = Tokenizer::new(&vocabulary)?;
    let chat = ChatFormat::new(&vocabulary, &tokenizer);
    drop(vocabulary);
    let vocabulary_size = tokenizer.vocabulary_size();
    if vocabulary_size > plan.vocabulary {
        bail!(
            InvalidModel,
            "the tokenizer has {vocabulary_size} tokens, but the model has rows for only {}",
            plan.vocabulary
        );
    }

    on_progress(Progress { phase: Phase::Prepare, loaded: 0, total: weights::total_bytes(&tensors) });
    let context = options.context_length.unwrap_or(settings.trained_context.min(DEFAULT_CONTEXT));
    let mut placed = route::Placer { plan: &plan, settings: &settings, context, options, platform }.place().await?;
    let uploaded = weights::upload(&mut reader, &tensors, &plan, &mut placed.backend, on_progress).await;
    uploaded.map_err(|error| reader.blame(error))?;

    let info = Info {
        model: source.label(),
        architecture: settings.architecture,
        route: if placed.gpu.is_some() { Route::Gpu } else { Route::Cpu },
        system_fingerprint: placed.fingerprint(),
        reason: placed.reason,
        device: placed.device,
        exact: placed.inexact_digest.is_none(),
        sampler: placed.sampler,
        threads: placed.threads,
        context_length: context,
        vocabulary_size,
        memory: Memory { weights: plan.weight_bytes(), kv_cache: plan.cache_bytes(context) },
        check_ms: placed.check_ms,
    };
    Ok(Engine::start(info, tokenizer, chat, Session::new(placed.backend, placed.gpu), options.max_queue, platform))
}
