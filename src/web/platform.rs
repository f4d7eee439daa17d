//! Clocks, randomness and the event loop, in a page or a worker.

use crate::platform::Platform;
use futures_util::FutureExt;
use js_sys::{Date, Function, Math, Promise, Reflect};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::MessageChannel;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Function, milliseconds: f64) -> JsValue;
    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(timer: &JsValue);
}

pub const PLATFORM: Platform = Platform {
    milliseconds: || now(),
    unix_seconds: || (Date::now() / 1000.0) as u64,
    entropy: || (Math::random() * (1u64 << 53) as f64) as u64,
    pause: || next_task().boxed_local(),
    sleep: |milliseconds| sleep(milliseconds).boxed_local(),
    memory,
    has_gpu_api,
};

/// wgpu panics unless it finds a page's or a web worker's global class. Deno's Node workers have WebGPU and neither.
fn has_gpu_api() -> bool {
    let is_defined =
        |name: &str| Reflect::get(&js_sys::global(), &name.into()).is_ok_and(|class| !class.is_undefined());
    let is_browser_scope = is_defined("Window") || is_defined("WorkerGlobalScope");
    is_browser_scope && navigator("gpu").is_some_and(|gpu| gpu.is_object())
}

fn navigator(member: &str) -> Option<JsValue> {
    Reflect::get(&Reflect::get(&js_sys::global(), &"navigator".into()).ok()?, &member.into()).ok()
}

fn memory(on_gpu: bool) -> Option<u64> {
    let gibibytes = navigator("deviceMemory").and_then(|size| size.as_f64());
    // The figure is rounded to a power of two, and capped. A device this small has a GPU that shares its memory.
    let device = gibibytes.filter(|&size| size <= 4.0).map(|size| (1.5 * size * f64::from(1 << 30)) as u64);
    device.into_iter().chain((!on_gpu).then_some(1 << 32)).min()
}

/// Dropping it clears the timer.
async fn sleep(milliseconds: u64) {
    struct Timer(JsValue);
    impl Drop for Timer {
        fn drop(&mut self) {
            clear_timeout(&self.0);
        }
    }
    let (sender, rung) = futures_channel::oneshot::channel();
    let ring = Closure::<dyn FnMut()>::once(move || _ = sender.send(()));
    let _timer = Timer(set_timeout(ring.as_ref().unchecked_ref(), milliseconds as f64));
    _ = rung.await;
}

/// Waits behind the messages that have arrived. A timer would do too, but browsers slow those to 4 ms or more.
async fn next_task() {
    // An open port would keep a Node process alive, if this wait were dropped.
    struct Open(MessageChannel);
    impl Drop for Open {
        fn drop(&mut self) {
            self.0.port1().close();
        }
    }
    let Ok(Open(channel)) = &MessageChannel::new().map(Open) else { return };
    let arrived = Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
    if channel.port2().post_message(&JsValue::NULL).is_ok() {
        // The promise is never rejected.
        let _ = JsFuture::from(arrived).await;
    }
}
