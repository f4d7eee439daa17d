//! What a load would do, from a model's headers and this device's limits.

use super::reader::Reader;
use super::{Examined, Loader, Placer, TowerLoader, stored};
use crate::api::{Memory, Route};
use crate::error::{Error, Result};
use crate::store::Fetcher;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    /// `chat`, `text` for a model that has no chat template, `embedding` or `rerank`.
    pub kind: &'static str,
    pub inputs: &'static [&'static str],
    pub context_length: usize,
    /// Of all the files that a load fetches, cached or not.
    pub download_bytes: u64,
    /// Those of a vision tower that a complete entry of the cache still lacks.
    pub missing_tower_bytes: u64,
    /// These two are set unless there is an `error`.
    pub route: Option<Route>,
    pub memory: Option<Memory>,
    /// Why this device cannot run the model.
    #[serde(skip)]
    pub error: Option<Error>,
}

impl Loader {
    /// Fails for a model that cannot be read, or that runs on no device.
    pub async fn inspect(&self) -> Result<Inspection> {
        let adapters = self.read_adapters(true).await?;
        let attempt = async |fetcher: &Fetcher| {
            fetcher.wants_headers_only.set(true);
            let (Examined { blueprint, chat, .. }, mut readers) = Examined::new(self, fetcher, &adapters).await?;
            readers.iter_mut().for_each(Reader::close);
            let small_bytes =
                fetcher.small_file_bytes.get() + adapters.iter().map(|file| file.download_bytes).sum::<u64>();
            let download_bytes = blueprint.files.remote_bytes(&mut readers, &[]).saturating_add(small_bytes);
            let placer = Placer {
                plan: &blueprint.plan,
                settings: &blueprint.settings,
                context: blueprint.context,
                options: &self.options,
                platform: self.platform,
                on_compiling: &|| {},
            };
            let foreseen = match stored::find_room(&blueprint, fetcher, &mut readers).await {
                Ok(()) => placer.foresee().await,
                Err(error) => Err(error),
            };
            let place = foreseen.as_ref().ok();
            let inspection = Inspection {
                kind: match (blueprint.settings.embedding, chat.problem()) {
                    (Some(embedding), _) if embedding.reranks => "rerank",
                    (Some(_), _) => "embedding",
                    (None, Some(_)) => "text",
                    (None, None) => "chat",
                },
                inputs: blueprint.inputs,
                context_length: blueprint.context,
                download_bytes,
                missing_tower_bytes: 0,
                route: place.map(|place| place.route),
                memory: place.map(|place| blueprint.memory(&place.plan, place.capacity)),
                error: foreseen.err(),
            };
            Ok((inspection, blueprint, fetcher.listing()))
        };
        let (mut inspection, blueprint, listing) = self.fetching(None, attempt).await?;
        if let Some(loader) = TowerLoader::new(self, &blueprint, listing).filter(|_| self.options.wants_tower()) {
            let attempt = async |fetcher: &Fetcher| {
                fetcher.wants_headers_only.set(true);
                let (tower, mut readers) = loader.read(fetcher).await?;
                let own_bytes = tower.files.remote_bytes(&mut readers, &blueprint.files.0);
                inspection.download_bytes = inspection.download_bytes.saturating_add(own_bytes);
                inspection.missing_tower_bytes =
                    if tower.files.missing_bytes(&mut readers) > 0 { own_bytes } else { 0 };
                if let Some(memory) = &mut inspection.memory {
                    memory.weights += tower.plan.weight_bytes();
                }
                Ok(())
            };
            loader.fetching(attempt).await?;
        }
        Ok(inspection)
    }
}
