//! A loaded model that answers requests, the same in a browser and natively.

mod budget;
mod choice;
mod completion;
mod echo;
mod embed;
mod encoder;
mod encoding;
mod gallery;
mod generate;
mod guide;
mod image;
mod job;
mod mask;
mod model;
mod outbox;
mod overflow;
mod placeholders;
mod prompt;
mod queue;
mod rerank;
mod runner;
mod trail;

use crate::api::{Info, Progress, Stats};
use crate::backend::gpu::Counters;
use crate::error::{Result, bail};
use crate::load::{Loaded, Loader};
use crate::request::{
    EmbeddingReply, EmbeddingRequest, Endpoint, Input, Query, Ranking, Reply, Request, RerankRequest, VectorForm,
    check_defaults, text_to_tokenize, tokens_to_detokenize, with_defaults,
};
use crate::text::ChatPrompt;
pub use completion::Completion;
use completion::Writer;
use encoder::Encoder;
#[cfg(all(feature = "cli", not(target_arch = "wasm32")))]
pub(crate) use job::Place;
use job::Work;
use model::Model;
pub use runner::Runner;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use trail::Trail;

/// A handle to a loaded model. Clones share the model and its queue.
#[derive(Clone)]
pub struct Engine {
    model: Arc<Model>,
    queue: queue::Queue,
}

impl Engine {
    /// The engine answers for as long as [`Runner::run`] is being awaited.
    #[doc(hidden)]
    pub async fn start(loader: Loader, on_progress: &dyn Fn(Progress)) -> Result<(Self, Runner)> {
        check_defaults(&loader.options.defaults)?;
        let Loaded { info, tokenizer, chat, backend, recovery } = loader.load(on_progress).await?;
        let model = Model::new(info, tokenizer, chat, recovery.blueprint.settings.embedding, &loader);
        let (queue, inbox) = queue::Queue::new(loader.options.max_queue);
        let mut encoder =
            recovery.tower_loader().zip(model.gallery.clone()).map(|(tower, gallery)| Encoder::new(tower, gallery));
        if let Some(encoder) = encoder.as_mut().filter(|_| loader.options.wants_tower()) {
            let before = recovery.blueprint.tensor_bytes();
            encoder.load_now(&*backend, &|progress| on_progress(progress.after(before))).await?;
        }
        let speculates = loader.options.speculate != Some(false);
        let runner = Runner::new(model.clone(), inbox, backend, recovery, encoder, speculates)?;
        Ok((Self { model, queue }, runner))
    }

    /// As it is now: a lost GPU changes it.
    pub fn info(&self) -> &Info {
        self.model.info()
    }

    /// Checks an OpenAI request, makes its prompt, and decodes its images. At an engine's first image this blocks until
    /// the vision tower's settings have been read, unless the load option `inputs` has loaded the tower.
    pub fn create(&self, endpoint: Endpoint, body: Value) -> Result<Completion> {
        self.queue.check_room()?;
        self.prepare_text(endpoint, self.text_request(endpoint, body)?)
    }

    /// Only natively can a caller block. A page and the server await [`Self::describe_tower`] instead.
    fn text_request(&self, endpoint: Endpoint, body: Value) -> Result<Request> {
        let request = self.model.text_request(endpoint, body)?;
        #[cfg(not(target_arch = "wasm32"))]
        if request.has_images() && self.model.gallery.as_ref().is_some_and(|gallery| !gallery.knows_tower()) {
            pollster::block_on(self.describe_tower())?;
        }
        Ok(request)
    }

    /// After this, a request that has failed with `Remedy::AwaitTower` can be made again.
    pub(crate) async fn describe_tower(&self) -> Result<()> {
        self.queue.describe_tower().await
    }

    fn prepare_text(&self, endpoint: Endpoint, request: Request) -> Result<Completion> {
        let info = self.info();
        let trail = request.resume.as_ref().map(|resume| Trail::new(info, resume)).transpose()?;
        let generation = generate::Generation::new(self.model.clone(), request)?;
        let request = &generation.request;
        let prefix = if endpoint == Endpoint::Chat { "chatcmpl" } else { "cmpl" };
        let reply = Reply {
            endpoint,
            id: format!("{prefix}-{:016x}", self.model.entropy(request)),
            created: self.model.unix_seconds(request),
            model: generation.adapter.map_or(&info.model, |adapter| &info.adapters[adapter]).clone(),
            fingerprint: info.system_fingerprint.clone(),
            with_logprobs: request.sampling.logprobs.is_some(),
            include_usage: request.include_usage,
            call_key: generation.key(),
            dropped_messages: generation.dropped_messages,
        };
        let is_stream = request.stream;
        let work = Work::Generate(Box::new(generation));
        Ok(Completion::new(self.queue.clone(), work, Writer::Text(reply, trail), is_stream))
    }

    /// Checks a request for embeddings. Its reply is read whole.
    pub fn embed(&self, body: Value) -> Result<Completion> {
        self.queue.check_room()?;
        self.prepare_embeddings(body)
    }

    pub(crate) fn prepare_embeddings(&self, body: Value) -> Result<Completion> {
        let info = self.info();
        let Some((settings, width)) = self.model.embedding.zip(info.embedding_size) else {
            bail!(UnsupportedParameter, "{} is not an embedding model; load one, such as all-MiniLM-L6-v2", info.model);
        };
        let request = EmbeddingRequest::parse(&with_defaults(body, &self.model.defaults), info.vocabulary_size, width)?;
        let form = if request.is_base64 { VectorForm::Base64 } else { VectorForm::Floats };
        Ok(self.pool(embed::Texts::new(&self.model, settings, request)?, form))
    }

    /// Checks a request to score documents against a query. Its reply is read whole.
    pub fn rerank(&self, body: Value) -> Result<Completion> {
        self.queue.check_room()?;
        self.prepare_ranking(body)
    }

    pub(crate) fn prepare_ranking(&self, body: Value) -> Result<Completion> {
        let Some(settings) = self.model.embedding.filter(|embedding| embedding.reranks) else {
            let name = &self.info().model;
            bail!(UnsupportedParameter, "{name} is not a reranker; load one, such as ms-marco-MiniLM-L6-v2");
        };
        let request = RerankRequest::parse(&with_defaults(body, &self.model.defaults))?;
        let pairs = rerank::pairs(&self.model, settings, &request)?;
        let documents = if request.returns_documents { request.documents } else { Vec::new() };
        Ok(self.pool(pairs, VectorForm::Ranked(Ranking { top_n: request.top_n, documents })))
    }

    fn pool(&self, texts: embed::Texts, form: VectorForm) -> Completion {
        let info = self.info();
        let reply = EmbeddingReply {
            model: info.model.clone(),
            fingerprint: info.system_fingerprint.clone(),
            form,
            truncated: texts.truncated.clone(),
        };
        Completion::new(self.queue.clone(), Work::Embed(texts), Writer::Vectors(reply), false)
    }

    /// How many tokens a chat request's prompt has, even if they are too many. It takes no place in the queue.
    pub fn count_chat(&self, body: Value) -> Result<usize> {
        Ok(self.model.tokenizer.encode_protected(&self.chat_prompt(body)?.text).len())
    }

    /// The text of a chat request's prompt.
    pub fn render_chat(&self, body: Value) -> Result<String> {
        Ok(self.chat_prompt(body)?.plain_text())
    }

    fn chat_prompt(&self, body: Value) -> Result<ChatPrompt> {
        self.prompt_of(&self.text_request(Endpoint::Chat, body)?)
    }

    fn prompt_of(&self, request: &Request) -> Result<ChatPrompt> {
        let Input::Chat(input) = &request.input else { unreachable!("a chat request has messages") };
        Ok(prompt::chat_prompt(&self.model, request, input)?.prompt)
    }

    /// The reply of a query's route. It never blocks.
    #[cfg_attr(not(any(feature = "cli", target_arch = "wasm32")), allow(dead_code))]
    pub(crate) fn answer(&self, query: Query, body: Value) -> Result<Value> {
        let prompt = |body| self.prompt_of(&self.model.text_request(Endpoint::Chat, body)?);
        Ok(match query {
            Query::Count => json!({ "count": self.model.tokenizer.encode_protected(&prompt(body)?.text).len() }),
            Query::Render => json!({ "prompt": prompt(body)?.plain_text() }),
            Query::Tokenize => json!({ "tokens": self.tokenize(text_to_tokenize(&body)?) }),
            Query::Detokenize => {
                let tokens = tokens_to_detokenize(&body, self.info().vocabulary_size)?;
                json!({ "content": self.detokenize(&tokens)? })
            }
        })
    }

    /// Control tokens that `text` spells are recognised, and no BOS token is added.
    pub fn tokenize(&self, text: &str) -> Vec<u32> {
        self.model.tokenizer.encode(text)
    }

    /// The inverse of [`Self::tokenize`]. Bytes that are not UTF-8 become U+FFFD.
    pub fn detokenize(&self, tokens: &[u32]) -> Result<String> {
        let size = self.info().vocabulary_size;
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= size) {
            bail!(InvalidRequest, "there is no token {token}; ids are below {size}");
        }
        Ok(String::from_utf8_lossy(&self.model.tokenizer.decode(tokens)).into_owned())
    }

    /// The body of `GET /v1/models`.
    pub fn model_list(&self) -> Value {
        json!({ "object": "list", "data": self.models() })
    }

    /// The model, and then its adapters.
    pub(crate) fn models(&self) -> Vec<Value> {
        let info = self.info();
        let entry = |id| json!({ "id": id, "object": "model", "created": self.model.loaded_at, "owned_by": "samebit" });
        [&info.model].into_iter().chain(&info.adapters).map(entry).collect()
    }

    /// The current GPU's work so far; all zero on the CPU route.
    pub fn counters(&self) -> Counters {
        self.model.activity().counters
    }

    /// How steps have been shared so far, and the KV cache's size now.
    pub fn stats(&self) -> Stats {
        self.model.activity().stats
    }

    /// How many requests are running or waiting.
    pub fn pending(&self) -> usize {
        self.queue.len()
    }

    /// Destroys the GPU device before the next step, as a driver reset would, to try what follows. Does nothing on a CPU.
    pub fn lose_gpu(&self) {
        self.model.must_lose_gpu.store(true, SeqCst);
    }

    /// Ends every request with `disposed`, and frees the model after the step that is running.
    pub fn dispose(&self) {
        self.queue.close();
    }
}

/// What the server needs besides.
#[cfg(all(feature = "cli", not(target_arch = "wasm32")))]
impl Engine {
    /// A place in the queue, for a request that has yet to be read.
    pub(crate) fn take_place(&self) -> Result<Place> {
        self.queue.take_place()
    }

    /// As [`Self::create`], without a look at the queue and without blocking.
    pub(crate) fn prepare_body(&self, endpoint: Endpoint, body: Value) -> Result<Completion> {
        self.prepare_text(endpoint, self.model.text_request(endpoint, body)?)
    }

    /// Why the model could not be loaded again after a lost GPU. The next request tries once more.
    pub(crate) fn reload_failure(&self) -> Option<crate::Error> {
        self.model.activity().reload_failure.clone()
    }
}
