//! What callers on any thread and the runner share.

use super::gallery::Gallery;
use crate::api::{Info, Stats};
use crate::backend::gpu::Counters;
use crate::error::{Error, Result, bail};
use crate::load::Loader;
use crate::models::Embedding;
use crate::platform::Platform;
use crate::request::{Endpoint, Request, normalize, with_defaults};
use crate::sample::Grammars;
use crate::text::{ChatFormat, Tokenizer};
use serde_json::{Map, Value};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub struct Model {
    info: Infos,
    pub tokenizer: Tokenizer,
    pub chat: ChatFormat,
    pub embedding: Option<Embedding>,
    pub grammars: Box<dyn Grammars>,
    /// Set for a model that takes images.
    pub gallery: Option<Arc<Gallery>>,
    pub defaults: Map<String, Value>,
    pub platform: Platform,
    pub loaded_at: u64,
    activity: Mutex<Activity>,
    pub must_lose_gpu: AtomicBool,
}

/// As of the last step.
#[derive(Default)]
pub struct Activity {
    pub counters: Counters,
    pub stats: Stats,
    /// Why the model could not be loaded again after a lost GPU, until it has been.
    pub reload_failure: Option<Error>,
}

/// An info, and any that replaced it after a lost GPU. Callers may still hold the earlier ones.
struct Infos(Info, OnceLock<Box<Infos>>);

impl Infos {
    fn latest(&self) -> &Self {
        std::iter::successors(Some(self), |infos| infos.1.get().map(Box::as_ref)).last().unwrap_or(self)
    }
}

impl Model {
    #[cfg_attr(target_arch = "wasm32", expect(clippy::arc_with_non_send_sync, reason = "natively it crosses threads"))]
    pub fn new(
        info: Info,
        tokenizer: Tokenizer,
        chat: ChatFormat,
        embedding: Option<Embedding>,
        loader: &Loader,
    ) -> Arc<Self> {
        let new_gallery = || Arc::new(Gallery::new(loader.host.image_decoder(), info.cache_tokens));
        Arc::new(Self {
            gallery: info.inputs.contains(&"image").then(new_gallery),
            info: Infos(info, OnceLock::new()),
            tokenizer,
            chat,
            embedding,
            grammars: loader.host.grammars(),
            defaults: loader.options.defaults.clone(),
            platform: loader.platform,
            loaded_at: (loader.platform.unix_seconds)(),
            activity: Mutex::default(),
            must_lose_gpu: AtomicBool::new(false),
        })
    }

    pub fn info(&self) -> &Info {
        &self.info.latest().0
    }

    pub fn set_info(&self, info: Info) {
        _ = self.info.latest().1.set(Box::new(Infos(info, OnceLock::new())));
    }

    /// Every request for text is read here.
    pub fn text_request(&self, endpoint: Endpoint, body: Value) -> Result<Request> {
        let info = self.info();
        if self.embedding.is_some() {
            let kind = if info.reranks { "a reranker" } else { "an embedding model" };
            bail!(UnsupportedParameter, "{} is {kind}, and writes no text; load a chat model", info.model);
        }
        Request::parse(endpoint, &normalize(with_defaults(body, &self.defaults)), info.vocabulary_size)
    }

    /// A request that may move between engines brings its own time, and its own randomness.
    pub fn unix_seconds(&self, request: &Request) -> u64 {
        request.resume.as_ref().map_or_else(self.platform.unix_seconds, |resume| resume.unix_seconds)
    }

    pub fn entropy(&self, request: &Request) -> u64 {
        request.resume.as_ref().map_or_else(self.platform.entropy, |resume| resume.entropy)
    }

    pub fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
