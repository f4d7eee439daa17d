//! Every fixture model's bits, held to committed digests. Where they can be, prompts are token ids, so only the arithmetic counts.

use crate::adapters::with_adapters;
use crate::pinned::unpinned;
use crate::reranking::rerank;
use crate::support::*;
use samebit::{Endpoint, Engine, Quantize, Route};
use serde_json::{Value, json};
use xxhash_rust::xxh64::xxh64;

fn tokens(count: u32) -> Vec<u32> {
    (0..count).map(|index| 10 + index * 7 % 120).collect()
}

fn digest(numbers: impl IntoIterator<Item = f64>) -> u64 {
    xxh64(&numbers.into_iter().flat_map(f64::to_le_bytes).collect::<Vec<_>>(), 0)
}

async fn answers(engine: &Engine) -> Vec<(&'static str, u64)> {
    let seeded = json!({
        "temperature": 0.9, "seed": 7, "n": 2, "top_k": 60, "top_p": 0.95, "min_p": 0.01,
        "repeat_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.1, "logit_bias": { "100": 1.5 },
    });
    let mut digests = Vec::new();
    for (kind, more) in [
        ("greedy", json!({})),
        ("seeded", seeded),
        ("past the window", json!({ "prompt": tokens(180), "max_tokens": 40 })),
    ] {
        let request = with(ask("", json!({ "prompt": tokens(9), "max_tokens": 24, "top_logprobs": 20 })), more);
        let reply = complete(engine, Endpoint::Text, request).await.unwrap();
        let chosen = list(&reply["choices"]).iter().flat_map(|choice| list(&choice["logprobs"]["content"]));
        let entries = chosen.flat_map(|entry| list(&entry["top_logprobs"]).iter().chain([entry]));
        let numbers = entries.flat_map(|entry| ["id", "logprob"].map(|key| entry[key].as_f64().unwrap()));
        digests.push((kind, digest(numbers)));
    }
    digests
}

async fn vectors(engine: &Engine) -> Vec<(&'static str, u64)> {
    let input = [1, 9, 70, 180].map(tokens);
    let reply = engine.embed(json!({ "input": input, "truncate": true })).unwrap().whole().await.unwrap();
    let numbers = list(&reply["data"]).iter().flat_map(|entry| list(&entry["embedding"]));
    vec![("embeddings", digest(numbers.map(|number| Value::as_f64(number).unwrap())))]
}

async fn scores(engine: &Engine) -> Vec<(&'static str, u64)> {
    let documents = ["", "the cat sat", &"it is raining in the north, ".repeat(20)];
    let reply = rerank(engine, json!({ "query": "the rain", "documents": documents })).await.unwrap();
    let numbers = list(&reply["results"]).iter().flat_map(|result| [&result["index"], &result["relevance_score"]]);
    vec![("scores", digest(numbers.map(|number| number.as_f64().unwrap())))]
}

async fn results(engine: &Engine) -> Vec<(&'static str, u64)> {
    match engine.info().embedding_size {
        Some(_) => vectors(engine).await,
        None if engine.info().reranks => scores(engine).await,
        None => answers(engine).await,
    }
}

#[tokio::test]
async fn every_fixture_model_has_the_pinned_bits() {
    let mut found = Vec::new();
    for entry in std::path::Path::new(&model("")).read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let is_folder = entry.path().is_dir();
        if !is_folder && !name.ends_with(".gguf") {
            continue;
        }
        // A folder without a config.json holds only what differs from bert's.
        let is_overlay = is_folder && !entry.path().join("config.json").exists();
        let overlay = is_overlay.then(|| Folder::of("bert").under(&name));
        let path = overlay.as_ref().map_or(model(&name), |folder| folder.path().to_owned());
        for quantize in [Quantize::None, Quantize::Q8_0, Quantize::Q4_0].into_iter().take(if is_folder { 3 } else { 1 })
        {
            let engine = load(&path, Route::Cpu, |options| options.quantize = quantize).await;
            let digests = results(&engine).await;
            found.extend(digests.into_iter().map(|(kind, digest)| (format!("{name}, {quantize:?}, {kind}"), digest)));
        }
        if name.starts_with("bert") {
            let engine = load(&path, Route::Cpu, |options| options.integer_encoder = true).await;
            found.extend(
                results(&engine).await.into_iter().map(|(kind, digest)| (format!("{name}, int8, {kind}"), digest)),
            );
        }
    }
    for (base, name) in [("llama3", "llama3-all"), ("llama3.gguf", "llama3-all.gguf"), ("qwen35", "qwen35-all")] {
        let engine = load(&model(base), Route::Cpu, |options| {
            with_adapters(options, &[name]);
            options.defaults.insert("model".to_owned(), name.into());
        })
        .await;
        found.extend(
            answers(&engine).await.into_iter().map(|(kind, digest)| (format!("{base} with {name}, {kind}"), digest)),
        );
    }
    found.sort();
    let lines = unpinned(include_str!("../fixtures/digests/models.txt"), &found);
    assert!(lines.is_empty(), "these are not the pinned bits:\n{}", lines.join("\n"));
}
