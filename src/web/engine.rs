//! The engine and its replies, as JS holds them.

use super::model::WebModel;
use super::to_js;
use crate::engine::{Completion, Engine};
use crate::error::{Error, Result, error};
use crate::request::{Endpoint, Query, parse_body};
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use js_sys::{Function, Promise};
use std::cell::Cell;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

#[wasm_bindgen]
pub async fn load(model: WebModel) -> Result<WebEngine> {
    let WebModel { loader, hooks } = model;
    let (engine, runner) = hooks.until_stopped(Engine::start(loader, &|progress| hooks.report(progress))).await?;
    let ended = future_to_promise(async move { Ok(hooks.until_stopped(runner.run().map(Ok)).await.is_ok().into()) });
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
            "rerank" => self.0.rerank(parse_body(body)?)?,
            _ => self.0.create(if kind == "chat" { Endpoint::Chat } else { Endpoint::Text }, parse_body(body)?)?,
        };
        if let Some(listener) = on_progress {
            completion.on_progress(move |progress| _ = to_js(&progress).map(|it| listener.call1(&JsValue::NULL, &it)));
        }
        Ok(WebCompletion { is_stream: completion.is_stream(), idle: Rc::new(Cell::new(Some(completion))), read: None })
    }

    #[wasm_bindgen(js_name = describeTower)]
    pub fn describe_tower(&self) -> Promise {
        let engine = self.0.clone();
        future_to_promise(async move { Ok(engine.describe_tower().await.map(|()| JsValue::NULL)?) })
    }

    /// `path` is that of the server's route, below `/v1`.
    pub fn query(&self, path: &str, body: &[u8]) -> Result<JsValue> {
        let query = Query::ALL.into_iter().find(|query| query.path() == path);
        let query = query.ok_or_else(|| error!(UnknownRoute, "there is no route {path}"))?;
        to_js(&self.0.answer(query, parse_body(body)?)?)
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
