//! The image decoder, which is another wasm module; pkg/src/server/images.ts stands between the two.

use super::describe;
use crate::error::{Error, ErrorCode, Result};
use crate::store::ImageDecoder;
use js_sys::Reflect;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub type JsImages;
    #[wasm_bindgen(method, js_name = isReady)]
    fn is_ready(this: &JsImages) -> bool;
    #[wasm_bindgen(method, catch)]
    fn call(this: &JsImages, operation: &str, settings: &[u8], url: &[u8]) -> Result<Vec<u8>, JsValue>;
}

pub struct WebImages(pub Option<JsImages>);

impl WebImages {
    fn call(&self, operation: &str, settings: &str, url: &str) -> Result<Vec<u8>> {
        let decoder = self.0.as_ref().expect("the decoder is ready");
        decoder.call(operation, settings.as_bytes(), url.as_bytes()).map_err(|failure| {
            let name = Reflect::get(&failure, &"code".into()).ok().and_then(|name| name.as_string());
            let code = ErrorCode::ALL.iter().find(|code| name.as_deref() == Some(code.name()));
            Error::new(*code.unwrap_or(&ErrorCode::Internal), describe(&failure))
        })
    }
}

impl ImageDecoder for WebImages {
    fn is_ready(&self) -> bool {
        self.0.as_ref().is_some_and(JsImages::is_ready)
    }

    fn lay_out(&self, settings: &str, url: &str) -> Result<Vec<u8>> {
        self.call("lay_out", settings, url)
    }

    fn cut(&self, settings: &str, url: &str) -> Result<Vec<u8>> {
        self.call("cut", settings, url)
    }
}
