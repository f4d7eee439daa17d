//! Equal routes can be equally wrong, so these compare with Transformers and Python's `gguf`.

use crate::support::*;
use samebit::quant::Format;
use samebit::{Endpoint, Quantize, Route};
use serde_json::{Value, json};

/// The mean |Δlogp| up to each prompt's first other token, and how many positions that was.
async fn distance(path: &str, quantize: Quantize, cases: &Value) -> (f64, usize) {
    let engine = load(path, Route::Cpu, |options| options.quantize = quantize).await;
    let mut deltas = Vec::new();
    for case in list(cases) {
        let (expected, prompt) = (list(&case["tokens"]), &case["prompt_ids"]);
        let reply = chat(&engine, ask("", json!({ "messages": case["messages"], "max_tokens": expected.len() }))).await;
        let common = entries(&reply).iter().zip(expected).take_while(|(ours, theirs)| ours["id"] == theirs["id"]);
        deltas.extend(
            common
                .map(|(ours, theirs)| (ours["logprob"].as_f64().unwrap() - theirs["logprob"].as_f64().unwrap()).abs()),
        );

        // Transformers' ids find all of themselves in the cache only if the chat's ids were the same.
        let ids = [list(prompt), &[json!(0)]].concat();
        let raw = complete(&engine, Endpoint::Text, json!({ "prompt": ids, "max_tokens": 1 })).await.unwrap();
        assert_eq!(reply["usage"]["prompt_tokens"], list(prompt).len());
        assert!(
            raw["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap() as usize >= list(prompt).len()
        );
    }
    let mean = deltas.iter().sum::<f64>() / deltas.len() as f64;
    println!("{path}, {quantize:?}: mean |Δlogp| {mean:.5} over {} positions", deltas.len());
    (mean, deltas.len())
}

#[tokio::test]
async fn the_real_model_follows_transformers() {
    for (quantize, limit) in [(Quantize::None, 0.003), (Quantize::Q8_0, 0.04)] {
        let (mean, positions) = distance(&real_model(), quantize, &fixture("transformers-smollm2.json")).await;
        assert!(mean <= limit && positions >= 100, "{quantize:?}: {mean} over {positions}");
    }
}

#[tokio::test]
async fn tiny_models_follow_transformers() {
    let answers = fixture("transformers-tiny.json");
    for (name, oracle, quantize, limit) in [
        ("tiny", "tiny", Quantize::None, 0.003),
        ("tiny-bf16.gguf", "tiny", Quantize::None, 0.003),
        ("ragged", "ragged", Quantize::None, 0.003),
        ("ragged", "ragged", Quantize::Q8_0, 0.06),
    ] {
        let (mean, positions) = distance(&model(name), quantize, &answers[oracle]).await;
        assert!(mean <= limit && positions >= 20, "{name}: {mean} over {positions}");
    }
}

#[tokio::test]
async fn a_folder_has_the_bits_of_its_gguf_twin() {
    let request = ask("the cat's hat, 東京 12", json!({ "top_logprobs": 20 }));
    let mut answers = Vec::new();
    for (twin, quantize) in [("bf16", Quantize::None), ("q8_0", Quantize::Q8_0), ("q4_0", Quantize::Q4_0)] {
        let folder = load(&model("tiny"), Route::Cpu, |options| options.quantize = quantize).await;
        let gguf = load(&model(&format!("tiny-{twin}.gguf")), Route::Cpu, |_| {}).await;
        let answer = chat(&folder, request.clone()).await["choices"].take();
        assert_eq!(chat(&gguf, request.clone()).await["choices"], answer, "{twin}");
        assert!(!answers.contains(&answer), "quantising changes the answer");
        answers.push(answer);
    }
}

#[test]
fn blocks_are_written_and_read_as_by_pythons_gguf() {
    let blocks = fixture("gguf-blocks.json");
    for format in [Format::F16, Format::BF16, Format::Q8_0, Format::Q4_0] {
        let theirs = &blocks[format.row().name];
        let stored = from_hex(&theirs["bytes"]);
        // Loading makes -0 into +0 first, which shows in the sign of a zero.
        let values = |bytes: Vec<u8>| format.convert(bytes, Format::F32).unwrap();
        let ours = Format::F32.convert(from_hex(&blocks["floats"]), format).unwrap();
        assert_eq!(values(ours), values(stored.clone()), "{format:?}");
        assert_eq!(
            values(stored),
            Format::F32.convert(from_hex(&theirs["floats"]), Format::F32).unwrap(),
            "{format:?}"
        );
    }
}

#[test]
fn every_format_dequantises_as_in_pythons_gguf() {
    let blocks = fixture("gguf-dequantised.json");
    for format in Format::ALL.into_iter().filter(|format| !format.is_float()) {
        let theirs = &blocks[format.row().name];
        // Loading makes -0 into +0, on both sides.
        let expected = Format::F32.convert(from_hex(&theirs["floats"]), Format::F32).unwrap();
        assert_eq!(expected.len(), 4 * 768);
        assert_eq!(format.convert(from_hex(&theirs["bytes"]), Format::F32).unwrap(), expected, "{format:?}");
        let (in_memory, stored) = (format.row_bytes(8) as u64, format.stored_row_bytes(256).unwrap());
        // The formats with a codebook are written out as IQ4_XS is.
        let has_codebook = ["IQ2", "IQ3"].iter().any(|family| format.row().name.starts_with(family));
        let least = if has_codebook { Format::IQ4_XS.stored_row_bytes(256).unwrap() } else { stored };
        assert!(100 * in_memory <= 109 * least, "{format:?} takes {in_memory} bytes for {stored}");
    }
}
