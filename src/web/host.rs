//! `fetch`, the files that a page handed in, and the package's storage.

use super::grammars::{JsGrammars, WebGrammars};
use super::images::{JsImages, WebImages};
use super::shelf::{JsStorage, WebShelf};
use super::{describe, to_js};
use crate::api::EngineEvent;
use crate::error::{Error, Remedy, Result, error};
use crate::sample::Grammars;
use crate::store::{GetRequest, Host, ImageDecoder, Response, Scratch, Shelf, Storage};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use js_sys::{Array, Function, Promise, Reflect, Uint8Array};
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    AbortController, Blob, Headers, ReadableStreamDefaultReader, ReferrerPolicy, RequestCache, RequestInit,
    ResponseType,
};

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch)]
    fn fetch(url: &str, init: &RequestInit) -> Result<Promise, JsValue>;
}

#[derive(Default)]
pub struct WebHost {
    pub files: Vec<(String, Blob)>,
    pub storage: Option<JsStorage>,
    pub grammars: Option<JsGrammars>,
    pub images: Option<JsImages>,
    pub on_event: Option<Function>,
}

impl Host for WebHost {
    fn local(&self, location: &str) -> Result<Option<(Box<dyn Storage>, u64)>> {
        let blob = self.files.iter().find(|(name, _)| name == location).map(|(_, blob)| blob);
        Ok(blob.map(|blob| (Box::new(Blobs(vec![(0, blob.clone())])) as _, blob.size() as u64)))
    }

    fn get<'a>(&'a self, request: GetRequest<'a>) -> LocalBoxFuture<'a, Result<Response>> {
        let failed = |cause| {
            let cause = describe(&cause);
            error!(
                ReadFailed,
                "the request failed ({cause}); check the network, and that the server allows this origin"
            )
        };
        get(request)
            .map(move |response| response.map_err(|cause| failed(cause).with_remedy(Remedy::Retry)))
            .boxed_local()
    }

    fn scratch(&self) -> Result<Box<dyn Scratch>> {
        Ok(Box::new(Blobs(Vec::new())))
    }

    /// Blobs have no quota to ask for. They go to the same disk as the origin's files, if there is one.
    fn scratch_has_room(&self, bytes: u64) -> LocalBoxFuture<'_, bool> {
        async move {
            let Some(storage) = &self.storage else { return false };
            JsFuture::from(storage.can_hold(bytes as f64)).await.is_ok_and(|answer| answer.is_truthy())
        }
        .boxed_local()
    }

    fn shelf<'a>(&'a self, id: &'a str, _repository: Option<&'a str>) -> LocalBoxFuture<'a, Result<Rc<dyn Shelf>>> {
        async move {
            let storage = self.storage.as_ref().ok_or_else(|| error!(ReadFailed, "there is no storage"))?;
            Ok(Rc::new(WebShelf::open(storage, id, self.on_event.as_ref()).await?) as _)
        }
        .boxed_local()
    }

    fn grammars(&self) -> Box<dyn Grammars> {
        Box::new(WebGrammars(self.grammars.clone()))
    }

    fn image_decoder(&self) -> Box<dyn ImageDecoder> {
        Box::new(WebImages(self.images.clone()))
    }

    fn notify(&self, event: EngineEvent) {
        if let (Some(on_event), Ok(event)) = (&self.on_event, to_js(&event)) {
            _ = on_event.call1(&JsValue::NULL, &event);
        }
    }
}

/// Pieces, and where each starts. A browser keeps them outside the tab's memory, and on disk when they are large.
struct Blobs(Vec<(u64, Blob)>);

async fn slice(blob: &Blob, offset: u64, length: usize) -> Result<Vec<u8>, JsValue> {
    let slice = blob.slice_with_f64_and_f64(offset as f64, (offset + length as u64) as f64)?;
    Ok(Uint8Array::new(&JsFuture::from(slice.array_buffer()).await?).to_vec())
}

impl Storage for Blobs {
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        let (start, blob) = &self.0[self.0.partition_point(|(start, _)| *start <= offset) - 1];
        slice(blob, offset - start, length).map(|bytes| bytes.map_err(read_failed)).boxed_local()
    }
}

impl Scratch for Blobs {
    fn append<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, Result<()>> {
        let stored = async move {
            let blob = Blob::new_with_u8_array_sequence(&Array::of1(&Uint8Array::from(bytes)))?;
            // A blob that found no room says so only when it is read.
            slice(&blob, 0, 1).await?;
            self.0.push((self.0.last().map_or(0, |(start, last)| start + last.size() as u64), blob));
            Ok(())
        };
        let no_room = |cause| {
            let cause = describe(&cause);
            error!(OutOfMemory, "this model keeps a table in storage, and the browser has no room ({cause})")
        };
        stored.map(move |stored| stored.map_err(no_room)).boxed_local()
    }
}

/// Ends a request when it is dropped.
struct Hold(AbortController);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn get(request: GetRequest<'_>) -> Result<Response, JsValue> {
    let GetRequest { url, token, hides_referrer, .. } = request;
    let (headers, init, hold) = (Headers::new()?, RequestInit::new(), Hold(AbortController::new()?));
    if let Some(range) = request.range() {
        headers.set("Range", &range)?;
    }
    if let Some(token) = token {
        headers.set("Authorization", &format!("Bearer {token}"))?;
    }
    if hides_referrer {
        init.set_referrer_policy(ReferrerPolicy::NoReferrer);
    }
    init.set_headers(&headers);
    init.set_signal(Some(&hold.0.signal()));
    // The HTTP cache would hold a second copy, and go on serving an error page after the server is mended.
    init.set_cache(RequestCache::NoStore);
    let response: web_sys::Response = JsFuture::from(fetch(url, &init)?).await?.unchecked_into();
    let reader = response.body().map(|body| body.get_reader().unchecked_into::<ReadableStreamDefaultReader>());
    let pieces = stream::try_unfold((reader, hold), async |(reader, hold)| {
        let Some(body) = &reader else { return Ok(None) };
        let read = JsFuture::from(body.read()).await.and_then(|read| Reflect::get(&read, &"value".into()));
        let piece = read.map_err(|cause| read_failed(cause).with_remedy(Remedy::Retry))?;
        Ok(piece.dyn_ref::<Uint8Array>().map(|piece| (piece.to_vec(), (reader, hold))))
    });
    let headers = response.headers();
    Ok(Response {
        status: response.status(),
        header: Box::new(move |name| headers.get(name).ok()?),
        hides_headers: response.type_() == ResponseType::Cors,
        pieces: pieces.boxed_local(),
    })
}

fn read_failed(cause: JsValue) -> Error {
    error!(ReadFailed, "reading broke off ({}); try again", describe(&cause))
}
