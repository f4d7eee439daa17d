//! A cache entry as a folder of small files, which pkg/src/storage keeps.

use super::{describe, to_js};
use crate::api::EngineEvent;
use crate::error::{Result, error};
use crate::format::parse_json;
use crate::store::{BLOCK_BYTES, MANIFEST, Manifest, Record, Shelf, Storage};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use js_sys::{Function, Promise, Uint8Array};
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen]
extern "C" {
    pub type JsStorage;
    #[wasm_bindgen(method)]
    fn open(this: &JsStorage, id: &str, waiting: &JsValue, on_event: Option<&Function>) -> Promise;
    #[wasm_bindgen(method, js_name = canHold)]
    pub fn can_hold(this: &JsStorage, bytes: f64) -> Promise;

    type JsFolder;
    #[wasm_bindgen(method)]
    fn read(this: &JsFolder, name: &str) -> Promise;
    #[wasm_bindgen(method)]
    fn slice(this: &JsFolder, name: &str, start: usize, end: usize) -> Promise;
    #[wasm_bindgen(method)]
    fn write(this: &JsFolder, name: &str, bytes: Uint8Array) -> Promise;
    #[wasm_bindgen(method, js_name = hasRoom)]
    fn has_room(this: &JsFolder, bytes: f64, be_sure: bool) -> Promise;
    #[wasm_bindgen(method)]
    fn clear(this: &JsFolder) -> Promise;
    #[wasm_bindgen(method)]
    fn unlock(this: &JsFolder);
    #[wasm_bindgen(method)]
    fn close(this: &JsFolder);
}

pub struct WebShelf(JsFolder);

async fn settled(promise: Promise) -> Result<JsValue> {
    JsFuture::from(promise).await.map_err(|cause| error!(ReadFailed, "storage failed ({})", describe(&cause)))
}

async fn bytes(promise: Promise) -> Result<Vec<u8>> {
    Ok(settled(promise).await?.unchecked_into::<Uint8Array>().to_vec())
}

fn block_name(file: &Record, index: u64) -> String {
    format!("{}.{index}", file.id)
}

impl WebShelf {
    pub async fn open(storage: &JsStorage, id: &str, on_event: Option<&Function>) -> Result<Self> {
        // The package sends the event itself, since a Rust closure would not outlive a load that is stopped.
        let waiting = to_js(&EngineEvent::waiting())?;
        Ok(Self(settled(storage.open(id, &waiting, on_event)).await?.unchecked_into()))
    }

    fn write(&self, name: &str, parts: [&[u8]; 2]) -> LocalBoxFuture<'static, Result<()>> {
        let [first, second] = parts.map(|part| part.len() as u32);
        let joined = Uint8Array::new_with_length(first + second);
        joined.subarray(0, first).copy_from(parts[0]);
        joined.subarray(first, first + second).copy_from(parts[1]);
        settled(self.0.write(name, joined)).map(|written| written.map(drop)).boxed_local()
    }
}

impl Shelf for WebShelf {
    fn manifest(&self) -> LocalBoxFuture<'_, Option<Manifest>> {
        bytes(self.0.read(MANIFEST)).map(|json| parse_json(&json.ok()?).ok()).boxed_local()
    }

    fn save<'a>(&'a self, manifest: &'a Manifest) -> LocalBoxFuture<'a, Result<()>> {
        self.write(MANIFEST, [&serde_json::to_vec(manifest).unwrap_or_default(), &[]])
    }

    fn block<'a>(&'a self, file: &'a Record, index: u64) -> LocalBoxFuture<'a, Option<(Vec<u8>, u64)>> {
        async move {
            let mut block = bytes(self.0.read(&block_name(file, index))).await.ok()?;
            let sum = u64::from_le_bytes(*block.last_chunk()?);
            block.truncate(block.len() - 8);
            Some((block, sum))
        }
        .boxed_local()
    }

    fn store<'a>(&'a self, file: &'a Record, index: u64, bytes: &'a [u8], sum: u64) -> LocalBoxFuture<'a, Result<()>> {
        self.write(&block_name(file, index), [bytes, &sum.to_le_bytes()])
    }

    fn storage(self: Rc<Self>, file: &Record) -> Box<dyn Storage> {
        Box::new(Blocks(self, file.clone()))
    }

    fn has_room(&self, bytes: u64, be_sure: bool) -> LocalBoxFuture<'_, bool> {
        settled(self.0.has_room(bytes as f64, be_sure))
            .map(|room| room.is_ok_and(|room| room.is_truthy()))
            .boxed_local()
    }

    fn clear(&self) -> LocalBoxFuture<'_, ()> {
        settled(self.0.clear()).map(drop).boxed_local()
    }

    fn unlock(&self) {
        self.0.unlock();
    }
}

impl Drop for WebShelf {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct Blocks(Rc<WebShelf>, Record);

impl Storage for Blocks {
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        let (index, start) = (offset / BLOCK_BYTES as u64, (offset % BLOCK_BYTES as u64) as usize);
        bytes(self.0.0.slice(&block_name(&self.1, index), start, BLOCK_BYTES.min(start + length))).boxed_local()
    }
}
