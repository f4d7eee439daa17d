//! From a source to a running engine. Whatever can be refused is refused before the weights are fetched.

mod checkpoint;
mod reader;
mod route;
mod shards;
mod source;
mod stored;
mod weights;

use super::host::{Files, Platform};
use super::session::Session;
use super::{Engine, Info, LoadOptions, Memory, Phase, Progress, Route, Runner};
use crate::error::{Result, bail, error};
use crate::format::{Checkpoint, Settings, Tensor};
use crate::models;
use crate::plan::{Builder, Plan};
use crate::text::{ChatFormat, Tokenizer};
use reader::Reader;
pub use route::{GPU_BATCH, Placement, Placer};
pub use source::Source;
use std::rc::Rc;

/// Models are trained on far longer contexts than a device has memory for.
const DEFAULT_CONTEXT: usize = 4096;

/// A model that is known to run, with all but its weights read.
pub struct Examined<'a> {
    pub settings: Settings,
    pub tensors: Vec<Tensor>,
    pub plan: Rc<Plan>,
    pub tokenizer: Tokenizer,
    pub chat: ChatFormat,
    pub context: usize,
    pub readers: Vec<Reader<'a>>,
    label: String,
}

/// A model in a back end, before it has a queue.
pub struct Loaded {
    pub info: Info,
    pub tokenizer: Tokenizer,
    pub chat: ChatFormat,
    pub session: Session,
}

/// Loads a model. The engine answers for as long as [`Runner::run`] is being awaited.
pub async fn load(
    source: &Source,
    options: &LoadOptions,
    files: &dyn Files,
    platform: Platform,
    on_progress: &dyn Fn(Progress),
) -> Result<(Engine, Runner)> {
    on_progress(Progress { phase: Phase::Header, loaded: 0, total: 0 });
    let loaded = Examined::new(source, options, files).await?.load(options, platform, on_progress).await?;
    Ok(Engine::start(loaded, options.max_queue, platform))
}

impl<'a> Examined<'a> {
    pub async fn new(source: &Source, options: &'a LoadOptions, files: &'a dyn Files) -> Result<Self> {
        options.check()?;
        let opener = reader::Opener { files, hub: options.hub(), token: options.token.as_deref() };
        let checkpoint::Found { checkpoint, mut readers, is_safetensors } = checkpoint::find(opener, source).await?;
        let Checkpoint { settings, tensors, vocabulary } = checkpoint;

        let builder = Builder::new(&settings, &tensors, options.quantize.format().filter(|_| is_safetensors));
        let plan = builder.and_then(|builder| models::find(&settings.architecture)?(builder, &settings));
        let plan = Rc::new(plan.map_err(|error| readers[0].blame(error))?.share_values());
        for (file, reader) in readers.iter_mut().enumerate() {
            let end = tensors.iter().filter(|tensor| tensor.file == file).map(Tensor::end).max().unwrap_or(0);
            reader.expect_length(end).await.map_err(|error| reader.blame(error))?;
        }
        weights::needed(&tensors, &plan)?;

        let (tokenizer, chat) = ChatFormat::with_tokenizer(vocabulary)?;
        if tokenizer.vocabulary_size() > plan.vocabulary {
            let (tokens, rows) = (tokenizer.vocabulary_size(), plan.vocabulary);
            bail!(InvalidModel, "the tokenizer has {tokens} tokens, but the model has rows for only {rows}");
        }
        let context = options.context_length.unwrap_or(settings.trained_context.min(DEFAULT_CONTEXT));
        if let Some(most) = plan.max_context().filter(|&most| most < context) {
            let error = error!(InvalidOption, "contextLength is {context}, but this model has only {most} positions");
            return Err(error.with_param("contextLength"));
        }
        Ok(Self { settings, tensors, plan, tokenizer, chat, context, readers, label: source.label() })
    }

    pub async fn load(
        self,
        options: &LoadOptions,
        platform: Platform,
        on_progress: &dyn Fn(Progress),
    ) -> Result<Loaded> {
        let Self { settings, tensors, plan, tokenizer, chat, context, mut readers, label } = self;
        let needed = weights::needed(&tensors, &plan)?;
        on_progress(Progress { phase: Phase::Prepare, loaded: 0, total: weights::total_bytes(&needed) });
        let mut placed = Placer { plan: &plan, settings: &settings, context, options, platform }.place().await?;
        weights::upload(&mut readers, &needed, &mut placed.backend, on_progress).await?;

        let kv_cache = plan.cache_bytes(context, placed.backend.capacity().batch);
        let info = Info {
            model: label,
            architecture: settings.architecture,
            route: if placed.gpu.is_some() { Route::Gpu } else { Route::Cpu },
            system_fingerprint: placed.fingerprint(),
            reason: placed.reason,
            device: placed.device,
            exact: placed.inexact_digest.is_none(),
            sampler: placed.sampler,
            threads: placed.threads,
            context_length: context,
            vocabulary_size: tokenizer.vocabulary_size(),
            memory: Memory { weights: plan.weight_bytes(), kv_cache },
            check_ms: placed.check_ms,
        };
        let session = Session::new(placed.backend, placed.gpu, options.speculate != Some(false), platform.milliseconds);
        Ok(Loaded { info, tokenizer, chat, session })
    }
}
