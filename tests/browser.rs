//! Runs in a worker in headless Chrome, by `wasm-pack test`. tests/js/run-wasm-tests.mjs starts it, serves the models,
//! and answers the same requests with the native engine on its CPU and GPU routes, in this very run.
#![cfg(target_arch = "wasm32")]

#[path = "common/pinned.rs"]
mod pinned;

use futures_util::future::join_all;
use pinned::{assert_exact, assert_sample_exact};
use samebit::backend::Target;
use samebit::backend::cpu::Instructions;
use samebit::backend::gpu::{Adapter, DeviceOptions};
use samebit::load::Loader;
use samebit::store::Source;
use samebit::web::{PLATFORM, WebHost};
use samebit::{Endpoint, Engine, LoadOptions};
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use wasm_bindgen_test::{wasm_bindgen_test, wasm_bindgen_test_configure};

wasm_bindgen_test_configure!(run_in_dedicated_worker);

/// The browser is told to find this name at the helper's port.
const SITE: &str = "http://tests.localhost";
/// Tests with `real_` in their name run only in `make test-full`.
const REAL_MODEL: &str = "hub/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/";

/// Each load costs a software adapter many seconds of compiling, so only `make test-full` takes every case.
fn cases<T>(all: impl IntoIterator<Item = T>, quick: usize) -> impl Iterator<Item = T> {
    all.into_iter().take(if option_env!("SAMEBIT_FULL").is_some() { usize::MAX } else { quick })
}

/// With one sequence, a software adapter compiles only the kernels for one row. Other tests run those for several.
fn lean() -> Value {
    json!({ "maxSequences": 1 })
}

#[wasm_bindgen]
extern "C" {
    fn fetch(url: &str, init: &web_sys::RequestInit) -> js_sys::Promise;
}

fn with(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Each request's `choices`.
async fn native(model: &str, options: &Value, requests: &[Value]) -> Vec<Value> {
    let init = web_sys::RequestInit::new();
    init.set_method("POST");
    init.set_body(&json!({ "model": model, "options": options, "requests": requests }).to_string().into());
    let response: web_sys::Response = JsFuture::from(fetch(&format!("{SITE}/native"), &init)).await.unwrap().into();
    let text = JsFuture::from(response.text().unwrap()).await.unwrap().as_string().unwrap();
    serde_json::from_str(&text).unwrap_or_else(|_| panic!("the native engine said: {text}"))
}

async fn in_browser(model: &str, options: &Value) -> Engine {
    let source = Source::parse(&format!("{SITE}/{model}"), SITE).unwrap();
    let (host, load_options) = (std::rc::Rc::new(WebHost::default()), LoadOptions::from_json(options).unwrap());
    let loader = Loader::new(source, load_options, host, PLATFORM);
    let (engine, runner) = Engine::start(loader, &|_| {}).await.unwrap();
    spawn_local(runner.run());
    assert!(engine.info().exact && json!(engine.info().route) == options["route"], "{:?}", engine.info());
    engine
}

/// Holds the other three routes to the native CPU's tokens and logprob bits, and returns those.
async fn assert_parity(model: &str, options: Value, requests: &[Value]) -> Vec<Value> {
    assert_parity_on(&["cpu", "gpu"], model, options, requests).await
}

/// The same for both native routes and some of the browser's.
async fn assert_parity_on(browser_routes: &[&str], model: &str, options: Value, requests: &[Value]) -> Vec<Value> {
    let on = |route: &str| with(options.clone(), &json!({ "route": route }));
    let expected = native(model, &on("cpu"), requests).await;
    assert_eq!(expected.len(), requests.len());
    assert!(expected.iter().all(|choices| choices[0]["logprobs"]["content"].as_array().unwrap().len() >= 8));
    assert_eq!(native(model, &on("gpu"), requests).await, expected, "{model} on the native GPU");
    for route in browser_routes {
        let options = on(route);
        let engine = in_browser(model, &options).await;
        for (request, expected) in requests.iter().zip(&expected) {
            let endpoint = if request["prompt"].is_null() { Endpoint::Chat } else { Endpoint::Text };
            let reply = engine.create(endpoint, request.clone()).unwrap().whole().await.unwrap();
            assert_eq!(reply["choices"], *expected, "{model}, {options}, {request}");
        }
    }
    expected
}

fn chat(text: &str, more: Value) -> Value {
    let messages = json!([{ "role": "user", "content": text }]);
    with(
        json!({ "messages": messages, "max_tokens": 8, "ignore_eos": true, "logprobs": true, "top_logprobs": 5 }),
        &more,
    )
}

fn raw(text: &str, more: Value) -> Value {
    with(json!({ "prompt": text, "max_tokens": 8, "ignore_eos": true, "logprobs": 5 }), &more)
}

#[wasm_bindgen_test]
async fn every_container_and_format_has_the_native_bits() {
    let long = "it is raining in the north, 12; ".repeat(6);
    let requests = [
        chat("Grüße aus 東京 😀", json!({ "temperature": 0, "top_logprobs": 20 })),
        raw(&long, json!({ "temperature": 0.8, "seed": 1 })),
        chat("the cat", json!({ "temperature": 0, "chat_template_kwargs": { "enable_thinking": true } })),
    ];
    let models = [
        ("models/tiny-mixed.gguf", json!({})),
        ("models/ragged/", json!({ "quantize": "q4_0", "limits": "default" })),
        ("models/ragged/", json!({ "quantize": "none" })),
        ("models/tiny/", json!({})),
        ("models/tiny/", json!({ "quantize": "none", "limits": "default" })),
        ("models/tiny-q4_0.gguf", json!({})),
    ];
    for (model, options) in cases(models, 1) {
        assert_parity(model, options, &requests).await;
    }
}

/// A prompt that goes past the sliding window, and into attention's second tile.
fn long_prompt() -> Value {
    raw("", json!({ "prompt": (10..72).collect::<Vec<_>>(), "temperature": 0 }))
}

/// Twins have the same ops, and each load costs the browser's software adapter a compile of them, so it runs only one.
async fn assert_twins_have_parity(first: &str, second: &str) {
    let twins: [(&str, &[&str]); 2] = [(first, &["cpu", "gpu"]), (second, &["cpu"])];
    for (model, browser_routes) in cases(twins, 1) {
        assert_parity_on(browser_routes, &format!("models/{model}"), lean(), &[long_prompt()]).await;
    }
}

#[wasm_bindgen_test]
async fn every_architecture_has_the_native_bits_from_both_containers() {
    for name in cases(["gemma4", "gemma3", "llama3", "smollm3", "qwen2", "qwen3", "gpt2"], 1) {
        assert_twins_have_parity(&format!("{name}/"), &format!("{name}.gguf")).await;
    }
    for file in cases(["qwen3-k-mix.gguf", "qwen3-split-00001-of-00003.gguf"], 0) {
        assert_parity(&format!("models/{file}"), lean(), &[long_prompt()]).await;
    }
}

#[wasm_bindgen_test]
async fn every_hybrid_and_mixture_has_the_native_bits_from_both_containers() {
    let names = ["qwen35moe", "lfm2moe", "lfm3", "phi3", "granite", "qwen3-yarn", "lfm2", "qwen35", "qwen3moe"];
    for name in cases(names, 1) {
        assert_twins_have_parity(&format!("{name}.gguf"), &format!("{name}/")).await;
    }
}

#[wasm_bindgen_test]
async fn seeded_sampling_has_the_native_bits_with_each_filter_and_penalty() {
    let settings = [
        json!({}),
        json!({ "temperature": 0.5 }),
        json!({ "top_k": 5 }),
        json!({ "top_p": 0.5 }),
        json!({ "min_p": 0.2 }),
        json!({ "presence_penalty": -2 }),
        json!({ "frequency_penalty": -1.3 }),
        json!({ "repeat_penalty": 1.8 }),
        json!({ "logit_bias": { "100": 5.5, "101": -100 } }),
        json!({ "n": 2, "seed": -7 }),
        json!({ "temperature": 1.4, "top_k": 90, "top_p": 0.9, "min_p": 0.01, "repeat_penalty": 1.1, "frequency_penalty": 0.3 }),
        json!({ "temperature": 0, "presence_penalty": 2, "logit_bias": { "100": 4 } }),
    ];
    let requests = settings.map(|more| with(chat("the cat", json!({ "seed": 11, "max_tokens": 16 })), &more));
    for sampler in cases(["auto", "cpu"], 1) {
        let answers =
            assert_parity("models/tiny-q8_0.gguf", with(lean(), &json!({ "sampler": sampler })), &requests).await;
        for (answer, request) in answers.iter().zip(&requests).skip(1) {
            assert_ne!(*answer, answers[0], "{request} has an effect");
        }
    }
}

#[wasm_bindgen_test]
async fn temperature_0_is_the_argmax_whatever_top_k_says() {
    for request in cases([chat, raw], 1) {
        let rows = [json!(null), json!(0), json!(1), json!(40)]
            .map(|top_k| request("a hat", json!({ "temperature": 0, "top_k": top_k })));
        let answers = assert_parity("models/tiny-q8_0.gguf", lean(), &rows).await;
        let tokens = answers[0][0]["logprobs"]["content"].as_array().unwrap();
        assert!(tokens.iter().all(|token| token["id"] == token["top_logprobs"][0]["id"]));
        assert!(answers.iter().all(|answer| *answer == answers[0]));
    }
}

/// Sends the requests together on both of the browser's routes. The native engine answers them one after another.
async fn assert_batch_parity(model: &str, requests: &[Value]) {
    let expected = native(model, &json!({ "route": "cpu", "maxSequences": 1 }), requests).await;
    for route in ["gpu", "cpu"] {
        let engine = in_browser(model, &json!({ "route": route })).await;
        let replies = requests.iter().map(async |request| {
            engine.create(Endpoint::Text, request.clone()).unwrap().whole().await.unwrap()["choices"].take()
        });
        assert_eq!(join_all(replies).await, expected, "{model} on the {route}");
        assert!(engine.stats().most_sequences >= requests.len(), "{model} on the {route}: {:?}", engine.stats());
    }
}

#[wasm_bindgen_test]
async fn a_batch_has_the_bits_of_solo_native_runs() {
    let requests = [
        raw("", json!({ "prompt": (10..72).collect::<Vec<_>>(), "temperature": 0 })),
        raw("a hat", json!({ "temperature": 0.8, "seed": 1, "n": 2, "max_tokens": 30 })),
        raw("the cat sat", json!({ "temperature": 1, "top_k": 9, "seed": 2, "max_tokens": 30 })),
    ];
    assert_batch_parity("models/gemma3.gguf", &requests).await;
}

#[wasm_bindgen_test]
async fn a_batch_on_the_real_model_has_the_bits_of_solo_native_runs() {
    let requests = [
        raw("Paris is in", json!({ "temperature": 0, "max_tokens": 3 })),
        raw("One, two,", json!({ "temperature": 0.8, "seed": 1, "max_tokens": 3 })),
        raw("Cats", json!({ "temperature": 0, "repeat_penalty": 1.2, "max_tokens": 3 })),
    ];
    assert_batch_parity(REAL_MODEL, &requests).await;
}

#[wasm_bindgen_test]
async fn the_real_model_has_the_native_bits() {
    let request = raw("The Eiffel Tower stands in the city of", json!({ "temperature": 0 }));
    let answers = assert_parity(REAL_MODEL, json!({ "limits": "default" }), &[request]).await;
    assert!(answers[0][0]["text"].as_str().unwrap().starts_with(" Paris"), "{}", answers[0]);
}

#[wasm_bindgen_test]
async fn simd128_kernels_equal_the_reference() {
    assert_eq!(Instructions::Best.name(), "simd128");
    assert_exact(Target::cpu(Instructions::Best, 1)).await;
}

#[wasm_bindgen_test]
async fn relaxed_simd_kernels_equal_the_reference() {
    assert_exact(Target::cpu(Instructions::RelaxedSimd, 1)).await;
}

#[wasm_bindgen_test]
async fn gpu_kernels_equal_the_reference() {
    assert_sample_exact(Target::Gpu(Adapter::find().await.unwrap().open(DeviceOptions::default()).await.unwrap()))
        .await;
}
