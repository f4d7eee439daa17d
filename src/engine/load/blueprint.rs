//! All that is known of a model before its weights are read.

use super::reader::Reader;
use super::{Loader, Placement, checkpoint, weights};
use crate::engine::fetch::Fetcher;
use crate::engine::{Info, Memory, Route};
use crate::error::{Result, bail, error};
use crate::format::{Checkpoint, Settings, Tensor};
use crate::models;
use crate::plan::{Builder, Plan, WeightId};
use crate::text::{ChatFormat, Tokenizer};
use std::rc::Rc;

/// Models are trained on far longer contexts than a device has memory for.
const DEFAULT_CONTEXT: usize = 4096;

/// What it takes to put a model into a back end.
pub struct Blueprint {
    pub settings: Settings,
    pub plan: Rc<Plan>,
    /// Those that the plan reads, in their files' order, so that one request serves each file.
    pub tensors: Vec<(Tensor, WeightId)>,
    /// Each weight file's location, and where its last tensor ends.
    pub files: Vec<(String, u64)>,
    pub context: usize,
    label: String,
    vocabulary_size: usize,
}

/// A model that is known to run.
pub struct Examined {
    pub blueprint: Blueprint,
    pub tokenizer: Tokenizer,
    pub chat: ChatFormat,
}

impl Examined {
    /// Also returns the weight files, which are open.
    pub(super) async fn new(loader: &Loader, fetcher: &Fetcher) -> Result<(Self, Vec<Reader>)> {
        let options = &loader.options;
        let found = checkpoint::find(fetcher, &loader.source, options.hub()).await?;
        let checkpoint::Found { checkpoint: Checkpoint { settings, tensors, vocabulary }, mut readers, .. } = found;

        let builder = Builder::new(&settings, &tensors, options.quantize.format().filter(|_| found.is_safetensors));
        let plan = builder.and_then(|builder| models::find(&settings.architecture)?(builder, &settings));
        let plan = Rc::new(plan.map_err(|error| readers[0].blame(error))?.share_values());
        let mut files: Vec<_> = readers.iter().map(|reader| (reader.location.clone(), 0)).collect();
        tensors.iter().for_each(|tensor| files[tensor.file].1 = tensor.end().max(files[tensor.file].1));
        for (reader, &(_, end)) in readers.iter_mut().zip(&files) {
            reader.expect_length(end).map_err(|error| reader.blame(error))?;
        }
        let tensors = weights::needed(tensors, &plan)?;

        let (tokenizer, chat) = ChatFormat::with_tokenizer(vocabulary)?;
        let (vocabulary_size, rows) = (tokenizer.vocabulary_size(), plan.vocabulary);
        if vocabulary_size > rows {
            bail!(InvalidModel, "the tokenizer has {vocabulary_size} tokens, but the model has rows for only {rows}");
        }
        if settings.embedding.is_some() && !plan.embeds {
            bail!(UnsupportedArchitecture, "embeddings from {} models are not supported", settings.architecture);
        }
        let tuned = settings.embedding.and_then(|embedding| embedding.max_tokens).unwrap_or(usize::MAX);
        let context = options.context_length.unwrap_or(settings.trained_context.min(tuned).min(DEFAULT_CONTEXT));
        if let Some(most) = plan.max_context().filter(|&most| most < context) {
            let error = error!(InvalidOption, "contextLength is {context}, but this model has only {most} positions");
            return Err(error.with_param("contextLength"));
        }
        let label = loader.source.label();
        let blueprint = Blueprint { settings, plan, tensors, files, context, label, vocabulary_size };
        Ok((Self { blueprint, tokenizer, chat }, readers))
    }
}

impl Blueprint {
    pub fn tensor_bytes(&self) -> u64 {
        self.tensors.iter().fold(0, |total, (tensor, _)| total.saturating_add(tensor.bytes()))
    }

    /// The size of the table that stays in storage; 0 if there is none.
    pub fn stored_bytes(&self) -> u64 {
        let is_stored = |id: WeightId| self.plan.stored.as_ref().is_some_and(|lookup| lookup.table == id);
        self.tensors.iter().find(|(_, id)| is_stored(*id)).map_or(0, |(tensor, _)| tensor.bytes())
    }

    pub(super) fn info(&self, placed: &Placement) -> Info {
        let kv_cache = self.plan.cache_bytes(self.context, placed.backend.capacity().batch);
        Info {
            model: self.label.clone(),
            architecture: self.settings.architecture.clone(),
            route: if placed.gpu.is_some() { Route::Gpu } else { Route::Cpu },
            system_fingerprint: placed.fingerprint(),
            reason: placed.reason.clone(),
            device: placed.device.clone(),
            exact: placed.inexact_digest.is_none(),
            sampler: placed.sampler,
            threads: placed.threads,
            context_length: self.context,
            vocabulary_size: self.vocabulary_size,
            embedding_size: self.settings.embedding.map(|_| self.settings.width),
            memory: Memory { weights: self.plan.weight_bytes(), kv_cache },
            check_ms: placed.check_ms,
        }
    }
}
