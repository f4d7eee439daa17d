//! Work that is done before it is asked for, by drafts on the CPU and by steps in flight on the GPU, changes nothing.

use crate::support::*;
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
