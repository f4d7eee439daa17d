//! Images in a chat, on generated models of the three towers and on the real SmolVLM.

use crate::image_files::png_header;
use crate::pinned::unpinned;
use crate::support::*;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::future::join_all;
use samebit::{Endpoint, Engine, ErrorCode, LoadOptions, PromptProgress, Quantize, Route};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};
use xxhash_rust::xxh64::xxh64;

const NAMES: [&str; 3] = ["smolvlm", "gemma4", "lfm2-vl"];
const SMALL: &str = "scene-203x91.png";
const LARGE: &str = "scene-1101x521.png";

fn path(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/vision/{name}")
}

async fn open(name: &str, change: impl FnOnce(&mut LoadOptions)) -> Engine {
    load(&path(name), Route::Cpu, change).await
}

fn copy_of(name: &str) -> Folder {
    Folder::of(&format!("../vision/{name}"))
}

pub fn data_url(file: &[u8]) -> String {
    format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(file))
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(format!("{ROOT}/tests/fixtures/pictures/{name}")).unwrap()
}

pub fn picture(name: &str) -> String {
    data_url(&file(name))
}

fn question(url: &str, detail: &str, text: &str) -> Value {
    let image = json!({ "type": "image_url", "image_url": { "url": url, "detail": detail } });
    json!({ "role": "user", "content": [image, { "type": "text", "text": text }] })
}

fn about(name: &str, detail: &str) -> Value {
    ask("", json!({ "messages": [question(&picture(name), detail, "the cat")] }))
}

/// The request for one of the oracle's cases.
fn request_of(case: &Value) -> Value {
    let part = |item: &Value| match item[0].as_str() {
        Some(name) => json!({ "type": "image_url", "image_url": { "url": picture(name), "detail": case["detail"] } }),
        None => json!({ "type": "text", "text": item }),
    };
    let message =
        |turn: &Value| json!({ "role": turn[0], "content": list(&turn[1]).iter().map(part).collect::<Value>() });
    let messages: Value = list(&case["chat"]).iter().map(message).collect();
    ask("", json!({ "messages": messages, "max_tokens": list(&case["tokens"]).len() }))
}

/// The mean |Δlogp| of Transformers' tokens. Ours may part from them only at a near tie.
async fn distance(engine: &Engine, cases: &Value) -> f64 {
    let mut deltas = Vec::new();
    for case in list(cases) {
        let prompt = engine.tokenize(&engine.render_chat(request_of(case)).unwrap());
        assert_eq!(json!(prompt), case["prompt_ids"]);
        let reply = chat(engine, request_of(case)).await;
        assert_eq!(reply["usage"]["prompt_tokens"], prompt.len());
        for (ours, theirs) in entries(&reply).iter().zip(list(&case["tokens"])) {
            if ours["id"] != theirs["id"] {
                assert!(theirs["lead"].as_f64().unwrap() < 0.05, "{}: {ours} for {theirs}", case["chat"]);
                break;
            }
            deltas.push((ours["logprob"].as_f64().unwrap() - theirs["logprob"].as_f64().unwrap()).abs());
        }
    }
    let positions: usize = list(cases).iter().map(|case| list(&case["tokens"]).len()).sum();
    assert!(10 * deltas.len() >= 8 * positions, "only {} of {positions} tokens are equal", deltas.len());
    deltas.iter().sum::<f64>() / deltas.len() as f64
}

#[tokio::test]
async fn each_tower_follows_transformers_from_both_containers() {
    let answers = fixture("transformers-vision.json");
    for name in NAMES {
        for name_of_files in [name.to_owned(), format!("{name}-gguf")] {
            let engine = open(&name_of_files, |options| options.quantize = Quantize::None).await;
            let mean = distance(&engine, &answers[name]).await;
            println!("{name_of_files}: {mean:.5}");
            assert!(mean <= 0.003, "{name_of_files}: {mean}");
        }
    }
}

#[tokio::test]
async fn slow_real_smolvlm_follows_transformers_and_reads_the_pictures_by_default() {
    let cases = fixture("transformers-smolvlm.json");
    let real = async |quantize| {
        let change = |options: &mut LoadOptions| (options.quantize, options.threads) = (quantize, None);
        load(&downloaded("HuggingFaceTB/SmolVLM-256M-Instruct"), Route::Cpu, change).await
    };
    let mean = distance(&real(Quantize::None).await, &cases).await;
    println!("SmolVLM: {mean:.5}");
    assert!(mean <= 0.01, "{mean}");

    let engine = real(Quantize::Q8_0).await;
    for case in list(&cases) {
        let reply = chat(&engine, with(request_of(case), json!({ "ignore_eos": false, "max_tokens": 20 }))).await;
        let text = reply["choices"][0]["message"]["content"].as_str().unwrap().to_lowercase();
        println!("  {text}");
        assert!(text.contains(case["word"].as_str().unwrap()), "{}: {text}", case["chat"]);
    }
}

#[tokio::test]
async fn each_tower_has_the_pinned_bits() {
    let mut found = Vec::new();
    for name in NAMES {
        for (files, quantize) in [("", Quantize::None), ("", Quantize::Q8_0), ("-gguf", Quantize::None)] {
            let engine = open(&format!("{name}{files}"), |options| options.quantize = quantize).await;
            for (picture, detail) in [("stop.jpg", "low"), (SMALL, "auto"), ("open.webp", "low")] {
                let reply = chat(&engine, with(about(picture, detail), json!({ "top_logprobs": 5 }))).await;
                let tops = entries(&reply).iter().flat_map(|entry| list(&entry["top_logprobs"]));
                let numbers = tops.flat_map(|top| ["id", "logprob"].map(|key| top[key].as_f64().unwrap()));
                let digest = xxh64(&numbers.flat_map(f64::to_le_bytes).collect::<Vec<_>>(), 0);
                found.push((format!("{name}{files}, {quantize:?}, {picture}"), digest));
            }
        }
    }
    let lines = unpinned(include_str!("../fixtures/digests/vision.txt"), &found);
    assert!(lines.is_empty(), "these are not the pinned bits:\n{}", lines.join("\n"));
}

#[tokio::test]
async fn each_tower_has_the_same_bits_on_the_gpu_and_in_a_batch() {
    let requests = [about(SMALL, "low"), ask("the cat", json!({})), about("stop.jpg", "low")];
    for name in NAMES {
        let cpu = open(name, |options| options.threads = Some(2)).await;
        let gpu = load(&path(name), Route::Gpu, |options| options.max_sequences = Some(3)).await;
        let together = join_all(requests.iter().map(|request| chat(&gpu, request.clone()))).await;
        for (request, found) in requests.iter().zip(together) {
            assert_eq!(found["choices"], chat(&cpu, request.clone()).await["choices"], "{name}");
        }
        // The tower has not fallen back to the CPU.
        assert!(gpu.counters().bytes_read_back > 100_000, "{name}");
    }
}

#[tokio::test]
async fn an_image_is_encoded_once_for_a_chat_and_never_stands_in_for_another() {
    for name in NAMES {
        let engine = open(name, |_| {}).await;
        let first = chat(&engine, about("scene-256x256.png", "low")).await;
        let tokens = first["usage"]["prompt_tokens"].as_u64().unwrap();

        let mut next_turn = about("scene-256x256.png", "low");
        let more = [first["choices"][0]["message"].clone(), json!({ "role": "user", "content": "and the hat" })];
        next_turn["messages"].as_array_mut().unwrap().extend(more);
        assert!(cached(&chat(&engine, next_turn).await) >= tokens - 2, "{name}");
        let other_question = question(&picture("scene-256x256.png"), "low", "it is in");
        chat(&engine, ask("", json!({ "messages": [other_question] }))).await;
        assert_eq!(engine.stats().encoded_images, 1, "{name}");

        // It has the same placeholders.
        let other = chat(&engine, about("circle.png", "low")).await;
        let afresh = chat(&engine, with(about("circle.png", "low"), json!({ "cache_prompt": false }))).await;
        assert_eq!(other["choices"], afresh["choices"], "{name}");
        assert_ne!(other["choices"], first["choices"], "{name}");
        assert!(cached(&other) < 10, "{name}");
        assert_eq!(engine.stats().encoded_images, 3, "{name}");
    }
}

#[tokio::test]
async fn penalties_choices_drafts_and_chunks_change_nothing_around_an_image() {
    let mut request = with(about(SMALL, "auto"), json!({ "repeat_penalty": 1.3, "n": 2, "max_tokens": 40 }));
    let twice = request["messages"][0]["content"][0].clone();
    request["messages"][0]["content"].as_array_mut().unwrap().push(twice);
    let plain = open("smolvlm", |options| (options.speculate, options.testing.batch) = (Some(false), Some(1))).await;
    let engine = open("smolvlm", |_| {}).await;
    assert_eq!(chat(&engine, request.clone()).await["choices"], chat(&plain, request).await["choices"]);
    assert_eq!(engine.stats().encoded_images, 1);
}

#[tokio::test]
async fn encoding_reports_progress_lets_text_pass_and_ends_with_its_request() {
    let engine = open("lfm2-vl", |_| {}).await;
    let mut slow = engine.create(Endpoint::Chat, about(LARGE, "auto")).unwrap();
    slow.start().unwrap();
    chat(&engine, ask("the cat", json!({ "max_tokens": 1 }))).await;
    drop(slow);
    until(|| engine.pending() == 0).await;
    assert_eq!(engine.stats().encoded_images, 0);

    let reports: Arc<Mutex<Vec<PromptProgress>>> = Arc::default();
    let mut completion = open("lfm2-vl", |_| {}).await.create(Endpoint::Chat, about(LARGE, "auto")).unwrap();
    let heard = reports.clone();
    completion.on_progress(move |progress| heard.lock().unwrap().push(progress));
    let reply = completion.whole().await.unwrap();
    assert_eq!(reply["choices"], chat(&engine, about(LARGE, "auto")).await["choices"]);
    let reports = reports.lock().unwrap();
    let last = reports.last().unwrap();
    assert!(
        reports.iter().any(|report| report.tower.is_some_and(|tower| tower.loaded > 0 && tower.loaded < tower.total))
    );
    assert!(reports.iter().filter(|report| report.tower.is_none() && report.processed < last.total / 3).count() > 10);
    assert!(reports.windows(2).all(|pair| pair[0].processed <= pair[1].processed));
    assert_eq!(json!([last.processed, last.total]), json!([reply["usage"]["prompt_tokens"], last.total]));
}

#[tokio::test]
async fn encoding_survives_a_lost_gpu() {
    let expected = chat(&open("smolvlm", |_| {}).await, about(LARGE, "auto")).await;
    let losses = Arc::new(Mutex::new(0));
    let counted = losses.clone();
    let engine = load(&path("smolvlm"), Route::Gpu, |options| {
        options.max_sequences = Some(1);
        options.on_event = Some(samebit::EventHandler::new(move |event| {
            *counted.lock().unwrap() += usize::from(matches!(event, samebit::EngineEvent::GpuLost { .. }));
        }));
    })
    .await;
    let mut completion = engine.create(Endpoint::Chat, about(LARGE, "auto")).unwrap();
    let mut loser = Some(engine.clone());
    completion.on_progress(move |progress| {
        if let Some(engine) = loser.take_if(|_| progress.processed > 0) {
            assert_eq!(engine.stats().encoded_images, 0);
            engine.lose_gpu();
        }
    });
    assert_eq!(completion.whole().await.unwrap()["choices"], expected["choices"]);
    assert_eq!(*losses.lock().unwrap(), 1);
}

#[tokio::test]
async fn bad_images_are_refused_by_name_and_leave_the_engine_usable() {
    use ErrorCode::{InvalidRequest, UnsupportedParameter};
    let engine = open("smolvlm", |_| {}).await;
    let half = |name| data_url(&file(name)[..file(name).len() / 2]);
    for (url, code, cause) in [
        (half("stop.jpg"), InvalidRequest, "JPEG file is cut short"),
        (half("chart.png"), InvalidRequest, "PNG file is cut short"),
        (half("open.webp"), InvalidRequest, "WebP file is cut short"),
        (data_url(b""), InvalidRequest, "empty"),
        (data_url(b"<!doctype html><svg>"), InvalidRequest, "whatever its label says"),
        (data_url(&png_header(50_000, 50_000)), InvalidRequest, "50000 by 50000"),
        ("data:image/png;base64,a?b".to_owned(), InvalidRequest, "base64"),
        ("iVBORw0KGgo".to_owned(), InvalidRequest, "a data: URL"),
        (picture("scene.avif"), UnsupportedParameter, "AVIF"),
        (data_url(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"), UnsupportedParameter, "HEIC"),
        ("https://example.invalid/cat.png".to_owned(), UnsupportedParameter, "a server never does"),
    ] {
        let body = ask("", json!({ "messages": [question(&url, "auto", "a")] }));
        let error = engine.create(Endpoint::Chat, body).err().unwrap();
        assert!(error.code == code && error.message.contains(cause), "{cause}: {error}");
        assert!(error.param.unwrap().starts_with("messages[0].content[0]"));
    }
    let error = tiny(Route::Cpu).await.create(Endpoint::Chat, about(SMALL, "low")).err().unwrap();
    assert!(error.code == UnsupportedParameter && error.message.contains("tiny takes no images"), "{error}");
    chat(&engine, about(SMALL, "low")).await;
}

#[tokio::test]
async fn typed_placeholders_stay_text_and_a_template_without_parts_still_shows_the_image() {
    let typed = ask("", json!({ "messages": [question(&picture(SMALL), "low", "<image>\u{fdd0}#")] }));
    let engine = open("smolvlm", |_| {}).await;
    let template = "{{ bos_token }}{% for m in messages %}{{ m.role + ':' + m.content }}<end_of_utterance>\n{% endfor %}assistant:";
    let of_texts = open("smolvlm", |options| options.chat_template = Some(template.to_owned())).await;
    assert_eq!(of_texts.render_chat(typed.clone()).unwrap(), engine.render_chat(typed.clone()).unwrap());
    assert_eq!(chat(&of_texts, typed.clone()).await["choices"], chat(&engine, typed.clone()).await["choices"]);
    let without = ask("", json!({ "messages": [question(&picture(SMALL), "low", "")] }));
    assert!(engine.count_chat(typed).unwrap() > engine.count_chat(without).unwrap() + 4);
}

#[tokio::test]
async fn old_turns_go_with_their_images_and_a_prompt_that_is_too_long_decodes_none() {
    let engine = open("smolvlm", |options| options.context_length = Some(128)).await;
    let last = question(&picture(SMALL), "auto", "the cat");
    let cut_short = question(&data_url(&png_header(90, 90)), "auto", "a");
    let messages = json!([cut_short, { "role": "assistant", "content": "it is" }, last]);
    let error = engine.create(Endpoint::Chat, ask("", json!({ "messages": messages }))).err().unwrap();
    assert_eq!(error.code, ErrorCode::ContextLengthExceeded);
    let reply = chat(&engine, ask("", json!({ "messages": messages, "context_overflow": "drop_oldest" }))).await;
    assert_eq!(reply["choices"], chat(&engine, about(SMALL, "auto")).await["choices"]);
}

#[tokio::test]
async fn a_tower_that_cannot_load_costs_only_the_requests_with_images() {
    let eager = |options: &mut LoadOptions| options.inputs = vec!["image".to_owned()];
    let config = |change: fn(&mut Value)| copy_of("gemma4").edit_json("config.json", change);
    let processor = |change: fn(&mut Value)| copy_of("smolvlm").edit_json("preprocessor_config.json", change);
    for (folder, cause) in [
        (copy_of("smolvlm").without("preprocessor_config.json"), "preprocessor_config.json"),
        (processor(|json| json["max_image_size"]["longest_edge"] = (-1).into()), "the processor's max_image_size"),
        (copy_of("smolvlm-gguf").with_copy("../vision/gemma4-gguf/mmproj.gguf", "mmproj.gguf"), "another model"),
        (copy_of("smolvlm-gguf").with_copy("tiny-q4_0.gguf", "mmproj.gguf"), "no mmproj file"),
        (copy_of("lfm2-vl-gguf").edit("mmproj.gguf", |bytes| bytes.truncate(50_000)), "cut short"),
        (config(|json| json["text_config"]["use_bidirectional_attention"] = "vision".into()), "bidirectional"),
        (config(|json| json["vision_config"]["num_hidden_layers"] = 1.into()), "not supported"),
        (config(|json| json["vision_config"]["pooling_kernel_size"] = 0.into()), "merge"),
    ] {
        let error = samebit::load(folder.path(), options(Route::Cpu, eager), |_| {}).await.err().unwrap();
        assert!(error.message.contains(cause), "{cause}: {error}");
        let engine = load(folder.path(), Route::Cpu, |_| {}).await;
        assert_eq!(complete(&engine, Endpoint::Chat, about(SMALL, "low")).await.unwrap_err(), error);
        chat(&engine, ask("the cat", json!({}))).await;
    }
    let error = samebit::load(&model("llama3"), options(Route::Cpu, eager), |_| {}).await.err().unwrap();
    assert_eq!((error.code, error.param.as_deref()), (ErrorCode::InvalidOption, Some("inputs")));
}

#[tokio::test]
async fn a_gguf_file_sees_with_the_mmproj_that_is_named() {
    let (text, projector) = (path("smolvlm-gguf/model.gguf"), path("smolvlm-gguf/mmproj.gguf"));
    assert_eq!(load(&text, Route::Cpu, |_| {}).await.info().inputs, ["text"]);
    let named = load(&text, Route::Cpu, |options| options.mmproj = Some(projector)).await;
    assert_eq!(named.info().inputs, ["text", "image"]);
    let expected = chat(&open("smolvlm-gguf", |_| {}).await, about(SMALL, "auto")).await;
    assert_eq!(chat(&named, about(SMALL, "auto")).await["choices"], expected["choices"]);

    // As llama.cpp's converter once wrote it.
    let swapped = copy_of("smolvlm-gguf").edit("mmproj.gguf", |bytes| {
        let spelt = |name: &str, layer: usize, end: &str| {
            let name = format!("v.blk.{layer}.{name}.{end}");
            [&(name.len() as u64).to_le_bytes(), name.as_bytes()].concat()
        };
        for (layer, end) in [(0, "weight"), (0, "bias"), (1, "weight"), (1, "bias")] {
            let (up, down) = (spelt("ffn_up", layer, end), spelt("ffn_down", layer, end));
            let place = |name: &[u8]| bytes.windows(name.len()).position(|window| window == name).unwrap();
            let (at_up, at_down) = (place(&up), place(&down));
            assert!(at_up < at_down);
            bytes.splice(at_down..at_down + down.len(), up.clone());
            bytes.splice(at_up..at_up + up.len(), down);
        }
    });
    let engine = load(swapped.path(), Route::Cpu, |_| {}).await;
    assert_eq!(chat(&engine, about(SMALL, "auto")).await["choices"], expected["choices"]);
}
