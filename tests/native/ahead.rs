//! Work that is done before it is asked for, by drafts on the CPU and by steps in flight on the GPU, changes nothing.

use crate::support::*;
use samebit::backend::gpu::DeviceOptions;
use samebit::backend::{Capacity, Input, MAX_IN_FLIGHT, Pages, Segment, Step, Wants};
use samebit::check::{Shape, Synthetic, Values};
use samebit::quant::Format;
use samebit::sample::{Sampler, Settings};
use samebit::{Endpoint, Engine, Route};
use serde_json::{Value, json};

async fn raw(engine: &Engine, body: &Value) -> Value {
    complete(engine, Endpoint::Text, body.clone()).await.unwrap()
}

async fn plain(name: &str) -> Engine {
    load(&model(name), Route::Cpu, |options| options.speculate = Some(false)).await
}

/// The bias leaves two tokens to choose from, so that the answer often repeats itself, and often does not.
fn repetitive(more: Value) -> Value {
    let settings = json!({ "max_tokens": 300, "top_logprobs": 3, "seed": 5, "logit_bias": { "100": 30, "101": 30 } });
    with(ask("a hat", settings), more)
}

#[tokio::test]
async fn drafts_change_no_bit_greedy_or_sampled_and_past_the_window() {
    for name in ["tiny-q4_0.gguf", "gemma3.gguf", "gemma4.gguf"] {
        // The smallest batch that holds a whole draft leaves the ring the least room.
        let (drafting, plain) =
            (load(&model(name), Route::Cpu, |options| options.testing.batch = Some(8)).await, plain(name).await);
        let (mut drafted, mut accepted) = (0, 0);
        for more in [
            json!({}),
            json!({ "temperature": 0.3 }),
            json!({ "temperature": 1.5, "top_k": 2, "n": 2 }),
            json!({ "temperature": 0.7, "frequency_penalty": 0.01, "repeat_penalty": 1.1 }),
            json!({ "logit_bias": { "100": 30 }, "max_tokens": 1000 }),
        ] {
            let request = repetitive(more);
            let (reply, expected) = (raw(&drafting, &request).await, raw(&plain, &request).await);
            assert_eq!(reply["choices"], expected["choices"], "{name}: {request}");
            assert_eq!(expected["timings"]["draft_n"], 0);
            drafted += reply["timings"]["draft_n"].as_u64().unwrap();
            accepted += reply["timings"]["draft_n_accepted"].as_u64().unwrap();
        }
        assert!(accepted > 300 && drafted > accepted + 100, "{name}: {accepted} of {drafted}");
    }
}

#[tokio::test]
async fn steps_sent_past_a_stop_leave_no_trace() {
    for name in ["tiny-q4_0.gguf", "gemma3.gguf"] {
        let (gpu, cpu) = (load(&model(name), Route::Gpu, |_| {}).await, plain(name).await);
        let letters: Value =
            ["a", "t"].map(|text| (cpu.tokenize(text)[0].to_string(), json!(30))).into_iter().collect();
        let mut prompt = cpu.tokenize(&"it is raining, 12 ".repeat(7));
        for seed in 0..6 {
            let more = json!({ "prompt": prompt, "logit_bias": letters, "stop": ["at", "ttt", "aaa"], "temperature": 2, "seed": seed });
            let (request, before) = (repetitive(more), gpu.counters().submits);
            let (reply, expected) = (raw(&gpu, &request).await, raw(&cpu, &request).await);
            assert_eq!(
                (&reply["choices"], &reply["usage"]),
                (&expected["choices"], &expected["usage"]),
                "{name}, {seed}"
            );
            assert_eq!(reply["choices"][0]["finish_reason"], "stop");
            assert!(gpu.counters().submits - before > ids(&reply).len() as u64, "a step was in flight at the stop");
            // The next request has the very tokens that the step in flight was sent for, and another seed.
            prompt.extend(ids(&reply));
        }
    }
}

#[tokio::test]
async fn steps_in_flight_cross_the_growth_of_the_cache_and_end_at_the_context() {
    let load = async |route| load(&model("tiny-q4_0.gguf"), route, |options| options.context_length = Some(530)).await;
    let request = ask("", json!({ "prompt": vec![70; 500], "max_tokens": 99, "temperature": 0.8, "seed": 1 }));
    let expected = raw(&load(Route::Cpu).await, &request).await;
    assert_eq!(expected["usage"]["total_tokens"], 530);
    assert_eq!(raw(&load(Route::Gpu).await, &request).await["choices"], expected["choices"]);
}

#[tokio::test]
async fn penalties_a_table_on_the_gpu_and_text_before_a_call_need_no_readback_for_each_token() {
    let letters = json!({ "100": 30, "101": 30, "102": 30 });
    let tools = json!([{ "type": "function", "function": { "name": "mark" } }]);
    let with_calls = Folder::tiny().write("chat_template.jinja", "{{ messages[0].content }}{# <tool_call> #}");
    for (path, more) in [
        (model("tiny"), json!({ "repeat_penalty": 1.3, "repeat_last_n": 3, "frequency_penalty": 0.2 })),
        (model("gemma4.gguf"), json!({})),
        (with_calls.path().to_owned(), json!({ "tools": tools })),
    ] {
        let request = with(ask("a hat", json!({ "max_tokens": 40, "logit_bias": letters })), more);
        let gpu = load(&path, Route::Gpu, |_| {}).await;
        // With the prompt cached, only decode is counted.
        chat(&gpu, with(request.clone(), json!({ "max_tokens": 1 }))).await;
        let before = gpu.counters().readbacks;
        let reply = chat(&gpu, request.clone()).await;
        assert_eq!(reply["choices"], chat(&load(&path, Route::Cpu, |_| {}).await, request).await["choices"], "{path}");
        assert_eq!(ids(&reply).len(), 40);
        assert!(gpu.counters().readbacks - before < 28, "{path}: {:?}", gpu.counters());
    }
}

#[tokio::test]
async fn a_mask_that_is_guessed_wrongly_changes_no_bit() {
    let (gpu, cpu) = (tiny(Route::Gpu).await, plain("tiny").await);
    for seed in 0..3 {
        let more = json!({ "regex": "([a-t ]{5}[0-9]{4}){3}", "temperature": 1, "seed": seed, "max_tokens": 40 });
        let request = with(ask("a hat", more), json!({ "presence_penalty": 0.5 }));
        let (before, expected) = (gpu.stats().steps, raw(&cpu, &request).await);
        let reply = raw(&gpu, &request).await;
        assert_eq!(reply["choices"], expected["choices"], "seed {seed}");
        assert!(gpu.stats().steps - before > ids(&reply).len() as u64 + 1, "some steps were thrown away");
    }
}

#[tokio::test]
async fn a_table_that_stays_in_storage_gives_the_gpu_the_same_bits() {
    let request = ask("a hat", json!({}));
    let expected = raw(&plain("gemma4.gguf").await, &request).await;
    let stored = load(&model("gemma4.gguf"), Route::Gpu, |options| options.testing.keeps_table_stored = true).await;
    assert_eq!(stored.info().memory.weights, plain("gemma4.gguf").await.info().memory.weights);
    assert_eq!(raw(&stored, &request).await["choices"], expected["choices"]);
}

/// As in Firefox, where the host sees no token of a whole burst.
#[tokio::test]
async fn the_gpu_counts_as_many_unseen_tokens_for_penalties_as_can_be_in_flight() {
    let plan = Shape::SMALLEST.plan("llama", &|_| Some(Format::Q8_0)).unwrap();
    let model = Synthetic { plan: plan.into(), values: Values::Ordinary, seed: 5 };
    let capacity = Capacity::new(1, 64, 1);
    let target = gpu(DeviceOptions::default()).await;
    for (repeat_penalty, repeat_last_n, frequency_penalty) in [(1.5, 4, 0.0), (1.0, 0, 0.3), (1.2, 64, -0.05)] {
        let logit_bias = vec![(3, 0.5)];
        let settings = Settings { repeat_penalty, repeat_last_n, frequency_penalty, logit_bias, ..Settings::GREEDY };
        let mut cpu = model.load(capacity, &CPU).await.unwrap();
        let mut sampler = Sampler::new(&settings, 0, 0, 32);
        let mut expected = vec![7];
        for position in 0..MAX_IN_FLIGHT {
            let wants = Wants::Pick(sampler.pick(&expected));
            let token = cpu.run_alone(&expected[position..], position, wants).await.unwrap().picks[0].token;
            sampler.accept(token);
            expected.push(token);
        }

        let mut backend = model.load(capacity, &target).await.unwrap().backend;
        backend.compile_sampler().await.unwrap();
        let mut sampler = Sampler::new(&settings, 0, 0, 32);
        let mut tickets = Vec::new();
        for position in 0..MAX_IN_FLIGHT {
            let input = if position == 0 { Input::Tokens(&[7]) } else { Input::LastPicked(0) };
            let wants = Wants::Pick(sampler.pick_ahead(&[7], position).unwrap());
            let pages = [Pages::default()];
            let segments = [Segment::new(&pages, position, input, wants)];
            tickets.push(backend.submit(Step::whole(&model.plan, &segments)).await.unwrap());
        }
        for (ticket, expected) in tickets.into_iter().zip(&expected[1..]) {
            assert_eq!(backend.collect(ticket).await.unwrap().picks[0].token, *expected, "{settings:?}");
        }
    }
}
