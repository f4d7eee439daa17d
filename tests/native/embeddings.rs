//! Vectors, held to sentence-transformers'.

use crate::support::*;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use samebit::text::Tokenizer;
use samebit::{Engine, ErrorCode, Quantize, Route};
use serde_json::{Value, json};

pub async fn embed(engine: &Engine, body: Value) -> samebit::Result<Vec<Vec<f64>>> {
    let reply = engine.embed(body)?.whole().await?;
    Ok(list(&reply["data"]).iter().map(|entry| serde_json::from_value(entry["embedding"].clone()).unwrap()).collect())
}

/// As a share of the expected vector's length, so that a missing normalisation shows too.
pub fn distance(found: &[f64], case: &Value) -> f64 {
    let bytes = BASE64_STANDARD.decode(case["vector"].as_str().unwrap()).unwrap();
    let expected: Vec<f64> = bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect();
    assert_eq!(found.len(), expected.len());
    let squares: f64 = found.iter().zip(&expected).map(|(found, expected)| (found - expected).powi(2)).sum();
    (squares / expected.iter().map(|value| value * value).sum::<f64>()).sqrt()
}

#[tokio::test]
async fn each_pooling_gives_the_oracles_vectors_with_the_same_bits_on_each_route() {
    let (oracle, cls, resaved) = (
        fixture("embeddings-tiny.json"),
        Folder::of("bert").under("bert-cls"),
        Folder::of("bert").under("bert-resaved"),
    );
    for (path, set) in [
        (model("bert"), "bert"),
        (model("bert.gguf"), "bert"),
        (resaved.path().to_owned(), "bert"),
        (cls.path().to_owned(), "bert-cls"),
        (model("qwen3-embedding"), "qwen3-embedding"),
        (model("qwen3-embedding.gguf"), "qwen3-embedding"),
    ] {
        let (mut cases, too_long) = (list(&oracle[set]["texts"]).to_vec(), &oracle[set]["too_long"]);
        // That file has no word of the shorter limit.
        cases.extend((!path.ends_with("bert.gguf")).then(|| too_long.clone()));
        let request = json!({ "input": cases.iter().map(|case| &case["text"]).collect::<Vec<_>>(), "truncate": true });
        let mut vectors = Vec::new();
        // The other files differ from these two only before the back end.
        for route in ROUTES.into_iter().take(if path == model(set) { 2 } else { 1 }) {
            let engine = load(&path, route, |options| options.quantize = Quantize::None).await;
            vectors.push(embed(&engine, request.clone()).await.unwrap());
            let refused = embed(&engine, json!({ "input": too_long["text"].as_str().unwrap().repeat(2) })).await;
            assert_eq!(refused.unwrap_err().code, ErrorCode::ContextLengthExceeded);
        }
        assert_eq!(vectors.first(), vectors.last(), "{path}");
        for (vector, case) in vectors[0].iter().zip(&cases) {
            assert!(distance(vector, case) < 0.004, "{path}: {} for {}", distance(vector, case), case["text"]);
        }
    }
}

#[tokio::test]
async fn int8_leaves_an_encoder_no_float_matrix_and_changes_no_other_model() {
    let oracle = fixture("embeddings-tiny.json");
    for (name, set, is_encoder) in [
        ("bert", "bert", true),
        ("bert.gguf", "bert", true),
        ("qwen3-embedding", "qwen3-embedding", false),
        ("qwen3-embedding.gguf", "qwen3-embedding", false),
    ] {
        let case = &oracle[set]["texts"][0];
        let request = json!({ "input": case["text"] });
        let usual = load(&model(name), Route::Cpu, |_| {}).await;
        let int8 = load(&model(name), Route::Cpu, |options| options.integer_encoder = true).await;
        let vectors = embed(&int8, request.clone()).await.unwrap();
        assert!(distance(&vectors[0], case) < 0.1, "{name}: {}", distance(&vectors[0], case));
        assert_eq!(vectors != embed(&usual, request).await.unwrap(), is_encoder, "{name}");
        assert_eq!(int8.info().model_digest != usual.info().model_digest, is_encoder, "{name}");
        assert_eq!(int8.info().memory.weights < usual.info().memory.weights, is_encoder, "{name}");
    }
}

#[tokio::test]
async fn a_text_that_takes_several_batches_survives_a_lost_gpu() {
    let mean = r#"{ "pooling_mode_mean_tokens": true }"#;
    let folder = Folder::of("qwen3-embedding").write("1_Pooling/config.json", mean);
    let request = json!({ "input": (0..500).map(|index| index % 300 + 5).collect::<Vec<_>>() });
    let expected = embed(&load(folder.path(), Route::Cpu, |_| {}).await, request.clone()).await;
    let engine = load(folder.path(), Route::Gpu, |_| {}).await;
    let submits = engine.counters().submits;
    let disturb = async {
        until(|| engine.counters().submits >= submits + 4).await;
        engine.lose_gpu();
    };
    assert_eq!(tokio::join!(embed(&engine, request), disturb).0, expected);
    assert!(engine.info().reason.contains("replaced"));
}

#[test]
fn word_pieces_are_the_oracles() {
    let path = downloaded("sentence-transformers/all-MiniLM-L6-v2/tokenizer.json");
    let (tokenizer, oracle) = (Tokenizer::new(folder_vocabulary(&path)).unwrap(), fixture("embeddings-minilm.json"));
    assert_eq!(list(&oracle["odd"]).len(), 200);
    for case in list(&oracle["odd"]) {
        assert_eq!(json!(tokenizer.encode(case["text"].as_str().unwrap())), case["ids"], "{}", case["text"]);
    }
}
