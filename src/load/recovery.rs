//! Puts a model into a back end: at first, and again whenever its GPU is lost.

use super::blueprint::Blueprint;
use super::reader::Reader;
use super::{Examined, Loader, Placer, TowerLoader, stored, weights};
use crate::api::{CachePolicy, EngineEvent, Info, Phase, Progress};
use crate::backend::Backend;
use crate::error::{Error, Remedy, Result, bail, error};
use crate::store::{Fetcher, Listing};
use crate::text::{ChatFormat, Tokenizer};
use futures_channel::mpsc;
use futures_util::StreamExt;
use futures_util::future::try_join;

/// This many losses within [`LOSS_MEMORY_MS`] end on the CPU.
const MAX_LOSSES: usize = 3;
const LOSS_MEMORY_MS: f64 = 3_600_000.0;

/// A model in a back end, before it has a queue.
pub struct Loaded {
    pub info: Info,
    pub tokenizer: Tokenizer,
    pub chat: ChatFormat,
    pub backend: Box<dyn Backend>,
    pub recovery: Recovery,
}

impl Loader {
    pub async fn load(&self, on_progress: &dyn Fn(Progress)) -> Result<Loaded> {
        let adapters = self.read_adapters(false).await?;
        let attempt = async |fetcher: &Fetcher| {
            on_progress(Progress { phase: Phase::Header, loaded: 0, total: 0 });
            let (Examined { blueprint, tokenizer, chat }, readers) = Examined::new(self, fetcher, &adapters).await?;
            let mut recovery = Recovery::new(self.clone(), blueprint, fetcher.listing());
            let (info, backend) = recovery.install(fetcher, readers, on_progress).await?;
            Ok(Loaded { info, tokenizer, chat, backend, recovery })
        };
        self.fetching(None, attempt).await
    }
}

/// Puts a model on a route: at first, and again after a loss.
pub struct Recovery {
    loader: Loader,
    pub blueprint: Blueprint,
    listing: Option<Listing>,
    /// Of the model as it was first read.
    digest: Option<u64>,
    /// When the last GPUs were lost.
    losses: Vec<f64>,
}

impl Recovery {
    pub(super) fn new(loader: Loader, blueprint: Blueprint, listing: Option<Listing>) -> Self {
        Self { loader, blueprint, listing, digest: None, losses: Vec::new() }
    }

    pub fn tower_loader(&self) -> Option<TowerLoader> {
        TowerLoader::new(&self.loader, &self.blueprint, self.listing.clone())
    }

    pub fn note_loss(&mut self, cause: &Error) {
        let now = (self.loader.platform.milliseconds)();
        self.losses.retain(|time| now - time < LOSS_MEMORY_MS);
        self.losses.push(now);
        self.loader.host.notify(EngineEvent::GpuLost { message: cause.message.clone() });
    }

    /// The same weights on a new GPU, or else on the CPU. `publish` runs before the app is told.
    pub async fn reload(&mut self, publish: impl FnOnce(Info)) -> Result<Box<dyn Backend>> {
        let (loader, listing) = (self.loader.clone(), self.listing.clone());
        let attempt = async |fetcher: &Fetcher| {
            let readers = self.blueprint.files.reopen(fetcher).await?;
            self.place_and_upload(fetcher, readers, &|_| {}).await
        };
        let (info, backend) = loader.fetching(listing.as_ref(), attempt).await.map_err(|cause| {
            error!(GpuFailed, "the GPU was lost, and the model could not be loaded again: {}", cause.message)
        })?;
        publish(info.clone());
        loader.host.notify(EngineEvent::Recovered { info });
        Ok(backend)
    }

    /// The first load.
    pub(super) async fn install(
        &mut self,
        fetcher: &Fetcher,
        readers: Vec<Reader>,
        on_progress: &dyn Fn(Progress),
    ) -> Result<(Info, Box<dyn Backend>)> {
        let (info, backend) = self.place_and_upload(fetcher, readers, on_progress).await?;
        fetcher.commit().await;
        if !self.losses.is_empty() {
            self.loader.host.notify(EngineEvent::Recovered { info: info.clone() });
        }
        if self.loader.options.cache == CachePolicy::Update {
            self.loader.options.cache = CachePolicy::On;
        }
        // An exact answer must never go on with a device that is only close.
        self.loader.options.require_exact |= info.exact;
        Ok((info, backend))
    }

    async fn place_and_upload(
        &mut self,
        fetcher: &Fetcher,
        mut readers: Vec<Reader>,
        on_progress: &dyn Fn(Progress),
    ) -> Result<(Info, Box<dyn Backend>)> {
        stored::find_room(&self.blueprint, fetcher, &mut readers).await?;
        loop {
            match self.try_once(fetcher, &mut readers, on_progress).await {
                Err(error) if error.remedy == Some(Remedy::NewGpu) => self.note_loss(&error),
                outcome => return outcome,
            }
        }
    }

    async fn try_once(
        &mut self,
        fetcher: &Fetcher,
        readers: &mut [Reader],
        on_progress: &dyn Fn(Progress),
    ) -> Result<(Info, Box<dyn Backend>)> {
        let (Loader { options, platform, .. }, blueprint) = (&self.loader, &self.blueprint);
        on_progress(Progress { phase: Phase::Prepare, loaded: 0, total: blueprint.tensor_bytes() });
        let Blueprint { plan, settings, context, .. } = blueprint;
        let (compiling, mut has_begun) = mpsc::unbounded();
        let placing = async {
            let on_compiling = &|| _ = compiling.unbounded_send(());
            let placer = Placer { plan, settings, context: *context, options, platform: *platform, on_compiling };
            let placed = match self.losses.len() {
                0 => placer.place().await,
                MAX_LOSSES.. => placer.on_cpu(format!("the GPU was lost {MAX_LOSSES} times")).await,
                _ => placer.place_again().await,
            };
            compiling.close_channel();
            // After a loss the reader is used again, so it has to finish its piece. Any other error need not wait.
            match placed {
                Err(error) if error.remedy != Some(Remedy::NewGpu) => Err(error),
                placed => Ok(placed),
            }
        };
        // Compiling takes seconds on some GPUs, in which the download can get on.
        let downloading = async {
            if let (Some(()), Some((first, _))) = (has_begun.next().await, blueprint.tensors.first()) {
                while !compiling.is_closed() && readers[first.file].read_ahead(first.offset).await {}
            }
            Ok(())
        };
        let mut placed = try_join(placing, downloading).await?.0?;
        let digest = weights::upload(blueprint, fetcher, readers, &mut *placed.backend, on_progress).await?;
        if *self.digest.get_or_insert(digest) != digest {
            bail!(InvalidModel, "its weights have changed since it was loaded");
        }
        Ok((blueprint.info(&placed, digest), placed.backend))
    }
}
