//! Cross-encoders' scores, held to sentence-transformers'.

use crate::support::*;
use samebit::{Engine, ErrorCode, Quantize, Route};
use serde_json::{Value, json};

pub async fn rerank(engine: &Engine, body: Value) -> samebit::Result<Value> {
    engine.rerank(body)?.whole().await
}

fn request_of(oracle: &Value) -> Value {
    let documents: Vec<_> = list(&oracle["documents"]).iter().map(|case| &case["text"]).collect();
    json!({ "query": oracle["query"], "documents": documents })
}

#[tokio::test]
async fn scores_are_the_oracles_from_both_containers_with_the_same_bits_on_each_route_and_in_chunks() {
    let oracles = fixture("rerank-tiny.json");
    let mut resaved = Folder::of("bert-reranker");
    for (name, file) in oracles["resaved"].as_object().unwrap() {
        resaved = resaved.write(name, &file.to_string());
    }
    let twin = model("xlm-roberta-reranker.gguf");
    for (name, other) in [("bert-reranker", resaved.path()), ("xlm-roberta-reranker", &twin)] {
        let cases = list(&oracles[name]["documents"]);
        let mut replies = Vec::new();
        for (path, route, batch) in
            [(&*model(name), Route::Cpu, None), (&model(name), Route::Gpu, None), (other, Route::Cpu, Some(9))]
        {
            let engine = load(path, route, |options| {
                options.quantize = Quantize::None;
                options.testing.batch = batch;
            });
            replies.push(rerank(&engine.await, request_of(&oracles[name])).await.unwrap());
        }
        assert!(replies.iter().all(|reply| reply["results"] == replies[0]["results"]), "{name}");
        let tokens: u64 = cases.iter().map(|case| case["tokens"].as_u64().unwrap()).sum();
        assert_eq!(replies[0]["usage"]["total_tokens"], tokens);

        let results = list(&replies[0]["results"]);
        let score = |result: &Value| result["relevance_score"].as_f64().unwrap();
        assert!(results.len() == cases.len() && results.is_sorted_by(|a, b| score(a) >= score(b)));
        for result in results {
            let case = &cases[result["index"].as_u64().unwrap() as usize];
            assert!((score(result) - case["score"].as_f64().unwrap()).abs() < 0.005, "{name}: {result} for {case}");
            let is_full = case["tokens"] == cases.last().unwrap()["tokens"];
            assert_eq!(result["truncated"] == true, is_full, "{name}: {case}");
        }
    }
}

#[tokio::test]
async fn only_a_document_is_cut_and_only_if_that_is_allowed() {
    let engine = load(&model("bert-reranker"), Route::Cpu, |options| options.context_length = Some(10)).await;
    let ask =
        |query: &str, more: Value| with(json!({ "query": query, "documents": ["it", "the cat sat on the mat"] }), more);
    let score_of_second = async |body: Value| {
        let reply = rerank(&engine, body).await.unwrap();
        list(&reply["results"]).iter().find(|result| result["index"] == 1).unwrap()["relevance_score"].clone()
    };
    let cut = score_of_second(ask("is it in the", json!({}))).await;
    assert_eq!(cut, score_of_second(ask("is it in the", json!({ "documents": ["", "the cat sat"] }))).await);
    let limited = score_of_second(ask("is it in the", json!({ "max_tokens_per_doc": 2, "truncate": false }))).await;
    assert_eq!(limited, score_of_second(ask("is it in the", json!({ "documents": ["", "the cat"] }))).await);
    assert_ne!(cut, limited);

    for (body, param, cause) in [
        (ask("is it in the", json!({ "truncate": false })), "documents", "document 1, with the query, has 13"),
        (ask("is it in the rain in north", json!({})), "query", "has 11 tokens"),
    ] {
        let error = rerank(&engine, body).await.unwrap_err();
        assert_eq!((error.code, error.param.as_deref()), (ErrorCode::ContextLengthExceeded, Some(param)));
        assert!(error.message.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_head_or_a_tokenizer_that_is_not_a_rerankers_is_refused() {
    let bert = || Folder::of("bert-reranker");
    let rename = |from: &str, to: &str| {
        bert().edit("model.safetensors", |bytes| {
            while let Some(at) = bytes.windows(from.len()).position(|window| window == from.as_bytes()) {
                bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
            }
        })
    };
    assert_refused(rename("pooler", "pooled"), ErrorCode::UnsupportedArchitecture, "lacks a layer").await;
    let swapped =
        bert().edit_json("tokenizer.json", |file| file["post_processor"]["pair"].as_array_mut().unwrap().swap(1, 3));
    assert_refused(swapped, ErrorCode::UnsupportedTokenizer, "joins a query").await;
    let unpooled = Folder::of("bert").edit_json("modules.json", |list| list.as_array_mut().unwrap().truncate(1));
    assert_refused(unpooled, ErrorCode::UnsupportedArchitecture, "no Pooling").await;
}
