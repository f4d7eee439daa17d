//! A load's source, options and host, and its attempts.

use crate::api::{CachePolicy, LoadOptions};
use crate::error::Result;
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
}

impl Loader {
    /// Does `work`, and again where files that are fetched anew may mend its failure.
    pub(super) async fn fetching<T>(
        &self,
        pinned: Option<&Listing>,
        mut work: impl AsyncFnMut(&Fetcher) -> Result<T>,
    ) -> Result<T> {
        let (mut options, mut attempts) = (self.options.clone(), 1);
        loop {
            let fetcher = Fetcher::new(&self.source, &options, self.host.clone(), self.platform, pinned).await;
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
