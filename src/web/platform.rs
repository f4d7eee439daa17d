//! Clocks, randomness and the event loop, in a page or a worker.

use crate::engine::host::Platform;
use futures_util::FutureExt;
use js_sys::{Date, Math, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::MessageChannel;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

pub const PLATFORM: Platform = Platform {
    milliseconds: || now(),
    unix_seconds: || (Date::now() / 1000.0) as u64,
    entropy: || (Math::random() * (1u64 << 53) as f64) as u64,
    pause: || next_task().boxed_local(),
};

/// Waits behind the messages that have arrived. A timer would do too, but browsers slow those to 4 ms or more.
async fn next_task() {
    let Ok(channel) = MessageChannel::new() else { return };
    let arrived = Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
    if channel.port2().post_message(&JsValue::NULL).is_ok() {
        // The promise is never rejected.
        let _ = JsFuture::from(arrived).await;
    }
    channel.port1().close();
}
