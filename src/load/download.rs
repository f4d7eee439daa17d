//! Puts a model's files into the cache, without loading it.

use super::files::Files;
use super::reader::Reader;
use super::{Examined, Loader, TowerLoader};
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
            read_through(&blueprint.files, fetcher, &mut readers, on_progress).await?;
            Ok((blueprint, fetcher.listing()))
        };
        let (blueprint, listing) = self.fetching(None, attempt).await?;
        let tower = TowerLoader::new(self, &blueprint, listing).filter(|_| self.options.wants_tower());
        let Some(tower) = tower else { return Ok(()) };
        let before = blueprint.files.bytes();
        let attempt = async |fetcher: &Fetcher| {
            let (tower, mut readers) = tower.read(fetcher).await?;
            read_through(&tower.files, fetcher, &mut readers, &|progress| on_progress(progress.after(before))).await
        };
        tower.fetching(attempt).await
    }
}

/// Reading a file through downloads what is missing, and checks the rest.
async fn read_through(
    files: &Files,
    fetcher: &Fetcher,
    readers: &mut [Reader],
    on_progress: &dyn Fn(Progress),
) -> Result<()> {
    fetcher.reserve(files.missing_bytes(readers), true).await;
    let mut progress = Progress { phase: Phase::Weights, loaded: 0, total: files.bytes() };
    for (reader, &(_, end)) in readers.iter_mut().zip(&files.0) {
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
}

/// A load goes on without storage. A download has then failed.
fn check_storage(fetcher: &Fetcher) -> Result<()> {
    if let Some(cause) = fetcher.storage_failure() {
        bail!(StorageFailed, "the model cannot be kept: {cause}; it can still be loaded");
    }
    Ok(())
}
