//! A model that JS has named, and what can be done with it before it is loaded.

use super::grammars::JsGrammars;
use super::images::JsImages;
use super::shelf::JsStorage;
use super::{PLATFORM, WebHost, to_js};
use crate::api::{CachePolicy, LoadOptions, Progress};
use crate::backend::gpu::destroy_late_devices;
use crate::error::{Result, error};
use crate::load::Loader;
use crate::request::{check_defaults, parse_body};
use crate::store::{Source, entry_id};
use futures_util::future::{Either, select};
use js_sys::{Function, Promise, Reflect};
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen]
extern "C" {
    /// What the package's worker gives a load.
    pub type Hooks;
    #[wasm_bindgen(method, getter)]
    fn storage(this: &Hooks) -> Option<JsStorage>;
    #[wasm_bindgen(method, getter)]
    fn grammars(this: &Hooks) -> Option<JsGrammars>;
    #[wasm_bindgen(method, getter)]
    fn images(this: &Hooks) -> Option<JsImages>;
    #[wasm_bindgen(method, getter, js_name = onEvent)]
    fn on_event(this: &Hooks) -> Option<Function>;
    #[wasm_bindgen(method, js_name = onProgress)]
    fn on_progress(this: &Hooks, progress: JsValue);
    /// Ends the load or the engine, and destroys what it has on the GPU.
    #[wasm_bindgen(method, getter)]
    fn stop(this: &Hooks) -> Promise;
}

impl Hooks {
    pub(super) fn report(&self, progress: Progress) {
        if let Ok(progress) = to_js(&progress) {
            self.on_progress(progress);
        }
    }

    pub(super) async fn until_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match select(JsFuture::from(self.stop()), Box::pin(work)).await {
            Either::Left((_, work)) => {
                drop(work);
                destroy_late_devices().await;
                Err(error!(Aborted, "the load was stopped"))
            }
            Either::Right((done, _)) => done,
        }
    }
}

#[wasm_bindgen]
pub struct WebModel {
    pub(super) loader: Loader,
    pub(super) hooks: Hooks,
}

#[wasm_bindgen]
impl WebModel {
    /// The model that `name` stands for. With `names`, that is the folder whose files are `blobs`.
    #[wasm_bindgen(constructor)]
    pub fn new(
        name: &str,
        names: Option<Vec<String>>,
        blobs: Vec<web_sys::Blob>,
        options: &str,
        hooks: Hooks,
    ) -> Result<Self> {
        let options = LoadOptions::from_json(&parse_body(options.as_bytes())?)?;
        let source = match &names {
            Some(names) => Source::of_folder(name, names)?,
            None => Source::parse(name, options.hub())?,
        };
        let files = names.iter().flatten().map(|file| format!("{name}{file}")).zip(blobs).collect();
        let host = WebHost {
            files,
            storage: hooks.storage(),
            grammars: hooks.grammars(),
            images: hooks.images(),
            on_event: hooks.on_event(),
        };
        let projector = names.and_then(|names| source.projector_among(name, &names));
        let mut loader = Loader::new(source, options, Rc::new(host), PLATFORM);
        loader.projector = projector.map(|source| Box::new(Loader { source, ..loader.clone() }));
        Ok(Self { loader, hooks })
    }

    #[wasm_bindgen(js_name = setProjector)]
    pub fn set_projector(&mut self, projector: Self) {
        self.loader.options.mmproj = Some(projector.loader.source.label());
        self.loader.projector = Some(Box::new(projector.loader));
    }

    #[wasm_bindgen(js_name = addAdapter)]
    pub fn add_adapter(&mut self, name: String, adapter: Self) {
        self.loader.adapters.push((name, adapter.loader));
    }

    /// Of the cache's entry for it, which need not exist.
    #[wasm_bindgen(js_name = entryId)]
    pub fn entry_id(&self) -> String {
        entry_id(&self.loader.source.address(self.loader.options.hub()))
    }

    /// Only a complete entry is opened. Any other would be written to, and may be locked by a download.
    pub async fn inspect(mut self, is_cached: bool) -> Result<JsValue> {
        check_defaults(&self.loader.options.defaults)?;
        if !is_cached || self.loader.options.cache == CachePolicy::Update {
            self.loader.options.cache = CachePolicy::Off;
        }
        let inspection = self.hooks.until_stopped(self.loader.inspect()).await?;
        let fields = to_js(&inspection)?;
        // Setting a property of a plain object cannot fail.
        _ = Reflect::set(&fields, &"error".into(), &inspection.error.map_or(JsValue::NULL, JsValue::from));
        Ok(fields)
    }

    pub async fn download(self) -> Result<()> {
        self.hooks.until_stopped(self.loader.download(&|progress| self.hooks.report(progress))).await
    }
}
