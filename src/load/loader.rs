//! A load's source, options and host, and its attempts.

use crate::api::{CachePolicy, LoadOptions};
use crate::error::{Result, error};
use crate::plan::MAX_ADAPTERS;
use crate::platform::Platform;
use crate::store::{Fetcher, Host, Listing, Source};
use std::rc::Rc;

/// A file that changes or is damaged on the way makes the load begin again.
const MAX_ATTEMPTS: usize = 3;

/// Where a model is, and how to load it.
#[derive(Clone)]
pub struct Loader {
    pub source: Source,
    pub options: LoadOptions,
    pub host: Rc<dyn Host>,
    pub platform: Platform,
    /// Each one's name, and where it is.
    pub adapters: Vec<(String, Loader)>,
    /// An mmproj file that is no part of the source.
    pub projector: Option<Box<Loader>>,
    /// Set for a load of the source's own tower, which adds to the model's entry in the cache.
    pub is_for_tower: bool,
}

impl Loader {
    pub fn new(source: Source, options: LoadOptions, host: Rc<dyn Host>, platform: Platform) -> Self {
        Self { source, options, host, platform, adapters: Vec::new(), projector: None, is_for_tower: false }
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_unfit = |(name, _): &(String, Self)| name.is_empty() || *name == self.source.label();
        if self.adapters.len() > MAX_ADAPTERS || self.adapters.iter().any(is_unfit) {
            let error =
                error!(InvalidOption, "adapters takes at most {MAX_ADAPTERS}, each with a name other than the model's");
            return Err(error.with_param("adapters"));
        }
        self.options.check()
    }

    /// Does `work`, and again where files that are fetched anew may mend its failure.
    pub(super) async fn fetching<T>(
        &self,
        pinned: Option<&Listing>,
        mut work: impl AsyncFnMut(&Fetcher) -> Result<T>,
    ) -> Result<T> {
        let (mut options, mut attempts) = (self.options.clone(), 1);
        loop {
            let fetcher =
                Fetcher::new(&self.source, &options, self.host.clone(), self.platform, pinned, self.is_for_tower).await;
            let mut error = match work(&fetcher).await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            if !fetcher.evict_for(&error).await || attempts == MAX_ATTEMPTS {
                error.remedy = None;
                return Err(error);
            }
            attempts += 1;
            if fetcher.gave_up_caching() {
                options.cache = CachePolicy::Off;
            }
        }
    }
}
