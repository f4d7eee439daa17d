//! The engine and its replies, as JS holds them.

use super::grammars::JsGrammars;
use super::shelf::JsStorage;
use super::{PLATFORM, WebHost, to_js};
use crate::api::LoadOptions;
use crate::backend::gpu::destroy_late_devices;
use crate::engine::{Completion, Engine};
use crate::error::{Error, Result, error};
use crate::load::Loader;
use crate::request::{Endpoint, parse_body};
use crate::store::Source;
use futures_util::future::{AbortHandle, Abortable, Either, select};
use js_sys::{Function, Promise};
use std::cell::Cell;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, future_to_promise};

#[wasm_bindgen]
extern "C" {
    /// What the package's worker gives a load.
    pub type Hooks;
    #[wasm_bindgen(method, getter)]
    fn storage(this: &Hooks) -> Option<JsStorage>;
    #[wasm_bindgen(method, getter)]
    fn grammars(this: &Hooks) -> Option<JsGrammars>;
    #[wasm_bindgen(method, getter, js_name = onEvent)]
    fn on_event(this: &Hooks) -> Option<Function>;
    #[wasm_bindgen(method, js_name = onProgress)]
    fn on_progress(this: &Hooks, progress: JsValue);
    /// Ends the load or the engine, and destroys what it has on the GPU.
    #[wasm_bindgen(method, getter)]
    fn stop(this: &Hooks) -> Promise;
}

async fn unless_stopped<T>(hooks: &Hooks, work: impl Future<Output = T>) -> Option<T> {
    match select(JsFuture::from(hooks.stop()), Box::pin(work)).await {
        Either::Left((_, work)) => {
            drop(work);
            destroy_late_devices().await;
            None
        }
        Either::Right((done, _)) => Some(done),
    }
}

/// Loads the model that `name` stands for. With `names`, that is the folder whose files are `blobs`.
#[wasm_bindgen]
pub async fn load(
    name: &str,
    names: Option<Vec<String>>,
    blobs: Vec<web_sys::Blob>,
    options: &str,
    hooks: Hooks,
) -> Result<WebEngine> {
    let options = LoadOptions::from_json(&parse_body(options.as_bytes())?)?;
    let source = match &names {
        Some(names) => Source::of_folder(name, names)?,
        None => Source::parse(name, options.hub())?,
    };
    let report = |progress| _ = to_js(&progress).map(|progress| hooks.on_progress(progress));
    let files = names.iter().flatten().map(|file| format!("{name}{file}")).zip(blobs).collect();
    let host =
        Rc::new(WebHost { files, storage: hooks.storage(), grammars: hooks.grammars(), on_event: hooks.on_event() });
    let loaded =
        unless_stopped(&hooks, Engine::start(Loader { source, options, host, platform: PLATFORM }, &report)).await;
    let (engine, runner) = loaded.ok_or_else(|| error!(Aborted, "the load was stopped"))??;
    let ended = future_to_promise(async move { Ok(unless_stopped(&hooks, runner.run()).await.is_some().into()) });
    Ok(WebEngine(engine, ended))
}

#[wasm_bindgen]
pub struct WebEngine(Engine, Promise);

#[wasm_bindgen]
impl WebEngine {
    pub fn info(&self) -> Result<JsValue> {
        to_js(self.0.info())
    }

    pub fn create(&self, kind: &str, body: &[u8], on_progress: Option<Function>) -> Result<WebCompletion> {
        let mut completion = match kind {
            "embeddings" => self.0.embed(parse_body(body)?)?,
            _ => self.0.create(if kind == "chat" { Endpoint::Chat } else { Endpoint::Text }, parse_body(body)?)?,
        };
        if let Some(listener) = on_progress {
            completion.on_progress(move |progress| _ = to_js(&progress).map(|it| listener.call1(&JsValue::NULL, &it)));
        }
        Ok(WebCompletion { is_stream: completion.is_stream(), idle: Rc::new(Cell::new(Some(completion))), read: None })
    }

    pub fn tokenize(&self, text: &str) -> Vec<u32> {
        self.0.tokenize(text)
    }

    pub fn detokenize(&self, tokens: &[u32]) -> Result<String> {
        self.0.detokenize(tokens)
    }

    #[wasm_bindgen(js_name = modelList)]
    pub fn model_list(&self) -> Result<JsValue> {
        to_js(&self.0.model_list())
    }

    /// Resolves once the model has been freed.
    pub fn ended(&self) -> Promise {
        self.1.clone()
    }

    #[wasm_bindgen(js_name = loseGpu)]
    pub fn lose_gpu(&self) {
        self.0.lose_gpu();
    }

    pub fn stats(&self) -> Result<JsValue> {
        to_js(&self.0.stats())
    }

    pub fn counters(&self) -> Result<JsValue> {
        to_js(&self.0.counters())
    }
}

/// Freeing this ends the request, in the middle of a read too.
#[wasm_bindgen]
pub struct WebCompletion {
    #[wasm_bindgen(readonly, js_name = isStream)]
    pub is_stream: bool,
    /// Empty while a read has it.
    idle: Rc<Cell<Option<Completion>>>,
    read: Option<AbortHandle>,
}

#[wasm_bindgen]
impl WebCompletion {
    /// A stream's next chunks, none at its end; otherwise the whole reply. One read at a time.
    pub fn read(&mut self) -> Result<Promise> {
        let mut completion = self.idle.take().ok_or_else(|| error!(Internal, "this reply is already being read"))?;
        let (idle, (handle, registration)) = (self.idle.clone(), AbortHandle::new_pair());
        self.read = Some(handle);
        let read = async move {
            let value = if completion.is_stream() {
                completion.next_chunks().await?.into()
            } else {
                completion.whole().await?
            };
            idle.set(Some(completion));
            to_js(&value)
        };
        let aborted = |_| Err::<_, Error>(error!(Aborted, "the request was aborted"));
        Ok(future_to_promise(async move { Ok(Abortable::new(read, registration).await.unwrap_or_else(aborted)?) }))
    }
}

impl Drop for WebCompletion {
    fn drop(&mut self) {
        self.read.iter().for_each(AbortHandle::abort);
    }
}
