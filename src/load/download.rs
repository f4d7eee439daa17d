//! Puts a model's files into the cache, without loading it.

use super::{Examined, Loader};
use crate::api::{Phase, Progress};
use crate::error::{Result, bail, error};
use crate::store::Fetcher;

impl Loader {
    /// A model that could run nowhere is refused before its weights are fetched. Progress counts the weight files' bytes.
    pub async fn download(&self, on_progress: &dyn Fn(Progress)) -> Result<()> {
        let adapters = self.read_adapters(false).await?;
        let attempt = async |fetcher: &Fetcher| {
            on_progress(Progress { phase: Phase::Header, loaded: 0, total: 0 });
            check_storage(fetcher)?;
            if !fetcher.is_caching() {
                let error = error!(InvalidOption, "only a name or a URL can be downloaded, and only with the cache on");
                return Err(error.with_param("source"));
            }
            let (Examined { blueprint, .. }, mut readers) = Examined::new(self, fetcher, &adapters).await?;
            fetcher.reserve(blueprint.missing_bytes(&mut readers), true).await;
            let total = blueprint.files.iter().map(|&(_, end)| end).fold(0, u64::saturating_add);
            let mut progress = Progress { phase: Phase::Weights, loaded: 0, total };
            for (reader, &(_, end)) in readers.iter_mut().zip(&blueprint.files) {
                // Reading a file through downloads what is missing, and checks the rest.
                let mut offset = 0;
                while offset < end {
                    on_progress(progress);
                    check_storage(fetcher)?;
                    let length = reader.skim(offset, end).await.map_err(|error| reader.blame(error))?;
                    offset += length;
                    progress.loaded += length;
                }
                reader.finish().await.map_err(|error| reader.blame(error))?;
            }
            fetcher.commit().await;
            on_progress(progress);
            check_storage(fetcher)
        };
        self.fetching(None, attempt).await
    }
}

/// A load goes on without storage. A download has then failed.
fn check_storage(fetcher: &Fetcher) -> Result<()> {
    if let Some(cause) = fetcher.storage_failure() {
        bail!(StorageFailed, "the model cannot be kept: {cause}; it can still be loaded");
    }
    Ok(())
}
