//! All that is known of a model before its weights are read.

use super::Placement;
use super::adapters::Adapters;
use super::checkpoint::TowerFiles;
use super::digest::Digest;
use super::files::Files;
use crate::api::{Info, Memory, Route};
use crate::backend::Capacity;
use crate::exact::ATTENTION_TILE;
use crate::format::Tensor;
use crate::models::Settings;
use crate::plan::{Plan, Role, WeightId};
use std::rc::Rc;

/// What it takes to put a model into a back end.
pub struct Blueprint {
    pub settings: Settings,
    pub plan: Rc<Plan>,
    /// Those that the plan reads, in their files' order, so that one request serves each file.
    pub tensors: Vec<(Tensor, WeightId)>,
    pub files: Files,
    pub context: usize,
    pub(super) adapters: Adapters,
    /// Set if the source has one. The loader may name another.
    pub(super) tower: Option<TowerFiles>,
    pub inputs: &'static [&'static str],
    pub(super) label: String,
    pub(super) vocabulary_size: usize,
    pub(super) header_digest: Digest,
}

impl Blueprint {
    pub fn tensor_bytes(&self) -> u64 {
        self.tensors.iter().fold(0, |total, (tensor, _)| total.saturating_add(tensor.bytes()))
    }

    /// The size of the table that stays in storage; 0 if there is none.
    pub fn stored_bytes(&self) -> u64 {
        let is_stored = |id: WeightId| self.plan.weights[id].role == Role::Stored;
        self.tensors.iter().find(|(_, id)| is_stored(*id)).map_or(0, |(tensor, _)| tensor.bytes())
    }

    /// `placed` is the plan as a back end has it, which may hold a stored table.
    pub(super) fn memory(&self, placed: &Plan, capacity: Capacity) -> Memory {
        Memory {
            weights: placed.weight_bytes(),
            kv_cache: self.plan.context_bytes(self.context, capacity.batch),
            kv_cache_max: self.plan.page_bytes(capacity.pages),
        }
    }

    pub(super) fn info(&self, placed: &Placement, digest: u64) -> Info {
        let capacity = placed.backend.capacity();
        let embeds = self.settings.embedding.is_some() && !self.settings.reranks();
        Info {
            model: self.label.clone(),
            model_digest: format!("{digest:016x}"),
            adapters: self.adapters.files.iter().map(|file| file.name.clone()).collect(),
            architecture: self.settings.architecture.to_owned(),
            inputs: self.inputs,
            route: if placed.backend.gpu().is_some() { Route::Gpu } else { Route::Cpu },
            system_fingerprint: placed.fingerprint(),
            reason: placed.reason.clone(),
            device: placed.device.clone(),
            exact: placed.inexact_digest.is_none(),
            sampler: placed.sampler,
            threads: placed.threads,
            context_length: self.context,
            max_sequences: capacity.sequences,
            cache_tokens: capacity.pages.full * ATTENTION_TILE,
            vocabulary_size: self.vocabulary_size,
            embedding_size: embeds.then_some(self.plan.main().columns),
            reranks: self.settings.reranks(),
            memory: self.memory(placed.backend.plan(), capacity),
            kernels: placed.backend.gpu().map(|gpu| gpu.variants.get().to_string()),
            check_ms: placed.check_ms,
        }
    }
}
