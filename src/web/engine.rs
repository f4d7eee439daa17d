//! The engine and its replies, as JS holds them.

use super::{PLATFORM, WebFiles, to_js};
use crate::engine::{self, Completion, Engine, LoadOptions, Source};
use crate::error::{Error, Result, error};
use crate::request::{Endpoint, parse_body};
use futures_util::future::{AbortHandle, Abortable};
use js_sys::{Function, Promise};
use std::cell::Cell;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{future_to_promise, spawn_local};

/// Loads the model that `name` stands for, or else the one in `blobs`, whose names are `names`.
#[wasm_bindgen]
pub async fn load(
    name: Option<String>,
    names: Vec<String>,
    blobs: Vec<web_sys::Blob>,
    options: &str,
    on_progress: &Function,
) -> Result<WebEngine> {
    let options = LoadOptions::from_json(&parse_body(options.as_bytes())?)?;
    let source = match name {
        Some(name) => Source::parse(&name, options.hub())?,
        None => Source::of_folder("", &names)?,
    };
    let report = |progress| _ = to_js(&progress).map(|progress| on_progress.call1(&JsValue::NULL, &progress));
    let files = WebFiles(names.into_iter().zip(blobs).collect());
    let (engine, runner) = engine::load(&source, &options, &files, PLATFORM, &report).await?;
    spawn_local(runner.run());
    Ok(WebEngine(engine))
}

#[wasm_bindgen]
pub struct WebEngine(Engine);

#[wasm_bindgen]
impl WebEngine {
    pub fn info(&self) -> Result<JsValue> {
        to_js(self.0.info())
    }

    pub fn create(&self, is_chat: bool, body: &[u8]) -> Result<WebCompletion> {
        let completion = self.0.create(if is_chat { Endpoint::Chat } else { Endpoint::Text }, parse_body(body)?)?;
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
