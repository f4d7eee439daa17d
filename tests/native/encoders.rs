//! MPNet, nomic-bert, EmbeddingGemma and dense layers, and texts that are longer than a batch.

use crate::embeddings::{distance, embed};
use crate::support::*;
use samebit::exact::distance_bucket;
use samebit::{ErrorCode, LoadOptions, Quantize, Route};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

fn ids(count: usize) -> Value {
    json!({ "input": (0..count).map(|index| 10 + index * index % 97).collect::<Vec<_>>() })
}

#[tokio::test]
async fn each_gives_the_oracles_vectors_from_both_containers_with_the_same_bits_on_each_route() {
    let oracle = fixture("embeddings-encoders.json");
    let dense = Folder::of("bert").under("bert-dense");
    for (name, path, has_twin) in [
        ("mpnet", model("mpnet"), false),
        ("nomic-bert", model("nomic-bert"), true),
        ("embeddinggemma", model("embeddinggemma"), true),
        ("bert-dense", dense.path().to_owned(), false),
    ] {
        let cases = [list(&oracle[name]["texts"]), std::slice::from_ref(&oracle[name]["too_long"])].concat();
        let request = json!({ "input": cases.iter().map(|case| &case["text"]).collect::<Vec<_>>(), "truncate": true });
        let twin = has_twin.then(|| (format!("{path}.gguf"), Route::Cpu));
        let mut all = Vec::new();
        for (path, route) in ROUTES.map(|route| (path.clone(), route)).into_iter().chain(twin) {
            let engine = load(&path, route, |options| {
                options.quantize = Quantize::None;
                options.context_length = path.ends_with(".gguf").then_some(300);
            });
            let engine = engine.await;
            assert!(engine.info().exact);
            all.push(embed(&engine, request.clone()).await.unwrap());
            assert_eq!(engine.info().embedding_size, Some(all[0][0].len()));
        }
        assert!(all.iter().all(|vectors| *vectors == all[0]), "{name}");
        for (vector, case) in all[0].iter().zip(&cases) {
            assert!(distance(vector, case) < 0.004, "{name}: {} for {}", distance(vector, case), case["text"]);
        }
    }
}

#[test]
fn distances_fall_into_t5s_buckets() {
    let starts = [0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91];
    for distance in 1..70_000 {
        let expected = starts.iter().rposition(|&start| start <= distance).unwrap();
        assert_eq!([distance_bucket(distance, 0), distance_bucket(0, distance)], [expected, 16 + expected]);
    }
}

#[tokio::test]
async fn nomics_older_spellings_give_the_same_vectors_and_its_other_modes_are_refused() {
    let respelt = |more: Value| {
        let own = json!({
            "model_type": "nomic_bert", "n_embd": 64, "n_inner": 96, "n_layer": 2, "n_head": 4, "n_positions": 8192,
            "max_trained_positions": 200, "rotary_emb_base": 300, "rotary_emb_fraction": 1.0, "prenorm": false,
            "rotary_scaling_factor": null, "activation_function": "swiglu", "layer_norm_epsilon": 1e-12,
        });
        Folder::of("nomic-bert").write("config.json", &with(own, more).to_string())
    };
    let expected = embed(&load(&model("nomic-bert"), Route::Cpu, |_| {}).await, ids(150)).await;
    let dynamic = respelt(json!({ "rotary_scaling_factor": 2 }));
    for folder in [&respelt(json!({})), &dynamic] {
        assert_eq!(embed(&load(folder.path(), Route::Cpu, |_| {}).await, ids(150)).await, expected);
    }
    let beyond = options(Route::Cpu, |options| options.context_length = Some(201));
    let error = samebit::load(dynamic.path(), beyond, |_| {}).await.err().unwrap();
    assert!(error.message.contains("only 200 positions"), "{error}");
    for (key, value) in [("prenorm", json!(true)), ("rotary_emb_fraction", json!(0.5))] {
        assert_refused(respelt(json!({ key: value })), ErrorCode::UnsupportedArchitecture, key).await;
    }
}

#[tokio::test]
async fn a_dense_layer_that_cannot_run_on_each_token_is_refused() {
    let with_dense = |key: &str, value: Value| {
        Folder::of("embeddinggemma").edit_json("3_Dense/config.json", |file| file[key] = value)
    };
    for (key, value, cause) in [
        ("activation_function", json!("torch.nn.modules.activation.Tanh"), "Tanh after mean"),
        ("activation_function", json!("torch.nn.modules.activation.GELU"), "GELU"),
        ("use_residual", json!(true), "residual"),
    ] {
        assert_refused(with_dense(key, value), ErrorCode::UnsupportedArchitecture, cause).await;
    }
    assert_refused(with_dense("out_features", json!(65)), ErrorCode::InvalidModel, "dense_3.weight").await;
    let lacking = Folder::of("embeddinggemma").without("2_Dense/model.safetensors");
    assert_refused(lacking, ErrorCode::ModelNotFound, "2_Dense/model.safetensors").await;
}

#[tokio::test]
async fn a_text_has_the_same_bits_whole_and_in_chunks() {
    let decoder = Folder::of("qwen3-embedding").edit_json("config.json", |file| file["is_causal"] = false.into());
    let paths = [model("embeddinggemma"), model("mpnet"), model("nomic-bert"), decoder.path().to_owned()];
    for (index, path) in paths.into_iter().enumerate() {
        let request = json!({ "input": [ids(203)["input"], ids(5)["input"], ids(101)["input"]] });
        let whole = embed(&load(&path, Route::Cpu, |_| {}).await, request.clone()).await.unwrap();
        for (route, batch) in [(Route::Cpu, 7), (Route::Gpu, 100)] {
            if route == Route::Gpu && index >= rounds(1, 4) {
                continue;
            }
            let engine = load(&path, route, |options| options.testing.batch = Some(batch)).await;
            assert_eq!(embed(&engine, request.clone()).await.unwrap(), whole, "{path} on {route:?}");
        }
    }
}

#[tokio::test]
async fn a_text_of_8192_tokens_takes_the_caches_of_few_layers_and_reports_its_progress() {
    let long = |options: &mut LoadOptions| options.context_length = Some(8192);
    let engine = load(&model("embeddinggemma"), Route::Cpu, long).await;
    // Of the six layers, the five that slide take turns at two caches. A position has 16 f16 keys, and as many values.
    assert_eq!(engine.info().memory.kv_cache, 3 * 8192 * 64);

    let reached = Arc::new(Mutex::new(Vec::new()));
    let mut completion = engine.embed(ids(8192)).unwrap();
    let heard = reached.clone();
    completion.on_progress(move |progress| heard.lock().unwrap().push(progress.processed));
    let reply = completion.whole().await.unwrap();
    // Seven stages of 16 chunks, after the report that the text has begun.
    assert_eq!(reached.lock().unwrap().len(), 1 + 7 * 16);
    assert!(reached.lock().unwrap().is_sorted() && reached.lock().unwrap().last() == Some(&8192));

    let in_one_step = |options: &mut LoadOptions| {
        long(options);
        options.testing.batch = Some(8192);
    };
    let at_once = load(&model("embeddinggemma"), Route::Cpu, in_one_step).await;
    assert_eq!(json!(embed(&at_once, ids(8192)).await.unwrap()[0]), reply["data"][0]["embedding"]);
}

#[tokio::test]
async fn a_long_text_survives_a_lost_gpu_and_a_cancelled_one_before_it() {
    let chunked = |options: &mut LoadOptions| options.testing.batch = Some(24);
    let expected = embed(&load(&model("embeddinggemma"), Route::Cpu, |_| {}).await, ids(90)).await;
    let engine = load(&model("embeddinggemma"), Route::Gpu, chunked).await;
    let after_some_chunks = async || {
        let submits = engine.counters().submits;
        until(|| engine.counters().submits >= submits + 12).await;
    };
    let mut cancelled = engine.embed(ids(300)).unwrap();
    cancelled.start().unwrap();
    after_some_chunks().await;
    drop(cancelled);
    let disturb = async {
        after_some_chunks().await;
        engine.lose_gpu();
    };
    assert_eq!(tokio::join!(embed(&engine, ids(90)), disturb).0, expected);
    assert!(engine.info().reason.contains("replaced"));
}

#[tokio::test]
async fn a_fault_in_a_long_texts_first_layer_fails_it() {
    const BEYOND_F16: u16 = 0x4b00;
    let folder = Folder::of("embeddinggemma")
        .edit_tensor("layers.0.self_attn.k_norm.weight", |gains| gains.fill(BEYOND_F16.to_le_bytes()));
    for route in ROUTES {
        let engine = load(folder.path(), route, |options| options.testing.batch = Some(24)).await;
        assert_eq!(embed(&engine, ids(50)).await.unwrap_err().code, ErrorCode::Numerical, "{route:?}");
    }
}
