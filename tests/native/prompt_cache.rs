//! What stays cached, and the memory that it takes.

use crate::support::*;
use futures_util::future::join_all;
use samebit::exact::Random;
use samebit::{Endpoint, Engine, Route};
use serde_json::{Value, json};

fn tokens(stem: usize, length: usize) -> Vec<usize> {
    (0..length).map(|index| 10 + (stem + index * 7) % 200).collect()
}

async fn raw(engine: &Engine, prompt: &[usize], more: Value) -> Value {
    complete(engine, Endpoint::Text, with(ask("", json!({ "prompt": prompt })), more)).await.unwrap()
}

#[tokio::test]
async fn a_title_request_leaves_the_chat_cached() {
    for name in ["tiny", "gemma3.gguf"] {
        let engine = load(&model(name), Route::Cpu, |_| {}).await;
        let mut chat = tokens(0, 366);
        chat.extend(ids(&raw(&engine, &chat, json!({})).await).into_iter().map(|id| id as usize));
        raw(&engine, &[&chat[..3], &tokens(1, 200)].concat(), json!({})).await;
        let turn = [&chat[..], &tokens(2, 10)].concat();
        assert_eq!(cached(&raw(&engine, &turn[..99], json!({ "max_tokens": 0 })).await) == 98, name == "tiny");
        // The answer's last token was picked, and never run.
        assert_eq!(cached(&raw(&engine, &turn, json!({})).await), chat.len() as u64 - 1, "{name}");
    }
}

#[tokio::test]
async fn many_uncached_prompts_in_one_request_reuse_nothing_and_evict_nothing() {
    let engine = load(&model("tiny"), Route::Cpu, |options| options.max_sequences = Some(2)).await;
    raw(&engine, &tokens(0, 300), json!({})).await;
    let prompts: Vec<_> = (0..20).map(|index| tokens(index / 2, 200)).collect();
    let request = json!({ "prompt": prompts, "max_tokens": 1, "cache_prompt": false });
    assert_eq!(cached(&complete(&engine, samebit::Endpoint::Text, request).await.unwrap()), 0);
    assert_eq!(cached(&raw(&engine, &tokens(0, 300), json!({})).await), 299);
}

#[tokio::test]
async fn a_sliding_model_reuses_its_prompt_after_a_long_answer() {
    for route in ROUTES {
        let engine = load(&model("gemma3.gguf"), route, |_| {}).await;
        let first = raw(&engine, &tokens(0, 200), json!({ "max_tokens": 150 })).await;
        let again = raw(&engine, &tokens(0, 200), json!({})).await;
        assert_eq!((cached(&again), entries(&again)), (199, &entries(&first)[..8]), "{route:?}");
    }
}

#[tokio::test]
async fn memory_is_taken_as_needed_and_stays_within_cache_tokens_over_1000_mixed_requests() {
    for name in ["tiny-q4_0.gguf", "gemma3.gguf"] {
        let engine = load(&model(name), Route::Cpu, |options| {
            options.context_length = Some(256);
            options.cache_tokens = Some(640);
        })
        .await;
        let memory = engine.info().memory;
        assert_eq!((engine.stats().cache_bytes, engine.info().cache_tokens), (0, 640));
        let mut random = Random::new(5);
        let mut reused = 0;
        for _ in 0..100 {
            let requests = (0..10).map(|_| {
                let more = json!({ "n": 1 + random.below(2), "max_tokens": random.below(6), "cache_prompt": random.below(5) > 0 });
                (tokens(random.below(6), 1 + random.below(140)), more)
            });
            let requests: Vec<_> = requests.collect();
            let replies = join_all(requests.iter().map(|(prompt, more)| raw(&engine, prompt, more.clone()))).await;
            reused += replies.iter().map(cached).sum::<u64>();
            assert!(engine.stats().cache_bytes <= memory.kv_cache_max, "{name}");
        }
        // The bound was reached, so it is eviction that held it.
        assert!(engine.stats().cache_bytes == memory.kv_cache_max && reused > 5000, "{name}: {reused}");
        if name.starts_with("tiny") {
            assert_eq!(memory.kv_cache_max, memory.kv_cache * 640 / 256);
        }
    }
}
