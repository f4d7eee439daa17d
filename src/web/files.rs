//! Streams bytes from `fetch`, or from the files that a page handed in.

use crate::engine::host::{Files, Opened, Response, Storage};
use crate::error::{Error, Result, error};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{FutureExt, StreamExt};
use js_sys::{Array, Promise, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, Headers, ReadableStream, ReadableStreamDefaultReader, RequestInit};

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch)]
    fn fetch(url: &str, init: &RequestInit) -> Result<Promise, JsValue>;
}

/// With no files, locations are URLs.
#[derive(Default)]
pub struct WebFiles(pub Vec<(String, Blob)>);

impl Files for WebFiles {
    fn open<'a>(
        &'a self,
        location: &'a str,
        offset: u64,
        token: Option<&'a str>,
    ) -> LocalBoxFuture<'a, Result<Option<Opened>>> {
        async move {
            if self.0.is_empty() {
                return get(location, offset, token).await.map_err(download_failed)?.into_opened(offset);
            }
            let Some((_, blob)) = self.0.iter().find(|(name, _)| name == location) else { return Ok(None) };
            let rest = blob.slice_with_f64(offset as f64).map_err(read_failed)?;
            Ok(Some(Opened { start: offset, size: Some(blob.size() as u64), pieces: pieces(Some(rest.stream())) }))
        }
        .boxed_local()
    }

    fn in_place(&self, location: &str) -> Result<Option<Box<dyn Storage>>> {
        let blob = self.0.iter().find(|(name, _)| name == location).map(|(_, blob)| blob.clone());
        Ok(blob.map(|blob| Box::new(Blobs(vec![(0, blob)])) as _))
    }

    fn scratch(&self) -> Result<Box<dyn Storage>> {
        Ok(Box::new(Blobs(Vec::new())))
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

    fn append<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, Result<()>> {
        let stored = async move {
            let blob = Blob::new_with_u8_array_sequence(&Array::of1(&Uint8Array::from(bytes)))?;
            // A blob that found no room says so only when it is read.
            slice(&blob, 0, 1).await?;
            self.0.push((self.0.last().map_or(0, |(start, last)| start + last.size() as u64), blob));
            Ok(())
        };
        let no_room = |cause| {
            error!(
                OutOfMemory,
                "this model keeps a table in storage, and the browser has no room ({})",
                describe(&cause)
            )
        };
        stored.map(move |stored| stored.map_err(no_room)).boxed_local()
    }
}

async fn get(url: &str, offset: u64, token: Option<&str>) -> Result<Response, JsValue> {
    let (headers, init) = (Headers::new()?, RequestInit::new());
    if offset > 0 {
        headers.set("Range", &format!("bytes={offset}-"))?;
    }
    if let Some(token) = token {
        headers.set("Authorization", &format!("Bearer {token}"))?;
    }
    init.set_headers(&headers);
    let response: web_sys::Response = JsFuture::from(fetch(url, &init)?).await?.unchecked_into();
    Ok(Response {
        status: response.status(),
        content_length: response.headers().get("Content-Length")?.and_then(|length| length.parse().ok()),
        content_range: response.headers().get("Content-Range")?,
        pieces: pieces(response.body()),
    })
}

/// Stops the download when it is dropped.
struct Body(ReadableStreamDefaultReader);

impl Drop for Body {
    fn drop(&mut self) {
        let cancelled = JsFuture::from(self.0.cancel());
        // Cancelling a stream that has failed is rejected, which must not go unhandled.
        wasm_bindgen_futures::spawn_local(async { _ = cancelled.await });
    }
}

fn pieces(body: Option<ReadableStream>) -> LocalBoxStream<'static, Result<Vec<u8>>> {
    let body = body.map(|body| Body(body.get_reader().unchecked_into()));
    let pieces = stream::try_unfold(body, async |body| {
        let Some(body) = body else { return Ok(None) };
        let read = JsFuture::from(body.0.read()).await.map_err(read_failed)?;
        let piece = Reflect::get(&read, &"value".into()).map_err(read_failed)?;
        Ok(piece.dyn_ref::<Uint8Array>().map(|piece| (piece.to_vec(), Some(body))))
    });
    pieces.boxed_local()
}

fn describe(cause: &JsValue) -> String {
    Reflect::get(cause, &"message".into())
        .ok()
        .and_then(|message| message.as_string())
        .unwrap_or_else(|| format!("{cause:?}"))
}

fn download_failed(cause: JsValue) -> Error {
    error!(
        ReadFailed,
        "the request failed ({}); check the network, and that the server allows this origin",
        describe(&cause)
    )
}

fn read_failed(cause: JsValue) -> Error {
    error!(ReadFailed, "reading broke off ({}); try again", describe(&cause))
}
