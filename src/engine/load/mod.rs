//! From a source to a running engine. Whatever can be refused is refused before the weights are fetched.

mod blueprint;
mod checkpoint;
mod reader;
mod recovery;
mod route;
mod shards;
mod source;
mod stored;
mod weights;

use super::fetch::{Fetcher, Listing};
use super::host::{Host, Platform};
use super::session::Session;
use super::{CachePolicy, Engine, Info, LoadOptions, Phase, Progress, Runner};
use crate::error::Result;
use crate::text::{ChatFormat, Tokenizer};
pub use blueprint::Examined;
pub use recovery::Recovery;
pub use route::{GPU_BATCH, Placement, Placer};
pub use source::{Source, without_query, without_secrets};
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

/// A model in a back end, before it has a queue.
pub struct Loaded {
    pub info: Info,
    pub tokenizer: Tokenizer,
    pub chat: ChatFormat,
    pub session: Session,
    recovery: Recovery,
}

impl Loader {
    /// The engine answers for as long as [`Runner::run`] is being awaited.
    pub async fn start(self, on_progress: &dyn Fn(Progress)) -> Result<(Engine, Runner)> {
        let Loaded { info, tokenizer, chat, session, recovery } = self.load(on_progress).await?;
        let model = super::Model::new(info, tokenizer, chat, recovery.blueprint.settings.embedding, &self);
        Ok(Engine::start(model, session, recovery, self.options.max_queue))
    }

    /// Reads all but the weights.
    pub async fn examine(&self) -> Result<Examined> {
        self.options.check()?;
        self.fetching(None, async |fetcher| Ok(Examined::new(self, fetcher).await?.0)).await
    }

    pub async fn load(&self, on_progress: &dyn Fn(Progress)) -> Result<Loaded> {
        self.options.check()?;
        let attempt = async |fetcher: &Fetcher| {
            on_progress(Progress { phase: Phase::Header, loaded: 0, total: 0 });
            let (Examined { blueprint, tokenizer, chat }, readers) = Examined::new(self, fetcher).await?;
            let mut recovery = Recovery::new(self.clone(), blueprint, fetcher.listing());
            let (info, session) = recovery.install(fetcher, readers, on_progress).await?;
            Ok(Loaded { info, tokenizer, chat, session, recovery })
        };
        self.fetching(None, attempt).await
    }

    /// Does `work`, and again where files that are fetched anew may mend its failure.
    async fn fetching<T>(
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
                error.is_transient = false;
                return Err(error);
            }
            attempts += 1;
            if fetcher.gave_up_caching() {
                options.cache = CachePolicy::Off;
            }
        }
    }
}
