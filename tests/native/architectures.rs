//! Every architecture and container, on small random models with every feature switched on.

use crate::support::*;
use samebit::{Endpoint, Engine, ErrorCode, Quantize, Route};
use serde_json::{Value, json};

const NAMES: [&str; 7] = ["llama3", "smollm3", "qwen2", "qwen3", "gemma3", "gemma4", "gpt2"];

async fn unquantised(path: &str, route: Route) -> Engine {
    load(path, route, |options| options.quantize = Quantize::None).await
}

pub async fn raw(engine: &Engine, prompt: &Value, more: Value) -> Value {
    complete(engine, Endpoint::Text, with(ask("", json!({ "prompt": prompt })), more)).await.unwrap()
}

/// The mean |Δlogp| of Transformers' tokens. Where ours part from them, the rest is asked for after theirs.
pub async fn distance(engine: &Engine, cases: &Value) -> f64 {
    let mut deltas = Vec::new();
    for case in list(cases) {
        let mut ids = list(&case["prompt_ids"]).to_vec();
        // Transformers' ids find all of themselves in the cache only if the text's ids were the same.
        let from_text = raw(engine, &case["text"], json!({ "max_tokens": 1 })).await;
        assert_eq!(from_text["usage"]["prompt_tokens"], ids.len());
        let from_ids = raw(engine, &json!([&ids[..], &[json!(0)]].concat()), json!({ "max_tokens": 1 })).await;
        assert!(cached(&from_ids) >= ids.len() as u64);

        for theirs in list(&case["tokens"]) {
            let forced = json!({ "max_tokens": 1, "logit_bias": { theirs["id"].to_string(): 100 } });
            let reply = raw(engine, &json!(ids), forced).await;
            deltas.push((entries(&reply)[0]["logprob"].as_f64().unwrap() - theirs["logprob"].as_f64().unwrap()).abs());
            ids.push(theirs["id"].clone());
        }
    }
    assert!(deltas.len() >= 72);
    deltas.iter().sum::<f64>() / deltas.len() as f64
}

#[tokio::test]
async fn each_architecture_follows_transformers_from_both_containers() {
    let answers = fixture("transformers-architectures.json");
    for name in NAMES {
        for path in [model(name), model(&format!("{name}.gguf"))] {
            let mean = distance(&unquantised(&path, Route::Cpu).await, &answers[name]).await;
            println!("{path}: {mean:.5}");
            assert!(mean <= 0.003, "{path}: {mean}");
        }
    }
    // What is left is the rounding of activations to 8 bits.
    let mean = distance(&unquantised(&model("qwen3-k-mix.gguf"), Route::Cpu).await, &answers["qwen3-k-mix"]).await;
    println!("every format in one file: {mean:.5}");
    assert!(mean <= 0.05, "{mean}");
}

#[tokio::test]
async fn slow_real_gpt2_follows_transformers() {
    let (engine, cases) =
        (unquantised(&downloaded("openai-community/gpt2"), Route::Cpu).await, fixture("transformers-gpt2.json"));
    for case in list(&cases) {
        let expected: Vec<_> = list(&case["tokens"]).iter().map(|token| token["id"].clone()).collect();
        assert_eq!(
            json!(ids(&raw(&engine, &case["text"], json!({ "max_tokens": expected.len() })).await)),
            json!(expected)
        );
    }
    let mean = distance(&engine, &cases).await;
    println!("GPT-2: {mean:.5}");
    assert!(mean <= 0.003, "{mean}");
}

pub async fn long_answer(engine: &Engine) -> Value {
    let prompt = json!((0..150).map(|index| 10 + index * 7 % 200).collect::<Vec<_>>());
    raw(engine, &prompt, json!({ "top_logprobs": 20, "max_tokens": 4 })).await["choices"].take()
}

#[tokio::test]
async fn each_architecture_has_the_same_bits_on_the_gpu() {
    // Each load costs a software adapter seconds, so only `make test-full` takes the GGUF twins too.
    let twins = NAMES.map(|name| format!("{name}.gguf")).into_iter().take(rounds(0, NAMES.len()));
    for name in NAMES.map(str::to_owned).into_iter().chain(twins).chain(["qwen3-k-mix.gguf".into()]) {
        let (cpu, gpu) = (load(&model(&name), Route::Cpu, |_| {}).await, load(&model(&name), Route::Gpu, |_| {}).await);
        assert!(gpu.info().exact, "{name}");
        assert_eq!(long_answer(&gpu).await, long_answer(&cpu).await, "{name}");
    }
}

#[tokio::test]
async fn a_split_gguf_loads_from_any_part_and_from_its_folder() {
    let expected = long_answer(&unquantised(&model("qwen3.gguf"), Route::Cpu).await).await;
    let part = |number: usize| format!("qwen3-split-0000{number}-of-00003.gguf");
    let folder = || (1..=3).fold(Folder::empty(), |folder, number| folder.with_copy(&part(number), &part(number)));
    let whole = folder();
    for path in [model(&part(1)), model(&part(3)), whole.path().to_owned()] {
        assert_eq!(long_answer(&unquantised(&path, Route::Cpu).await).await, expected, "{path}");
    }
    assert_refused(folder().without(&part(2)), ErrorCode::ModelNotFound, &part(2)).await;
    assert_refused(folder().with_copy(&part(3), &part(2)), ErrorCode::InvalidModel, "not part 2 of 3").await;
    assert_refused(
        folder().edit(&part(3), |bytes| bytes.truncate(bytes.len() - 99)),
        ErrorCode::TruncatedFile,
        &part(3),
    )
    .await;
    assert_refused(Folder::empty().with_copy(&part(1), "model.gguf"), ErrorCode::ModelNotFound, "parts' names").await;
}

#[tokio::test]
async fn an_index_names_only_files_beside_it() {
    for name in [
        "../tiny/model.safetensors",
        "/x.safetensors",
        "http://h/x.safetensors",
        "..%2Fx.safetensors",
        "a\\b.safetensors",
    ] {
        let folder = Folder::of("llama3")
            .edit_json("model.safetensors.index.json", |index| index["weight_map"]["lm_head.weight"] = name.into());
        assert_refused(folder, ErrorCode::InvalidModel, "plain name").await;
    }
    let shard = "model-00002-of-00003.safetensors";
    assert_refused(Folder::of("llama3").without(shard), ErrorCode::ModelNotFound, shard).await;
}

#[tokio::test]
async fn gemma4s_config_reads_the_same_as_transformers_5_saves_it() {
    let saved = Folder::of("gemma4").with_copy("gemma4-config-v5.json", "config.json");
    let expected = long_answer(&unquantised(&model("gemma4"), Route::Cpu).await).await;
    assert_eq!(long_answer(&unquantised(saved.path(), Route::Cpu).await).await, expected);
}

/// The file has a hole of 5 GiB, which takes no room on disk, between its header and its tensors.
#[tokio::test]
async fn tensors_beyond_4_gib_are_read_and_so_are_stored_rows() {
    use std::io::{Seek, SeekFrom, Write};
    const HOLE: u64 = 5 << 30;
    let (folder, bytes) = (Folder::of("gemma4"), std::fs::read(model("gemma4/model.safetensors")).unwrap());
    let data = 8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
    let mut header: Value = serde_json::from_slice(&bytes[8..data]).unwrap();
    for offsets in header.as_object_mut().unwrap().values_mut().filter_map(|entry| entry.get_mut("data_offsets")) {
        *offsets = list(offsets).iter().map(|offset| offset.as_u64().unwrap() + HOLE).collect();
    }
    let (header, mut file) =
        (header.to_string(), std::fs::File::create(folder.0.path().join("model.safetensors")).unwrap());
    file.write_all(&[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()).unwrap();
    file.seek(SeekFrom::Current(HOLE as i64)).unwrap();
    file.write_all(&bytes[data..]).unwrap();

    let engine = unquantised(folder.path(), Route::Cpu).await;
    assert_eq!(long_answer(&engine).await, long_answer(&unquantised(&model("gemma4"), Route::Cpu).await).await);
    file.set_len(HOLE).unwrap();
    let error = complete(&engine, Endpoint::Text, ask("a hat", json!({}))).await.unwrap_err();
    assert!(error.code == ErrorCode::TruncatedFile && error.message.contains("per_layer_token_embd"), "{error}");
}

#[tokio::test]
async fn a_rewind_past_what_a_sliding_cache_holds_computes_again() {
    let tokens: Vec<_> = (0..300).map(|index| 10 + index * 7 % 200).collect();
    for route in ROUTES.into_iter().take(rounds(1, 2)) {
        let load = async || load(&model("gemma4.gguf"), route, |options| options.testing.batch = Some(32)).await;
        let (warm, cold) = (load().await, load().await);
        // The window is 20. 300 positions keep the pages from 192 on, or from 128 where a step was still in flight.
        for (common, reused) in [(300, 0), (211, 211), (146, 0), (40, 40), (30, 30)] {
            let prompt = json!([&tokens[..common], &[5][..usize::from(common < 300)]].concat());
            let reply = raw(&warm, &prompt, json!({ "max_tokens": 1 })).await;
            assert_eq!(reply["usage"]["prompt_tokens_details"]["cached_tokens"], reused, "{common}");
            assert_eq!(
                reply["choices"],
                raw(&cold, &prompt, json!({ "max_tokens": 1, "cache_prompt": false })).await["choices"]
            );
        }
    }
}

#[tokio::test]
async fn a_context_beyond_gpt2s_positions_is_refused() {
    let options = options(Route::Cpu, |options| options.context_length = Some(513));
    let error = samebit::load(&model("gpt2"), options, |_| {}).await.err().unwrap();
    assert!(error.code == ErrorCode::InvalidOption && error.message.contains("512 positions"), "{error}");
}

#[tokio::test]
async fn gemma4_gets_its_bos_token_from_a_folder_that_does_not_ask_for_it() {
    let silent = Folder::of("gemma4")
        .edit_json("tokenizer.json", |json| json["post_processor"] = Value::Null)
        .edit_json("tokenizer_config.json", |json| json["add_bos_token"] = false.into());
    let engine = unquantised(silent.path(), Route::Cpu).await;
    assert_eq!(
        raw(&engine, &json!("a hat"), json!({})).await["usage"]["prompt_tokens"],
        1 + engine.tokenize("a hat").len()
    );
}
