//! Requests that share steps get the bits that they have alone.

use crate::support::*;
use futures_util::future::join_all;
use samebit::exact::Random;
use samebit::{Endpoint, Engine, ErrorCode, PromptProgress, Quantize, Route};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const CONTEXT: usize = 256;

#[derive(Clone, Copy, Debug)]
enum Reader {
    Eager,
    /// Stops reading until the engine has nothing else to do, so that its request is paused.
    Lagging,
    CancelsAfter(usize),
    LosesTheGpuAfter(usize),
}

/// Prompts grow from a few stems, so that some share pages.
fn random_request(random: &mut Random) -> Value {
    let stem = random.below(3);
    let shared = (0..[0, 30, 64, 100][random.below(4)]).map(|index| 10 + (index * 7 + stem) % 200);
    let own: Vec<_> = (0..=random.below(20)).map(|_| 10 + random.below(200)).collect();
    let sampling = match random.below(6) {
        0 => json!({}),
        1 => json!({ "temperature": 0.9, "top_k": 20, "top_p": 0.9, "top_logprobs": 3 }),
        2 => json!({ "temperature": 1, "frequency_penalty": 0.4, "repeat_penalty": 1.2 }),
        3 => json!({ "temperature": 1, "regex": "[a-z]{3,12} [0-9]{2}" }),
        // An answer of two tokens repeats itself, so the CPU drafts.
        4 => json!({ "temperature": 0.3, "logit_bias": { "100": 30, "101": 30 } }),
        _ => json!({ "temperature": 1.5, "stop": ["e", "t"] }),
    };
    let shape = json!({
        "prompt": shared.chain(own).collect::<Vec<_>>(),
        "seed": random.bits(),
        "n": ([1, 1, 1, 3][random.below(4)]),
        "max_tokens": ([1, 6, 20, 60][random.below(4)]),
        "cache_prompt": random.below(4) > 0,
        "stream": true,
    });
    with(ask("", sampling), shape)
}

/// Each choice's chunks, or `None` if the reader cancelled.
async fn read(engine: &Engine, body: &Value, reader: Reader) -> Option<BTreeMap<u64, Vec<Value>>> {
    let mut stream = engine.create(Endpoint::Text, body.clone()).unwrap();
    stream.start().unwrap();
    if let Reader::Lagging = reader {
        until(|| engine.pending() == 0).await;
    }
    let mut choices = BTreeMap::<u64, Vec<Value>>::new();
    for reads in 0.. {
        match reader {
            Reader::CancelsAfter(count) if count == reads => return None,
            Reader::LosesTheGpuAfter(count) if count == reads => engine.lose_gpu(),
            _ => {}
        }
        let chunks = tokio::time::timeout(Duration::from_secs(300), stream.next_chunks()).await.unwrap().unwrap();
        if chunks.is_empty() {
            break;
        }
        for choice in chunks.iter().map(|chunk| &chunk["choices"][0]) {
            choices.entry(choice["index"].as_u64().unwrap()).or_default().push(choice.clone());
        }
    }
    Some(choices)
}

async fn alone(name: &str) -> Engine {
    load(&model(name), Route::Cpu, |options| {
        options.context_length = Some(CONTEXT);
        options.max_sequences = Some(1);
        options.speculate = Some(false);
    })
    .await
}

/// The Gemmas have windows of 20, and Gemma 4 a stored table.
const TRANSFORMERS: &[&str] = &["gemma3.gguf", "tiny-q4_0.gguf", "gemma4.gguf", "gpt2.gguf"];
const HYBRIDS: &[&str] = &["qwen35moe.gguf", "lfm2.gguf", "qwen35.gguf", "lfm3.gguf", "qwen3moe.gguf"];

async fn assert_mixes_have_solo_bits(names: &[&str], route: Route, mixes: usize) {
    for seed in 0..mixes {
        let mut random = Random::new(seed as u64);
        let name = names[seed % names.len()];
        let solo = alone(name).await;
        let engine = load(&model(name), route, |options| {
            options.context_length = Some(CONTEXT);
            options.cache_tokens = [Some(CONTEXT), None, Some(16 * CONTEXT)][seed % 3];
            options.max_sequences = Some([8, 3, 12][random.below(3)]);
            options.threads = Some(1 + random.below(2));
        })
        .await;
        let mut mix: Vec<_> = (0..12)
            .map(|_| {
                let readers = [Reader::Eager, Reader::Eager, Reader::Lagging, Reader::CancelsAfter(random.below(4))];
                (random_request(&mut random), readers[random.below(4)])
            })
            .collect();
        mix[0] = (with(mix[0].0.take(), json!({ "max_tokens": 60 })), Reader::LosesTheGpuAfter(1));

        let replies = join_all(mix.iter().map(|(body, reader)| read(&engine, body, *reader))).await;
        for ((body, reader), reply) in mix.iter().zip(replies).filter(|(_, reply)| reply.is_some()) {
            let expected = read(&solo, &with(body.clone(), json!({ "cache_prompt": false })), Reader::Eager).await;
            assert_eq!(reply, expected, "mix {seed} on {name}: {reader:?}, {body}");
        }
        let stats = engine.stats();
        assert!(
            stats.batched_steps > 0 && stats.most_sequences <= engine.info().max_sequences,
            "mix {seed}: {stats:?}"
        );
        assert!(stats.cache_bytes <= engine.info().memory.kv_cache_max);
        assert_eq!(solo.stats().batched_steps, 0);
    }
}

#[tokio::test]
async fn random_mixes_have_their_solo_bits_on_the_cpu() {
    assert_mixes_have_solo_bits(TRANSFORMERS, Route::Cpu, rounds(24, 240)).await;
    assert_mixes_have_solo_bits(HYBRIDS, Route::Cpu, rounds(15, 150)).await;
}

#[tokio::test]
async fn random_mixes_have_their_solo_bits_on_the_gpu() {
    assert_mixes_have_solo_bits(TRANSFORMERS, Route::Gpu, rounds(2, 24)).await;
    assert_mixes_have_solo_bits(HYBRIDS, Route::Gpu, rounds(2, 15)).await;
}

#[tokio::test]
async fn texts_that_share_steps_have_their_solo_vectors() {
    let texts: Vec<Vec<usize>> =
        (0..20).map(|text| (0..=text * 37 % 45).map(|at| 5 + (at + text) % 120).collect()).collect();
    for name in ["bert", "qwen3-embedding"] {
        let solo = load(&model(name), Route::Cpu, |options| options.max_sequences = Some(1)).await;
        let embed = async |engine: &Engine| {
            engine.embed(json!({ "input": texts, "truncate": true })).unwrap().whole().await.unwrap()["data"].take()
        };
        let expected = embed(&solo).await;
        assert!(list(&expected).iter().enumerate().all(|(index, entry)| entry["index"] == index));
        for route in ROUTES {
            let engine = load(&model(name), route, |options| options.cache_tokens = Some(2048)).await;
            assert_eq!(embed(&engine).await, expected, "{name}, {route:?}");
            assert!(engine.stats().batched_steps > 0, "{name}, {route:?}");
        }
    }
}

#[tokio::test]
async fn an_overflow_in_a_shared_step_fails_only_its_own_request() {
    let folder = Folder::overflowing_at_token_5();
    let request = |last: u32| ask("", json!({ "prompt": [7, 8, last], "max_tokens": 30, "logit_bias": { "5": -100 } }));
    for route in ROUTES {
        let engine = load(folder.path(), route, |options| options.quantize = Quantize::None).await;
        let expected = complete(&engine, Endpoint::Text, request(9)).await.unwrap();
        let replies = join_all([9, 5, 9, 5, 9].map(|last| complete(&engine, Endpoint::Text, request(last)))).await;
        for (index, reply) in replies.into_iter().enumerate() {
            let outcome = reply.map(|mut reply| reply["choices"].take()).map_err(|error| error.code);
            assert_eq!(
                outcome,
                if index % 2 == 0 { Ok(expected["choices"].clone()) } else { Err(ErrorCode::Numerical) }
            );
        }
        assert!(engine.stats().batched_steps > 0);
    }
}

#[tokio::test]
async fn progress_rises_from_the_cached_tokens_to_the_total_before_the_first_token() {
    let engine = tiny(Route::Cpu).await;
    let prompt = |length: usize| json!({ "prompt": (0..length).map(|at| 10 + at % 200).collect::<Vec<_>>(), "n": 2 });
    complete(&engine, Endpoint::Text, ask("", prompt(40))).await.unwrap();

    let chunks = chunks(&engine, Endpoint::Text, ask("", with(prompt(150), json!({ "return_progress": true })))).await;
    let reports: Vec<_> = chunks.iter().map_while(|chunk| chunk.get("prompt_progress")).collect();
    assert!(reports.iter().all(|report| report["total"] == 150 && report["cache"] == 40));
    assert_eq!(reports.iter().map(|report| &report["processed"]).collect::<Vec<_>>(), [40, 72, 104, 136, 150]);
    assert!(chunks[reports.len()..].iter().all(|chunk| chunk.get("prompt_progress").is_none()));

    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let mut completion = engine.create(Endpoint::Text, ask("", prompt(160))).unwrap();
    completion.on_progress(move |progress: PromptProgress| record.lock().unwrap().push(progress.processed));
    assert_eq!(list(&completion.whole().await.unwrap()["choices"]).len(), 2);
    assert_eq!(*seen.lock().unwrap(), [150, 160]);
}
