//! The wasm-bindgen surface, which the npm package calls. Requests arrive as JSON text, as they do at the server.

mod agree;
mod engine;
mod grammars;
mod host;
mod images;
mod model;
mod platform;
mod shelf;

pub use host::WebHost;
pub use platform::PLATFORM;

use crate::error::{Error, error};
use crate::request::error_body;
use serde::Serialize;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(start, private)]
fn report_panics() {
    console_error_panic_hook::set_once();
}

/// Makes this worker one of the CPU route's threads. It does not return while the model is loaded.
#[cfg(target_feature = "atomics")]
#[wasm_bindgen(js_name = joinPool)]
pub fn join_pool() {
    crate::backend::cpu::join_pool();
}

#[cfg(target_feature = "atomics")]
#[wasm_bindgen(js_name = reportTrap)]
pub fn report_trap() {
    crate::backend::cpu::report_trap();
}

/// Plain objects, arrays and nulls, as `JSON.parse` would give.
fn to_js(value: &impl Serialize) -> Result<JsValue, Error> {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).map_err(|cause| error!(Internal, "{cause}"))
}

fn describe(cause: &JsValue) -> String {
    let message = js_sys::Reflect::get(cause, &"message".into());
    message.ok().and_then(|message| message.as_string()).unwrap_or_else(|| format!("{cause:?}"))
}

/// A plain object, which survives `postMessage`; the package makes a `SamebitError` of it.
impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        let mut fields = error_body(&error)["error"].take();
        fields["status"] = error.code.http_status().into();
        to_js(&fields).unwrap_or_else(|_| error.message.into())
    }
}
