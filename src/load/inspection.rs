//! What a load would do, from a model's headers and this device's limits.

use super::reader::Reader;
use super::{Examined, Loader, Placer, stored};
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
            let mut download_bytes =
                fetcher.small_file_bytes.get() + adapters.iter().map(|file| file.download_bytes).sum::<u64>();
            for (reader, &(_, end)) in readers.iter_mut().zip(&blueprint.files) {
                if reader.remote().is_some() {
                    download_bytes = download_bytes.saturating_add(reader.size().unwrap_or(end));
                }
            }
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
            Ok(Inspection {
                kind: match (blueprint.settings.embedding, chat.problem()) {
                    (Some(embedding), _) if embedding.reranks => "rerank",
                    (Some(_), _) => "embedding",
                    (None, Some(_)) => "text",
                    (None, None) => "chat",
                },
                inputs: &["text"],
                context_length: blueprint.context,
                download_bytes,
                route: place.map(|place| place.route),
                memory: place.map(|place| blueprint.memory(&place.plan, place.capacity)),
                error: foreseen.err(),
            })
        };
        self.fetching(None, attempt).await
    }
}
